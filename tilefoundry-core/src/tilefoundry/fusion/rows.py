"""Row regions: reductions over the same axes, and the maps around them."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import attrs

from tilefoundry.fusion.axes import simplified_axes
from tilefoundry.fusion.graph import Computed, Node
from tilefoundry.fusion.layout import Layouts
from tilefoundry.fusion.regions import MapRegion, RowRegion, Stage
from tilefoundry.ir.structured import Scalar, StructuredForm, indices_of
from tilefoundry.ir.structured.access import dims_in, loads_in, rewrite_loads, substituted
from tilefoundry.ir.structured.form import linearize, row_major
from tilefoundry.ir.structured.scalar import Load, index_loads
from tilefoundry.ir.tir.memory import Buffer
from tilefoundry.ir.types.dim import Axis, Dim, highest, product
from tilefoundry.ir.types.storage import StorageKind

_MOST_STAGES = 16  # in one region, each of which may keep a row of its own in scratch
# With so few rows, and so much in each, stages do better apart, where each can spread over the machine.
_FEW_ROWS, _LONG_ROW = 4, 1 << 17
_LONG_TO_TURN = 1024  # elements of a row

_Positions = tuple[int, ...]


@attrs.define(eq=False)
class RowGroup:
    """For each member, which of its axes are the rows. A map on its own has no rows yet."""

    members: dict[Computed, _Positions]
    has_rows: bool


def join_rows(node: Computed, open_groups: Sequence[RowGroup]) -> tuple[RowGroup, list[RowGroup]]:
    """The group of `node`, and those among the groups that it reads which have become part of it."""
    axes = node.form.axes
    indexed = {load.source for load in index_loads(dims_in(node.form))}
    loads = loads_in(node.form)
    reads = {
        group: [load for load in loads if load.source in group.members]
        for group in open_groups
        if indexed.isdisjoint(group.members)
    }
    rows = _own_rows(node, reads)
    if rows is None:
        return RowGroup({node: ()}, False), []
    members: dict[Computed, _Positions] = {}
    absorbed = []
    for group, own in reads.items():
        aligned = _align(group, own, rows)
        if (
            aligned
            and len(members) + len(aligned) < _MOST_STAGES
            and not any(_is_lopsided(each, at) for each, at in aligned.items() if each.is_map)
        ):
            members |= aligned
            absorbed.append(group)
    positions = tuple(map(axes.index, rows))
    if _is_lopsided(node, positions):
        members, absorbed = {}, []
    return RowGroup(members | {node: positions}, bool(absorbed) or not node.is_map), absorbed


def _own_rows(node: Computed, reads: dict[RowGroup, list[Load]]) -> list[Axis] | None:
    axes = node.form.axes
    if not node.is_map:
        return [axis for axis in axes if axis.extent != 1]
    for group, loads in reads.items():
        if group.has_rows:
            asked = [loads[0].indices[position] for position in group.members[loads[0].source]]
            rows = [axis for axis in axes if axis in asked]
            if _align(group, loads, rows) and not _turns_long_rows(node, rows, group):
                return rows
    return None


def _turns_long_rows(node: Computed, rows: list[Axis], group: RowGroup) -> bool:
    """Whether a map would write as columns what the group reads as rows, of which a task has too few to transpose."""
    inner = product(axis.extent for axis in node.form.axes if axis not in rows)
    if highest(inner) < _LONG_TO_TURN or node.form.axes[-1] not in rows or node.shape[-1] == 1:
        return False
    return any(member.is_map and len(member.shape) - 1 not in own for member, own in group.members.items())


def _align(group: RowGroup, loads: list[Load], rows: list[Axis]) -> dict[Computed, _Positions] | None:
    """The group with its rows in the order of `rows`, if `loads` read nothing outside the reader's own row."""
    first = loads[0]
    candidates = group.members[first.source] if group.has_rows else range(len(first.indices))
    found = {first.indices[position]: position for position in candidates}
    if any(row not in found for row in rows) or (group.has_rows and len(candidates) != len(rows)):
        return None
    if group.has_rows:
        order = [list(candidates).index(found[row]) for row in rows]
        members = {member: tuple(own[each] for each in order) for member, own in group.members.items()}
    else:
        members = {first.source: tuple(found[row] for row in rows)}
    for load in loads:
        for position, row in zip(members[load.source], rows, strict=True):
            if load.indices[position] is not row or load.source.shape[position] != row.extent:
                return None
    return members


def _is_lopsided(node: Computed, rows: _Positions) -> bool:
    count = highest(product(node.shape[position] for position in rows))
    inner = product(axis.extent for axis in _inner_axes(node, rows))
    return count < _FEW_ROWS and isinstance(inner, int) and inner > _LONG_ROW


def _inner_axes(node: Computed, rows: _Positions) -> list[Axis]:
    assert isinstance(node.form, StructuredForm)
    return [*(axis for position, axis in enumerate(node.form.axes) if position not in rows), *node.form.reducing]


def map_region(axes: Sequence[Axis], target: Load, body: Scalar, condition: Dim = 0) -> MapRegion:
    """From parts whose loads are flat."""
    named, parts = simplified_axes(axes, (target, body, condition), "i")
    return MapRegion(named, *parts)


def row_region(group: RowGroup, is_needed: Callable[[Node], bool], layouts: Layouts) -> RowRegion:
    """`is_needed` says whether anything outside the group reads a member."""
    first, first_rows = next(iter(group.members.items()))
    rows = [Axis(f"row{number}", first.shape[position]) for number, position in enumerate(first_rows)]
    local = {
        member: Buffer(f"local{number}", member.dtype.compute, StorageKind.SMEM)
        for number, member in enumerate(group.members)
        if not (member.is_map and is_needed(member))
    }

    def inner(member: Computed, items: Sequence[Dim]) -> list[Dim]:
        return [item for position, item in enumerate(items) if position not in group.members[member]]

    def localize(load: Load) -> Load:
        if load.source not in local:
            return layouts.locate(load)
        return local[load.source][
            linearize(inner(load.source, load.indices), row_major(inner(load.source, load.source.shape)))
        ]

    stages = []
    for member, positions in group.members.items():
        assert isinstance(member.form, StructuredForm)
        element = Load(member, indices_of(member.form.axes))
        to_rows = {member.form.axes[position]: row for position, row in zip(positions, rows, strict=True)}
        parts = substituted(rewrite_loads((element, member.form.body), localize), to_rows)
        axes, parts = simplified_axes(_inner_axes(member, positions), parts, "j")
        stages.append(Stage(axes, *parts, member.form.combiner))
        if member in local and is_needed(member):
            stages.append(Stage((), substituted(layouts.locate(element), to_rows), parts[0]))
    named, renamed = simplified_axes(rows, tuple(stages), "i")
    return RowRegion(
        named, renamed, tuple((buffer, product(inner(member, member.shape))) for member, buffer in local.items())
    )
