"""Arithmetic, comparisons, casts and activations."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from tilefoundry.frontends.torch.converters.registry import Value, as_dtype, computed_as, converts, promoted
from tilefoundry.ir.hir.traced import Traced, ops
from tilefoundry.ir.types import DType, TensorType

_SAME_NAME = """abs cos erf exp exp2 expm1 log log1p log2 neg relu rsqrt sigmoid silu sin sqrt tanh
    bitwise_and bitwise_or bitwise_xor maximum minimum"""
_LONGEST_SHIFT = 63  # it leaves only the sign, and torch gives the same for any count that is out of range


def pointwise(names: str, function: Callable[..., Any]) -> None:
    """`function` gets its operands in the dtype that the result is computed in."""
    converts(names)(lambda out, *args: function(*(computed_as(each, out.dtype) for each in args)))


def _truncated(x: Any) -> Any:
    return ops.where(x < 0, ops.ceil(x), ops.floor(x)) if x.dtype.is_float else x


def is_negative(x: Any) -> Any:
    """Whether the sign bit is set, unless it is NaN."""
    return (x < 0) | (1 / x < 0) if x.dtype.is_float else as_dtype(x, DType.i64) < 0


def _is_rounded_down(x: Any, y: Any) -> Any:
    """Whether the floor of a quotient of integers is not its truncation. `abs` would overflow at the lowest one."""
    return (x % y != 0) & ((x < 0) != (y < 0))


def truncated_quotient(x: Any, y: Any) -> Any:
    return _truncated(x / y) if x.dtype.is_float else x // y + as_dtype(_is_rounded_down(x, y), x.dtype)


def _fmod(x: Any, y: Any) -> Any:
    if not x.dtype.is_float:
        return x % y - y * as_dtype(_is_rounded_down(x, y), x.dtype)
    rest = abs(x) % abs(y)
    return ops.where(is_negative(x), -rest, rest)


def _comparison(kind: str) -> Callable[..., Any]:
    def convert(out: TensorType, x: Value, y: Value) -> Any:
        dtype = promoted(x, y)  # as in eager, a number is first rounded to it, or wraps
        return ops.binary(as_dtype(x, dtype), as_dtype(y, dtype), f"cmp_{kind}")

    return convert


for _name in _SAME_NAME.split():
    pointwise(f"{_name} prims.{_name}", getattr(ops, _name))
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    converts(f"{_name} prims.{_name}")(_comparison(_name))
for _name in ("floor", "ceil"):
    pointwise(f"{_name} prims.{_name}", lambda x, name=_name: getattr(ops, name)(x) if x.dtype.is_float else x)
pointwise("round.default prims.round", lambda x: ops.round(x) if x.dtype.is_float else x)
pointwise("trunc prims.trunc", _truncated)
pointwise("sign sgn", lambda x: x if x.dtype is DType.bool else ops.where(x == x, ops.sign(x), 0))
pointwise("reciprocal prims.reciprocal", lambda x: 1 / x)
pointwise("mul prims.mul", lambda x, y: x & y if x.dtype is DType.bool else x * y)
pointwise("prims.fma", lambda x, y, z: x * y + z)
pointwise("remainder prims.remainder", ops.mod)
pointwise("floor_divide", ops.floor_div)
pointwise("fmod prims.fmod", _fmod)
pointwise("fmax prims.fmax", lambda x, y: ops.where((x != x) | (y > x), y, x))
pointwise("fmin prims.fmin", lambda x, y: ops.where((x != x) | (y < x), y, x))
pointwise("logical_and", ops.logical_and)
pointwise("logical_or", ops.logical_or)
pointwise("logical_xor", ops.cmp_ne)
pointwise("logical_not", ops.logical_not)
pointwise("bitwise_not prims.bitwise_not", lambda x: ~x if x.dtype is DType.bool else x ^ as_dtype(-1, x.dtype))
pointwise("hardtanh", lambda x, low=-1, high=1: ops.minimum(ops.maximum(x, low), high))
pointwise("leaky_relu", lambda x, slope=0.01: ops.where(x > 0, x, x * slope))
pointwise("tanh_backward", lambda grad, y: grad * (1 - y * y))
pointwise("sigmoid_backward", lambda grad, y: grad * y * (1 - y))
pointwise("threshold_backward", lambda grad, x, threshold: ops.where(x <= threshold, 0, grad))
pointwise("hardshrink_backward softshrink_backward", lambda grad, x, bound: ops.where(abs(x) <= bound, 0, grad))
converts("isnan")(lambda out, x: x != x)
converts("isinf")(lambda out, x: abs(x) == math.inf if x.dtype.is_float else False)
converts("prims.isfinite")(lambda out, x: abs(x) < math.inf if x.dtype.is_float else True)
converts("signbit prims.signbit")(lambda out, x: is_negative(x))
converts("gelu")(lambda out, x, approximate="none": ops.gelu(x, approximate))


@converts("add.Tensor add.Scalar prims.add")
def _add(out: TensorType, x: Value, y: Value, alpha: Value = 1) -> Any:
    x, y = computed_as(x, out.dtype), computed_as(y, out.dtype)
    if out.dtype is DType.bool:
        return x | (y & as_dtype(alpha, out.dtype))
    return x + scaled(y, alpha)


@converts("sub.Tensor sub.Scalar prims.sub")
def _sub(out: TensorType, x: Value, y: Value, alpha: Value = 1) -> Any:
    return computed_as(x, out.dtype) - scaled(computed_as(y, out.dtype), alpha)


def scaled(x: Any, factor: Value) -> Any:
    return x if isinstance(factor, int | float) and factor == 1 else x * as_dtype(factor, x.dtype)


@converts("div prims.div")
def _div(out: TensorType, x: Value, y: Value, rounding_mode: str | None = None) -> Any:
    x, y = computed_as(x, out.dtype), computed_as(y, out.dtype)
    if rounding_mode == "floor":
        return x // y
    return x / y if out.dtype.is_float and not rounding_mode else truncated_quotient(x, y)


@converts("pow prims.pow")
def _pow(out: TensorType, base: Value, exponent: Value) -> Any:
    x = computed_as(base, out.dtype)
    match exponent if isinstance(exponent, int | float) else None:
        case 1:
            return x
        case 2:
            return x * x
        case 3:
            return x * x * x
        case 0.5:
            return ops.sqrt(x)
        case -0.5:
            return ops.rsqrt(x)
        case -1 | -2 if out.dtype.is_float:
            return 1 / (x if exponent == -1 else x * x)
    return x ** computed_as(exponent, out.dtype)


@converts("clamp")
def _clamp(out: TensorType, x: Traced, low: Value = None, high: Value = None) -> Any:
    x = computed_as(x, out.dtype)
    x = x if low is None else ops.maximum(x, computed_as(low, out.dtype))
    return x if high is None else ops.minimum(x, computed_as(high, out.dtype))


@converts("where.self prims.where")
def _where(out: TensorType, condition: Traced, x: Value, y: Value) -> Any:
    return ops.where(as_dtype(condition, DType.bool), as_dtype(x, out.dtype), as_dtype(y, out.dtype))


@converts("masked_fill")
def _masked_fill(out: TensorType, x: Traced, mask: Traced, value: Value) -> Any:
    return _where(out, mask, value, x)


@converts("_to_copy prims.convert_element_type")
def _cast(out: TensorType, x: Value, *dtype: Any) -> Any:
    return ops.cast(x, out.dtype) if isinstance(x, Traced) and x.dtype.is_float and x.dtype is not out.dtype else x


@converts("copy")
def _copy(out: TensorType, old: Traced, new: Value, non_blocking: bool = False) -> Any:
    extra = max(len(getattr(new, "shape", ())) - out.rank, 0)
    return _cast(out, ops.reshape(new, new.shape[extra:]) if extra else new)


def _power_of_two(exponent: Value, dtype: DType) -> Any:
    return as_dtype(2, dtype) ** as_dtype(exponent, dtype)


converts("bitwise_left_shift __lshift__")(lambda out, x, y: as_dtype(x, out.dtype) * _power_of_two(y, out.dtype))


@converts("bitwise_right_shift __rshift__")
def _shift_right(out: TensorType, x: Value, y: Value) -> Any:
    """It divides in two steps, since the power for the longest shift is beyond an i64."""
    count = as_dtype(y, DType.i64)
    count = ops.where(count < 0, _LONGEST_SHIFT, ops.minimum(count, _LONGEST_SHIFT))
    half = count // 2
    return as_dtype(x, DType.i64) // _power_of_two(half, DType.i64) // _power_of_two(count - half, DType.i64)
