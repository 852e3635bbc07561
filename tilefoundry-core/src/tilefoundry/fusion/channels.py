"""Stores the images of a convolutional network with their channels last.

A convolution by loaded weights is then a product of pixels by filters. Its right operand can be packed at load, and its
left one is read in runs of channels. The maps, the resizing and the pooling between convolutions follow suit.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TypeVar

from tilefoundry.fusion.graph import Computed, Graph, Node
from tilefoundry.fusion.products import contraction_factors
from tilefoundry.ir.structured import StructuredForm, axes_over, indices_of
from tilefoundry.ir.structured.access import atoms_in, dims_in, loads_in, rewrite_loads, substituted
from tilefoundry.ir.structured.scalar import Load, index_loads
from tilefoundry.ir.types.dim import Axis, highest, linear_in

_T = TypeVar("_T")
_MOST_PIXELS_PER_DEPTH = 2  # in a lone convolution, which is put between two transpositions


def put_channels_last(graph: Graph) -> None:
    """Each node that is reordered becomes a copy of a new one, and lives on only if something needs its own order."""
    nodes = [node for node in graph.nodes() if isinstance(node, Computed) and _may_move(node)]
    filters = {node: axis for node in nodes if (axis := _filter_axis(node)) is not None}
    if len(filters) > 1 or any(_is_deep(node, axis) for node, axis in filters.items()):
        mover = _Mover()
        for node in nodes:
            mover.visit(node, filters.get(node))


def _is_deep(node: Computed, filters: Axis) -> bool:
    assert isinstance(node.form, StructuredForm)
    depth = math.prod(highest(axis.extent) for axis in node.form.reducing)
    return highest(node.size) <= _MOST_PIXELS_PER_DEPTH * depth * highest(filters.extent)


def _may_move(node: Computed) -> bool:
    is_plain = node.is_map or (isinstance(node.form, StructuredForm) and not index_loads(dims_in(node.form)))
    return is_plain and not (node.at_load or node.loops or node.is_kept)


def _filter_axis(node: Computed) -> Axis | None:
    """Its axis of filters, if it is a convolution by weights."""
    assert isinstance(node.form, StructuredForm)
    factors = contraction_factors(node)
    if factors is None:
        return None
    is_weight = [all(load.source.weights for load in loads_in(each)) for each in factors]
    left, right = map(atoms_in, factors)
    filters = [axis for axis in node.form.axes if axis in left - right]
    if is_weight != [True, False] or len(filters) != 1 or any(axis in left & right for axis in node.form.axes):
        return None
    pixels = [axis for axis in node.form.axes[node.form.axes.index(filters[0]) :] if axis in right]
    return filters[0] if len(pixels) + len(node.form.reducing) > 2 else None


def _last(items: Sequence[_T], position: int) -> tuple[_T, ...]:
    return *items[:position], *items[position + 1 :], items[position]


def _is_last(node: Node, position: int) -> bool:
    return all(size == 1 for size in node.shape[position + 1 :])


def _along(load: Load, axis: Axis) -> int | None:
    """The axis of its source that the load steps through, one by one, as `axis` does."""
    moved = [(at, parts) for at, index in enumerate(load.indices) if (parts := linear_in(index, axis)) != (0, index)]
    return moved[0][0] if len(moved) == 1 and moved[0][1] and moved[0][1][0] == 1 else None


def _whole_axis_of_gather(form: StructuredForm) -> Axis | None:
    """If it looks up the pixels of an image whose channels are last in its source: the axis of those channels."""
    last = form.axes[-1:]
    gathers = [load for load in loads_in(form) if not atoms_in(tuple(index_loads(load.indices))).isdisjoint(last)]
    for axis in form.axes[:-1] if gathers else ():
        if highest(axis.extent) > 1 and all(_along(load, axis) == len(load.indices) - 1 for load in gathers):
            return axis
    return None


class _Mover:
    def __init__(self) -> None:
        self._twins: dict[tuple[Node, int], Computed] = {}  # by the axis that each has last
        self._channels: dict[Node, int] = {}  # of the nodes whose twins do their work

    def visit(self, node: Computed, filters: Axis | None) -> None:
        form = node.form
        assert isinstance(form, StructuredForm)
        if filters is not None:
            body = self._reading_along(form, form.reducing[0], of_weights=False).body
            self._move(node, StructuredForm(form.axes, body, _last(form.reducing, 0), form.combiner), filters)
            return
        if (axis := _whole_axis_of_gather(form)) is not None:
            self._move(node, self._reading_along(form, axis, of_weights=True), axis)
            return
        moved = [load for load in loads_in(form) if load.source in self._channels]
        for axis in reversed((*form.axes, *form.reducing)):
            if any(_along(load, axis) == self._channels[load.source] for load in moved):
                if axis in form.reducing or _is_last(node, form.axes.index(axis)):
                    node.form = rewrite_loads(form, lambda load, axis=axis: self._if_moved(load, axis))  # type: ignore[misc]
                elif contraction_factors(node) is None:
                    self._move(node, self._reading_along(form, axis, of_weights=True), axis)
                return

    def _move(self, node: Computed, form: StructuredForm, axis: Axis) -> None:
        position = form.axes.index(axis)
        axes = axes_over(_last(node.shape, position))
        body = substituted(form.body, dict(zip(_last(form.axes, position), indices_of(axes), strict=True)))
        twin = self._twin(node, position, StructuredForm(axes, body, form.reducing, form.combiner))
        node.form = StructuredForm(form.axes, Load(twin, _last(indices_of(form.axes), position)))
        node.is_reordering, self._channels[node] = True, position

    def _twin(self, node: Node, position: int, form: StructuredForm) -> Computed:
        shape, name = _last(node.shape, position), f"{node.name}_last{position}"
        twin = self._twins[node, position] = Computed(name, shape, node.dtype, form=form, original=node)
        return twin

    def _if_moved(self, load: Load, axis: Axis) -> Load:
        position = self._channels.get(load.source)
        return load if position is None or _along(load, axis) != position else self._from_twin(load, position)

    def _reading_along(self, form: StructuredForm, axis: Axis, *, of_weights: bool) -> StructuredForm:
        """With every operand in an order that is contiguous along `axis`."""

        def redirect(load: Load) -> Load:
            position = _along(load, axis)
            if position is None or (load.source.weights and not of_weights):
                return load
            is_in_order = _is_last(load.source, position) and self._channels.get(load.source) != position
            return load if is_in_order else self._from_twin(load, position)

        return rewrite_loads(form, redirect)

    def _from_twin(self, load: Load, position: int) -> Load:
        source = load.source
        if (source, position) not in self._twins:
            axes = axes_over(_last(source.shape, position))
            *others, channel = indices_of(axes)
            element = Load(source, (*others[:position], channel, *others[position:]))
            twin = self._twin(source, position, StructuredForm(axes, element))
            twin.is_reordering, twin.weights, twin.at_load = True, source.weights, bool(source.weights)
        return Load(self._twins[source, position], _last(load.indices, position))
