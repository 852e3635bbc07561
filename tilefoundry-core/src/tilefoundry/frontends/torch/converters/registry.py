"""The table of converters, and torch's rules for dtypes, which they share."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import attrs
import torch

from tilefoundry.evaluator import to_torch_dtype
from tilefoundry.frontends.torch.errors import CannotConvertError
from tilefoundry.frontends.torch.types import dtype_of
from tilefoundry.ir.hir.rules import narrow
from tilefoundry.ir.hir.trace import as_operand
from tilefoundry.ir.hir.traced import Traced, ops
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import DimExpr

_F = TypeVar("_F", bound=Callable[..., Any])
Value: TypeAlias = Any  # a Traced, a Python number, or a size


@attrs.frozen
class Converter:
    """`convert` takes the types of the results, and then the op's arguments with tensors as Traced values.

    It may return NotImplemented, to leave the call to torch's decomposition.
    One that `takes_layout` also gets `laid_out`, which is torch's own stand-in for its first argument.
    """

    convert: Callable[..., Any]
    takes_layout: bool = False


CONVERTERS: dict[str, Converter] = {}


class Number(Traced):
    """A Python number that is known only at the call. Its dtype gives way to any tensor's."""

    __slots__ = ()


def converts(names: str, *, takes_layout: bool = False) -> Callable[[_F], _F]:
    """Each of the names is an op's, or one overload's. Those outside ATen start with their namespace."""

    def register(convert: _F) -> _F:
        for name in names.split():
            assert name not in CONVERTERS, name
            CONVERTERS[name] = Converter(convert, takes_layout)
        return convert

    return register


def known(value: Value, what: str) -> Any:
    if isinstance(value, Traced | DimExpr):
        raise CannotConvertError(f"its {what} is known only at the call")
    return value


def as_dtype(x: Value, dtype: DType) -> Any:
    """Between floats, a kernel may keep more precision. Integers wrap, where `tf.cast` would saturate."""
    if isinstance(x, complex):
        raise CannotConvertError("it has a complex number")
    if isinstance(x, DimExpr):
        x = Traced(as_operand(x, DType.i64))
    elif not isinstance(x, Traced):
        x = ops.constant(x, DType.f64 if isinstance(x, float) or abs(x) >= 2**63 else DType.i64)
        return as_dtype(x, dtype) if dtype.is_integer else ops.cast(x, dtype)
    if x.dtype is dtype or (x.dtype.is_float and dtype.is_float):
        return narrow(x, dtype)
    low, high = dtype.limits
    if x.dtype.is_integer and dtype.is_integer and not low <= x.dtype.limits[0] <= x.dtype.limits[1] <= high:
        x = (ops.cast(x, DType.i64) - low) % (high - low + 1) + low
    return ops.cast(x, dtype)


def computed_as(x: Value, dtype: DType) -> Any:
    """An operand of an op whose result has this dtype. A number is not rounded to a narrow float."""
    is_number = not isinstance(x, Traced) or isinstance(x, Number) or not x.shape
    return as_dtype(x if is_number else as_dtype(x, dtype), dtype.compute)


def promoted(*values: Value) -> DType:
    """A scalar tensor, and still more a number, decides the dtype only if it is of a higher kind."""

    def stand_in(x: Value) -> Any:
        if isinstance(x, Number):
            return 0.0 if x.dtype.is_float else False if x.dtype is DType.bool else 0
        if isinstance(x, Traced):
            return torch.empty((1,) * bool(x.shape), dtype=to_torch_dtype(x.dtype), device="meta")
        return 0 if isinstance(x, DimExpr) else x

    with torch.utils._python_dispatch._disable_current_modes():
        first, *others = map(stand_in, values)
        return dtype_of(functools.reduce(torch.promote_types, (torch.result_type(first, each) for each in others)))
