"""Scalar bodies as expressions over vectors.

Every vector has the same number of lanes, whatever it holds. Narrow floats are held as f32 and narrow integers as i32;
a bool is an i32 mask of all zeros or all ones.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from tilefoundry.ir.structured import BinaryKind, Combiner, Scalar, UnaryKind
from tilefoundry.ir.structured.kinds import SpecialKind
from tilefoundry.ir.structured.scalar import Apply, Input, Literal, nodes_of
from tilefoundry.ir.types import DType
from tilefoundry_cpu.codegen.printer import CpuPrinter

_INFIX = {
    BinaryKind.ADD: "+", BinaryKind.SUB: "-", BinaryKind.MUL: "*", BinaryKind.DIV: "/", BinaryKind.LOGICAL_AND: "&",
    BinaryKind.LOGICAL_OR: "|", BinaryKind.BITWISE_AND: "&", BinaryKind.BITWISE_OR: "|", BinaryKind.BITWISE_XOR: "^",
}  # fmt: skip
_COMPARISONS = {
    BinaryKind.CMP_EQ: "==", BinaryKind.CMP_NE: "!=", BinaryKind.CMP_LT: "<", BinaryKind.CMP_LE: "<=",
    BinaryKind.CMP_GT: ">", BinaryKind.CMP_GE: ">=",
}  # fmt: skip
_PREFIX = {UnaryKind.NEG: "-", UnaryKind.LOGICAL_NOT: "~"}
_ON_MASKS = {BinaryKind.MIN: "&", BinaryKind.MAX: "|"}


def held_as(dtype: DType) -> DType:
    """The element type of the vector that holds `dtype`."""
    return dtype.compute if dtype.bytes >= 4 or dtype.is_float else DType.i32


def vector_type(dtype: DType) -> str:
    return f"v{held_as(dtype)}"


def write_body(printer: CpuPrinter, roots: Sequence[Scalar], inputs: Mapping[int, str]) -> list[str]:
    """Write a line for each operation under `roots`, and return their values."""
    values: dict[Scalar, str] = {}
    for node in nodes_of(*roots):
        if isinstance(node, Input):
            values[node] = inputs[node.number]
        elif isinstance(node, Literal):
            values[node] = splat(node)
        else:
            assert isinstance(node, Apply)
            values[node] = expression = applied(node, [values[arg] for arg in node.args])
            if not expression.isidentifier():
                values[node] = printer.fresh_name("v")
                printer.line(f"const {vector_type(node.dtype)} {values[node]} = {expression};")
    return [values[root] for root in roots]


def splat(constant: Scalar) -> str:
    assert isinstance(constant, Literal)
    value, held = constant.value, held_as(constant.dtype)
    if not held.is_float:
        text = str(-value) if constant.dtype is DType.bool else "INT64_MIN" if value == -(2**63) else str(value)
    elif math.isfinite(value):
        text = str(held.numpy.type(value)) + "f" * (held is DType.f32)
    else:
        text = "NAN" if math.isnan(value) else "INFINITY" if value > 0 else "-INFINITY"
    return f"tf_splat_{held}({text})"


def applied(node: Apply, args: Sequence[str]) -> str:
    """The expression for one operation, given those of its arguments."""
    kind, source = node.kind, node.args[-1].dtype
    held = held_as(source)
    if kind in (SpecialKind.CAST, SpecialKind.CONVERT):
        return _converted(args[0], source, node.dtype, rounds=kind is SpecialKind.CAST)
    if kind in _COMPARISONS:
        left, right = (f"-{arg}" if source is DType.bool else arg for arg in args)
        return f"tf_compare_{held}({left}, {_COMPARISONS[kind]}, {right})"  # type: ignore[index]
    operator = {**_INFIX, **(_ON_MASKS if source is DType.bool else {})}.get(kind)  # type: ignore[arg-type]
    if operator:
        text = f"{args[0]} {operator} {args[1]}"
    elif kind in _PREFIX:
        text = _PREFIX[kind] + args[0]  # type: ignore[index]
    else:
        text = f"tf_{kind}_{held}({', '.join(args)})"
    return f"tf_wrap_{source}({text})" if source in (DType.i8, DType.u8) else text


def combined(combiner: Combiner, dtype: DType, first: str, second: str) -> str:
    operand = Input(0, dtype)
    return applied(Apply(combiner.value, (operand, operand), dtype), [first, second])


def _converted(x: str, source: DType, dtype: DType, *, rounds: bool) -> str:
    old, new = held_as(source), held_as(dtype)
    if dtype is DType.bool:
        return f"tf_compare_{old}({x}, !=, tf_splat_{old}(0))"
    if source is DType.bool:
        x = f"-{x}"
    elif dtype.is_integer and source.is_float:
        x, old = f"tf_truncate_{old}_{new}({x})", new
    if dtype.is_integer and (dtype.bytes < old.bytes and source is not DType.bool):
        low, high = dtype.limits
        x = f"tf_min_{old}(tf_max_{old}({x}, tf_splat_{old}({low})), tf_splat_{old}({high}))"
    if old is not new:
        x = f"__builtin_convertvector({x}, v{new})"
    return f"tf_round_to_{dtype}({x})" if rounds and dtype is not dtype.compute else x
