"""What a kernel family writes its kernels with."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

import attrs

from tilefoundry.ir.structured import Combiner, Scalar
from tilefoundry.ir.structured.access import atoms_in, substituted
from tilefoundry.ir.structured.form import linearize, row_major
from tilefoundry.ir.structured.scalar import (
    Checked,
    Guard,
    Load,
    Loaded,
    unconverted,
)
from tilefoundry.ir.tir.builder import StmtBuilder
from tilefoundry.ir.tir.memory import Buffer, Tile
from tilefoundry.ir.tir.procedure import Parallel
from tilefoundry.ir.tir.stmts import Allocate, AllocationRequirements, CheckIndex, Let, Sequential
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import (
    Axis,
    Dim,
    Symbol,
    ceildiv,
    highest,
    is_nonnegative,
    known_factor,
    minimum,
    product,
)
from tilefoundry.ir.types.storage import StorageKind
from tilefoundry.planning.facts import TileFacts
from tilefoundry.planning.tiling.statements import is_computable, tile_at
from tilefoundry.planning.tiling.untangling import KEEP, Untangler
from tilefoundry.planning.tiling.windows import Window, Windows, counted_from_starts, localized, strided
from tilefoundry.utils.errors import CompileError

_T = TypeVar("_T")


def requirements(facts: TileFacts, dtype: DType, size: Dim) -> AllocationRequirements:
    return AllocationRequirements(size * dtype.bytes, facts.alignment)


@contextmanager
def unless_empty(builder: StmtBuilder, shape: Sequence[Dim]) -> Iterator[None]:
    """The block runs only where a tile of this shape has elements."""
    with ExitStack() as stack:
        for size in shape:
            stack.enter_context(builder.when(size - 1))
        yield


class TileBuilder(StmtBuilder):
    """Builds the body of one kernel."""

    def __init__(self, facts: TileFacts, fresh_name: Callable[[str], str]) -> None:
        super().__init__(fresh_name)
        self.facts = facts
        self.in_threads = False

    @contextmanager
    def threads(self, thread: Axis) -> Iterator[None]:
        """The block is run by each of the task's threads on its own, with registers for scratch."""
        if self.in_threads:
            raise CompileError("one mesh of threads is inside another", fix="make both of the same Topology")
        facts = self.facts
        self.facts, self.in_threads = attrs.evolve(facts, scratch=StorageKind.RMEM), True
        with self.block() as body:
            yield
        self.facts, self.in_threads = facts, False
        self.emit(Parallel(thread, Sequential.of(body)))

    def scratch(self, hint: str, dtype: DType, size: Dim) -> Buffer:
        buffer = Buffer(self.fresh_name(hint), dtype, self.facts.scratch)
        self.emit(Allocate(buffer, requirements(self.facts, dtype, size)))
        return buffer

    def window(self, within: Window, index: Dim, block: int) -> Window:
        """Block number `index` of a window. The last one is shortened."""
        start = index * block
        step = known_factor(within.size, block)
        if step == block:
            return Window(within.start + start, block)
        size = minimum(block // step, (within.size - start) // step)
        most = min(block, highest(within.size)) // step
        return Window(within.start + start, step * self.let("size", size, (1, most)))

    @contextmanager
    def blocks(self, hint: str, within: Window, block: int) -> Iterator[Window]:
        """Loop over a window in blocks."""
        with self.loop(hint, ceildiv(within.size, block)) as index:
            yield self.window(within, index, block)

    def assign(
        self, target: Load, body: Scalar, windows: Windows, *, where: Dim = 0, combiner: Combiner | None = None
    ) -> None:
        """`target = body` at each point of the windows, which run from outer to inner. A combiner joins it in."""
        if any(window.size == 0 for window in windows.values()):
            return
        axes, (target, body, where) = localized(windows, (target, body, where), self.fresh_name)
        self._emit_tiles(axes, target, body if is_nonnegative(where) else Guard(where, body, KEEP), combiner)

    def operand(self, value: Scalar, windows: Windows, dtypes: Sequence[DType], *, dense: bool = False) -> Tile:
        """A tile of `value` in one of `dtypes`: where it lies if that will do, or else in scratch, as the first.

        It may be a copy, and so is only for reading. A `dense` one is contiguous along its last axis.
        """
        return self._in_place(value, windows, dtypes, dense=dense) or self.staged(value, windows, dtypes[0])

    @contextmanager
    def result(self, target: Load, windows: Windows, dtype: DType) -> Iterator[Tile]:
        """A dense tile for the block to write, which ends up in `target`."""
        if tile := self._in_place(target, windows, [dtype], dense=True):
            yield tile
            return
        tile, element = self._room(windows, dtype)
        yield tile
        self.assign(target, element, windows)

    def staged(self, value: Scalar, windows: Windows, dtype: DType) -> Tile:
        """A dense tile of `value` in scratch."""
        tile, element = self._room(windows, dtype)
        self.assign(element, value, windows)
        return tile

    def _emit_tiles(self, axes: Sequence[Axis], target: Load, body: Scalar, combiner: Combiner | None = None) -> None:
        """`assign`, over the whole of `axes`."""
        with unless_empty(self, [axis.extent for axis in axes]):
            Untangler(self, combiner).emit(list(axes), *self.read_indices((target, body), target, axes))

    def read_indices(self, record: _T, needed_by: object, axes: Collection[Axis]) -> _T:
        """Read and check, now, the indices in `needed_by` that are the same all over the tile."""
        while True:
            ready = [
                atom
                for atom in atoms_in(needed_by)
                if isinstance(atom, Loaded | Checked)
                and atom.atoms.isdisjoint(axes)
                and not any(isinstance(inner, Loaded | Checked) for inner in atom.atoms - {atom})
            ]
            if not ready:
                return record
            names: dict[Any, Dim] = {}
            for atom in sorted(ready, key=str):
                name = names[atom] = Symbol(self.fresh_name("index"), *atom.bounds)
                if isinstance(atom, Loaded):
                    self.emit(Let(name, Tile(atom.load.source, atom.load.offset)))
                else:
                    self.emit(CheckIndex(name, atom.index, atom.extent, atom.wraps, atom.what))
            record, needed_by = substituted((record, needed_by), names)

    def _in_place(self, value: Scalar, windows: Windows, dtypes: Sequence[DType], *, dense: bool) -> Tile | None:
        axes, value = counted_from_starts(windows, value, self.fresh_name)
        load = unconverted(value)
        if not isinstance(load, Load) or load.dtype not in dtypes or not is_computable(load.source, self.facts):
            return None
        parts = strided(load.offset, axes)
        if parts is None or (dense and parts[1][-1] != 1 and axes[-1].extent != 1):
            return None
        return tile_at(self.read_indices(load, load, axes), axes)

    def _room(self, windows: Windows, dtype: DType) -> tuple[Tile, Load]:
        """A dense tile in scratch, and its element at each point of the windows."""
        shape = tuple(window.size for window in windows.values())
        room = [highest(size) if highest(size) <= self.facts.scratch_bytes else size for size in shape]
        buffer, strides = self.scratch("staged", dtype, product(room)), row_major(room)
        offset = linearize([axis - window.start for axis, window in windows.items()], strides)
        return Tile(buffer, 0, shape, strides), buffer[offset]
