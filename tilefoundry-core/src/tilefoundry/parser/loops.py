"""Real loops: `for i in range(...)` and `tile(...)`, with the values that they carry."""

from __future__ import annotations

import ast
import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import attrs

from tilefoundry.ir.core.expr import Expr, Loop, LoopVar
from tilefoundry.ir.hir.placing import is_zero
from tilefoundry.ir.hir.propagation import require_placement
from tilefoundry.ir.hir.trace import Trace, as_operand, build, current_trace, is_tensor, unwrap, wrap
from tilefoundry.ir.hir.traced import TileIndex, Traced
from tilefoundry.ir.types import DType, TensorType, TupleType
from tilefoundry.ir.types.checks import require_at_most, require_equal
from tilefoundry.ir.types.dim import Dim, DimExpr, as_dim, ceildiv, highest, maximum, minimum
from tilefoundry.ir.types.limits import Depth
from tilefoundry.ir.types.tensor import flatten, nest_like
from tilefoundry.parser.scope import Scope
from tilefoundry.utils.errors import ProgramError
from tilefoundry.utils.graph import unique

_Trip = dict[str, tuple[list[LoopVar], Any]]  # each outer name's variables, and its value at the end of the body


def tile(extent: Dim, step: int | None = None) -> Any:
    """`for i in tile(extent)` is `range(extent)`. With a `step`, `x[i]` is each window; the last may be shorter."""
    raise ProgramError("tile(...) can only be what a `for` statement of a @func runs over")


def loop_kind(node: ast.For, scope: Scope) -> Any:
    """`range` or `tile`, if the statement is a real loop."""
    callee = node.iter.func if isinstance(node.iter, ast.Call) else None
    if isinstance(callee, ast.Name):
        found = scope.names.get(callee.id, {"range": range, "tile": tile}.get(callee.id))
    else:
        found = isinstance(callee, ast.Attribute) and callee.attr == "tile" and scope.run(callee)
    return found if found is range or found is tile else None


def loop_arguments(node: ast.For, kind: Any, scope: Scope) -> tuple[Any, Any, Dim, bool]:
    """(start, stop, step, whether the index is a window). The caller checks that a step which varies is positive."""
    assert isinstance(node.iter, ast.Call)
    if not isinstance(node.target, ast.Name):
        raise ProgramError("the index of a range loop must be one name")
    args = list(scope.run(ast.copy_location(ast.Tuple(node.iter.args, ast.Load()), node.iter)))
    named = {keyword.arg: scope.run(keyword.value) for keyword in node.iter.keywords}
    args += [named.pop(name) for name in ("extent", "step")[len(args) :] if kind is tile and name in named]
    if named or not 1 <= len(args) <= (3 if kind is range else 2):
        raise ProgramError(
            "a loop runs over range(stop), range(start, stop[, step]), tile(extent) or tile(extent, step)"
        )
    start, stop, step = (0, *args, 1)[:3] if len(args) == 1 or kind is tile else (*args, 1)[:3]
    step = int(step) if isinstance(step, numbers.Integral) else step
    if not isinstance(step, int | DimExpr) or step == 0 or (kind is tile and highest(step) < 0):
        wanted = "a positive integer" if kind is tile else "an integer other than 0"
        raise ProgramError(f"a loop's step must be {wanted}, or a size, not {step!r}")
    return start, stop, step, kind is tile and len(args) == 2


def parse_loop(node: ast.For, kind: Any, scope: Scope, own_names: set[str], run_body: Callable[[], None]) -> None:
    """Build the loop, and leave each carried name bound to its final value. `own_names` are the function's own."""
    start, stop, step, is_window = loop_arguments(node, kind, scope)

    if not isinstance(step, int):
        require_at_most(1, step, "a step that is a size must be positive")

    def add(start: Any, stop: Any, step: Dim, index_of: Callable[[Expr], Any]) -> None:
        """A Loop has a fixed step, and counts from 0 by 1 to an end that is a tensor. Others count their trips."""
        if isinstance(step, int) and not is_tensor(start) and (not is_tensor(stop) or (start, step) == (0, 1)):
            bounds = start, unwrap(stop) if is_tensor(stop) else stop, step
            _add_loop(node, scope, own_names, run_body, bounds, index_of)
        else:
            trips = (stop - start + (step - (1 if highest(step) > 0 else -1))) // step
            add(0, trips, 1, lambda trip: index_of(unwrap(Traced(trip) * step + start)))

    if not is_window:
        add(_bound(start), _bound(stop), step, Traced)
        return
    # The last window is a loop of its own, of at most one trip, since its values have other shapes.
    extent = as_dim(stop if not is_tensor(stop) else _refuse_window(), "a tile's extent")
    last = (ceildiv(extent, step) - 1) * step
    whole = extent if extent % step == 0 else last
    if highest(whole) > 0:
        add(0, whole, step, lambda index: TileIndex(index, minimum(step, extent), step))
    if whole != extent or highest(whole) <= 0:
        first, size = maximum(last, 0), minimum(extent - last, extent)
        add(first, first + minimum(extent, 1), 1, lambda index: TileIndex(index, size, step))


def _refuse_window() -> NoReturn:
    raise ProgramError("a window's size cannot depend on a tensor", fix="use range(0, n, step), and x[i : i + step]")


def _bound(bound: Any) -> Any:
    if not is_tensor(bound):
        return as_dim(bound, "a loop's bound")
    value = Traced(unwrap(bound))
    if not value.dtype.is_integer or value.type.size != 1:
        raise ProgramError(f"a loop's bound must be one integer, and is {value.type}")
    value = build("reshape", value, ()) if value.shape else value
    return value if value.dtype is DType.i64 else build("cast", value, DType.i64)


def _add_loop(
    node: ast.For,
    scope: Scope,
    own_names: set[str],
    run_body: Callable[[], None],
    bounds: tuple[Dim, Dim | Expr, int],
    index_of: Callable[[LoopVar], Any],
) -> None:
    assert isinstance(node.target, ast.Name)
    index = LoopVar(TensorType((), DType.i64), node.target.id)
    assigned = [name for name in assigned_names(node.body) if name != index.name]
    before = {name: scope.names[name] for name in assigned if name in own_names and name in scope.names}
    trace = current_trace()
    assert trace is not None
    ops, outer = trace.ops, trace.depth
    trace.count(0, Depth(loops=1))

    def trip(places: Mapping[str, Any]) -> _Trip:
        for name in assigned:
            scope.names.pop(name, None)
        variables = {name: _variables(name, value, places.get(name), trace) for name, value in before.items()}
        trace.ops, trace.depth = ops, outer + Depth(loops=1)
        scope.names |= {name: _bind(before[name], own) for name, own in variables.items()} | {
            index.name: index_of(index)
        }
        run_body()
        trace.depth = outer
        return {name: (own, scope.names.get(name)) for name, own in variables.items()}

    after = trip({})
    # A number that became a tensor, as in `total = 0.0`, starts as that number everywhere.
    promoted = [name for name in before if isinstance(before[name], int | float) and isinstance(after[name][1], Traced)]
    for name in promoted:
        like = after[name][1]
        before[name] = build("broadcast_to", Traced(as_operand(before[name], like.dtype)), like.shape)
    # The second trip starts with the layouts that the first ends with, and must keep them.
    places = {name: value for name, (_, value) in after.items() if any(map(_is_placed, flatten(value)))}
    if promoted or places:
        after = trip(places)

    carried = _carried(before, after)
    slots = [slot for own in carried.values() for slot in own]
    variables, initial, updated = (tuple(slot[part] for slot in slots) for part in range(3))
    result_type = TupleType(tuple(variable.type for variable in variables))
    results = iter(wrap(Loop(result_type, index, *bounds, variables, initial, updated, span=scope.span(node))))
    for name in (index.name, *assigned):
        if name in carried:
            scope.names[name] = _bind(before[name], [next(results).expr for _ in carried[name]])
        elif name not in before or after[name][0]:
            scope.names.pop(name, None)
            scope.confined.add(name)


def _is_placed(value: Any) -> bool:
    return isinstance(value, Traced) and value.type.is_placed


def assigned_names(body: Sequence[ast.stmt], *, subscripted: bool = True) -> tuple[str, ...]:
    """The names that the statements set; with `subscripted`, also those whose items they set."""
    names: list[str] = []
    pending: list[ast.AST] = list(reversed(body))
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.append(node.id)
        elif isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store) and isinstance(node.value, ast.Name):
            names += [node.value.id] * subscripted
        elif not isinstance(node, ast.comprehension):  # whose targets are its own
            pending.extend(reversed(list(ast.iter_child_nodes(node))))
    return unique(names)


def _variables(name: str, value: Any, placed_like: Any, trace: Trace) -> list[LoopVar]:
    """One variable for each tensor in `value`; none if it is a plain Python value."""
    leaves, later = flatten(value), flatten(placed_like)
    if not all(map(is_tensor, leaves)):
        return []
    variables = []
    for leaf, like in zip(leaves, later if len(later) == len(leaves) else [None] * len(leaves), strict=True):
        initial = Traced(unwrap(leaf))
        type = initial.type
        if isinstance(like, Traced) and like.type.is_placed and like.shape == type.shape:
            type = attrs.evolve(type, layout=like.type.layout, storage=like.type.storage)
        variables.append(LoopVar(type, name))
        if is_zero(initial.expr, trace) and placed_like is None:
            trace.zeros.add(variables[-1])
    return variables


def _bind(template: Any, exprs: list[Any]) -> Any:
    if not exprs:
        return template
    nested = nest_like(unwrap(template).type, [Traced(expr) for expr in exprs])
    return list(nested) if isinstance(template, list) else nested


def _carried(before: dict[str, Any], after: _Trip) -> dict[str, list[tuple[Any, Any, Any]]]:
    """For each carried name, the (variable, initial value, updated value) of each of its tensors."""
    updates = [leaf.expr for _, value in after.values() for leaf in flatten(value) if isinstance(leaf, Traced)]
    read: set[Expr] = set().union(*(update.loop_vars for update in updates))
    carried = {}
    for name, (variables, value) in after.items():
        if not variables:
            if any(map(is_tensor, flatten((value, before[name])))) or (
                value is not before[name] and value != before[name]
            ):
                raise ProgramError(
                    f"{name!r} is a Python value, and it changes inside a loop that is not unrolled",
                    fix="make it a tensor before the loop, or run the loop over a Python list",
                )
            continue
        try:
            leaves = flatten(value)
            if len(leaves) != len(variables) or not all(map(is_tensor, leaves)):
                raise ProgramError(f"{name!r} is {before[name]!r} before the loop and {value!r} after a trip")
            slots = list(zip(variables, map(unwrap, flatten(before[name])), map(unwrap, leaves), strict=True))
            for variable, _, update in slots:
                _require_same_type(name, variable.type, Traced(update).type)
            carried[name] = slots
        except ProgramError:
            if read.intersection(variables):  # otherwise the body only reuses the name
                raise
    return carried


def _require_same_type(name: str, before: TensorType, after: TensorType) -> None:
    message = f"{name!r} is {before} before the loop and {after} after a trip"
    if before.dtype is not after.dtype or before.rank != after.rank:
        raise ProgramError(message, fix="start it with the type that it will have")
    for old, new in zip(before.shape, after.shape, strict=True):
        require_equal(old, new, message)
    require_placement(after, before, message, may_be_unplaced=True)
