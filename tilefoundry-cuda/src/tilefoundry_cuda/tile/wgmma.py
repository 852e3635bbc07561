"""wgmma, with which a warpgroup multiplies matrices in shared memory, asynchronously."""

from __future__ import annotations

from typing import Any

from tilefoundry.ir.tile import DispatchContext, Instruction, Operand
from tilefoundry.ir.tir.memory import Tile
from tilefoundry.ir.tir.stmts import Stmt
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import highest, is_nonnegative, product
from tilefoundry.ir.types.storage import StorageKind
from tilefoundry_cuda.tile.contracts import (
    SWIZZLE_ROWS,
    SWIZZLES,
    element_offsets,
    misaligned,
    misplaced,
    no_fragment,
    require,
    scattered,
    unpacked,
)
from tilefoundry_cuda.tile.copies import check_pending
from tilefoundry_cuda.tile.mma import HALVES, MMA_DEPTH_BYTES, MMA_OPERANDS
from tilefoundry_cuda.tile.nodes import WARPGROUP_SCOPE, DeviceCall, SharedMatrix, WarpgroupMma

WGMMA_M, WGMMA_K = 64, 16


def _layout(name: str, tile: Tile, size: int) -> SharedMatrix | str:
    """The descriptor of a tile whose last axis is the depth, and whose other one or two have `size` points."""
    if not all(isinstance(part, int) for part in (*tile.shape, *tile.strides)) or len(tile.shape) not in (2, 3):
        return f"{name} must be a matrix, or panels of one, with fixed sizes and strides"
    strides = [highest(stride) * tile.dtype.bytes for stride in tile.strides]
    if (product(tile.shape[:-1]), tile.shape[-1]) != (size, WGMMA_K):
        return f"{name} must be {size} across and {WGMMA_K} deep"
    transposed = tile.strides[-1] != 1
    pitch = strides[-1] if transposed else strides[0]
    is_panels = len(tile.shape) == 3
    if pitch not in SWIZZLES or (transposed and (tile.strides[-2], tile.shape[-2] * tile.dtype.bytes) != (1, pitch)):
        return f"{name} must lie in rows of 32, 64 or 128 bytes, which are whole unless they run along the depth"
    if is_panels and (not transposed or strides[0] <= 0 or strides[0] % (pitch * SWIZZLE_ROWS)):
        return f"the panels of {name} must be contiguous across the depth, and a multiple of 8 rows apart"
    within = tile.offset * tile.dtype.bytes % (pitch * SWIZZLE_ROWS)
    if not (is_nonnegative(within) and is_nonnegative((0 if transposed else pitch - MMA_DEPTH_BYTES) - within)):
        return f"{name} must provably start in a row whose number is a multiple of 8"
    problem = misplaced(name, tile, StorageKind.SMEM) or misaligned(name, tile, MMA_DEPTH_BYTES)
    return problem or SharedMatrix(pitch, strides[0] if is_panels else 16, transposed)


def _layouts(call: Any) -> tuple[SharedMatrix | str | None, SharedMatrix | str]:
    rhs = call.rhs.permuted([*range(1, len(call.rhs.shape)), 0]) if call.rhs.shape else call.rhs
    right = _layout("rhs", rhs, 2 * len(element_offsets(call.acc)))
    if call.lhs.buffer.storage == StorageKind.RMEM:
        return no_fragment("lhs", call.lhs, 8) or unpacked("lhs", call.lhs), right
    return _layout("lhs", call.lhs, WGMMA_M), right


def check_wgmma(call: Any) -> str | None:
    if call.acc.dtype is not DType.f32 or call.rhs.dtype is not call.lhs.dtype or call.lhs.dtype not in HALVES:
        return "acc must be f32, and lhs and rhs both bf16 or f16"
    if problem := no_fragment("acc", call.acc):
        return problem
    if len(element_offsets(call.acc)) not in range(4, 129, 4):
        return "acc must have 4, 8, ... or 128 elements in each thread"
    return next((each for each in _layouts(call) if isinstance(each, str)), None)


def _lower_wgmma(call: Any, context: DispatchContext) -> Stmt:
    require(context, "wgmma")
    left, right = _layouts(call)
    assert not isinstance(left, str) and not isinstance(right, str)
    return WarpgroupMma(call.acc, call.lhs, call.rhs, call.accumulate, left, right)


def _device_call(function: str, context: DispatchContext, acc: Tile | None = None) -> Stmt:
    require(context, "wgmma")
    return DeviceCall(function, acc, scope=WARPGROUP_SCOPE)


def _check_held(call: Any) -> str | None:
    if call.acc.dtype is not DType.f32:
        return "acc must be f32"
    return no_fragment("acc", call.acc) or scattered("acc", call.acc)


ACCUMULATE = Operand("accumulate", "scalar", is_condition=True)
WGMMA = Instruction(
    "cuda.tile.wgmma",
    (*MMA_OPERANDS, ACCUMULATE),
    (WARPGROUP_SCOPE,),
    _lower_wgmma,
    validator=check_wgmma,
    doc="Start `acc (+)= lhs[64, 16] @ rhs[16, n]`. Matrices are swizzled by the width of their rows; `lhs` may be a "
    "fragment. An axis that is contiguous over several rows' widths is given as (panels, width).",
)
WGMMA_FENCE = Instruction(
    "cuda.tile.wgmma_fence",
    MMA_OPERANDS[:1],
    (WARPGROUP_SCOPE,),
    lambda call, context: _device_call(f"tf_wgmma_fence<{len(element_offsets(call.acc))}>", context, call.acc),
    validator=_check_held,
    doc="Comes before a `wgmma` whose `acc` or fragment the thread has touched.",
)
WGMMA_COMMIT = Instruction(
    "cuda.tile.wgmma_commit",
    (),
    (WARPGROUP_SCOPE,),
    lambda call, context: _device_call("tf_wgmma_commit", context),
    doc="Close a group of `wgmma` calls.",
)
WGMMA_WAIT = Instruction(
    "cuda.tile.wgmma_wait",
    MMA_OPERANDS[:1],
    (WARPGROUP_SCOPE,),
    lambda call, context: _device_call(
        f"tf_wgmma_wait<{len(element_offsets(call.acc))}, {call.pending:d}>", context, call.acc
    ),
    {"pending": int},
    lambda call: _check_held(call) or check_pending(call),
    "Wait for all but the `pending` newest groups. The compiler moves no use of `acc` above it.",
    defaults={"pending": 0},
)
