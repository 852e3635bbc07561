"""A ShardLayout restated along a tensor's own axes, which is how layouts are compared and propagated."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import attrs

from tilefoundry.ir.types.dim import Dim, divide_terms, highest, product
from tilefoundry.ir.types.shard.layout import Layout
from tilefoundry.ir.types.shard.mesh import Mesh
from tilefoundry.ir.types.shard.shard_attr import Broadcast, ShardAttr, Split
from tilefoundry.ir.types.shard.shard_layout import ShardLayout


@attrs.frozen
class Cut:
    """An axis of a tensor is `rounds` equal stretches, and each stretch has one run for each unit, in order.

    With no `axis`, that is true only of all the elements in row-major order.
    """

    axis: int | None
    rounds: Dim = 1

    def __str__(self) -> str:
        return (
            "split across its axes"
            if self.axis is None
            else f"split on axis {self.axis}{' in rounds' * (self.rounds != 1)}"
        )


Placement: TypeAlias = Cut | ShardAttr  # never a Split


def placements(layout: ShardLayout, shape: Sequence[Dim]) -> tuple[Placement, ...]:
    """The state on each axis of the mesh. One that has a single unit broadcasts."""
    cuts: dict[int, Cut] = {}
    factors = [factor for factor in layout.factors() if factor[0] != 1]
    position, axis = 0, 0
    while axis < len(shape) and (count := _covering(factors[position:], shape[axis])) is not None:
        for at in range(position, position + count):
            if (number := factors[at][1]) is not None:
                cuts[number] = Cut(axis, product(extent for extent, _ in factors[position:at]))
        position, axis = position + count, axis + 1
    for at, (_, number) in list(enumerate(factors))[position:]:
        if number is not None:
            rounds = product((*shape[:axis], *(extent for extent, _ in factors[position:at])))
            cuts[number] = located(rounds, layout.mesh.shape[number], shape)
    return tuple(
        Broadcast() if size == 1 else cuts.get(number, state)
        for number, (state, size) in enumerate(zip(layout.attrs, layout.mesh.shape, strict=True))
    )


def _covering(factors: Sequence[tuple[Dim, int | None]], size: Dim) -> int | None:
    """How many factors make `size`. For a size that is known only at the call, the call checks that they divide it."""
    for count in range(len(factors) + 1):
        extents = [extent for extent, _ in factors[:count]]
        fixed = product(extent for extent in extents if isinstance(extent, int))
        if product(extents) == size or (
            not isinstance(size, int) and fixed != 0 and product(extents) == size // fixed * fixed
        ):
            return count
    return None


def flat_rounds(cut: Cut, shape: Sequence[Dim]) -> Dim:
    """The rounds that a cut makes over all the elements, in row-major order."""
    return product(shape[: cut.axis or 0]) * cut.rounds


def located(rounds: Dim, units: int, shape: Sequence[Dim]) -> Cut:
    """The inverse of `flat_rounds`."""
    for axis in reversed(range(len(shape))):
        own, uneven = divide_terms(rounds, product(shape[:axis]))
        if uneven == 0 and shape[axis] != 1:
            is_whole = own == 1 and not isinstance(shape[axis], int)
            return Cut(axis, own) if is_whole or divide_terms(shape[axis], own * units)[1] == 0 else Cut(None, rounds)
    return Cut(None, rounds)


def layout_of(states: Sequence[Placement], shape: Sequence[Dim], mesh: Mesh) -> ShardLayout | None:
    """The row-major layout with these placements; None if two of the cuts cross."""
    if any(isinstance(state, Cut) and state.axis is None for state in states):
        flat = [Cut(0, flat_rounds(state, shape)) if isinstance(state, Cut) else state for state in states]
        return layout_of(flat, [product(shape)], mesh)
    extents: list[Dim] = []
    result: list[Placement] = list(states)
    for axis, size in enumerate(shape):
        pending = {number: cut.rounds for number, cut in enumerate(states) if isinstance(cut, Cut) and cut.axis == axis}
        done: Dim = 1
        for number in sorted(pending, key=lambda number: highest(pending[number])):
            between, uneven = divide_terms(pending[number], done)
            if uneven != 0:
                return None
            extents += [between] * (between != 1)
            result[number] = Split(len(extents))
            extents.append(mesh.shape[number])
            done = pending[number] * mesh.shape[number]
        extents += [size // done] * (size != done or not pending)
    return ShardLayout(Layout(tuple(extents)), result, mesh)
