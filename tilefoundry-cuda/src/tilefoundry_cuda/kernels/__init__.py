"""The GPU's tuned kernel families. Each is written thread by thread, with the instructions that users have too."""

from tilefoundry_cuda.kernels.attention.flash import FlashAttention
from tilefoundry_cuda.kernels.attention.warpgroup import WarpgroupAttention
from tilefoundry_cuda.kernels.gemm.few_rows import FewRowsGemm
from tilefoundry_cuda.kernels.gemm.fma import FmaGemm
from tilefoundry_cuda.kernels.gemm.mma import MmaGemm
from tilefoundry_cuda.kernels.gemm.warpgroup import WarpgroupGemm
from tilefoundry_cuda.kernels.map import TransposingMap, VectorMap
from tilefoundry_cuda.kernels.row import TeamRow
from tilefoundry_cuda.kernels.scan import TeamScan
from tilefoundry_cuda.kernels.scatter import OwnedScatter

FAMILIES = (
    *(VectorMap(), TransposingMap(), TeamRow(), TeamScan(), OwnedScatter()),
    *(MmaGemm(), WarpgroupGemm(), FmaGemm(), FewRowsGemm()),
    *(FlashAttention(), WarpgroupAttention()),
)
