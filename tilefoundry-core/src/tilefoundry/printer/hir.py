"""HIR in the style of the DSL, one op to a line."""

from __future__ import annotations

import enum
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import attrs

from tilefoundry.ir.core.expr import Call, Constant, Expr, FunctionCall, Loop, LoopVar, Tuple, TupleItem
from tilefoundry.ir.hir.function import Function
from tilefoundry.ir.visitor import walk_exprs
from tilefoundry.utils.graph import postorder


def print_hir(function: Function) -> str:
    """The function, after those that it calls."""

    def callees(caller: Function) -> list[Function]:
        return [node.function for node in walk_exprs([caller.body]) if isinstance(node, FunctionCall)]

    return "\n\n".join("\n".join(_function(each)) + "\n" for each in postorder([function], callees))


def _function(function: Function) -> Iterator[str]:
    params = ", ".join(f"{param.name}: {'Const' * param.is_weight}{param.type}" for param in function.params)
    yield "@func"
    yield f"def {function.name}({params}) -> {function.body.type}:"
    names: dict[Expr, str] = {param: param.name for param in function.params}
    taken = set(names.values())
    fresh = (name for number in itertools.count() if (name := f"v{number}") not in taken)
    yield from _block([function.body], names, frozenset(), fresh, "    ")
    yield f"    return {names[function.body]}"


def _block(
    roots: Sequence[Expr], names: dict[Expr, str], bound: frozenset[LoopVar], fresh: Iterator[str], indent: str
) -> Iterator[str]:
    for node in walk_exprs(roots, set(names)):
        if not node.loop_vars <= bound:
            continue
        if isinstance(node, Loop):
            names |= {variable: next(fresh) for variable in (node.index, *node.carried)}
            state = _tuple(node.carried, names)
            yield f"{indent}{state} = {_tuple(node.initial, names)}"
            yield f"{indent}for {names[node.index]} in range({node.start}, {node.stop}, {node.step}):"
            yield from _block(node.updated, names, bound | {node.index, *node.carried}, fresh, indent + "    ")
            yield f"{indent}    {state} = {_tuple(node.updated, names)}"
            names[node] = next(fresh)
            yield f"{indent}{names[node]} = {state}"
        elif isinstance(node, Call | FunctionCall):
            names[node] = next(fresh)
            yield f"{indent}{names[node]} = {_expression(node, names)}  # {node.type}"
        else:
            names[node] = _expression(node, names)


def _expression(node: Expr, names: dict[Expr, str]) -> str:
    args = [names[child] for child in node.children]
    match node:
        case Constant():
            return repr(node.value.item()) if node.value.ndim == 0 else f"constant({node.type})"
        case Tuple():
            return _tuple(node.args, names)
        case TupleItem():
            return f"{args[0]}[{node.index}]"
        case FunctionCall():
            return f"{node.function.name}({', '.join(args)})"
    assert isinstance(node, Call)
    op: Any = node.op
    args += [f"{name}={_attribute(value)}" for name, value in attrs.asdict(op, recurse=False).items()]
    return f"tf.{node.op.name}({', '.join(args)})"


def _tuple(items: Sequence[Expr], names: dict[Expr, str]) -> str:
    return f"({', '.join(names[item] for item in items)}{',' * (len(items) == 1)})"


def _attribute(value: object) -> str:
    return f'"{value.value}"' if isinstance(value, enum.Enum) else repr(value)
