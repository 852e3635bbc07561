"""Instructions that make each element of the result from the same element of each input."""

from __future__ import annotations

from typing import Any

import numpy as np

from tilefoundry_trn.simulator import dtypes, enums
from tilefoundry_trn.simulator.api import api
from tilefoundry_trn.simulator.dtypes import Array, DType, convert, from_float32
from tilefoundry_trn.simulator.enums import SBUF
from tilefoundry_trn.simulator.errors import SimulatorError
from tilefoundry_trn.simulator.isa.checks import check_not_both_in_psum, chosen_engine, tensor
from tilefoundry_trn.simulator.isa.issue import Issue
from tilefoundry_trn.simulator.operators import ARITHMETIC, BITWISE, UNARY, apply, name_of
from tilefoundry_trn.simulator.tensor import NkiTensor
from tilefoundry_trn.simulator.values import is_constant, is_integer

_VECTOR, _SCALAR, _GPSIMD = enums.engine.vector, enums.engine.scalar, enums.engine.gpsimd
_BINARY = (*ARITHMETIC, *BITWISE)
_ON_BITS = (*BITWISE, "invert")
_WITH_ONE_TILE = (*_BINARY, *UNARY, "invert")
_ON_GPSIMD = ("power", "rsqrt")
ON_VECTOR = tuple(name for name in ARITHMETIC if name not in _ON_GPSIMD)
_ON_SCALAR = (("multiply",), ("add",), ("multiply", "add"))


@api
def tensor_copy(dst: Any, src: Any, engine: Any = enums.engine.unknown, name: str | None = None) -> None:
    issue = Issue("tensor_copy", chosen_engine(engine, _VECTOR, _SCALAR, _GPSIMD))
    if engine is _SCALAR:
        issue.require_v3("a copy on the Scalar engine")
    dst = issue.operand(dst, "dst")
    src = issue.operand(src, "src", like=dst)
    issue.write(dst, convert(issue.read(src, "src"), src.dtype, dst.dtype))


def constant_of(value: Any, role: str, dtype: DType) -> Array:
    """A constant as an element of a tile."""
    if not is_constant(value) or (dtype.is_integer and not is_integer(value)):
        wanted = "an integer" if dtype.is_integer else "a number"
        raise SimulatorError(f"{role} cannot be {value!r} for a tile of {dtype}", fix=f"give {wanted}")
    if not dtype.is_integer:
        return from_float32(np.array(value, np.float32), dtype)
    limits = np.iinfo(dtype.numpy)
    if not limits.min <= int(value) <= limits.max:
        raise SimulatorError(f"{role} is {value}, which does not fit in {dtype}", fix="use a wider dtype")
    return np.array(value, dtype.numpy)


@api
def memset(dst: Any, value: Any, engine: Any = enums.engine.unknown, name: str | None = None) -> None:
    issue = Issue("memset", chosen_engine(engine, _VECTOR, _GPSIMD))
    dst = issue.operand(dst, "dst")
    issue.write(dst, constant_of(value, "value", dst.dtype))


@api
def tensor_tensor(
    dst: Any, data1: Any, data2: Any, op: Any, engine: Any = enums.engine.unknown, name: str | None = None
) -> None:
    operator = name_of(op, "op", _BINARY)
    tiles = tensor(dst, "dst"), tensor(data1, "data1"), tensor(data2, "data2")
    are_words = all(tile.dtype in (dtypes.int32, dtypes.uint32) and tile.buffer is SBUF for tile in tiles)
    issue = Issue("tensor_tensor", _engine_with_tiles(engine, operator, are_words), operator)
    dst = issue.operand(dst, "dst")
    data1, data2 = issue.operand(data1, "data1", like=dst), issue.operand(data2, "data2", like=dst)
    check_not_both_in_psum(data1=data1, data2=data2)
    if operator in BITWISE:
        issue.write_bits(dst, apply(operator, issue.bits(data1, "data1"), issue.bits(data2, "data2")))
    elif are_words and issue.step.engine == "gpsimd":
        left, right = issue.read(data1, "data1"), issue.read(data2, "data2")
        issue.write_bits(dst, _exactly(operator, left.astype(np.int64).ravel(), right.astype(np.int64).ravel()))
    else:
        issue.write_floats(dst, apply(operator, issue.floats(data1, "data1"), issue.floats(data2, "data2")))


def _engine_with_tiles(engine: Any, operator: str, are_words: bool) -> str:
    if operator in BITWISE:
        return chosen_engine(engine, _VECTOR)
    if operator in _ON_GPSIMD:
        return chosen_engine(engine, _GPSIMD)
    # Only GpSimd is exact on 32-bit integers, so it has those by default.
    return chosen_engine(engine, _GPSIMD, _VECTOR) if are_words else chosen_engine(engine, _VECTOR, _GPSIMD)


def _exactly(operator: str, left: Array, right: Array) -> Array:
    """Integer arithmetic that is right in the low 32 bits."""
    if operator == "power":
        powers = left ** np.abs(right)
        return np.where((right < 0) & (np.abs(left) != 1), 0, powers)
    return apply(operator, left, right)


@api
def tensor_scalar(
    dst: Any,
    data: Any,
    op0: Any,
    operand0: Any,
    reverse0: bool = False,
    op1: Any = None,
    operand1: Any = None,
    reverse1: bool = False,
    engine: Any = enums.engine.unknown,
    name: str | None = None,
) -> None:
    operators: tuple[str, ...] = (name_of(op0, "op0", _WITH_ONE_TILE),)
    on_bits = operators[0] in _ON_BITS
    if op1 is not None:
        operators += (name_of(op1, "op1", _BINARY),)
        if on_bits != (operators[1] in _ON_BITS):
            raise SimulatorError(
                f"op0 and op1 must both be arithmetic or both be bitwise, and are {op0!r} and {op1!r}",
                fix="use two instructions",
            )
    elif operand1 is not None:
        raise SimulatorError("operand1 is given without op1", fix="give both or neither")
    issue = Issue("tensor_scalar", _engine_with_scalars(engine, operators), *operators)
    dst = issue.operand(dst, "dst")
    data = issue.operand(data, "data", like=dst)
    values = issue.bits(data, "data") if on_bits else issue.floats(data, "data")
    values = apply(operators[0], values, scalar_operand(issue, operators[0], operand0, "operand0", data), reverse0)
    if op1 is not None:
        values = apply(operators[1], values, scalar_operand(issue, operators[1], operand1, "operand1", data), reverse1)
    (issue.write_bits if on_bits else issue.write_floats)(dst, values)


def _engine_with_scalars(engine: Any, operators: tuple[str, ...]) -> str:
    if any(each in _ON_GPSIMD for each in operators):
        return chosen_engine(engine, _GPSIMD)
    if engine is _SCALAR and operators not in _ON_SCALAR:
        raise SimulatorError(
            f"the Scalar engine cannot do {' and then '.join(operators)}",
            fix="it can multiply, add, or multiply and then add; leave the rest to the Vector engine",
        )
    return chosen_engine(engine, _VECTOR, _SCALAR)


def scalar_operand(issue: Issue, operator: str, value: Any, role: str, data: NkiTensor) -> Any:
    if operator in UNARY or operator == "invert":
        if value is not None and not (is_constant(value) and value == 0):
            raise SimulatorError(f"nl.{operator} is unary, and {role} is {value!r}", fix="give None or 0")
        return None
    if operator in BITWISE:
        return issue.bits_per_partition(value, role, data)
    return issue.per_partition(value, role, data, dtypes.float32)


@api
def scalar_tensor_tensor(
    dst: Any,
    data: Any,
    op0: Any,
    operand0: Any,
    op1: Any,
    operand1: Any,
    reverse0: bool = False,
    reverse1: bool = False,
    name: str | None = None,
) -> None:
    first, second = name_of(op0, "op0", ON_VECTOR), name_of(op1, "op1", ON_VECTOR)
    issue = Issue("scalar_tensor_tensor", "vector", first, second)
    dst = issue.operand(dst, "dst")
    data, operand1 = issue.operand(data, "data", like=dst), issue.operand(operand1, "operand1", like=dst)
    check_not_both_in_psum(data=data, operand1=operand1)
    left, right = issue.floats(data, "data"), issue.floats(operand1, "operand1")
    left = apply(first, left, issue.per_partition(operand0, "operand0", data), reverse0)
    issue.write_floats(dst, apply(second, left, right, reverse1))


@api
def reciprocal(dst: Any, data: Any, name: str | None = None) -> None:
    issue = Issue("reciprocal", "vector")
    dst = issue.operand(dst, "dst")
    issue.write_floats(dst, np.reciprocal(issue.floats(issue.operand(data, "data", like=dst), "data")))
