"""The statements of the polyhedral model: one for each form, with its points, its accesses and its time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import attrs

from tilefoundry.analysis.relations import Namer, Space, is_data_dependent
from tilefoundry.analysis.walk import op_name
from tilefoundry.fusion.graph import Computed, Graph, LoopResult, Node, Origin, Repeat
from tilefoundry.ir.structured import RankForm, Scalar, ScanForm, StructuredForm, UpdateForm, axes_over
from tilefoundry.ir.structured.scalar import Guard, Load, Loaded, index_loads
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import Axis, Dim, atoms_of, substitute
from tilefoundry.utils.errors import Span
from tilefoundry.utils.graph import postorder, unique

_Conditions = tuple[Dim, ...]  # none is negative


@attrs.frozen
class Tensor:
    """`shape` leaves out the trips of the loops that it is made in."""

    name: str
    shape: tuple[Dim, ...]
    dtype: DType
    is_argument: bool
    is_result: bool


@attrs.frozen(eq=False)
class Access:
    """`relation` takes a statement's points to the elements of `tensor`.

    If it is `data_dependent`, it has every element that the data could choose. `slots` then takes the points that
    choose alike to one place, so it bounds how many are touched.
    """

    tensor: str
    relation: Any
    data_dependent: bool = False
    slots: Any = None


@attrs.frozen(eq=False, repr=False)
class Statement:
    """`dims` names the coordinates of `domain`. The first are those of the `loops` around it.

    It is `data_dependent` if a tensor decides the trips of one of those. A parameter then stands for the most of them.
    """

    name: str
    op: str
    span: Span | None
    dims: tuple[str, ...]
    loops: tuple[str, ...]
    domain: Any
    time: Any
    reads: tuple[Access, ...]
    writes: tuple[Access, ...]
    data_dependent: bool

    def __repr__(self) -> str:
        return f"<{self.name}: {self.op}>"


@attrs.frozen
class _Touch:
    """`trips` picks the copy of a tensor, if that is not the one of the statement's own trip."""

    load: Load
    conditions: _Conditions = ()
    trips: tuple[tuple[Axis, Dim], ...] = ()


@attrs.frozen
class _Part:
    """A statement, still in the compiler's terms. It reads back what it `joins` into."""

    op: str
    axes: tuple[Axis, ...]
    reads: Sequence[_Touch]
    write: _Touch
    joins: bool = False


def statements_of(graph: Graph, log: Sequence[Origin]) -> tuple[tuple[Statement, ...], dict[str, Tensor]]:
    return _Extractor(graph, log).run()


def _loops_around(scope: Repeat | None) -> tuple[Repeat, ...]:
    return () if scope is None else (*_loops_around(scope.results[0].scope), scope)


def _touches(body: Scalar, conditions: _Conditions = ()) -> list[_Touch]:
    """Each load, under the guards that lead to it; and the loads inside indices."""

    def children(item: tuple[Scalar, _Conditions]) -> list[tuple[Scalar, _Conditions]]:
        node, own = item
        inner = [(load, own) for load in index_loads(node.dims)]
        if isinstance(node, Guard):
            return [*inner, (node.inside, (*own, node.condition)), (node.outside, (*own, -1 - node.condition))]
        return [*inner, *((arg, own) for arg in node.args)]

    return [_Touch(node, own) for node, own in postorder([(body, conditions)], children) if isinstance(node, Load)]


def _parts(node: Node) -> Iterator[_Part]:
    axes = axes_over(node.shape)
    whole = _Touch(Load(node, axes))
    if isinstance(node, LoopResult):
        loop, slot = node.loop, node.loop.results.index(node)
        trips, counting = loop.axis.extent, []
        if loop.count:
            count = Load(loop.count.node, ())
            trips, counting = substitute(trips, {loop.count.name: Loaded(count)}), [_Touch(count)]
        last = _Touch(Load(loop.updated[slot], axes), (trips - 1,), ((loop.axis, trips - 1),))
        yield _Part("loop result", axes, [last, _Touch(Load(loop.initial[slot], axes), (-trips,)), *counting], whole)
    elif isinstance(node, Computed):
        yield from _parts_of_form(node, whole)
    elif (scope := node.scope) is not None:
        trip, slot = scope.axis, scope.carried.index(node)
        earlier = _Touch(Load(scope.updated[slot], axes), (trip - 1,), ((trip, trip - 1),))
        yield _Part("carry", axes, [_Touch(Load(scope.initial[slot], axes), (-trip,)), earlier], whole)


def _parts_of_form(node: Computed, whole: _Touch) -> Iterator[_Part]:
    form = node.form
    own = _Touch(Load(node, form.axes))
    match form:
        case StructuredForm():
            yield _Part("", form.axes + form.reducing, _touches(form.body), own, form.combiner is not None)
        case ScanForm():
            before = Load(node, tuple(axis - 1 if axis is form.along else axis for axis in form.axes))
            yield _Part("", form.axes, [*_touches(form.body), _Touch(before, (form.along - 1,))], own)
        case RankForm():  # each place looks at every candidate
            yield _Part("", (*form.axes, form.candidates), _touches(form.body), own, joins=True)
        case UpdateForm():
            yield _Part("copy", axes_over(node.shape), [_Touch(Load(form.base, whole.load.indices))], whole)
            conditions = () if form.condition == 0 else (form.condition,)
            target = _Touch(Load(node, form.target), conditions)
            indices = [touch for load in index_loads((*form.target, form.condition)) for touch in _touches(load)]
            joined = [target] if form.combiner else []
            yield _Part("", form.axes, [*_touches(form.body, conditions), *indices, *joined], target)


class _Extractor:
    def __init__(self, graph: Graph, log: Sequence[Origin]) -> None:
        self.graph, self.namer = graph, Namer()
        self.origins = {piece.node: origin for origin in reversed(log) for piece in origin.pieces}
        self.nodes = unique([*graph.arguments, *graph.nodes()])
        self.positions: dict[object, int] = {}
        for number, node in enumerate(self.nodes):
            if isinstance(node, LoopResult):
                self.positions.setdefault(node.loop, 3 * number)
            is_carried = not isinstance(node, Computed | LoopResult)
            self.positions[node] = 3 * (number - len(self.nodes) * is_carried) + 1

    def run(self) -> tuple[tuple[Statement, ...], dict[str, Tensor]]:
        tensors = [
            Tensor(self._name(node), node.shape, node.dtype, node in self.graph.arguments, node in self.graph.outputs)
            for node in self.nodes
        ]
        parts = [(node, number, part) for node in self.nodes for number, part in enumerate(_parts(node))]
        parts.sort(key=lambda each: [self.positions[own] for own in (*_loops_around(each[0].scope), each[0])])
        depth = max((2 * len(_loops_around(node.scope)) + 1 + len(part.axes) for node, _, part in parts), default=0)
        statements = tuple(self._statement(number, *each, depth) for number, each in enumerate(parts))
        return statements, {each.name: each for each in tensors}

    def _name(self, node: Node) -> str:
        return self.namer(node, node.name)

    def _statement(self, number: int, node: Node, rank: int, part: _Part, depth: int) -> Statement:
        loops, origin = _loops_around(node.scope), self.origins.get(node)
        space = Space(
            self.namer(("statement", number), f"S{number}"), [*(each.axis for each in loops), *part.axes], self.namer
        )
        time: list[Dim] = [each for loop in loops for each in (self.positions[loop], loop.axis)]
        time += [self.positions[node] + rank, *part.axes]
        reads = [self._access(space, touch) for touch in unique(part.reads)]
        write = self._access(space, part.write)
        if part.joins:
            reducing = [axis for axis in part.axes if axis not in part.write.load.indices]
            reads.append(self._access(space, attrs.evolve(part.write, conditions=(sum(reducing, -1),))))
        return Statement(
            space.name,
            part.op or (op_name(origin) if origin else "copy"),
            origin.call.span if origin else None,
            space.dims,
            space.dims[: len(loops)],
            space.domain,
            space.map(None, [(each, None) for each in time + [0] * (depth - len(time))]),
            tuple(each for each in reads if not each.relation.is_empty()),
            (write,),
            any(loop.count for loop in loops),
        )

    def _access(self, space: Space, touch: _Touch) -> Access:
        node, moved = touch.load.source, dict(touch.trips)
        trips = [loop.axis for loop in _loops_around(node.scope)]
        indices = [*(substitute(trip, moved) for trip in trips), *touch.load.indices]
        sizes = [*(trip.extent for trip in trips), *node.shape]
        coordinates = [
            (None if is_data_dependent(each) else each, size) for each, size in zip(indices, sizes, strict=True)
        ]
        guards = [each for each in touch.conditions if not is_data_dependent(each)]
        relation = space.map(self._name(node), coordinates, guards)
        if not any(map(is_data_dependent, (*indices, *touch.conditions))):
            return Access(self._name(node), relation)
        moving = [(axis, None) for axis in space.axes if any(axis in atoms_of(each) for each in indices)]
        return Access(self._name(node), relation, True, space.map(None, moving, guards))
