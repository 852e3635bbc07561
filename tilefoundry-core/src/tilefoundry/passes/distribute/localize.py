"""One stage of one unit, as an ordinary graph over that unit's boxes. Fusion then treats it like any other."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from tilefoundry.fusion.graph import Argument, Computed, Form, Graph, LoopResult, Node, Repeat, Table
from tilefoundry.fusion.nodes import without_trivial_reduction
from tilefoundry.ir.structured import Scalar, StructuredForm, UpdateForm, apply, axes_over, convert, indices_of, literal
from tilefoundry.ir.structured.access import rewrite_loads, substituted
from tilefoundry.ir.structured.scalar import Load
from tilefoundry.ir.types.dim import Axis, Dim
from tilefoundry.passes.distribute.homes import Boundary
from tilefoundry.passes.distribute.stages import Compute, Copy, Stage, StagedProgram, Value
from tilefoundry.utils.graph import postorder

_MOST_UNROLLED = 8  # terms that are joined by a map, which fuses with what reads it; more make a reduction
_AXIS_FIELDS = ("axes", "reducing", "along")


@attrs.frozen
class _Part:
    """A local tensor, whose first element is the one at `starts` in the whole."""

    node: Node
    starts: tuple[int, ...]

    def load(self, indices: Sequence[Dim]) -> Load:
        if 0 in self.node.shape:  # which only a guard that never holds can reach
            zero = Table(f"{self.node}_none", (1,), self.node.dtype, array=np.zeros(1, self.node.dtype.numpy))
            zero.weights = frozenset((zero,))
            return Load(zero, (0,))
        return Load(self.node, tuple(index - start for index, start in zip(indices, self.starts, strict=True)))


class Localizer:
    """`windows` is given each bound weight that the graph reads: by its name there, its own name and its part."""

    def __init__(self, program: StagedProgram, unit: int, windows: dict[str, tuple[str, tuple[slice, ...]]]) -> None:
        self._program, self._unit, self._windows = program, unit, windows
        self._nodes: dict[Value, Node] = {}

    def graph(self, name: str, stage: Stage, boundary: Boundary) -> Graph:
        arguments = tuple(Argument(each.name, each.shape_on(self._unit), each.dtype) for each in boundary.inputs)
        self._nodes = dict(zip(boundary.inputs, arguments, strict=True))
        constants = self._program.constants
        read = (value for each in stage.instructions for value in each.inputs if value in constants)
        for value in postorder(read, lambda value: own.inputs if (own := constants.get(value)) else ()):
            if compute := constants.get(value):
                self._compute(compute, is_constant=self._program.weights_bound)
            elif value in constants:
                self._nodes[value] = self._weight(value)
        for each in stage.instructions:
            if isinstance(each, Compute):
                self._compute(each)
            else:
                self._copy(each)
        return Graph(name, arguments, tuple(self._nodes[each] for each in boundary.outputs))

    def _weight(self, value: Value) -> Node:
        region = value.region(self._unit)
        parts = ",".join(f"{each.start}:{each.stop}" for each in region.extents)
        node = Argument(value.name if region.shape == value.shape else f"{value}[{parts}]", region.shape, value.dtype)
        node.weights = frozenset((node,))
        if node.name != value.name:
            self._windows[node.name] = value.name, region.window
        return node

    def _part(self, value: Value) -> _Part:
        return _Part(self._nodes[value], tuple(each.start for each in value.region(self._unit).extents))

    def _define(self, value: Value, form: Form) -> Node:
        shape = value.shape_on(self._unit)
        if 0 in shape:
            form = StructuredForm(axes_over(shape), literal(0, value.dtype))
        self._nodes[value] = Computed(value.name, shape, value.dtype, form=form)
        return self._nodes[value]

    def _copy(self, copy: Copy) -> None:
        (source,), (output,), unit = copy.inputs, copy.outputs, self._unit
        axes, part = axes_over(output.shape_on(unit)), self._part(source)
        indices = [
            each.start + index for each, index in zip(output.region(unit).extents, indices_of(axes), strict=True)
        ]

        def term(number: Dim) -> Scalar:
            return _Part(part.node, (0, *part.starts)).load([number, *indices])

        if copy.combiner and self._program.units.index_on(copy.spread)[unit]:
            form = StructuredForm(axes, copy.combiner.identity(output.dtype))
        elif not (source.terms and copy.combiner):
            form = StructuredForm(axes, convert(part.load(indices), output.dtype, rounds=False))
        elif source.terms <= _MOST_UNROLLED:
            joined = functools.reduce(functools.partial(apply, copy.combiner.value), map(term, range(source.terms)))
            form = StructuredForm(axes, convert(joined, output.dtype, rounds=False))
        else:
            (over,) = axes_over([source.terms], "r")
            form = StructuredForm(axes, convert(term(over), output.dtype, rounds=False), (over,), copy.combiner)
        self._define(output, form)

    def _compute(self, compute: Compute, is_constant: bool = False) -> None:
        site, unit = compute.site, self._unit
        parts = {source.node: self._part(value) for source, value in zip(site.inputs, compute.inputs, strict=True)}
        if isinstance(site.node, LoopResult):
            assert site.group is not None
            self._nodes |= zip(compute.outputs, _whole_loop(site.group.writes, parts), strict=True)
            return
        assert isinstance(site.node, Computed)
        (output,) = compute.outputs
        own = {
            axis: (ranges.starts[unit], Axis(axis.name, int(ranges.sizes[unit])))
            for axis, ranges in compute.tiling.cuts
        }
        form = _reading(_within(site.node.form, own), parts)
        if isinstance(form, UpdateForm):
            starts = (each.start for each in output.region(unit).extents)
            form = attrs.evolve(
                form, target=tuple(index - start for index, start in zip(form.target, starts, strict=True))
            )
        elif isinstance(form, StructuredForm):
            body = convert(form.body, output.dtype, rounds=False) if compute.tiling.placement.partial else form.body
            form = without_trivial_reduction(attrs.evolve(form, body=body), output.dtype)
        node = self._define(output, form)
        if is_constant and all(each.weights is not None for each in node.inputs):
            node.weights = frozenset().union(*(each.weights or () for each in node.inputs))


def _within(form: Any, ranges: Mapping[Axis, tuple[int, Axis]]) -> Any:
    """The form with some of its axes kept to a range, which is given as its start and a shorter axis."""

    def shortened(part: Any) -> Any:
        return tuple(map(shortened, part)) if isinstance(part, tuple) else ranges[part][1] if part in ranges else part

    moved = substituted(form, {axis: start + indices_of([own])[0] for axis, (start, own) in ranges.items()})
    return attrs.evolve(moved, **{name: shortened(getattr(form, name)) for name in _AXIS_FIELDS if hasattr(form, name)})


def _reading(form: Form, parts: Mapping[Node, _Part]) -> Form:
    form = rewrite_loads(form, lambda load: parts[load.source].load(load.indices) if load.source in parts else load)
    if isinstance(form, UpdateForm) and form.base in parts:
        return attrs.evolve(form, base=parts[form.base].node)
    return form


def _whole_loop(results: Sequence[Node], outside: Mapping[Node, _Part]) -> list[Node]:
    """A copy of a loop that reads local tensors, each of which is whole."""
    parts, loops = dict(outside), dict[Repeat, Repeat]()

    def copied(node: Node) -> Node:
        return parts[node].node if node in parts else node

    def loop_for(loop: Repeat) -> Repeat:
        return loops.setdefault(loop, Repeat(loop.axis, loop.depth))

    def under(node: Node) -> Sequence[Node]:
        own = (*node.loop.carried, *node.inputs) if isinstance(node, LoopResult) else node.inputs
        return [each for each in own if each not in outside and not isinstance(each, Table)]

    for node in postorder(results, under):
        for each in node.loop.results if isinstance(node, LoopResult) and node not in parts else [node]:
            if each not in parts:
                changes: dict[str, Any] = {"loops": frozenset(map(loop_for, each.loops))}
                changes |= {"form": _reading(each.form, parts)} if isinstance(each, Computed) else {}
                changes |= {"loop": loop_for(each.loop)} if isinstance(each, LoopResult) else {}
                parts[each] = _Part(attrs.evolve(each, **changes), (0,) * len(each.shape))
    for old, new in loops.items():
        new.carried, new.initial, new.updated, new.results = (
            tuple(map(copied, each)) for each in (old.carried, old.initial, old.updated, old.results)
        )
        new.count = old.count and attrs.evolve(old.count, node=copied(old.count.node))
    return list(map(copied, results))
