"""Python's comparisons, logic and numeric built-ins, for values that are known only at run time."""

from __future__ import annotations

import builtins
import functools
import operator
from collections.abc import Callable
from typing import Any

from tilefoundry.ir.tir.stmts import Sequential
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import Dim, DimExpr, is_nonnegative, maximum, minimum
from tilefoundry.ir.types.shard import MeshAxis
from tilefoundry.parser.tir.values import Condition, Elementwise, View, applied, condition, integer, store
from tilefoundry.parser.tir.writer import writer

_SLACK: dict[str, Callable[[Dim], Dim]] = {
    "ge": lambda difference: difference,
    "gt": lambda difference: difference - 1,
    "le": lambda difference: -difference,
    "lt": lambda difference: -difference - 1,
    "eq": lambda difference: minimum(difference, -difference),
    "ne": lambda difference: maximum(difference, -difference) - 1,
}


def _is_dynamic(value: Any) -> bool:
    return isinstance(value, Elementwise | Condition | DimExpr | MeshAxis)


def _truth(dim: Dim) -> Condition | bool:
    return True if is_nonnegative(dim) else False if is_nonnegative(-1 - dim) else Condition(dim)


def _compare(name: str, left: Any, right: Any) -> Any:
    if not (_is_dynamic(left) or _is_dynamic(right)):
        return getattr(operator, name)(left, right)
    if all(isinstance(side, int | DimExpr | MeshAxis) for side in (left, right)):
        return _truth(_SLACK[name]((left + 0) - (right + 0)))
    return applied(f"cmp_{name}", left, right)


def _not(operand: Any) -> Any:
    if isinstance(operand, Elementwise) and operand.shape:
        return applied("logical_not", operand)
    return _truth(-1 - condition(operand))


def _boolean(name: str, *operands: Callable[[], Any]) -> Any:
    """As in Python, an operand that cannot change the answer is not run, so `i < n and x[i] > 0` is safe."""
    result, own, is_and = operands[0](), writer(), name == "logical_and"
    for operand in operands[1:]:
        if isinstance(result, Elementwise) and result.shape:
            result = applied(name, result, operand())
        elif not _is_dynamic(result):
            result = operand() if bool(result) == is_and else result
        else:
            first = condition(result)
            with own.block() as before:
                answer = own.temporary(DType.bool)
                with own.block() as body:
                    second = condition(operand())
                    is_plain = not body
                    store(answer, Condition(second))
            if is_plain:
                result = _truth((minimum if is_and else maximum)(first, second))
                continue
            own.emit(before[0])
            store(answer, not is_and)
            own.branch(first if is_and else -1 - first, Sequential.of(body))
            result = View(answer, is_element=True)
    return result


def _numeric(name: str) -> Callable[..., Any]:
    def call(*args: Any, **keywords: Any) -> Any:
        if keywords or not any(map(_is_dynamic, args)):
            return getattr(builtins, name)(*args, **keywords)
        if any(isinstance(arg, Elementwise | float) for arg in args):
            return applied(name, *args) if len(args) <= 2 else functools.reduce(call, args)
        dims = [integer(arg) for arg in args]
        if name in ("min", "max"):
            return functools.reduce(minimum if name == "min" else maximum, dims)
        return maximum(dims[0], -dims[0]) if name == "abs" else dims[0]

    return call


BUILTINS = {name: _numeric(name) for name in ("min", "max", "abs", "round")}
BUILTINS |= {"__boolean__": _boolean, "__not__": _not, "__compare__": _compare}
