"""The tensor memory accelerator, with which one thread copies a whole box of a tensor."""

from __future__ import annotations

from typing import Any

from tilefoundry.ir.tile import DispatchContext, Instruction, Operand
from tilefoundry.ir.tir.memory import Tile
from tilefoundry.ir.tir.stmts import Stmt
from tilefoundry.ir.types.dim import highest, is_nonnegative
from tilefoundry.ir.types.storage import StorageKind
from tilefoundry_cuda.facts import LINE_BYTES, VECTOR_BYTES
from tilefoundry_cuda.tile.contracts import (
    SWIZZLE_ROWS,
    bad_swizzle,
    factor_of,
    misaligned,
    misplaced,
    require,
    scattered,
)
from tilefoundry_cuda.tile.copies import check_pending
from tilefoundry_cuda.tile.mbarriers import BARRIER, check_barrier
from tilefoundry_cuda.tile.nodes import THREAD_SCOPE, DeviceCall, TensorCopy

_MOST_AXES = 5
_LARGEST_BOX = 256
_START = tuple(Operand(f"i{axis}", "scalar") for axis in range(_MOST_AXES))
_DEFAULTS = {"swizzle": 0} | {operand.name: 0 for operand in _START}


def why_no_tensor_map(tensor: Tile) -> str | None:
    """What keeps TMA from addressing a tensor, if anything does."""
    if not 1 <= len(tensor.shape) <= _MOST_AXES or tensor.strides[-1] != 1:
        return f"the tensor must have 1 to {_MOST_AXES} axes, and be contiguous along the last"
    if any(highest(size) >= 1 << 31 for size in tensor.shape):
        return "the tensor's sizes must be below 2**31"
    for stride in tensor.strides[:-1]:
        size = stride * tensor.dtype.bytes
        if stride == 0 or not is_nonnegative(stride) or factor_of(size, VECTOR_BYTES) != VECTOR_BYTES:
            return f"the tensor's strides must be positive multiples of 16 bytes, unlike {size}"
    return misplaced("the tensor", tensor, StorageKind.GMEM) or misaligned("the tensor", tensor, VECTOR_BYTES)


def _check(call: Any, box: Tile, tensor: Tile) -> str | None:
    if box.dtype is not tensor.dtype or not 1 <= len(box.shape) <= len(tensor.shape):
        return "the box must have the tensor's dtype, and from one axis to as many as it has"
    if not all(isinstance(size, int) and 1 <= size <= _LARGEST_BOX for size in box.shape):
        return f"the box must have fixed sizes from 1 to {_LARGEST_BOX}"
    row = highest(box.shape[-1]) * box.dtype.bytes
    if row % VECTOR_BYTES or call.swizzle not in (0, row):
        return f"the box's rows have {row} bytes, which must be a multiple of 16, and equal to swizzle if there is one"
    if any(getattr(call, operand.name) != 0 for operand in _START[len(tensor.shape) :]):
        return f"the tensor has {len(tensor.shape)} axes, and there are more indices"
    if factor_of(_start(call, tensor)[-1] * tensor.dtype.bytes, VECTOR_BYTES) != VECTOR_BYTES:
        return "the box must provably start on a multiple of 16 bytes along the last axis"
    return (
        bad_swizzle(call.swizzle)
        or why_no_tensor_map(tensor)
        or misplaced("the box", box, StorageKind.SMEM)
        or scattered("the box", box)
        or misaligned("the box", box, max(LINE_BYTES, call.swizzle * SWIZZLE_ROWS))
    )


def _start(call: Any, tensor: Tile) -> tuple[Any, ...]:
    return tuple(getattr(call, operand.name) for operand in _START[: len(tensor.shape)])


def _lower_load(call: Any, context: DispatchContext) -> Stmt:
    require(context, "tma")
    return TensorCopy(call.dst, call.src, _start(call, call.src), call.barrier, call.swizzle)


def _lower_store(call: Any, context: DispatchContext) -> Stmt:
    require(context, "tma")
    return TensorCopy(call.dst, call.src, _start(call, call.dst), None, call.swizzle)


def _device_call(function: str, context: DispatchContext) -> Stmt:
    require(context, "tma")
    return DeviceCall(function)


TMA_LOAD = Instruction(
    "cuda.tile.tma_load",
    (Operand("dst", "write"), Operand("src", "read"), BARRIER, *_START),
    (THREAD_SCOPE,),
    _lower_load,
    {"swizzle": int},
    lambda call: check_barrier(call) or _check(call, call.dst, call.src),
    "Start copying the box at `src[i0, i1, ...]`, with 0 for what is out of range. `barrier` counts all its bytes.",
    defaults=_DEFAULTS,
)
TMA_STORE = Instruction(
    "cuda.tile.tma_store",
    (Operand("dst", "write"), Operand("src", "read"), *_START),
    (THREAD_SCOPE,),
    _lower_store,
    {"swizzle": int},
    lambda call: _check(call, call.src, call.dst),
    "Start copying `src` to the box at `dst[i0, i1, ...]`. What lies past the end of an axis is dropped.",
    defaults=_DEFAULTS,
)
TMA_COMMIT = Instruction(
    "cuda.tile.tma_commit",
    (),
    (THREAD_SCOPE,),
    lambda call, context: _device_call("tf_tma_commit", context),
    doc="Close a group of the thread's `tma_store` calls.",
)
TMA_WAIT = Instruction(
    "cuda.tile.tma_wait",
    (),
    (THREAD_SCOPE,),
    lambda call, context: _device_call(f"tf_tma_wait<{call.pending:d}>", context),
    {"pending": int},
    check_pending,
    "Wait for all but the thread's `pending` newest groups of stores.",
    defaults={"pending": 0},
)
FENCE_ASYNC = Instruction(
    "cuda.tile.fence_async",
    (),
    (THREAD_SCOPE,),
    lambda call, context: _device_call("tf_fence_async", context),
    doc="Let TMA and wgmma see what the thread has written to shared memory.",
)
