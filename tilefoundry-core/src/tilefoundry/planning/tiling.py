"""From scalar expressions over windows of axes to statements over strided tiles.

A tile needs offsets that are affine in its axes. What is not yet so is made so, by the cheapest means that works:
reading an index once, cutting the window at a guard, splitting an axis at a divisor or into runs, running an outer
axis as a loop, and as a last resort gathering.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

import attrs

from tilefoundry.fusion.axes import merge_axes, split_axes
from tilefoundry.ir.structured import Combiner, Scalar
from tilefoundry.ir.structured.access import atoms_in, dims_in, substituted
from tilefoundry.ir.structured.form import indices_of, linearize, row_major
from tilefoundry.ir.structured.scalar import (
    Checked,
    Guard,
    Input,
    Load,
    Loaded,
    Position,
    nodes_of,
    replaced,
    rewrite,
    unconverted,
    without_idle_casts,
)
from tilefoundry.ir.tir.builder import StmtBuilder
from tilefoundry.ir.tir.memory import Buffer, Ramp, Tile
from tilefoundry.ir.tir.procedure import Parallel
from tilefoundry.ir.tir.stmts import Allocate, AllocationRequirements, CheckIndex, Let, Sequential
from tilefoundry.ir.tir.tile_stmts import Copy, Fill, Iota, Map, Reduce
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import (
    Axis,
    Dim,
    FloorDiv,
    Symbol,
    atoms_of,
    ceildiv,
    highest,
    is_nonnegative,
    known_factor,
    linear_in,
    maximum,
    minimum,
    product,
)
from tilefoundry.ir.types.storage import StorageKind
from tilefoundry.planning.facts import TileFacts
from tilefoundry.planning.gathering import Gatherer
from tilefoundry.utils.errors import CompileError

_T = TypeVar("_T")
_SHORTEST_RUN = 3
_GATHERED = 256  # elements whose offsets are worked out at a time
_KEEP = Input(-1, DType.bool)  # a body that leaves the target as it is


@attrs.frozen
class Window:
    start: Dim
    size: Dim


Windows = Mapping[Axis, Window]


def whole(axes: Sequence[Axis]) -> dict[Axis, Window]:
    return {axis: Window(0, axis.extent) for axis in axes}


def requirements(facts: TileFacts, dtype: DType, size: Dim) -> AllocationRequirements:
    return AllocationRequirements(size * dtype.bytes, facts.alignment)


def strided(offset: Dim, axes: Sequence[Axis]) -> tuple[Dim, tuple[Dim, ...]] | None:
    """(start, strides), if `offset` is affine in `axes`."""
    strides = []
    for axis in axes:
        parts = linear_in(offset, axis)
        if parts is None or not atoms_of(parts[0]).isdisjoint(axes):
            return None
        strides.append(parts[0])
        offset = parts[1]
    return offset, tuple(strides)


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
        return Window(
            within.start + start, step * self.let("size", size, (1, min(block, highest(within.size)) // step))
        )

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
        axes, (target, body, where) = self._localized(windows, (target, body, where))
        self.emit_tiles(axes, target, body if is_nonnegative(where) else Guard(where, body, _KEEP), combiner)

    def operand(self, value: Scalar, windows: Windows, dtypes: Sequence[DType], *, dense: bool = False) -> Tile:
        """A tile of `value` in one of `dtypes`: where it lies if that will do, or else in scratch, as the first.

        A `dense` one is contiguous along its last axis.
        """
        return self._in_place(value, windows, dtypes, dense) or self.staged(value, windows, dtypes[0])

    @contextmanager
    def result(self, target: Load, windows: Windows, dtype: DType) -> Iterator[Tile]:
        """A dense tile for the block to write, which ends up in `target`."""
        if tile := self._in_place(target, windows, [dtype], True):
            yield tile
            return
        tile, element = self._room(windows, dtype)
        yield tile
        self.assign(target, element, windows)

    def _in_place(self, value: Scalar, windows: Windows, dtypes: Sequence[DType], dense: bool) -> Tile | None:
        axes = [Axis(self.fresh_name(axis.name), window.size) for axis, window in windows.items()]
        moved = {
            axis: window.start + index for (axis, window), index in zip(windows.items(), indices_of(axes), strict=True)
        }
        load = unconverted(substituted(value, moved))
        if not isinstance(load, Load) or load.dtype not in dtypes or not self._is_computable(load.source):
            return None
        parts = strided(load.offset, axes)
        if parts is None or (dense and parts[1][-1] != 1 and axes[-1].extent != 1):
            return None
        return self._tile(self.read_indices(load, load, axes), axes)

    def staged(self, value: Scalar, windows: Windows, dtype: DType) -> Tile:
        """A dense tile of `value` in scratch."""
        tile, element = self._room(windows, dtype)
        self.assign(element, value, windows)
        return tile

    def _room(self, windows: Windows, dtype: DType) -> tuple[Tile, Load]:
        """A dense tile in scratch, and its element at each point of the windows."""
        shape = tuple(window.size for window in windows.values())
        room = [highest(size) if highest(size) <= self.facts.scratch_bytes else size for size in shape]
        buffer, strides = self.scratch("staged", dtype, product(room)), row_major(room)
        offset = linearize([axis - window.start for axis, window in windows.items()], strides)
        return Tile(buffer, 0, shape, strides), buffer[offset]

    def _localized(self, windows: Windows, record: _T) -> tuple[list[Axis], _T]:
        """Fresh axes that count from each window's start."""
        axes = [Axis(self.fresh_name(axis.name), window.size) for axis, window in windows.items()]
        moved = {
            axis: window.start + index for (axis, window), index in zip(windows.items(), indices_of(axes), strict=True)
        }
        return [axis for axis in axes if axis.extent != 1], substituted(record, moved)

    def emit_tiles(self, axes: Sequence[Axis], target: Load, body: Scalar, combiner: Combiner | None = None) -> None:
        """`assign`, over the whole of `axes`."""
        with ExitStack() as stack:
            for axis in axes:
                stack.enter_context(self.when(axis.extent - 1))
            self._resolve(list(axes), *self.read_indices((target, body), target, axes), combiner)

    def _resolve(self, axes: list[Axis], target: Load, body: Scalar, combiner: Combiner | None) -> None:
        if body is _KEEP:
            return
        guard = _outermost_guard(body)
        target, body = self.read_indices((target, body), (target, guard.condition if guard else body), axes)
        guard = _outermost_guard(body)
        dims = [guard.condition] if guard else dims_in((target, body))
        tangled = [axis for axis in axes if any(_is_tangled(dim, axis, axes, guard is not None) for dim in dims)]
        if guard and not tangled:
            self._split_at(guard, axes, target, body, combiner)
        elif not tangled:
            self._statement(*merge_axes(axes, (target, body)), combiner)
        elif len((split := split_axes(axes, (target, body), only=tangled))[0]) > len(axes):
            self._resolve(split[0], *split[1], combiner)
        elif tangled == axes[-1:] and (quotient := _run_quotient(dims, axes)) is not None:
            self._split_into_runs(quotient, axes, target, body, combiner)
        elif len(axes) > 1:
            outer = tangled[0] if tangled[0] is not axes[-1] else axes[0]
            with self.loop(outer.name, outer.extent) as index:
                self._resolve(
                    [axis for axis in axes if axis is not outer], *substituted((target, body), {outer: index}), combiner
                )
        else:
            with self.blocks("part", Window(0, axes[0].extent), _GATHERED) as window:
                part = Axis(self.fresh_name("lane"), window.size)
                target, body = substituted((target, body), {axes[0]: window.start + part})
                if combiner and any(isinstance(atom, Loaded | Checked) for atom in atoms_of(target.offset)):
                    Gatherer(self, part).scatter(target, body, combiner)
                else:
                    self._resolve([part], target, Gatherer(self, part).value(body), combiner)

    def _split_into_runs(
        self, quotient: FloorDiv, axes: list[Axis], target: Load, body: Scalar, combiner: Combiner | None
    ) -> None:
        """Loop over the stretches of the last axis along which `quotient` stays the same."""
        axis, period = axes[-1], quotient.denominator
        origin = quotient.numerator - axis
        first = self.let("first", origin // period)
        with self.loop("run", self.let("runs", (origin + axis.extent - 1) // period - first + 1)) as run:
            start = self.let("start", maximum((first + run) * period - origin, 0))
            size = minimum((first + run + 1) * period - origin, axis.extent) - start
            size = self.let("size", size, (1, min(highest(axis.extent), highest(period))))
            parts = substituted((target, body), {quotient: first + run})
            own, parts = self._localized(whole(axes) | {axis: Window(start, size)}, parts)
            self._resolve(own, *parts, combiner)

    def _split_at(self, guard: Guard, axes: list[Axis], target: Load, body: Scalar, combiner: Combiner | None) -> None:
        """Emit each side of a guard that depends on at most one axis."""
        inside, outside = (decided(body, guard.condition, holds) for holds in (True, False))
        axis = next((each for each in axes if each in atoms_of(guard.condition)), None)
        if axis is None:
            with self.block() as then:
                self._resolve(axes, target, inside, combiner)
            with self.block() as otherwise:
                self._resolve(axes, target, outside, combiner)
            self.branch(guard.condition, Sequential.of(then), Sequential.of(otherwise))
            return
        slope, rest = linear_in(guard.condition, axis) or (0, 0)
        rising = highest(slope) > 0
        boundary = self.let(
            "edge", minimum(maximum(ceildiv(-rest, slope) if rising else rest // -slope + 1, 0), axis.extent)
        )
        first, second = (outside, inside) if rising else (inside, outside)
        for window, part in ((Window(0, boundary), first), (Window(boundary, axis.extent - boundary), second)):
            if highest(window.size) > 0:
                own, parts = self._localized(whole(axes) | {axis: window}, (target, part))
                with self.when(window.size - 1):
                    self._resolve(own, *parts, combiner)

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

    def _statement(self, axes: list[Axis], parts: tuple[Load, Scalar], combiner: Combiner | None) -> None:
        """Emit one statement whose offsets are all affine, in blocks if the machine stages its operands."""
        with ExitStack() as stack:
            if self.facts.staged_tile:
                limits = [*[1] * len(axes), *self.facts.staged_tile][-len(axes) :] if axes else []
                blocks = [
                    stack.enter_context(self.blocks("tile", Window(0, axis.extent), limit))
                    for axis, limit in zip(axes, limits, strict=True)
                ]
                axes, parts = self._localized(dict(zip(axes, blocks, strict=True)), parts)
            target, body = parts
            dst, body = self._tile(target, axes), unconverted(without_idle_casts(body, lambda buffer: True))
            leaves = [node for node in nodes_of(body) if isinstance(node, Load | Position)]
            operands = [self._tile(leaf, axes) if isinstance(leaf, Load) else _ramp(leaf, axes) for leaf in leaves]
            if combiner is None and isinstance(body, Load) and body.dtype is dst.dtype:
                self.emit(Copy(dst, self._tile(body, axes)))
                return
            body = replaced(body, {leaf: Input(number, leaf.dtype) for number, leaf in enumerate(leaves)})
            staged = tuple(self._staged(each, True) if isinstance(each, Tile) else each for each in operands)
            result = self._staged(dst, combiner is not None)
            self.emit(_tile_statement(result, body, staged, combiner))
            if result is not dst:
                self.emit(Copy(_unbroadcast(dst), _unbroadcast(result)))

    def _tile(self, load: Load, axes: Sequence[Axis]) -> Tile:
        parts = strided(load.offset, axes)
        assert parts is not None
        return Tile(load.source, parts[0], tuple(axis.extent for axis in axes), parts[1])

    def _is_computable(self, buffer: Buffer) -> bool:
        return not self.facts.staged_tile or buffer.storage == self.facts.scratch

    def _staged(self, tile: Tile, is_read: bool) -> Tile:
        if self._is_computable(tile.buffer):
            return tile
        room = [1 if stride == 0 else highest(size) for size, stride in zip(tile.shape, tile.strides, strict=True)]
        strides = tuple(0 if old == 0 else new for old, new in zip(tile.strides, row_major(room), strict=True))
        copy = Tile(self.scratch("staged", tile.dtype, product(room)), 0, tile.shape, strides)
        if is_read:
            self.emit(Copy(_unbroadcast(copy), _unbroadcast(tile)))
        return copy


def _tile_statement(dst: Tile, body: Scalar, operands: tuple[Tile | Ramp, ...], combiner: Combiner | None) -> Any:
    if combiner:
        return Reduce(dst, body, operands, combiner)
    if not operands:
        return Fill(dst, body)
    return (
        Iota(dst, operands[0])
        if isinstance(body, Input) and isinstance(operands[0], Ramp)
        else Map(dst, body, operands)
    )


def _unbroadcast(tile: Tile) -> Tile:
    return tile.permuted([axis for axis, stride in enumerate(tile.strides) if stride != 0])


def _ramp(leaf: Position, axes: Sequence[Axis]) -> Ramp:
    parts = strided(leaf.index, axes)
    assert parts is not None
    return Ramp(leaf.dtype, parts[0], tuple(axis.extent for axis in axes), parts[1])


def _outermost_guard(body: Scalar) -> Guard | None:
    return next((node for node in reversed(nodes_of(body)) if isinstance(node, Guard)), None)


def decided(body: Scalar, condition: Dim, holds: bool) -> Scalar:
    """`body` with one side in place of each guard on `condition`."""

    def decide(node: Scalar) -> Scalar:
        return node.args[0 if holds else 1] if isinstance(node, Guard) and node.condition == condition else node

    return rewrite(body, decide)


def _run_quotient(dims: Sequence[Dim], axes: Sequence[Axis]) -> FloorDiv | None:
    """A division of the last axis that changes seldom enough to leave runs that are worth a statement each."""
    for atom in sorted(frozenset().union(*map(atoms_of, dims)), key=str):
        if isinstance(atom, FloorDiv) and highest(atom.denominator) >= _SHORTEST_RUN and axes[-1] in atom.atoms:
            others = atoms_of(atom.numerator - axes[-1]) | atoms_of(atom.denominator)
            if others.isdisjoint(axes) and not any(isinstance(each, Loaded | Checked) for each in others):
                return atom
    return None


def _is_tangled(dim: Dim, axis: Axis, axes: Sequence[Axis], is_condition: bool) -> bool:
    """Whether `dim` depends on `axis` in a way that a tile, or for a condition a cut, cannot express."""
    if axis not in atoms_of(dim):
        return False
    parts = linear_in(dim, axis)
    if parts is None or not atoms_of(parts[0]).isdisjoint(axes):
        return True
    return is_condition and not (isinstance(parts[0], int) and atoms_of(parts[1]).isdisjoint(axes))
