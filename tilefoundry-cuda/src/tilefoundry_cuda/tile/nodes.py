"""The thread scopes, and what the instructions lower to."""

from __future__ import annotations

import attrs

from tilefoundry.ir.tile import ThreadScope
from tilefoundry.ir.tir.memory import Tile
from tilefoundry.ir.tir.stmts import Stmt
from tilefoundry.ir.types.dim import Dim

SCOPES = THREAD_SCOPE, WARP_SCOPE, WARPGROUP_SCOPE, CTA_SCOPE = tuple(
    ThreadScope("cuda", name, rank) for rank, name in enumerate(("thread", "warp", "warpgroup", "cta"))
)


@attrs.frozen
class DeviceCall(Stmt):
    """A call of a function in the runtime's headers, with `dst` first, by a group of threads of that `scope`.

    A tile in shared memory is passed as its byte offset there, after `swizzle`; any other, as a pointer.
    """

    function: str
    dst: Tile | None = None
    args: tuple[Tile | Dim, ...] = ()
    scope: ThreadScope = THREAD_SCOPE
    swizzle: int = 0


@attrs.frozen
class TensorCopy(Stmt):
    """A TMA copy between a tile in shared memory and the box at `start` of a tensor. A load has a `barrier`."""

    dst: Tile
    src: Tile
    start: tuple[Dim, ...]
    barrier: Tile | None
    swizzle: int


@attrs.frozen
class WarpMma(Stmt):
    """An mma.sync. Each fragment's elements, in row-major order, are in the order of the instruction's registers."""

    acc: Tile
    lhs: Tile
    rhs: Tile


@attrs.frozen
class SharedMatrix:
    """The fields of a wgmma descriptor, in bytes. The matrix is `transposed` unless its depth is contiguous."""

    swizzle: int
    leading: int
    transposed: bool


@attrs.frozen
class WarpgroupMma(Stmt):
    """A wgmma. `acc` is in the order of its registers, as `lhs` is if it has no layout in shared memory."""

    acc: Tile
    lhs: Tile
    rhs: Tile
    accumulate: Dim
    lhs_layout: SharedMatrix | None
    rhs_layout: SharedMatrix
