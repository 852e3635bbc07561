"""HIR to structured ops: inline calls, fix sizes, expand ops, fold constants, and merge duplicates."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeGuard

from tilefoundry.fusion.attention import recognize_attention
from tilefoundry.fusion.graph import (
    Argument,
    Caller,
    Computed,
    Count,
    Graph,
    LoopResult,
    Node,
    Origin,
    Piece,
    Repeat,
)
from tilefoundry.fusion.inline import is_irregular
from tilefoundry.fusion.nodes import NodeMaker
from tilefoundry.fusion.versions import Version
from tilefoundry.ir.core.expr import (
    Call,
    Constant,
    Dispatch,
    Expr,
    FunctionCall,
    Loop,
    LoopVar,
    Tuple,
    TupleItem,
    Var,
    trip_count,
)
from tilefoundry.ir.core.op import Op
from tilefoundry.ir.hir.forms import form_of
from tilefoundry.ir.hir.function import Function
from tilefoundry.ir.hir.trace import tracing, unwrap
from tilefoundry.ir.hir.traced import Traced
from tilefoundry.ir.structured import StructuredForm, axes_over, indices_of, literal, position
from tilefoundry.ir.structured.form import linearize, row_major, transform
from tilefoundry.ir.structured.reads import looks_up
from tilefoundry.ir.structured.scalar import Load
from tilefoundry.ir.types import DType, TensorType
from tilefoundry.ir.types.dim import (
    Axis,
    Dim,
    DimVar,
    Symbol,
    atoms_of,
    highest,
    substitute,
)
from tilefoundry.ir.types.tensor import Type, flatten, nest_like, unplaced
from tilefoundry.ir.visitor import walk_exprs
from tilefoundry.utils.errors import InternalError

_Sizes = Mapping[DimVar, Dim]
_Watch = Callable[[Expr, Sequence[Node], _Sizes, tuple[Caller, ...]], Sequence[Node]]


def prepare(
    function: Function, sizes: _Sizes | None = None, *, weights_bound: bool = False, assumed: tuple[Dim, ...] = ()
) -> Graph:
    """The function as a graph. `sizes` and `assumed` are those of one of its versions."""
    graph = translate(function, Version(sizes or {}, assumed), weights_bound)
    recognize_attention(graph)
    return graph


def translate(
    function: Function,
    version: Version,
    weights_bound: bool,
    log: list[Origin] | None = None,
    revise: Callable[[Origin], None] | None = None,
    watch: _Watch | None = None,
) -> Graph:
    """The graph of the ops' own forms. `log` is given what became of each op that the author called.

    With a log, `revise` may put other nodes in an op's `results`, before anything reads them.
    `watch` sees the results of each op and loop that is outside loops. What it returns become the graph's outputs.
    """
    sizes, translator = version.sizes, _Translator(version, log, revise, watch)
    arguments = []
    for param in function.params:
        argument = Argument(param.name, param.type.substituted(sizes).shape, param.type.dtype)
        argument.weights = frozenset((argument,)) if weights_bound and param.is_weight else None
        arguments.append(argument)
    results = flatten(translator.call(function, arguments, sizes))
    results = translator.watched if watch else results
    outputs = translator.nodes.own_copies([_unreshaped(each) for each in results], None)
    return Graph(function.name, tuple(arguments), outputs)


class _Translator:
    def __init__(
        self, version: Version, log: list[Origin] | None, revise: Callable[[Origin], None] | None, watch: _Watch | None
    ) -> None:
        self._version, self._log, self._revise, self._watch = version, log, revise, watch
        self.nodes = NodeMaker()
        self.watched: list[Node] = []
        self._origin: Origin | None = None  # of the op that is being expanded
        self._callers: tuple[Caller, ...] = ()
        self._calls: Counter[str] = Counter()
        self._expansions: dict[Any, tuple[list[Var], Expr] | None] = {}
        self._open: tuple[Repeat, ...] = ()

    def call(self, function: Function, args: Sequence[Any], sizes: _Sizes) -> Any:
        return self._block([function.body], dict(zip(function.params, args, strict=True)), frozenset(), sizes)[0]

    def _block(
        self, roots: Sequence[Expr], values: dict[Expr, Any], bound: frozenset[LoopVar], sizes: _Sizes
    ) -> list[Any]:
        for expr in walk_exprs(roots, values):
            if not expr.loop_vars <= bound:
                continue
            match expr:
                case Constant():
                    values[expr] = self.nodes.table(expr.value, expr.type)
                case Tuple():
                    values[expr] = tuple(values[arg] for arg in expr.args)
                case TupleItem():
                    values[expr] = values[expr.args[0]][expr.index]
                case FunctionCall() | Dispatch():
                    values[expr] = self._inlined(expr, values, sizes)
                case Call() | Loop():
                    watch, self._watch = self._watch, None  # it sees nothing inside an expansion or a loop
                    if isinstance(expr, Call):
                        values[expr] = self._call(expr, [values[arg] for arg in expr.args], sizes)
                    else:
                        values[expr] = self._loop(expr, values, bound, sizes)
                    self._watch = watch
                    if watch:
                        self.watched += watch(expr, flatten(values[expr]), sizes, self._callers)
                case _:
                    raise InternalError(f"{expr!r} has no value")
        return [values[root] for root in roots]

    def _inlined(self, expr: FunctionCall | Dispatch, values: Mapping[Expr, Any], sizes: _Sizes) -> Any:
        call = self._version.choose(expr, sizes) if isinstance(expr, Dispatch) else expr
        assert isinstance(call, FunctionCall), "a version decides every dispatch"
        inner = {var: substitute(size, sizes) for var, size in call.sizes}
        name, outer = call.function.name, self._callers
        self._callers += (Caller(name, self._calls[name]),)
        self._calls[name] += 1
        result = self.call(call.function, [values[arg] for arg in call.args], inner)
        self._callers = outer
        return result

    def _call(self, call: Call, operands: list[Node], sizes: _Sizes) -> Any:
        op = transform(call.op, on_dim=lambda dim: substitute(dim, sizes))
        type = unplaced(call.type).substituted(sizes)
        if self._log is None or self._origin is not None:
            return self._op(op, operands, type)
        origin = self._origin = Origin(call, sizes, self._callers, self._open, tuple(operands))
        result = self._op(op, operands, type)
        origin.results, self._origin = tuple(flatten(result)), None
        self._log.append(origin)
        if self._revise:
            self._revise(origin)
        return nest_like(call.type, origin.results)

    def _op(self, op: Op, operands: list[Node], result: Type) -> Any:
        if (folded := self.nodes.folded(op, operands, result)) is not None:
            return folded
        if expansion := self._expansion(op, tuple(TensorType(node.shape, node.dtype) for node in operands)):
            params, body = expansion
            return self._block([body], dict(zip(params, operands, strict=True)), frozenset(), {})[0]
        assert isinstance(result, TensorType)
        if 0 in result.shape:
            return self.nodes.computed(StructuredForm(axes_over(result.shape), literal(0, result.dtype)), result)
        if op.slides and _is_irregular_view(image := operands[0]):
            operands = [self.nodes.stored(image), *operands[1:]]
        form = form_of(op, operands, result)
        node = self.nodes.computed(form, result)
        if self._origin is not None:
            self._origin.pieces.append(Piece(form, node, self._open))
        return node

    def _expansion(self, op: Op, types: tuple[TensorType, ...]) -> tuple[list[Var], Expr] | None:
        if not hasattr(op, "expand"):
            return None
        if (op, types) not in self._expansions:
            params = [Var(type, f"operand{number}") for number, type in enumerate(types)]
            with tracing():  # the op's own type rule has already asked for every check that matters
                result = op.expand(*map(Traced, params))
                self._expansions[op, types] = None if result is None else (params, unwrap(result))
        return self._expansions[op, types]

    def _loop(self, expr: Loop, values: dict[Expr, Any], bound: frozenset[LoopVar], sizes: _Sizes) -> tuple[Node, ...]:
        nodes, initial, start = self.nodes, tuple(values[each] for each in expr.initial), substitute(expr.start, sizes)

        def trip(index: Dim, carried: Sequence[Node]) -> list[Node]:
            own: dict[Any, Any] = dict(zip(expr.carried, carried, strict=True))
            own[expr.index] = nodes.computed(StructuredForm((), position(index)), expr.index.type)
            return self._block(expr.updated, values | own, bound.union(own), sizes)

        stop, count = self._stop(expr.stop, values, sizes)
        trips = trip_count(start, stop, expr.step)
        if highest(trips) == 0:
            return initial
        if trips == 1:
            return tuple(trip(start, initial))
        loop = Repeat(Axis(f"trip_l{len(nodes.loops)}", trips), len(self._open) + 1, initial=initial, count=count)
        nodes.loops[loop.axis] = loop
        loop.carried = tuple(Node(nodes.name(), each.shape, each.dtype, loops=frozenset((loop,))) for each in initial)
        self._open += (loop,)
        loop.updated = nodes.own_copies(trip(start + loop.axis * expr.step, loop.carried), loop)
        self._open = self._open[:-1]
        outer = nodes.loops_among(atoms_of(trips)).union(*(each.loops for each in loop.inputs)) - {loop}
        loop.results = tuple(
            LoopResult(nodes.name(), each.shape, each.dtype, loop=loop, loops=outer) for each in initial
        )
        return loop.results

    def _stop(self, stop: Dim | Expr, values: Mapping[Expr, Any], sizes: _Sizes) -> tuple[Dim, Count | None]:
        """Where a loop ends. If that has to be read from a tensor, it is the name of the Count that reads it."""
        if not isinstance(stop, Expr):
            return substitute(stop, sizes), None
        index = values[stop].index(())
        if not looks_up(index):
            return index, None
        name = Symbol(f"count{len(self.nodes.loops)}", *map(int, DType.i64.limits))
        return name, Count(values[stop], name)


def _is_irregular_view(node: Node) -> TypeGuard[Computed]:
    if not (isinstance(node, Computed) and node.is_view and isinstance(node.form, StructuredForm)):
        return False
    return is_irregular(node.form.body)


def _unreshaped(node: Node) -> Node:
    """The tensor that has the same elements in the same order, if `node` only gives it another shape."""
    if not (isinstance(node, Computed) and node.is_view and isinstance(node.form, StructuredForm)):
        return node
    load = node.form.body
    if not isinstance(load, Load) or load.source.size != node.size:
        return node
    own = linearize(indices_of(node.form.axes), row_major(node.shape))
    return load.source if linearize(load.indices, row_major(load.source.shape)) == own else node
