"""Makes an assignment's offsets affine in its axes, as a tile needs them.

It takes the cheapest means that works: reading an index once, cutting the window at a guard, splitting an axis at a
divisor or into runs, running an outer axis as a loop, and as a last resort gathering.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from tilefoundry.fusion.axes import merge_axes, split_axes
from tilefoundry.ir.structured import Combiner, Scalar
from tilefoundry.ir.structured.access import dims_in, substituted
from tilefoundry.ir.structured.reads import looks_up
from tilefoundry.ir.structured.scalar import (
    Checked,
    Guard,
    Input,
    Load,
    Loaded,
    nodes_of,
    rewrite,
)
from tilefoundry.ir.tir.stmts import Sequential
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import (
    Axis,
    Dim,
    FloorDiv,
    atoms_of,
    ceildiv,
    highest,
    linear_in,
    maximum,
    minimum,
)
from tilefoundry.planning.gathering import Gatherer, only_moves
from tilefoundry.planning.tiling.statements import emit_statement
from tilefoundry.planning.tiling.windows import Window, localized, whole

if TYPE_CHECKING:
    from tilefoundry.planning.tiling.builder import TileBuilder

KEEP = Input(-1, DType.bool)  # a body that leaves the target as it is
_SHORTEST_RUN = 3  # elements; a statement for each shorter one costs more than gathering
_LONGEST_SHORT_RUN, _MANY_RUNS = 8, 12  # so many such runs are better one statement with two axes
_GATHERED = 256  # elements whose offsets are worked out at a time


class Untangler:
    """Emits `target = body`, or with a combiner joins it in, as however many statements that takes."""

    def __init__(self, builder: TileBuilder, combiner: Combiner | None) -> None:
        self._builder, self._combiner = builder, combiner

    def emit(self, axes: list[Axis], target: Load, body: Scalar) -> None:
        if body is KEEP:
            return
        guard = _outermost_guard(body)
        target, body = self._builder.read_indices((target, body), (target, guard.condition if guard else body), axes)
        guard = _outermost_guard(body)
        dims = [guard.condition] if guard else dims_in((target, body))
        tangled = [axis for axis in axes if any(_is_tangled(dim, axis, axes, guard is not None) for dim in dims)]
        if tangled:
            self._untangle(tangled, dims, axes, target, body)
        elif guard:
            self._split_at(guard, axes, target, body)
        else:
            axes, (target, body) = merge_axes(axes, (target, body))
            emit_statement(self._builder, axes, target, body, self._combiner)

    def _untangle(self, tangled: list[Axis], dims: list[Dim], axes: list[Axis], target: Load, body: Scalar) -> None:
        finer, parts = split_axes(axes, (target, body), only=tangled)
        if len(finer) > len(axes):
            self.emit(finer, *parts)
        elif tangled == axes[-1:] and (quotient := _quotient(dims, axes, _has_short_runs)) is not None:
            self._split_at_periods(quotient, axes, target, body)
        elif tangled == axes[-1:] and (quotient := _quotient(dims, axes, _has_long_runs)) is not None:
            self._split_into_runs(quotient, axes, target, body)
        elif len(axes) > 1:
            is_run = tangled[0] is axes[-1] and highest(axes[-1].extent) >= _SHORTEST_RUN
            outer = axes[0] if is_run else tangled[0]
            with self._builder.loop(outer.name, outer.extent) as index:
                self.emit([axis for axis in axes if axis is not outer], *substituted((target, body), {outer: index}))
        else:
            self._gather(axes[0], target, body)

    def _gather(self, axis: Axis, target: Load, body: Scalar) -> None:
        builder = self._builder
        if builder.facts.fast_scalars and not self._combiner and body.dtype is target.dtype and only_moves(body):
            with builder.loop("element", axis.extent) as index:
                self.emit([], *substituted((target, body), {axis: index}))
            return
        with builder.blocks("part", Window(0, axis.extent), _GATHERED) as window:
            lane = Axis(builder.fresh_name("lane"), window.size)
            target, body = substituted((target, body), {axis: window.start + lane})
            if self._combiner and looks_up(target.offset):
                Gatherer(builder, lane).scatter(target, body, self._combiner)
            else:
                self.emit([lane], target, Gatherer(builder, lane).value(body))

    def _split_into_runs(self, quotient: FloorDiv, axes: list[Axis], target: Load, body: Scalar) -> None:
        """Loop over the stretches of the last axis along which `quotient` stays the same."""
        builder, axis, period = self._builder, axes[-1], quotient.denominator
        origin = quotient.numerator - axis
        first = builder.let("first", origin // period)
        with builder.loop("run", builder.let("runs", (origin + axis.extent - 1) // period - first + 1)) as run:
            start = builder.let("start", maximum((first + run) * period - origin, 0))
            size = minimum((first + run + 1) * period - origin, axis.extent) - start
            size = builder.let("size", size, (1, min(highest(axis.extent), highest(period))))
            parts = substituted((target, body), {quotient: first + run})
            own, parts = localized(whole(axes) | {axis: Window(start, size)}, parts, builder.fresh_name)
            self.emit(own, *parts)

    def _split_at_periods(self, quotient: FloorDiv, axes: list[Axis], target: Load, body: Scalar) -> None:
        """The whole runs of the last axis are one statement with one more axis. Part of a run may lie at each end."""
        builder, (*outer, axis), period = self._builder, axes, highest(quotient.denominator)
        origin = quotient.numerator - axis
        head = builder.let("head", minimum(-origin % period, axis.extent), (0, period - 1))
        count = builder.let("runs", (axis.extent - head) // period, (0, highest(axis.extent) // period))
        tail = builder.let("tail", axis.extent - head - count * period, (0, period - 1))
        first = builder.let("first", ceildiv(origin, period))
        for runs, size, start, number in (
            (1, head, 0, first - 1),
            (count, period, head, first),
            (1, tail, head + count * period, first + count),
        ):
            if highest(runs) > 0 and highest(size) > 0:
                run, within = Axis("run", runs), Axis("within", size)
                parts = substituted((target, body), {quotient: number + run})
                parts = substituted(parts, {axis: start + run * period + within})
                own, parts = localized(whole([*outer, run, within]), parts, builder.fresh_name)
                with builder.when(minimum(runs, size) - 1):
                    self.emit(own, *parts)

    def _split_at(self, guard: Guard, axes: list[Axis], target: Load, body: Scalar) -> None:
        """Emit each side of a guard that depends on at most one axis."""
        builder = self._builder
        inside, outside = (decided(body, guard.condition, holds) for holds in (True, False))
        axis = next((each for each in axes if each in atoms_of(guard.condition)), None)
        if axis is None:
            with builder.block() as then:
                self.emit(axes, target, inside)
            with builder.block() as otherwise:
                self.emit(axes, target, outside)
            builder.branch(guard.condition, Sequential.of(then), Sequential.of(otherwise))
            return
        slope, rest = linear_in(guard.condition, axis) or (0, 0)
        rising = highest(slope) > 0
        crossing = ceildiv(-rest, slope) if rising else rest // -slope + 1
        edge = builder.let("edge", minimum(maximum(crossing, 0), axis.extent))
        first, second = (outside, inside) if rising else (inside, outside)
        for window, part in ((Window(0, edge), first), (Window(edge, axis.extent - edge), second)):
            if highest(window.size) > 0:
                own, parts = localized(whole(axes) | {axis: window}, (target, part), builder.fresh_name)
                with builder.when(window.size - 1):
                    self.emit(own, *parts)


def decided(body: Scalar, condition: Dim, holds: bool) -> Scalar:
    """`body` with one side in place of each guard on `condition`."""

    def decide(node: Scalar) -> Scalar:
        return node.args[0 if holds else 1] if isinstance(node, Guard) and node.condition == condition else node

    return rewrite(body, decide)


def _outermost_guard(body: Scalar) -> Guard | None:
    return next((node for node in reversed(nodes_of(body)) if isinstance(node, Guard)), None)


def _has_short_runs(quotient: FloorDiv, axis: Axis) -> bool:
    """As a crop of interleaved rows has: many, and too short to be worth a statement each."""
    period = quotient.denominator
    return isinstance(period, int) and 0 < period <= _LONGEST_SHORT_RUN and highest(axis.extent) >= _MANY_RUNS * period


def _has_long_runs(quotient: FloorDiv, axis: Axis) -> bool:
    return highest(quotient.denominator) >= _SHORTEST_RUN


def _quotient(dims: Sequence[Dim], axes: Sequence[Axis], suits: Callable[[FloorDiv, Axis], bool]) -> FloorDiv | None:
    """A division of the last axis, shifted by what is the same all over the tile."""
    for atom in sorted(frozenset().union(*map(atoms_of, dims)), key=str):
        if isinstance(atom, FloorDiv) and axes[-1] in atom.atoms and suits(atom, axes[-1]):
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
