"""The real loops of a `@func`, with the values that they carry."""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping
from typing import Any

import attrs

from tilefoundry.ir.core.expr import Expr, Loop, LoopVar
from tilefoundry.ir.hir.placing import is_zero
from tilefoundry.ir.hir.propagation import require_placement
from tilefoundry.ir.hir.trace import Trace, as_operand, build, current_trace, is_tensor, unwrap, wrap
from tilefoundry.ir.hir.traced import TileIndex, Traced
from tilefoundry.ir.types import DType, TensorType, TupleType
from tilefoundry.ir.types.checks import require_at_most, require_equal
from tilefoundry.ir.types.dim import Dim, as_dim, ceildiv, highest, maximum, minimum
from tilefoundry.ir.types.limits import Depth
from tilefoundry.ir.types.tensor import flatten, nest_like
from tilefoundry.parser.ranges import LoopRange, assigned_names
from tilefoundry.parser.scope import Scope
from tilefoundry.utils.errors import ProgramError


@attrs.frozen
class _Trip:
    """Of one outer name: the variables that stand for it when the body starts, and its value when the body ends."""

    variables: list[LoopVar]
    value: Any


@attrs.frozen
class _Slot:
    """One tensor that a loop carries."""

    variable: LoopVar
    initial: Expr
    updated: Expr


def parse_loop(node: ast.For, over: LoopRange, scope: Scope, own_names: set[str], run_body: Callable[[], None]) -> None:
    """Build the loop, and leave each carried name bound to its final value. `own_names` are the function's own."""
    loops, step = _LoopBuilder(node, scope, own_names, run_body), over.step
    if not isinstance(step, int):
        require_at_most(1, step, "a step that is a size must be positive")
    if not over.is_window:
        loops.add(_bound(over.start), _bound(over.stop), step, Traced)
        return
    if is_tensor(over.stop):
        raise ProgramError(
            "a window's size cannot depend on a tensor", fix="use range(0, n, step), and x[i : i + step]"
        )
    # The last window is a loop of its own, of at most one trip, since its values have other shapes.
    extent = as_dim(over.stop, "a tile's extent")
    last = (ceildiv(extent, step) - 1) * step
    whole = extent if extent % step == 0 else last
    if highest(whole) > 0:
        loops.add(0, whole, step, lambda index: TileIndex(index, minimum(step, extent), step))
    if whole != extent or highest(whole) <= 0:
        first, size = maximum(last, 0), minimum(extent - last, extent)
        loops.add(first, first + minimum(extent, 1), 1, lambda index: TileIndex(index, size, step))


def _bound(bound: Any) -> Any:
    if not is_tensor(bound):
        return as_dim(bound, "a loop's bound")
    value = Traced(unwrap(bound))
    if not value.dtype.is_integer or value.type.size != 1:
        raise ProgramError(f"a loop's bound must be one integer, and is {value.type}")
    value = build("reshape", value, ()) if value.shape else value
    return value if value.dtype is DType.i64 else build("cast", value, DType.i64)


class _LoopBuilder:
    """Makes Loops of one `for` statement's body. `index_of` gives what the body sees as the index."""

    def __init__(self, node: ast.For, scope: Scope, own_names: set[str], run_body: Callable[[], None]) -> None:
        trace = current_trace()
        assert trace is not None and isinstance(node.target, ast.Name)
        self._trace, self._scope, self._own_names, self._run_body = trace, scope, own_names, run_body
        self._span, self._index_name = scope.span(node), node.target.id
        self._assigned = [name for name in assigned_names(node.body) if name != self._index_name]

    def add(self, start: Any, stop: Any, step: Dim, index_of: Callable[[Expr], Any]) -> None:
        """A Loop has a fixed step, and counts from 0 by 1 to an end that is a tensor. Others count their trips."""
        if isinstance(step, int) and not is_tensor(start) and (not is_tensor(stop) or (start, step) == (0, 1)):
            self._add_plain(start, unwrap(stop) if is_tensor(stop) else stop, step, index_of)
        else:
            trips = (stop - start + (step - (1 if highest(step) > 0 else -1))) // step
            self.add(0, trips, 1, lambda trip: index_of(unwrap(Traced(trip) * step + start)))

    def _add_plain(self, start: Dim, stop: Dim | Expr, step: int, index_of: Callable[[Expr], Any]) -> None:
        names, index = self._scope.names, LoopVar(TensorType((), DType.i64), self._index_name)
        before = {name: names[name] for name in self._assigned if name in self._own_names and name in names}
        after = self._settled_trip(before, lambda: index_of(index))
        carried = _carried(before, after)
        slots = [slot for own in carried.values() for slot in own]
        variables = tuple(slot.variable for slot in slots)
        initial, updated = tuple(slot.initial for slot in slots), tuple(slot.updated for slot in slots)
        result_type = TupleType(tuple(variable.type for variable in variables))
        results = iter(wrap(Loop(result_type, index, start, stop, step, variables, initial, updated, span=self._span)))
        for name in (index.name, *self._assigned):
            if name in carried:
                names[name] = _bind(before[name], [next(results).expr for _ in carried[name]])
            elif name not in before or after[name].variables:
                names.pop(name, None)
                self._scope.confined.add(name)

    def _settled_trip(self, before: dict[str, Any], index: Callable[[], Any]) -> dict[str, _Trip]:
        """Run the body; and again, if that shows that something in `before` has to start as another type."""
        trace, names = self._trace, self._scope.names
        ops, outer = trace.ops, trace.depth
        trace.count(0, Depth(loops=1))

        def trip(places: Mapping[str, Any]) -> dict[str, _Trip]:
            for name in self._assigned:
                names.pop(name, None)
            variables = {name: _variables(name, value, places.get(name), trace) for name, value in before.items()}
            trace.ops, trace.depth = ops, outer + Depth(loops=1)
            names.update({name: _bind(before[name], own) for name, own in variables.items()})
            names[self._index_name] = index()
            self._run_body()
            trace.depth = outer
            return {name: _Trip(own, names.get(name)) for name, own in variables.items()}

        after = trip({})
        ends = {name: each.value for name, each in after.items()}
        # A number that became a tensor, as in `total = 0.0`, starts as that number everywhere.
        promoted = [name for name in before if isinstance(before[name], int | float) and isinstance(ends[name], Traced)]
        for name in promoted:
            before[name] = build("broadcast_to", Traced(as_operand(before[name], ends[name].dtype)), ends[name].shape)
        # The second trip starts with the layouts that the first ends with, and must keep them.
        places = {name: value for name, value in ends.items() if any(map(_is_placed, flatten(value)))}
        return trip(places) if promoted or places else after


def _is_placed(value: Any) -> bool:
    return isinstance(value, Traced) and value.type.is_placed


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


def _carried(before: Mapping[str, Any], after: Mapping[str, _Trip]) -> dict[str, list[_Slot]]:
    """The tensors of each name that passes from one trip to the next."""
    updates = [leaf.expr for trip in after.values() for leaf in flatten(trip.value) if isinstance(leaf, Traced)]
    read: set[Expr] = set().union(*(update.loop_vars for update in updates))
    carried = {}
    for name, trip in after.items():
        if not trip.variables:
            _require_unchanged(name, before[name], trip.value)
            continue
        try:
            carried[name] = _slots(name, before[name], trip)
        except ProgramError:
            if read.intersection(trip.variables):  # otherwise the body only reuses the name
                raise
    return carried


def _require_unchanged(name: str, before: Any, after: Any) -> None:
    if any(map(is_tensor, flatten((after, before)))) or (after is not before and after != before):
        raise ProgramError(
            f"{name!r} is a Python value, and it changes inside a loop that is not unrolled",
            fix="make it a tensor before the loop, or run the loop over a Python list",
        )


def _slots(name: str, before: Any, trip: _Trip) -> list[_Slot]:
    leaves = flatten(trip.value)
    if len(leaves) != len(trip.variables) or not all(map(is_tensor, leaves)):
        raise ProgramError(f"{name!r} is {before!r} before the loop and {trip.value!r} after a trip")
    slots = list(map(_Slot, trip.variables, map(unwrap, flatten(before)), map(unwrap, leaves)))
    for slot in slots:
        _require_same_type(name, slot.variable.type, Traced(slot.updated).type)
    return slots


def _require_same_type(name: str, before: TensorType, after: TensorType) -> None:
    message = f"{name!r} is {before} before the loop and {after} after a trip"
    if before.dtype is not after.dtype or before.rank != after.rank:
        raise ProgramError(message, fix="start it with the type that it will have")
    for old, new in zip(before.shape, after.shape, strict=True):
        require_equal(old, new, message)
    require_placement(after, before, message, may_be_unplaced=True)
