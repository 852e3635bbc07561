"""Scalar bodies as plain C over `tf_scalar.h`. A narrow float is held as a `float`, and a bool as 0 or 1."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from tilefoundry.codegen.c_family import CPrinter
from tilefoundry.ir.structured import Combiner, Scalar
from tilefoundry.ir.structured.kinds import SpecialKind
from tilefoundry.ir.structured.scalar import Apply, Input, Literal, nodes_of
from tilefoundry.ir.types import DType

# How each dtype lies in memory.
C_TYPES: Mapping[DType, str] = {
    DType.f64: "double", DType.f32: "float", DType.i64: "int64_t", DType.i32: "int32_t", DType.i8: "int8_t",
    **{dtype: f"uint{8 * dtype.bytes}_t" for dtype in DType if dtype.bytes < 4 and dtype is not DType.i8},
}  # fmt: skip

_INFIX = {
    "add": "+", "sub": "-", "mul": "*", "div": "/", "logical_and": "&", "logical_or": "|", "bitwise_and": "&",
    "bitwise_or": "|", "bitwise_xor": "^", "cmp_eq": "==", "cmp_ne": "!=", "cmp_lt": "<", "cmp_le": "<=",
    "cmp_gt": ">", "cmp_ge": ">=",
}  # fmt: skip
_ON_ALL = {name: f"{{0}} {operator} {{1}}" for name, operator in _INFIX.items()} | {
    "neg": "-{0}",
    "logical_not": "!{0}",
    "select": "{0} ? {1} : {2}",
}
_ON_INTEGERS = _ON_ALL | {
    "abs": "{0} < 0 ? -{0} : {0}",
    "sign": "({0} > 0) - ({0} < 0)",
    "min": "{0} < {1} ? {0} : {1}",
    "max": "{0} > {1} ? {0} : {1}",
    **{name: f"tf_{name}({{0}}, {{1}})" for name in ("floor_div", "mod", "pow")},
}
# `f` is the suffix of the C library's functions for the type. What is not here has its own name in that library.
_ON_FLOATS = _ON_ALL | {
    "abs": "fabs{f}({0})",
    "sign": "{0} != {0} ? {0} : ({0} > 0) - ({0} < 0)",
    "min": "{0} < {1} || {0} != {0} ? {0} : {1}",
    "max": "{0} > {1} || {0} != {0} ? {0} : {1}",
    "rsqrt": "1 / sqrt{f}({0})",
    "round": "rint{f}({0})",
    "decay": "exp{f}({0})",
    "pow": "pow{f}({0}, {1})",
    **{name: f"tf_float_{name}{{f}}({{0}}, {{1}})" for name in ("floor_div", "mod")},
}


def held_type(dtype: DType) -> str:
    return C_TYPES[dtype.compute]


def loaded(element: str, dtype: DType) -> str:
    """The value of an element in memory."""
    return element if dtype is dtype.compute else f"tf_from_{dtype}({element})"


def stored(value: str, dtype: DType) -> str:
    """A value as it lies in memory."""
    return value if dtype is dtype.compute else f"tf_to_{dtype}({value})"


def named(printer: CPrinter, dtype: DType, expression: str) -> str:
    """Write a constant that holds the expression, which also wraps an integer to its dtype, and return its name."""
    name = printer.fresh_name("v")
    printer.line(f"const {held_type(dtype)} {name} = {expression};")
    return name


def write_body(printer: CPrinter, body: Scalar, inputs: Sequence[str]) -> str:
    """Write a line for each operation, and return the result. `inputs` are the expressions for the body's holes."""
    values: dict[Scalar, str] = {}
    for node in nodes_of(body):
        if isinstance(node, Literal):
            values[node] = _literal(node.value, node.dtype)
        elif isinstance(node, Input):
            values[node] = named(printer, node.dtype, inputs[node.number])
        else:
            assert isinstance(node, Apply)
            args = [values[arg] for arg in node.args]
            is_idle = node.kind is SpecialKind.CONVERT and node.dtype.compute is node.args[0].dtype.compute
            values[node] = args[0] if is_idle else named(printer, node.dtype, _applied(node, args))
    return values[body]


def combined(combiner: Combiner, dtype: DType, first: str, second: str) -> str:
    return _function(combiner.value, dtype, [first, second])


def _literal(value: float, dtype: DType) -> str:
    if not dtype.is_float:
        text = "INT64_MIN" if value == -(2**63) else f"INT64_C({value})" if dtype is DType.i64 else str(value)
    elif math.isfinite(value):
        text = str(dtype.compute.numpy.type(value)) + "f" * (dtype is not DType.f64)
    else:
        text = "NAN" if math.isnan(value) else "INFINITY" if value > 0 else "-INFINITY"
    return f"({text})" if text.startswith("-") else text


def _applied(node: Apply, args: Sequence[str]) -> str:
    source, dtype = node.args[-1].dtype, node.dtype
    if node.kind not in (SpecialKind.CAST, SpecialKind.CONVERT):
        return _function(node.kind, source, args)
    if dtype is DType.bool:
        return f"{args[0]} != 0"
    if dtype.is_integer:
        low, high = (_literal(limit, dtype) for limit in dtype.limits)
        return f"tf_{'truncate' if source.is_float else 'clamp'}({args[0]}, {low}, {high})"
    return loaded(stored(args[0], dtype), dtype) if node.kind is SpecialKind.CAST else args[0]


def _function(name: str, dtype: DType, args: Sequence[str]) -> str:
    pattern = _ON_FLOATS.get(name, f"{name}{{f}}({{0}})") if dtype.is_float else _ON_INTEGERS[name]
    return pattern.format(*args, f="f" * (dtype is not DType.f64))
