"""How a tensor gets from where it is to where it is needed: the collectives, and the phases that carry them out."""

from __future__ import annotations

import enum
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache

import attrs
import numpy as np

from tilefoundry.ir.structured import Combiner
from tilefoundry.ir.types import DType
from tilefoundry.schedule.partition.units import Boxes, Ranges, Units, volumes
from tilefoundry.utils.arrays import Array

_memoized = lru_cache(maxsize=1 << 14)  # the edges of a graph ask about the same few ranges


class CollectiveKind(enum.StrEnum):
    ALL_REDUCE = "all_reduce"
    REDUCE_SCATTER = "reduce_scatter"
    ALL_GATHER = "all_gather"
    ALL_TO_ALL = "all_to_all"
    HALO = "halo"


@attrs.frozen(cache_hash=True)
class Extents:
    """A tensor at the sizes that it is priced for. Only the axes in `fixed` have those sizes at every call."""

    shape: tuple[int, ...]
    dtype: DType
    fixed: tuple[int, ...]


@attrs.frozen(cache_hash=True)
class Placement:
    """Units that differ on the mesh axes in `split` have different boxes, and on any other axis the same box.

    On those in `partial` they have different terms of it, which `combiner` joins.
    """

    boxes: Boxes
    split: tuple[int, ...] = ()
    partial: tuple[int, ...] = ()
    combiner: Combiner | None = None

    def dtype_of(self, tensor: Extents) -> DType:
        """Terms are not rounded before they are joined."""
        return tensor.dtype.compute if self.partial else tensor.dtype


@attrs.frozen
class Phase:
    """Each unit gets its box of `need` from the nearest units that `have` it; of a partial tensor, every term."""

    units: Units
    tensor: Extents
    have: Placement
    need: Boxes

    @cached_property
    def received(self) -> Array:
        """The bytes that each unit gets from others."""
        shape, count = self.tensor.shape, self.units.count
        terms = volumes(self.need, shape, count) * self.units.size_of(self.have.partial)
        own = volumes(tuple(map(_overlap, self.have.boxes, self.need)), shape, count)
        return np.asarray((terms - own) * self.have.dtype_of(self.tensor).bytes)


@attrs.frozen
class Leg:
    """One collective. `axis` is the outermost one of the mesh that it crosses."""

    kind: CollectiveKind
    phases: tuple[Phase, ...]
    axis: int

    @property
    def bytes(self) -> int:
        return sum(int(phase.received.sum()) for phase in self.phases)


def route(units: Units, tensor: Extents, have: Placement, need: Boxes, worth: Sequence[float]) -> tuple[Leg, ...]:
    """There are no legs if the two are aligned.

    Terms go straight to all who need them, unless joining a slice on each unit first spares the bytes that a second
    phase is `worth`, on that axis of the mesh.
    """
    is_held = not _lacking(have.boxes, need, tensor.shape)
    if not have.partial:
        return () if is_held else (_fetch(Phase(units, tensor, have, need)),)
    axis = have.partial[0]
    is_shared = is_held and not any(units.varies(each, own) for each in need for own in have.partial)
    direct = Phase(units, tensor, have, need)
    whole = Leg(CollectiveKind.ALL_REDUCE if is_shared else CollectiveKind.REDUCE_SCATTER, (direct,), axis)
    if is_held and (not tensor.fixed or direct.received.max() <= worth[axis]):
        return (whole,)
    slices = _sliced(units, tensor, need if is_shared else have.boxes, have.partial)
    spread = have.partial if is_shared else tuple(sorted(have.split + have.partial))
    scatter, gather = Phase(units, tensor, have, slices), Phase(units, tensor, Placement(slices, spread), need)
    if is_held and direct.received.max() <= scatter.received.max() + gather.received.max() + worth[axis]:
        return (whole,)
    if is_shared:
        return (Leg(CollectiveKind.ALL_REDUCE, (scatter, gather), axis),)
    return Leg(CollectiveKind.REDUCE_SCATTER, (scatter,), axis), *route(units, tensor, gather.have, need, worth)


def _fetch(phase: Phase) -> Leg:
    units, have, need, shape = phase.units, phase.have, phase.need, phase.tensor.shape
    lacking = _lacking(have.boxes, need, shape)
    crossed = [axis for axis in have.split if any(_varies(units, have.boxes[each], axis) for each in lacking)]
    outermost = next(
        (axis for axis in crossed if _lacking(tuple(_hull(units, each, axis) for each in have.boxes), need, shape)),
        crossed[-1],
    )
    following = {each for each, ranges in enumerate(need) if _varies(units, ranges, crossed[-1])}
    kind = CollectiveKind.ALL_TO_ALL if following else CollectiveKind.ALL_GATHER
    if following.issuperset(lacking) and all(_keeps_some(have.boxes[each], need[each]) for each in lacking):
        return Leg(CollectiveKind.HALO, (phase,), outermost)
    return Leg(kind, (phase,), outermost)


def _lacking(have: Boxes, need: Boxes, shape: Sequence[int]) -> list[int]:
    """The axes along which some unit needs more than it has."""
    short = {
        axis: _falls_short(own, need[axis], shape[axis])
        for axis, own in enumerate(have)
        if own not in (None, need[axis])
    }
    if short and (idle := [each.sizes == 0 for each in need if each is not None and 0 in each.sizes]):
        short = {axis: each & ~np.any(idle, axis=0) for axis, each in short.items()}
    return [axis for axis, each in short.items() if each.any()]


@_memoized
def _falls_short(have: Ranges, need: Ranges | None, extent: int) -> Array:
    start, stop = (0, extent) if need is None else need.bounds
    return np.asarray((start < have.bounds[0]) | (stop > have.bounds[1]))


@_memoized
def _overlap(first: Ranges | None, second: Ranges | None) -> Ranges | None:
    if first is None or second is None:
        return first or second
    starts = np.maximum(first.bounds[0], second.bounds[0])
    return Ranges.of(starts, np.maximum(np.minimum(first.bounds[1], second.bounds[1]), starts))


def _keeps_some(have: Ranges | None, need: Ranges | None) -> bool:
    kept = _overlap(have, need)
    assert kept is not None and have is not None and need is not None
    return bool(((kept.sizes > 0) | (have.sizes == 0) | (need.sizes == 0)).all())


_varies = _memoized(Units.varies)


@_memoized
def _hull(units: Units, ranges: Ranges | None, axis: int) -> Ranges | None:
    """What the units that agree on the mesh axes up to this one have between them."""
    if ranges is None:
        return None
    inner = units.size_of(range(axis + 1, len(units.shape)))
    starts, stops = ranges.bounds.reshape(2, -1, inner)
    return Ranges.of(np.repeat(starts.min(1), inner), np.repeat(stops.max(1), inner))


@lru_cache(maxsize=1 << 12)
def _sliced(units: Units, tensor: Extents, boxes: Boxes, axes: tuple[int, ...]) -> Boxes:
    """Each box shared out among the units that differ on `axes`, along the first axis that divides it well."""
    index, parts = units.index_on(axes), units.size_of(axes)

    def choices() -> Iterator[tuple[tuple[float, bool, int], Ranges]]:
        for axis in tensor.fixed:
            own = boxes[axis]
            start, size = (0, tensor.shape[axis]) if own is None else (own.bounds[0], own.sizes)
            ranges = Ranges.of(start + size * index // parts, start + size * (index + 1) // parts)
            yield (round(ranges.longest * parts / max(np.max(size), 1), 1), own is not None, axis), ranges

    (*_, chosen), ranges = min(choices(), key=lambda each: each[0])
    return tuple(ranges if axis == chosen else own for axis, own in enumerate(boxes))
