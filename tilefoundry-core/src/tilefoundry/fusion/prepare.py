"""HIR to structured ops: inline calls, fix sizes, expand ops, fold constants, and merge duplicates."""

from __future__ import annotations

import itertools
import operator
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from tilefoundry.evaluator.interpreter import apply_reference
from tilefoundry.fusion.attention import recognize_attention
from tilefoundry.fusion.graph import Argument, Computed, Form, Graph, LoopResult, Node, Origin, Repeat, Table
from tilefoundry.fusion.inline import is_irregular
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
from tilefoundry.ir.core.op import Op, is_built_in
from tilefoundry.ir.hir.forms import vetted_form
from tilefoundry.ir.hir.function import Function
from tilefoundry.ir.hir.trace import tracing, unwrap
from tilefoundry.ir.hir.traced import Traced
from tilefoundry.ir.structured import BinaryKind, StructuredForm, axes_over, indices_of, literal, position
from tilefoundry.ir.structured.access import atoms_in
from tilefoundry.ir.structured.form import contents, linearize, row_major, transform
from tilefoundry.ir.structured.scalar import Apply, Checked, Literal, Load, Loaded, Position, Scalar, without_idle_casts
from tilefoundry.ir.types import DType, TensorType
from tilefoundry.ir.types.dim import (
    Axis,
    Dim,
    DimVar,
    Symbol,
    atoms_of,
    bounds_of,
    highest,
    maximum,
    minimum,
    substitute,
)
from tilefoundry.ir.types.tensor import Type, flatten, nest_like, tensor_leaves, unplaced
from tilefoundry.ir.visitor import walk_exprs
from tilefoundry.utils.arrays import Array
from tilefoundry.utils.errors import IndexRangeError, InternalError

_LARGEST_FOLDED = 4096  # elements; anything larger is cheaper to compute than to keep
_LONGEST_VIEW = 600  # characters of index arithmetic; past it, a chain of reshapes is cut by a copy

_ON_POSITIONS: dict[Any, Callable[[Dim, Dim], Dim]] = {
    "add": operator.add, "sub": operator.sub, "mul": operator.mul, "floor_div": operator.floordiv, "mod": operator.mod,
    "min": minimum, "max": maximum,
}  # fmt: skip
_Sizes = Mapping[DimVar, Dim]
_Watch = Callable[[Expr, Sequence[Node], _Sizes, tuple[tuple[str, int], ...]], Sequence[Node]]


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
    return Graph(function.name, tuple(arguments), translator.own_copies([_unreshaped(each) for each in results], None))


class _Translator:
    def __init__(
        self, version: Version, log: list[Origin] | None, revise: Callable[[Origin], None] | None, watch: _Watch | None
    ) -> None:
        self._version, self._log, self._revise, self._watch = version, log, revise, watch
        self.watched: list[Node] = []
        self._origin: Origin | None = None  # of the op that is being expanded
        self._callers: tuple[tuple[str, int], ...] = ()
        self._calls: Counter[str] = Counter()
        self._numbers = itertools.count()
        self._known: dict[Any, Node] = {}
        self._expansions: dict[Any, tuple[list[Var], Expr] | None] = {}
        self._loops: dict[Any, Repeat] = {}
        self._open: tuple[Repeat, ...] = ()

    def call(self, function: Function, args: Sequence[Any], sizes: _Sizes) -> Any:
        return self._block([function.body], dict(zip(function.params, args, strict=True)), frozenset(), sizes)[0]

    def own_copies(self, nodes: Sequence[Node], scope: Repeat | None) -> tuple[Node, ...]:
        """The results of a block, as distinct nodes that the block itself writes."""
        owned: list[Node] = []
        for slot, node in enumerate(nodes):
            written_here = isinstance(node, Computed | LoopResult) and node.scope is scope and node.weights is None
            if (not written_here or node in owned) and not (scope and node is scope.carried[slot]):
                axes = axes_over(node.shape)
                form = StructuredForm(axes, node[indices_of(axes)])
                node = Computed(
                    self._name(), node.shape, node.dtype, form=form, loops=node.loops.union([scope] if scope else [])
                )
            owned.append(node)
        return tuple(owned)

    def _name(self) -> str:
        return f"v{next(self._numbers)}"

    def _block(
        self, roots: Sequence[Expr], values: dict[Expr, Any], bound: frozenset[LoopVar], sizes: _Sizes
    ) -> list[Any]:
        for expr in walk_exprs(roots, values):
            if not expr.loop_vars <= bound:
                continue
            match expr:
                case Constant():
                    values[expr] = self._table(expr.value, expr.type)
                case Tuple():
                    values[expr] = tuple(values[arg] for arg in expr.args)
                case TupleItem():
                    values[expr] = values[expr.args[0]][expr.index]
                case FunctionCall() | Dispatch():
                    call = self._version.choose(expr, sizes) if isinstance(expr, Dispatch) else expr
                    assert isinstance(call, FunctionCall), "a version decides every dispatch"
                    inner = {var: substitute(size, sizes) for var, size in call.sizes}
                    name, outer = call.function.name, self._callers
                    self._callers, self._calls[name] = (*outer, (name, self._calls[name])), self._calls[name] + 1
                    values[expr] = self.call(call.function, [values[arg] for arg in call.args], inner)
                    self._callers = outer
                case Call() | Loop():
                    watch, self._watch = self._watch, None  # it sees nothing inside an expansion or a loop
                    if isinstance(expr, Call):
                        values[expr] = self._call(expr, [values[arg] for arg in expr.args], sizes)
                    else:
                        values[expr] = self._loop(expr, values, bound, sizes)
                    self._watch = watch
                    self.watched += watch(expr, flatten(values[expr]), sizes, self._callers) if watch else ()
                case _:
                    raise InternalError(f"{expr!r} has no value")
        return [values[root] for root in roots]

    def _call(self, call: Call, operands: list[Node], sizes: _Sizes) -> Any:
        op = transform(call.op, on_dim=lambda dim: substitute(dim, sizes))
        if self._log is None or self._origin is not None:
            return self._op(op, operands, unplaced(call.type).substituted(sizes))
        origin = self._origin = Origin(call, sizes, self._callers, self._open, tuple(operands))
        result = self._op(op, operands, unplaced(call.type).substituted(sizes))
        origin.results, self._origin = tuple(flatten(result)), None
        self._log.append(origin)
        if self._revise:
            self._revise(origin)
        return nest_like(call.type, origin.results)

    def _op(self, op: Op, operands: list[Node], result: Type) -> Any:
        if (folded := self._fold(op, operands, result)) is not None:
            return folded
        if expansion := self._expansion(op, tuple(TensorType(node.shape, node.dtype) for node in operands)):
            params, body = expansion
            return self._block([body], dict(zip(params, operands, strict=True)), frozenset(), {})[0]
        assert isinstance(result, TensorType)
        if 0 in result.shape:
            return self._computed(StructuredForm(axes_over(result.shape), literal(0, result.dtype)), result)
        if op.slides and isinstance(image := operands[0], Computed) and image.is_view:
            operands = [self._stored(image) if is_irregular(image.form.body) else image, *operands[1:]]  # type: ignore[union-attr]
        form = op.structure(*operands, result=result) if is_built_in(op) else vetted_form(op, operands, result)
        node = self._computed(form, result)
        if self._origin is not None:
            self._origin.forms.append((form, node, self._open))
        return node

    def _stored(self, view: Computed) -> Node:
        """The same elements as a map, which its readers need not look through."""
        if view not in self._known:
            self._known[view] = attrs.evolve(view, name=self._name(), is_view=False)
        return self._known[view]

    def _fold(self, op: Op, operands: list[Node], result: Type) -> Any:
        arrays = [node.array for node in operands if isinstance(node, Table)]
        leaves = tensor_leaves(result)
        small = all(isinstance(leaf.size, int) and leaf.size <= _LARGEST_FOLDED for leaf in leaves)
        # A filled tensor stays a literal; only a scalar is worth making from nothing.
        spreads = sum(array.size for array in arrays) <= 1 and any(leaf.size != 1 for leaf in leaves)
        if len(arrays) < len(operands) or not small or spreads or contents(op)[1]:
            return None
        try:
            with np.errstate(all="ignore"):
                values = flatten(apply_reference(op, arrays, result))
        except (IndexRangeError, IndexError):
            return None  # the call reports it
        return nest_like(result, [self._table(value, leaf) for value, leaf in zip(values, leaves, strict=True)])

    def _expansion(self, op: Op, types: tuple[TensorType, ...]) -> tuple[list[Var], Expr] | None:
        if not hasattr(op, "expand"):
            return None
        if (op, types) not in self._expansions:
            params = [Var(type, f"operand{number}") for number, type in enumerate(types)]
            with tracing():  # the op's own type rule has already asked for every check that matters
                result = op.expand(*map(Traced, params))
                self._expansions[op, types] = None if result is None else (params, unwrap(result))
        return self._expansions[op, types]

    def _table(self, array: Array, type: TensorType) -> Node:
        key = (type, array.tobytes())
        if key not in self._known:
            table = self._known[key] = Table(self._name(), type.shape, type.dtype, array=np.array(array, order="C"))
            table.weights = frozenset((table,))
        return self._known[key]

    def _computed(self, form: Form, type: TensorType) -> Node:
        is_view = False
        if isinstance(form, StructuredForm):
            form = without_trivial_reduction(form, type.dtype)
            # What comes from outside is rounded already.
            body = without_idle_casts(form.body, lambda source: not isinstance(source, Computed))
            body = body if form.axes or form.reducing else _as_position(body)
            form = attrs.evolve(form, body=body)
            if (
                form.combiner is None
                and isinstance(body, Load)
                and body.source.shape == type.shape
                and body.indices == indices_of(form.axes)
            ):
                return body.source  # type: ignore[no-any-return]
            is_view = form.combiner is None and _is_view(body)
        if (form, type) not in self._known:
            node = Computed(self._name(), type.shape, type.dtype, form=form, is_view=is_view)
            self._trace_dependence(node)
            self._known[form, type] = node
        return self._known[form, type]

    def _trace_dependence(self, node: Computed) -> None:
        inputs, atoms = node.inputs, atoms_in(node.form)
        node.loops = frozenset(self._loops[atom] for atom in atoms if atom in self._loops).union(
            *(each.loops for each in inputs)
        )
        extents = [atom.extent for atom in atoms if isinstance(atom, Axis)]
        is_fixed = all(isinstance(size, int) for size in extents) and not any(
            isinstance(atom, DimVar) for atom in atoms
        )
        if (
            is_fixed
            and not node.loops
            and isinstance(node.form, StructuredForm)
            and all(each.weights is not None for each in inputs)
        ):
            node.weights = frozenset().union(*(each.weights or () for each in inputs))

    def _loop(self, expr: Loop, values: dict[Expr, Any], bound: frozenset[LoopVar], sizes: _Sizes) -> tuple[Node, ...]:
        initial = tuple(values[each] for each in expr.initial)
        count = None
        stop = values[expr.stop].index(()) if isinstance(expr.stop, Expr) else substitute(expr.stop, sizes)
        if any(isinstance(atom, Loaded | Checked) for atom in atoms_of(stop)):
            count = values[expr.stop], (stop := Symbol(f"count{len(self._loops)}", -(2**63), 2**63 - 1))  # type: ignore[index]
        trips = trip_count(substitute(expr.start, sizes), stop, expr.step)
        if highest(trips) == 0:
            return initial
        if trips == 1:
            index = self._computed(StructuredForm((), position(substitute(expr.start, sizes))), expr.index.type)
            once: dict[Any, Any] = {expr.index: index, **dict(zip(expr.carried, initial, strict=True))}
            return tuple(self._block(expr.updated, values | once, bound.union(once), sizes))
        loop = Repeat(Axis(f"trip_l{len(self._loops)}", trips), len(self._open) + 1, initial=initial, count=count)
        self._loops[loop.axis] = loop
        loop.carried = tuple(Node(self._name(), each.shape, each.dtype, loops=frozenset((loop,))) for each in initial)
        counter = position(substitute(expr.start, sizes) + loop.axis * expr.step)
        own: dict[Any, Any] = dict(zip(expr.carried, loop.carried, strict=True))
        own[expr.index] = self._computed(StructuredForm((), counter), expr.index.type)
        self._open += (loop,)
        loop.updated = self.own_copies(self._block(expr.updated, values | own, bound.union(own), sizes), loop)
        self._open = self._open[:-1]
        counted = frozenset(self._loops[atom] for atom in atoms_of(trips) if atom in self._loops)
        outer = counted.union(*(each.loops for each in loop.inputs)) - {loop}
        loop.results = tuple(
            LoopResult(self._name(), each.shape, each.dtype, loop=loop, loops=outer) for each in initial
        )
        return loop.results


def without_trivial_reduction(form: StructuredForm, dtype: DType) -> StructuredForm:
    if form.combiner is None:
        return form
    if any(axis.extent == 0 for axis in form.reducing):
        return StructuredForm(form.axes, form.combiner.identity(dtype))
    reducing = tuple(axis for axis in form.reducing if axis.extent != 1)
    return StructuredForm(form.axes, form.body, reducing, form.combiner if reducing else None)


def _as_position(body: Scalar) -> Scalar:
    """Arithmetic on loop indices and sizes as one integer expression, so that an index made by it can be proven."""
    if not isinstance(body, Apply) or body.dtype is not DType.i64 or body.kind not in _ON_POSITIONS:
        return body
    if not all(isinstance(arg, Position | Literal) for arg in body.args):
        return body
    left, right = (arg.index if isinstance(arg, Position) else int(arg.value) for arg in body.args)  # type: ignore[attr-defined]
    if body.kind in (BinaryKind.FLOOR_DIV, BinaryKind.MOD) and bounds_of(right)[0] <= 0:
        return body
    result = _ON_POSITIONS[body.kind](left, right)
    return position(result) if max(map(abs, bounds_of(result))) < 2**63 and len(str(result)) <= _LONGEST_VIEW else body


def _unreshaped(node: Node) -> Node:
    """The tensor that has the same elements in the same order, if `node` only gives it another shape."""
    if not (isinstance(node, Computed) and node.is_view and isinstance(node.form, StructuredForm)):
        return node
    load = node.form.body
    if not isinstance(load, Load) or load.source.size != node.size:
        return node
    own = linearize(indices_of(node.form.axes), row_major(node.shape))
    return load.source if linearize(load.indices, row_major(load.source.shape)) == own else node


def _is_view(body: Scalar) -> bool:
    return isinstance(body, Load | Literal | Position) and sum(len(str(dim)) for dim in body.dims) <= _LONGEST_VIEW
