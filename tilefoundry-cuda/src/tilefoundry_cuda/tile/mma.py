"""mma.sync, with which a warp multiplies fragments in its registers, and the conversion that feeds it."""

from __future__ import annotations

from typing import Any

from tilefoundry.ir.tile import DispatchContext, Instruction, Operand
from tilefoundry.ir.tir.stmts import Stmt
from tilefoundry.ir.types import DType
from tilefoundry_cuda.tile.contracts import element_offsets, no_fragment, scattered, unpacked
from tilefoundry_cuda.tile.nodes import THREAD_SCOPE, WARP_SCOPE, DeviceCall, WarpMma

HALVES = (DType.bf16, DType.f16)
MMA_OPERANDS = (Operand("acc", "update"), Operand("lhs", "read"), Operand("rhs", "read"))
MMA_M, MMA_N, MMA_DEPTH_BYTES = 16, 8, 32


def _check_mma(call: Any) -> str | None:
    dtype = call.lhs.dtype
    if call.acc.dtype is not DType.f32 or call.rhs.dtype is not dtype or dtype not in (*HALVES, DType.f32):
        return "acc must be f32, and lhs and rhs both bf16, f16 or f32"
    return (
        no_fragment("acc", call.acc, 4)
        or no_fragment("lhs", call.lhs, 16 // dtype.bytes)
        or no_fragment("rhs", call.rhs, 8 // dtype.bytes)
        or unpacked("lhs", call.lhs)
        or unpacked("rhs", call.rhs)
    )


MMA_SYNC = Instruction(
    "cuda.tile.mma_sync",
    MMA_OPERANDS,
    (WARP_SCOPE,),
    lambda call, context: WarpMma(call.acc, call.lhs, call.rhs),
    validator=_check_mma,
    doc="`acc += lhs @ rhs` on fragments in register order: m16n8k16, or for f32 m16n8k8 in tf32.",
)


def _check_pack(call: Any) -> str | None:
    if call.src.dtype is not DType.f32 or call.dst.dtype not in HALVES:
        return "src must be f32, and dst bf16 or f16"
    return (
        no_fragment("dst", call.dst)
        or no_fragment("src", call.src, len(element_offsets(call.dst)))
        or scattered("dst", call.dst)
        or scattered("src", call.src)
        or ("dst must have an even number of elements" if len(element_offsets(call.dst)) % 2 else None)
        or unpacked("dst", call.dst)
    )


def _lower_pack(call: Any, context: DispatchContext) -> Stmt:
    return DeviceCall(f"tf_pack_{call.dst.dtype}<{len(element_offsets(call.dst))}>", call.dst, (call.src,))


PACK = Instruction(
    "cuda.tile.pack",
    (Operand("dst", "write"), Operand("src", "read")),
    (THREAD_SCOPE,),
    _lower_pack,
    validator=_check_pack,
    doc="Round a fragment of f32 to 16 bits, two elements at a time.",
)
