"""Elementwise work, and the choice of the axis that lies across the partitions."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import attrs

from tilefoundry.fusion.axes import flatten_axes, merge_axes, split_axes
from tilefoundry.fusion.regions import MapRegion, RegionKind, ScatterRegion
from tilefoundry.ir.structured import Scalar, apply, looks_up
from tilefoundry.ir.structured.access import atoms_in, loads_in, substituted
from tilefoundry.ir.structured.form import indices_of
from tilefoundry.ir.structured.scalar import Load, replaced
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import Axis, Dim, highest, is_nonnegative, linear_in
from tilefoundry.planning.general.blocking import is_contiguous
from tilefoundry_trn.engines.core import Core
from tilefoundry_trn.engines.frame import Frame
from tilefoundry_trn.facts import CoreFacts
from tilefoundry_trn.kernels.family import TILE_COLUMNS, CoreFamily, StreamPlan
from tilefoundry_trn.kernels.regularity import conditions_in, involved, irregular_axes, is_cut
from tilefoundry_trn.kernels.streaming import free_blocks, is_always_empty, streamed

_WIDEST = 4096  # columns; a map is bound by its DMAs, each of which pays a start
_LONGEST_TAPS = 16  # an axis this short runs as a loop if that untangles a guard, as a filter's taps do
_SHORTEST_SPLIT = 1024  # elements; one partition does fewer in about the time that a second DMA takes to start


@attrs.frozen
class Assignment:
    """`target = body` where `condition >= 0`."""

    target: Load
    body: Scalar
    condition: Dim = 0


class MapFamily(CoreFamily):
    kind = RegionKind.MAP

    def plans(self, region: MapRegion, facts: CoreFacts) -> Iterator[StreamPlan]:
        return map(StreamPlan, (_WIDEST, *TILE_COLUMNS))

    def write(self, core: Core, region: MapRegion, plan: StreamPlan) -> None:
        write_map(core, region.axes, Assignment(region.target, region.body, region.condition), plan.columns)


class ScatterFamily(CoreFamily):
    """Indices may repeat, so they are taken one at a time, each with all of its row."""

    kind = RegionKind.SCATTER

    def write(self, core: Core, region: ScatterRegion, plan: StreamPlan) -> None:
        with core.points("entry", region.ordered) as point:
            work = Assignment(region.target, apply(region.combiner.value, region.target, region.body))
            write_map(core, [axis for axis in region.axes if axis not in point], substituted(work, point), plan.columns)


def stored(core: Core, axes: Sequence[Axis], value: Scalar, dtype: DType, columns: int) -> Load:
    """`value`, computed into a dense temporary in HBM over those of `axes` that it varies along."""
    own = [axis for axis in axes if axis in atoms_in(value)]
    temporary = core.in_hbm("stored", dtype, own)
    write_map(core, own, Assignment(temporary, value), columns)
    return temporary


def write_map(core: Core, axes: Sequence[Axis], work: Assignment, columns: int) -> None:
    if is_always_empty(axes):
        return
    fresh = [Axis(core.builder.fresh_name("axis"), axis.extent) for axis in axes]
    axes, work = merge_axes(*split_axes(fresh, substituted(work, dict(zip(axes, indices_of(fresh), strict=True)))))
    if not involved(work.condition, axes) and not looks_up(work.condition):
        with core.builder.when(work.condition):
            _arrange(core, axes, attrs.evolve(work, condition=0), columns)
    else:
        _arrange(core, axes, work, columns)


def _arrange(core: Core, axes: list[Axis], work: Assignment, columns: int) -> None:
    """Whatever is irregular goes across the partitions, where one indirect DMA serves 128 places."""
    if (tap := _tap(work, axes)) is not None:
        with core.builder.loop("tap", tap.extent) as index:
            write_map(core, [axis for axis in axes if axis is not tap], substituted(work, {tap: index}), columns)
        return
    tangled = {*irregular_axes(work, axes), *involved(work.condition, axes)}
    if tangled:
        partition, work = flatten_axes(
            [axis for axis in axes if axis in tangled], work, core.builder.fresh_name("place")
        )
        _stream(core, partition, [axis for axis in axes if axis not in tangled], work, columns)
        return
    guarded = {axis for condition in conditions_in(work) for axis in involved(condition, axes)}
    partition = _best_partition(core, [axis for axis in axes[:-1] if axis not in guarded], work)
    longest = max(axes, key=lambda axis: highest(axis.extent), default=partition)
    if longest is partition or not _is_worth_splitting(core, longest, partition):
        _stream(core, partition, [axis for axis in axes if axis is not partition], work, columns)
    elif longest not in guarded:
        _split(core, axes, longest, work, columns)
    elif edge := _first_edge(work, longest):
        for start, size in ((0, edge), (edge, longest.extent - edge)):
            write_map(core, *_part(core, axes, longest, start, size, work), columns)
    else:
        _stream(core, partition, [axis for axis in axes if axis is not partition], work, columns)


def _tap(work: Assignment, axes: Sequence[Axis]) -> Axis | None:
    tangled = (each for each in conditions_in(work) if not is_cut(each, axes) and not looks_up(each))
    shared = [axis for each in tangled if len(own := involved(each, axes)) == 2 for axis in own]
    short = min(shared, key=lambda axis: highest(axis.extent), default=None)
    return short if short is not None and highest(short.extent) <= _LONGEST_TAPS else None


def _best_partition(core: Core, axes: Sequence[Axis], work: Assignment) -> Axis:
    """The axis that fills the most partitions. Of equals, one that an operand runs along, which is then transposed."""

    def merit(axis: Axis) -> tuple[int, bool]:
        runs_along = any(is_contiguous(load, axis) for load in loads_in(work.body))
        return min(highest(axis.extent), core.facts.partitions), runs_along

    return max(axes, key=merit, default=Axis(core.builder.fresh_name("only"), 1))


def _is_worth_splitting(core: Core, axis: Axis, partition: Axis) -> bool:
    is_idle = highest(partition.extent) <= core.facts.partitions // 4
    return is_idle and isinstance(axis.extent, int) and axis.extent >= _SHORTEST_SPLIT


def _split(core: Core, axes: list[Axis], axis: Axis, work: Assignment, columns: int) -> None:
    """Fold one long axis into rows. What is left over, if no width divides it, is a map of its own."""
    extent, inside = highest(axis.extent), math.prod(highest(each.extent) for each in axes[axes.index(axis) + 1 :])
    widest = max(min(columns // inside, extent // core.facts.partitions), 1)
    width = next((each for each in range(widest, widest // 2, -1) if extent % each == 0), widest)
    row, column = Axis(core.builder.fresh_name("row"), extent // width), Axis(core.builder.fresh_name("column"), width)
    free = [column if each is axis else each for each in axes]
    _stream(core, row, free, substituted(work, {axis: row * width + indices_of([column])[0]}), columns)
    write_map(core, *_part(core, axes, axis, extent // width * width, extent % width, work), columns)


def _first_edge(work: Assignment, axis: Axis) -> int | None:
    """A fixed place at which a guard on `axis` changes sides."""
    for condition in conditions_in(work):
        slope, rest = linear_in(condition, axis) or (0, 0)
        if isinstance(slope, int) and isinstance(rest, int) and slope:
            edge = -(rest // slope) if slope > 0 else rest // -slope + 1
            if 0 < edge < highest(axis.extent):
                return edge
    return None


def _part(
    core: Core, axes: list[Axis], axis: Axis, start: int, size: Dim, work: Assignment
) -> tuple[list[Axis], Assignment]:
    part = Axis(core.builder.fresh_name("part"), size)
    return [part if each is axis else each for each in axes], substituted(work, {axis: start + part})


def _stream(core: Core, partition: Axis, free: Sequence[Axis], work: Assignment, columns: int) -> None:
    blocks = {partition: core.facts.partitions, **free_blocks(free, columns)}
    is_masked = not is_nonnegative(work.condition)
    with streamed(core, blocks, [] if is_masked else [work.body]) as (windows, loaded):
        Frame(core, windows).assign(work.target, replaced(work.body, loaded), (work.condition,) * is_masked)
