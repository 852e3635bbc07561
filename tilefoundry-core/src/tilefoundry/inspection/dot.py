"""Programs as Graphviz graphs."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

import attrs

from tilefoundry.inspection.script import program_of
from tilefoundry.ir.calls import invoked_by
from tilefoundry.ir.core.expr import Call, Constant, Dispatch, Expr, FunctionCall, Loop, TupleItem, Var
from tilefoundry.ir.core.module import Module
from tilefoundry.ir.hir.function import Function
from tilefoundry.ir.hir.variants import callees
from tilefoundry.ir.tir.procedure import Procedure
from tilefoundry.ir.tir.stmts import If, Sequential, Stmt
from tilefoundry.ir.visitor import walk_exprs
from tilefoundry.printer import print_part
from tilefoundry.utils.graph import postorder


def as_dot(program: Any) -> str:
    """DOT text with a cluster for each function: a `@func`'s flow of data, or a `@prim_func`'s tree of statements."""
    root = program_of(program)
    numbers = itertools.count()
    lines = [f"digraph {_quoted(root.name)} {{", '  node [shape=box, fontname="monospace"];']
    for part in postorder([root], _uses):
        if not isinstance(part, Module):
            inner = _flow(part, numbers) if isinstance(part, Function) else _tree(part, numbers)
            lines += [f"  subgraph cluster_{next(numbers)} {{", f"    label={_quoted(part.name)};"]
            lines += [*(f"    {line};" for line in inner), "  }"]
    return "\n".join([*lines, "}", ""])


def _uses(part: Any) -> list[Any]:
    if isinstance(part, Module):
        return [*part.functions, *part.modules]
    if isinstance(part, Function):
        return callees(part)
    return invoked_by(part.tir.body)


def _quoted(*lines: object) -> str:
    escaped = (str(line).replace("\\", "\\\\").replace('"', '\\"').replace("\n", " ") for line in lines)
    return '"' + "\\n".join(escaped) + '"'


def _flow(function: Function, numbers: Iterator[int]) -> Iterator[str]:
    nodes = walk_exprs([*function.params, function.body])
    names = {node: f"n{next(numbers)}" for node in nodes}
    for node, name in names.items():
        style = ", shape=ellipse" if isinstance(node, Var | Constant) else ", peripheries=2" * (node is function.body)
        yield f"{name} [label={_quoted(_title(node), node.type)}{style}]"
        yield from (f"{names[child]} -> {name}" for child in node.children)
        if isinstance(node, Loop):
            yield from (
                f"{name} -> {names[each]} [style=dashed]" for each in (node.index, *node.carried) if each in names
            )


def _title(node: Expr) -> str:
    match node:
        case Var():
            return node.name
        case Constant():
            return str(node.value) if node.value.ndim == 0 else "constant"
        case Call():
            fields = attrs.asdict(node.op, recurse=False)  # type: ignore[arg-type]
            return " ".join(
                [node.op.name.lstrip("_"), *(f"{key}={value}" for key, value in fields.items() if value is not None)]
            )
        case FunctionCall():
            return f"{node.function.name}()"
        case Dispatch():
            return "; ".join(
                f"{each.pattern.lo} <= {node.var} < {each.pattern.hi}: {each.call.function.name}()"
                for each in node.cases
            )
        case Loop():
            stop = "..." if isinstance(node.stop, Expr) else node.stop
            return f"for {node.index.name} in range({node.start}, {stop}, {node.step})"
    return f"[{node.index}]" if isinstance(node, TupleItem) else "tuple"


def _tree(procedure: Procedure, numbers: Iterator[int]) -> Iterator[str]:
    root = f"n{next(numbers)}"
    params = (f"{each.name}: {each.type}" for each in procedure.params)
    yield f"{root} [label={_quoted(procedure.name, *params)}, shape=ellipse]"
    pending: list[tuple[str, str, Stmt]] = [(root, "", procedure.tir.body)]
    while pending:
        parent, edge, stmt = pending.pop()
        if isinstance(stmt, Sequential):
            pending += [(parent, edge, child) for child in reversed(stmt.body)]
            continue
        name = f"n{next(numbers)}"
        fields = (
            part for part in attrs.astuple(stmt, recurse=False) if not isinstance(part, Stmt) and part is not None
        )
        yield f"{name} [label={_quoted(type(stmt).__name__, *map(print_part, fields))}]"
        yield f"{parent} -> {name}{edge}"
        edges = (' [label="then"]', ' [label="else"]') if isinstance(stmt, If) else ("",)
        pending += reversed([(name, own, child) for own, child in zip(edges, stmt.children, strict=False)])
