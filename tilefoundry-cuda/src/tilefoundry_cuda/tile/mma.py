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


def check_mma(view: Any) -> str | None:
    dtype = view.lhs.dtype
    if view.acc.dtype is not DType.f32 or view.rhs.dtype is not dtype or dtype not in (*HALVES, DType.f32):
        return "acc must be f32, and lhs and rhs both bf16, f16 or f32"
    return (
        no_fragment("acc", view.acc, 4)
        or no_fragment("lhs", view.lhs, 16 // dtype.bytes)
        or no_fragment("rhs", view.rhs, 8 // dtype.bytes)
        or unpacked("lhs", view.lhs)
        or unpacked("rhs", view.rhs)
    )


MMA_SYNC = Instruction(
    "cuda.tile.mma_sync",
    MMA_OPERANDS,
    (WARP_SCOPE,),
    lambda view, context: WarpMma(view.acc, view.lhs, view.rhs),
    validator=check_mma,
    doc="`acc += lhs @ rhs` on fragments in register order: m16n8k16, or for f32 m16n8k8 in tf32.",
)


def _check_pack(view: Any) -> str | None:
    if view.src.dtype is not DType.f32 or view.dst.dtype not in HALVES:
        return "src must be f32, and dst bf16 or f16"
    return (
        no_fragment("dst", view.dst)
        or no_fragment("src", view.src, len(element_offsets(view.dst)))
        or scattered("dst", view.dst)
        or scattered("src", view.src)
        or ("dst must have an even number of elements" if len(element_offsets(view.dst)) % 2 else None)
        or unpacked("dst", view.dst)
    )


def _lower_pack(view: Any, context: DispatchContext) -> Stmt:
    return DeviceCall(f"tf_pack_{view.dst.dtype}<{len(element_offsets(view.dst))}>", view.dst, (view.src,))


PACK = Instruction(
    "cuda.tile.pack",
    (Operand("dst", "write"), Operand("src", "read")),
    (THREAD_SCOPE,),
    _lower_pack,
    validator=_check_pack,
    doc="Round a fragment of f32 to 16 bits, two elements at a time.",
)
