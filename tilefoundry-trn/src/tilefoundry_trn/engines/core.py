"""Writing one core's program: its memories, and the axes that its tiles are laid over."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import attrs

from tilefoundry.ir.structured.form import indices_of, linearize, row_major
from tilefoundry.ir.structured.scalar import Load
from tilefoundry.ir.tile import Instruction
from tilefoundry.ir.tir.memory import Buffer, Tile
from tilefoundry.ir.tir.stmts import Stmt
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import Axis, Dim, ceildiv, highest, known_factor, minimum, product
from tilefoundry.ir.types.storage import StorageKind
from tilefoundry.planning import Lowering
from tilefoundry.planning.tiling import TileBuilder, Window
from tilefoundry_trn import tile as instructions
from tilefoundry_trn.facts import CoreFacts
from tilefoundry_trn.tile.memories import SBUF, allocation, held

OVERLAPPED = "step"  # what the axis of an overlapped loop is named
SLOTS = 2  # of a ring: one is filled while the other is used
_SHORTEST_SHARED = 128  # columns; with fewer, the wait between two engines costs more than sharing saves
# The time for a column on the vector engine, or if negative on the scalar engine, whose clock is a quarter faster.
_COLUMN_TIMES = {
    **dict.fromkeys((instructions.TENSOR_TENSOR, instructions.SCALAR_TENSOR_TENSOR), 10),
    **dict.fromkeys((instructions.TENSOR_SCALAR, instructions.TENSOR_SCALAR_REDUCE, instructions.TENSOR_REDUCE), 5),
    **dict.fromkeys((instructions.ACTIVATION, instructions.ACTIVATION_REDUCE), -4),
}


def _columns(tile: Tile) -> int:
    return highest(product(tile.shape[1:]))


@attrs.frozen
class Resident:
    """An on-chip buffer of `width` columns that holds values of `dtype`.

    `resident[column]` is an element in a scalar expression. Each partition reads its own.
    """

    buffer: Buffer
    width: int
    dtype: DType

    @property
    def name(self) -> str:
        return self.buffer.name

    def __getitem__(self, column: Dim) -> Load:
        return Load(self, (column,))

    def tile(self, partitions: Dim, columns: Dim = 1, start: Dim = 0) -> Tile:
        return Tile(self.buffer, start, (partitions, columns), (self.width, 1))


@attrs.frozen
class _Rings:
    """An overlapped loop's counter, and the allocations that must come before the loop to outlive a trip."""

    trip: Dim
    allocations: list[Stmt]


class Core:
    def __init__(self, builder: TileBuilder, facts: CoreFacts, load_slots: int = SLOTS) -> None:
        self.builder, self.facts, self.load_slots = builder, facts, load_slots
        self._vector_lead = 0  # how much more time the vector engine has been given than the scalar engine
        self._rings: _Rings | None = None

    def emit(self, instruction: Instruction, *operands: Any, **attributes: Any) -> None:
        if time := _COLUMN_TIMES.get(instruction):
            self._vector_lead += time * max(_columns(each) for each in operands if isinstance(each, Tile))
        self.builder.emit(instruction(*operands, **attributes))

    def scalar_engine_has_room(self, columns: int) -> bool:
        """Whether the work so far leaves the vector engine so much the busier that it should hand over this."""
        return _SHORTEST_SHARED <= columns <= self._vector_lead

    @contextmanager
    def overlapped_loop(self, count: Dim) -> Iterator[Dim]:
        """A loop in which a trip's last instructions, such as its stores, go on while the next trip begins."""
        outer = self._rings
        allocations: list[Stmt] = []
        with self.builder.block() as loop, self.builder.loop(OVERLAPPED, count) as trip:
            self._rings = _Rings(trip, allocations) if highest(count) > 1 else outer
            yield trip
        self._rings = outer
        for stmt in (*allocations, *loop):
            self.builder.emit(stmt)

    def alternating(self, dtype: DType, width: int) -> tuple[Resident, Dim]:
        """Room for a tile that the next trip of an overlapped loop leaves alone, and the column at which it starts."""
        if self._rings is None:
            return self.on_chip("ring", dtype, width), 0
        with self.builder.block() as own:
            home = self.on_chip("ring", dtype, SLOTS * width)
        self._rings.allocations.extend(own)
        return home, self._rings.trip % SLOTS * width

    def on_chip(self, hint: str, dtype: DType, width: int = 1, storage: StorageKind = SBUF) -> Resident:
        buffer = Buffer(self.builder.fresh_name(hint), held(dtype), storage)
        self.builder.emit(allocation(buffer, max(width, 1), self.facts))
        return Resident(buffer, max(width, 1), dtype)

    def block(self, within: Window, index: Dim, size: int) -> Window:
        """Block number `index` of a window. The last one is shortened."""
        if known_factor(within.size, size) == size:
            return Window(within.start + index * size, size)
        own = self.builder.let("size", minimum(size, within.size - index * size), (1, min(size, highest(within.size))))
        return Window(within.start + index * size, own)

    @contextmanager
    def blocks(self, hint: str, within: Window, size: int) -> Iterator[Window]:
        with self.builder.loop(hint, ceildiv(within.size, size)) as index:
            yield self.block(within, index, size)

    @contextmanager
    def points(self, hint: str, axes: Iterable[Axis]) -> Iterator[dict[Axis, Dim]]:
        """A loop for each axis, the first outermost."""
        with ExitStack() as stack:
            yield {axis: stack.enter_context(self.builder.loop(hint, axis.extent)) for axis in axes}

    def in_hbm(self, hint: str, dtype: DType, axes: Sequence[Axis]) -> Load:
        """A dense temporary, as its element at `axes`."""
        room = [max(highest(axis.extent), 1) for axis in axes]
        return self.builder.scratch(hint, dtype, product(room))[linearize(indices_of(axes), row_major(room))]


@contextmanager
def core_kernel(lowering: Lowering, load_slots: int = SLOTS) -> Iterator[Core]:
    """A kernel of one task."""
    with lowering.kernel([], 0) as (builder, _):
        yield Core(builder, lowering.target.as_facts(CoreFacts), load_slots)


@attrs.frozen
class Space:
    """An axis across the partitions, and `free` axes along the columns.

    Its tiles have every axis, with a stride of 0 on those that they do not vary along.
    """

    core: Core
    partition: Axis
    free: tuple[Axis, ...]

    @property
    def axes(self) -> tuple[Axis, ...]:
        return self.partition, *self.free

    def laid_over(self, buffer: Buffer, start: Dim, width: Dim, strides: Sequence[Dim]) -> Tile:
        return Tile(buffer, start, tuple(axis.extent for axis in self.axes), (width, *strides))

    def temporary(self, dtype: DType, axes: Collection[Axis], hint: str = "t") -> Tile:
        return self.dense(self.core.on_chip(hint, dtype, self.columns(axes)), 0, axes)

    def alternating(self, dtype: DType, axes: Collection[Axis]) -> Tile:
        return self.dense(*self.core.alternating(dtype, self.columns(axes)), axes)

    def columns(self, axes: Collection[Axis]) -> int:
        return math.prod(highest(axis.extent) for axis in self.free if axis in axes)

    def dense(self, home: Resident, start: Dim, axes: Collection[Axis]) -> Tile:
        """The tile that varies along `axes`, with no gaps, from a column of `home`."""
        room = [highest(axis.extent) if axis in axes else 1 for axis in self.free]
        strides = [stride if axis in axes else 0 for axis, stride in zip(self.free, row_major(room), strict=True)]
        return self.laid_over(home.buffer, start, home.width, strides)

    def varying(self, tile: Tile) -> frozenset[Axis]:
        return frozenset(axis for axis, stride in zip(self.free, tile.strides[1:], strict=True) if stride != 0)

    def along(self, tile: Tile, axes: Collection[Axis]) -> Tile:
        """The tile as an instruction takes it: with only these free axes, or as a column if there are none."""
        own = tile.permuted([0, *(number for number, axis in enumerate(self.free, 1) if axis in axes)])
        return own if len(own.shape) > 1 else Tile(own.buffer, own.offset, (*own.shape, 1), (*own.strides, 1))

    def column(self, tile: Tile) -> Dim:
        """Where the tile's element at the free axes lies in its partition."""
        return tile.offset + linearize(self.free, tile.strides[1:])
