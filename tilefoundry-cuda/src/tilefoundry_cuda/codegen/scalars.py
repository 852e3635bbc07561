"""Scalar bodies as C++. Narrow floats are held as float, and narrow integers as int32_t."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tilefoundry.ir.structured import BinaryKind, Combiner, Scalar, UnaryKind
from tilefoundry.ir.structured.form import linearize
from tilefoundry.ir.structured.kinds import TRANSCENDENTALS, ScalarKind, SpecialKind
from tilefoundry.ir.structured.scalar import Apply, Input, Literal, unconverted
from tilefoundry.ir.tir.memory import Ramp, Tile
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import Dim
from tilefoundry.utils.graph import postorder
from tilefoundry_cuda.codegen.printer import CudaPrinter

_OPERATORS: dict[ScalarKind, str] = {
    BinaryKind.LOGICAL_AND: "&", BinaryKind.LOGICAL_OR: "|", BinaryKind.BITWISE_AND: "&", BinaryKind.BITWISE_OR: "|",
    BinaryKind.BITWISE_XOR: "^", BinaryKind.CMP_EQ: "==", BinaryKind.CMP_NE: "!=", BinaryKind.CMP_LT: "<",
    BinaryKind.CMP_LE: "<=", BinaryKind.CMP_GT: ">", BinaryKind.CMP_GE: ">=",
}  # fmt: skip
# Integers have functions in place of these, since they must wrap.
_FLOAT_OPERATORS: dict[ScalarKind, str] = {
    BinaryKind.ADD: "+",
    BinaryKind.SUB: "-",
    BinaryKind.MUL: "*",
    BinaryKind.DIV: "/",
}
_LIBRARY: dict[ScalarKind, str] = {
    **{kind: kind.value for kind in (*TRANSCENDENTALS, *map(UnaryKind, ("sqrt", "rsqrt", "floor", "ceil")))},
    UnaryKind.ROUND: "rint", UnaryKind.ABS: "fabs", BinaryKind.POW: "pow",
}  # fmt: skip


def held_type(dtype: DType) -> str:
    if dtype.is_float:
        return "double" if dtype is DType.f64 else "float"
    return "bool" if dtype is DType.bool else "int64_t" if dtype is DType.i64 else "int32_t"


def element(printer: CudaPrinter, tile: Tile, point: Sequence[Dim] = ()) -> str:
    """One element as it lies in memory."""
    return f"{tile.buffer}[{printer.index(tile.offset + linearize(point, tile.strides[: len(point)]))}]"


def read(printer: CudaPrinter, tile: Tile | Ramp, point: Sequence[Dim]) -> str:
    if isinstance(tile, Ramp):
        return f"({held_type(tile.dtype)})({printer.index(tile.offset + linearize(point, tile.strides))})"
    if tile.dtype is DType.bf16 and tile.buffer in printer.kernel.paired:
        return f"tf_from_bf16({tile.buffer}, {printer.index(tile.offset + linearize(point, tile.strides))})"
    return widened(element(printer, tile, point), tile.dtype)


def write(printer: CudaPrinter, tile: Tile, point: Sequence[Dim], value: str) -> None:
    printer.line(f"{element(printer, tile, point)} = {narrowed(value, tile.dtype)};")


def widened(bits: str, dtype: DType) -> str:
    if dtype is not dtype.compute:
        return f"tf_from_{dtype}({bits})"
    return f"({held_type(dtype)}){bits}" if dtype.bytes < 4 else bits


def narrowed(value: str, dtype: DType) -> str:
    return value if dtype is dtype.compute else f"tf_to_{dtype}({value})"


def write_body(printer: CudaPrinter, roots: Sequence[Scalar], inputs: Sequence[str]) -> list[str]:
    """Write a line for each input and each operation under `roots`, and return their values."""
    values: dict[Scalar, str] = {}
    for node in postorder(roots, _arguments):
        if isinstance(node, Literal):
            values[node] = constant(node)
            continue
        if isinstance(node, Input):
            text = inputs[node.number]
        else:
            assert isinstance(node, Apply)
            text = _applied(node, [values[arg] for arg in _arguments(node)])
        values[node] = text if text.isidentifier() else printer.fresh_name("v")
        if not text.isidentifier():
            printer.line(f"const {held_type(node.dtype)} {values[node]} = {text};")
    return [values[root] for root in roots]


def constant(literal: Scalar) -> str:
    assert isinstance(literal, Literal)
    value, dtype = literal.value, literal.dtype.compute
    if not dtype.is_float:
        return f"({held_type(dtype)})" + ("(1ull << 63)" if value == -(2**63) else str(value))
    if math.isfinite(value):
        return f"({dtype.numpy.type(value)}{'f' * (dtype is DType.f32)})"
    bits = "0x7fc00000" if math.isnan(value) else "0x7f800000" if value > 0 else "0xff800000"
    return f"({held_type(dtype)})__uint_as_float({bits})"


def combined(combiner: Combiner, dtype: DType, first: str, second: str) -> str:
    operand = Input(0, dtype)
    return _applied(Apply(combiner.value, (operand, operand), dtype), [first, second])


def multiply_added(dtype: DType, first: str, second: str, total: str) -> str:
    return _wrapped(f"tf_fma({first}, {second}, {total})", dtype)


def _arguments(node: Scalar) -> tuple[Scalar, ...]:
    """A decay takes over a constant factor of its argument."""
    if isinstance(node, Apply) and node.kind is SpecialKind.DECAY:
        inner = unconverted(node.args[0])
        if isinstance(inner, Apply) and inner.kind is BinaryKind.MUL and isinstance(inner.args[1], Literal):
            return inner.args
        return node.args[0], Literal("1.0", node.dtype)
    return node.args


def _applied(node: Apply, args: Sequence[str]) -> str:
    kind, source = node.kind, node.args[-1].dtype
    if kind in (SpecialKind.CAST, SpecialKind.CONVERT):
        return converted(args[0], source, node.dtype, rounds=kind is SpecialKind.CAST)
    if kind is SpecialKind.SELECT:
        return f"{args[0]} ? {args[1]} : {args[2]}"
    if operator := _OPERATORS.get(kind) or (source.is_float and _FLOAT_OPERATORS.get(kind)):
        return (
            f"({held_type(node.dtype)})({args[0]} {operator} {args[1]})"
            if source is DType.bool
            else f"{args[0]} {operator} {args[1]}"
        )
    if kind is UnaryKind.LOGICAL_NOT or (kind is UnaryKind.NEG and source.is_float):
        return ("-" if source.is_float else "!") + args[0]
    function = (
        _LIBRARY[kind] + "f" * (source is not DType.f64) if source.is_float and kind in _LIBRARY else f"tf_{kind}"
    )
    return _wrapped(f"{function}({', '.join(args)})", source)


def _wrapped(value: str, dtype: DType) -> str:
    return f"(int32_t)({'u' * (dtype is DType.u8)}int8_t){value}" if dtype in (DType.i8, DType.u8) else value


def converted(x: str, source: DType, dtype: DType, *, rounds: bool) -> str:
    if dtype is DType.bool:
        return f"{x} != 0"
    if dtype.is_integer and source.is_float:
        source = DType.i64 if dtype is DType.i64 else DType.i32
        x = f"tf_truncate_{source}({x})"
    (low, high), (least, most) = dtype.limits, source.limits
    if dtype.is_integer and (low > least or high < most):
        x = f"tf_min(tf_max({x}, ({held_type(source)}){low}), ({held_type(source)}){high})"
    if held_type(source) != held_type(dtype):
        x = f"({held_type(dtype)}){x}"
    return widened(narrowed(x, dtype), dtype) if rounds and dtype is not dtype.compute else x
