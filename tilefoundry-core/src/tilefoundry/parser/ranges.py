"""What makes a `for` a real loop, `range(...)` or `tile(...)`, and the names that a block assigns."""

from __future__ import annotations

import ast
import numbers
from collections.abc import Sequence
from typing import Any

import attrs

from tilefoundry.ir.types.dim import Dim, DimExpr, highest
from tilefoundry.parser.scope import Scope
from tilefoundry.utils.errors import ProgramError
from tilefoundry.utils.graph import unique


def tile(extent: Dim, step: int | None = None) -> Any:
    """`for i in tile(extent)` is `range(extent)`. With a `step`, `x[i]` is each window; the last may be shorter."""
    raise ProgramError("tile(...) can only be what a `for` statement of a @func runs over")


@attrs.frozen
class LoopRange:
    """What a real loop runs over. If it `is_window`, its index stands for `step` positions when it is a subscript."""

    start: Any
    stop: Any
    step: Dim
    is_window: bool


def loop_kind(node: ast.For, scope: Scope) -> Any:
    """`range` or `tile`, if the statement is a real loop."""
    callee = node.iter.func if isinstance(node.iter, ast.Call) else None
    if isinstance(callee, ast.Name):
        found = scope.names.get(callee.id, {"range": range, "tile": tile}.get(callee.id))
    else:
        found = isinstance(callee, ast.Attribute) and callee.attr == "tile" and scope.run(callee)
    return found if found is range or found is tile else None


def loop_range(node: ast.For, kind: Any, scope: Scope) -> LoopRange:
    """The caller checks that a step which varies is positive."""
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
    return LoopRange(start, stop, step, is_window=kind is tile and len(args) == 2)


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
