"""Real loops: `for i in range(...)` and `tile(...)`, with the values that they carry."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Any

from tilefoundry.ir.core.expr import Expr, Loop, LoopVar
from tilefoundry.ir.hir.trace import as_operand, build, is_tensor, unwrap, wrap
from tilefoundry.ir.hir.traced import Traced
from tilefoundry.ir.types import DType, TensorType, TupleType
from tilefoundry.ir.types.checks import require_equal
from tilefoundry.ir.types.dim import Dim, as_dim
from tilefoundry.ir.types.tensor import flatten, nest_like
from tilefoundry.parser.scope import Scope
from tilefoundry.utils.errors import ProgramError
from tilefoundry.utils.graph import unique


def tile(extent: Dim) -> Any:
    """`for i in tile(extent)` is a real loop, the same as `range(extent)`."""
    raise ProgramError("tile(...) can only be what a `for` statement of a @func runs over")


def is_real_loop(node: ast.For, scope: Scope) -> bool:
    if not isinstance(node.iter, ast.Call):
        return False
    callee = node.iter.func
    if isinstance(callee, ast.Name):
        return scope.names.get(callee.id, {"range": range, "tile": tile}.get(callee.id)) in (range, tile)
    return isinstance(callee, ast.Attribute) and callee.attr == "tile" and scope.run(callee) is tile


def parse_loop(node: ast.For, scope: Scope, own_names: set[str], run_body: Callable[[], None]) -> None:
    """Build a Loop, and leave each carried name bound to its final value. `own_names` are the function's variables."""
    if not isinstance(node.target, ast.Name):
        raise ProgramError("the index of a range loop must be one name")
    start, stop, step = _bounds(node, scope)
    index = LoopVar(TensorType((), DType.i64), node.target.id)
    assigned = [name for name in _assigned_names(node) if name != index.name]
    before = {name: scope.names[name] for name in assigned if name in own_names and name in scope.names}

    def trip() -> dict[str, tuple[list[LoopVar], Any]]:
        for name in assigned:
            scope.names.pop(name, None)
        variables = {name: _variables(name, value) for name, value in before.items()}
        scope.names |= {name: _bind(before[name], own) for name, own in variables.items()} | {index.name: Traced(index)}
        run_body()
        return {name: (own, scope.names.get(name)) for name, own in variables.items()}

    after = trip()
    # A number that became a tensor, as in `total = 0.0`, starts as that number everywhere.
    numbers = [name for name in before if isinstance(before[name], int | float) and isinstance(after[name][1], Traced)]
    if numbers:
        for name in numbers:
            like = after[name][1]
            before[name] = build("broadcast_to", Traced(as_operand(before[name], like.dtype)), like.shape)
        after = trip()

    carried = _carried(before, after)
    slots = [slot for own in carried.values() for slot in own]
    variables, initial, updated = (tuple(slot[part] for slot in slots) for part in range(3))
    result_type = TupleType(tuple(variable.type for variable in variables))
    results = iter(
        wrap(Loop(result_type, index, start, stop, step, variables, initial, updated, span=scope.span(node)))
    )
    for name in (index.name, *assigned):
        if name in carried:
            scope.names[name] = _bind(before[name], [next(results).expr for _ in carried[name]])
        elif name not in before or after[name][0]:
            scope.names.pop(name, None)
            scope.confined.add(name)


def _bounds(node: ast.For, scope: Scope) -> tuple[Dim, Dim, int]:
    assert isinstance(node.iter, ast.Call)
    args = scope.run(ast.copy_location(ast.Tuple(node.iter.args, ast.Load()), node.iter))
    is_range = isinstance(node.iter.func, ast.Name) and scope.names.get(node.iter.func.id, node.iter.func.id) in (
        range,
        "range",
    )
    if node.iter.keywords or not 1 <= len(args) <= (3 if is_range else 1):
        raise ProgramError("a loop runs over range(stop), range(start, stop[, step]) or tile(extent)")
    if any(map(is_tensor, args)):
        raise ProgramError("a loop's bounds must be integers or dim expressions, not tensors")
    start, stop, step = (0, *args, 1) if len(args) == 1 else (*args, 1)[:3]
    if not isinstance(step, int) or step == 0:
        raise ProgramError(f"a loop's step must be an integer other than 0, not {step!r}")
    return as_dim(start, "a loop's start"), as_dim(stop, "a loop's end"), step


def _assigned_names(loop: ast.For) -> tuple[str, ...]:
    names: list[str] = []
    pending: list[ast.AST] = list(reversed(loop.body))
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.append(node.id)
        elif isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store) and isinstance(node.value, ast.Name):
            names.append(node.value.id)
        elif not isinstance(node, ast.comprehension):  # whose targets are its own
            pending.extend(reversed(list(ast.iter_child_nodes(node))))
    return unique(names)


def _variables(name: str, value: Any) -> list[LoopVar]:
    """One variable for each tensor in `value`; none if it is a plain Python value."""
    leaves = flatten(value)
    return [LoopVar(Traced(unwrap(leaf)).type, name) for leaf in leaves] if all(map(is_tensor, leaves)) else []


def _bind(template: Any, exprs: list[Any]) -> Any:
    if not exprs:
        return template
    nested = nest_like(unwrap(template).type, [Traced(expr) for expr in exprs])
    return list(nested) if isinstance(template, list) else nested


def _carried(
    before: dict[str, Any], after: dict[str, tuple[list[LoopVar], Any]]
) -> dict[str, list[tuple[Any, Any, Any]]]:
    """For each carried name, the (variable, initial value, updated value) of each of its tensors."""
    updates = [leaf.expr for _, value in after.values() for leaf in flatten(value) if isinstance(leaf, Traced)]
    read: set[Expr] = set().union(*(update.loop_vars for update in updates))
    carried = {}
    for name, (variables, value) in after.items():
        if not variables:
            if any(map(is_tensor, flatten(value))) or value != before[name]:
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
