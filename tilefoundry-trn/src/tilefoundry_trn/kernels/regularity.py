"""Which axes of an expression a DMA cannot stride along."""

from __future__ import annotations

from collections.abc import Collection

from tilefoundry.fusion.axes import split_axes
from tilefoundry.ir.structured import looks_up
from tilefoundry.ir.structured.access import loads_in
from tilefoundry.ir.structured.form import contents
from tilefoundry.ir.structured.scalar import Guard, nodes_of
from tilefoundry.ir.types.dim import Axis, Dim, atoms_of, linear_in
from tilefoundry_trn.engines.transfers import is_regular


def conditions_in(record: object) -> list[Dim]:
    """Those of the guards that keep loads from going astray. Any other guard is only a select."""
    return [node.condition for node in nodes_of(*contents(record)[0]) if isinstance(node, Guard) and loads_in(node)]


def involved(dim: Dim, axes: Collection[Axis]) -> list[Axis]:
    return [axis for axis in axes if axis in atoms_of(dim)]


def is_cut(condition: Dim, axes: Collection[Axis]) -> bool:
    """Whether it holds on one side of a point on one axis, or does not depend on the axes at all."""
    slopes = [linear_in(condition, axis) for axis in involved(condition, axes)]
    return not looks_up(condition) and len(slopes) <= 1 and all(each and isinstance(each[0], int) for each in slopes)


def irregular_axes(record: object, axes: Collection[Axis]) -> list[Axis]:
    found = {axis for load in loads_in(record) for axis in axes if not is_regular(load.offset, axis, axes)}
    found.update(axis for each in conditions_in(record) if not is_cut(each, axes) for axis in involved(each, axes))
    return [axis for axis in axes if axis in found]


def stays_irregular(record: object, axes: Collection[Axis]) -> bool:
    """Whether some of `axes` are irregular even once they are split at their divisors."""
    if not irregular_axes(record, axes):
        return False
    split, own = split_axes(list(axes), record)
    return bool(conditions_in(record) or irregular_axes(own, split))
