"""Moving a thread's few bytes: vector loads and stores, cp.async and ldmatrix."""

from __future__ import annotations

from typing import Any

from tilefoundry.ir.tile import DispatchContext, Instruction, Operand
from tilefoundry.ir.tir.memory import Tile
from tilefoundry.ir.tir.stmts import Stmt
from tilefoundry.ir.types.dim import highest, is_nonnegative, product
from tilefoundry.ir.types.storage import StorageKind
from tilefoundry_cuda.facts import VECTOR_BYTES
from tilefoundry_cuda.tile.contracts import bad_swizzle, misaligned, misplaced, no_fragment, scattered
from tilefoundry_cuda.tile.nodes import THREAD_SCOPE, WARP_SCOPE, DeviceCall

_SIDES = (Operand("dst", "write"), Operand("src", "read"))
_SWIZZLE: dict[str, Any] = {"attributes": {"swizzle": int}, "defaults": {"swizzle": 0}}


def _bytes(tile: Tile) -> int:
    return highest(product(tile.shape)) * tile.dtype.bytes


def _check_sides(call: Any, sizes: tuple[int, ...]) -> str | None:
    size = _bytes(call.dst)
    if call.dst.dtype is not call.src.dtype:
        return f"dst is {call.dst.dtype}, and src is {call.src.dtype}"
    if size not in sizes or not isinstance(product(call.dst.shape), int):
        return f"dst must have a fixed size of {', '.join(map(str, sizes[:-1]))} or {sizes[-1]} bytes"
    sides = {"dst": call.dst, "src": call.src}
    problems = (scattered(name, tile) or misaligned(name, tile, size) for name, tile in sides.items())
    return next(filter(None, problems), None) or bad_swizzle(call.swizzle)


def _check_vector(call: Any, registers: str, memory: str) -> str | None:
    if product(call.dst.shape) != product(call.src.shape):
        return "dst and src must have as many elements"
    if call.swizzle and getattr(call, memory).buffer.storage != StorageKind.SMEM:
        return "only shared memory can be swizzled"
    return (
        no_fragment(registers, getattr(call, registers))
        or misplaced(memory, getattr(call, memory), StorageKind.GMEM, StorageKind.SMEM)
        or _check_sides(call, (1, 2, 4, 8, 16))
    )


def _lower_vector(call: Any, context: DispatchContext) -> Stmt:
    return DeviceCall(f"tf_move<{_bytes(call.dst)}>", call.dst, (call.src,), swizzle=call.swizzle)


LOAD = Instruction(
    "cuda.tile.load",
    _SIDES,
    (THREAD_SCOPE,),
    _lower_vector,
    validator=lambda call: _check_vector(call, "dst", "src"),
    doc="Up to 16 aligned bytes from global or shared memory to registers, in one access.",
    **_SWIZZLE,
)
STORE = Instruction(
    "cuda.tile.store",
    _SIDES,
    (THREAD_SCOPE,),
    _lower_vector,
    validator=lambda call: _check_vector(call, "src", "dst"),
    doc="Up to 16 aligned bytes from registers to global or shared memory, in one access.",
    **_SWIZZLE,
)


def _check_async(call: Any) -> str | None:
    if not is_nonnegative(product(call.dst.shape) - product(call.src.shape)):
        return "src may be longer than dst"
    placed = misplaced("dst", call.dst, StorageKind.SMEM) or misplaced("src", call.src, StorageKind.GMEM)
    return placed or _check_sides(call, (4, 8, 16))


def _lower_async(call: Any, context: DispatchContext) -> Stmt:
    size = product(call.src.shape) * call.src.dtype.bytes
    args = (call.src,) if size == _bytes(call.dst) else (call.src, size)
    return DeviceCall(f"tf_copy_async<{_bytes(call.dst)}>", call.dst, args, swizzle=call.swizzle)


COPY_ASYNC = Instruction(
    "cuda.tile.copy_async",
    _SIDES,
    (THREAD_SCOPE,),
    _lower_async,
    validator=_check_async,
    doc="cp.async: start copying 4, 8 or 16 aligned bytes to shared memory. What a shorter `src` lacks becomes 0.",
    **_SWIZZLE,
)
COPY_COMMIT = Instruction(
    "cuda.tile.copy_commit",
    (),
    (THREAD_SCOPE,),
    lambda call, context: DeviceCall("tf_copy_commit"),
    doc="Close a group of the thread's `copy_async` calls.",
)


def check_pending(call: Any) -> str | None:
    return None if 0 <= call.pending < 8 else f"pending must be from 0 to 7, not {call.pending}"


COPY_WAIT = Instruction(
    "cuda.tile.copy_wait",
    (),
    (THREAD_SCOPE,),
    lambda call, context: DeviceCall(f"tf_copy_wait<{call.pending:d}>"),
    {"pending": int},
    check_pending,
    "Wait for all but the thread's `pending` newest groups. Other threads see the data after a barrier.",
    defaults={"pending": 0},
)


def _check_matrix(call: Any) -> str | None:
    if call.dst.dtype is not call.src.dtype or (call.transpose and call.dst.dtype.bytes != 2):
        return "dst and src must have one dtype, and one of 16 bits to be transposed"
    if product(call.src.shape) * call.src.dtype.bytes != VECTOR_BYTES or _bytes(call.dst) not in (4, 8, 16):
        return "src must be a row of 16 bytes, and dst 1, 2 or 4 registers"
    return (
        no_fragment("dst", call.dst)
        or misplaced("src", call.src, StorageKind.SMEM)
        or scattered("dst", call.dst)
        or scattered("src", call.src)
        or misaligned("dst", call.dst, 4)
        or misaligned("src", call.src, VECTOR_BYTES)
        or bad_swizzle(call.swizzle)
    )


def _lower_matrix(call: Any, context: DispatchContext) -> Stmt:
    function = f"tf_load_matrix_x{_bytes(call.dst) // 4}{'_trans' * call.transpose}"
    return DeviceCall(function, call.dst, (call.src,), WARP_SCOPE, call.swizzle)


LOAD_MATRIX = Instruction(
    "cuda.tile.load_matrix",
    _SIDES,
    (WARP_SCOPE,),
    _lower_matrix,
    {"transpose": bool, "swizzle": int},
    _check_matrix,
    "ldmatrix: the `src` of lane 8j + r is row r of matrix j, and register j of `dst` gets the lane's share of it.",
    defaults={"transpose": False, "swizzle": 0},
)
