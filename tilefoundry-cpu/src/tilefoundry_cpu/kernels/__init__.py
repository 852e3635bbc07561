"""The CPU's tuned kernel families. Maps and rows need none: the general ones already emit vector loops."""

from tilefoundry_cpu.kernels.attention import DecodeAttention, FlashAttention, PairedAttention
from tilefoundry_cpu.kernels.dequantizing_gemm import DequantizingGemm
from tilefoundry_cpu.kernels.packed_gemm import PackedGemm
from tilefoundry_cpu.kernels.streaming_gemm import StreamingGemm

FAMILIES = (PackedGemm(), StreamingGemm(), DequantizingGemm(), FlashAttention(), PairedAttention(), DecodeAttention())
