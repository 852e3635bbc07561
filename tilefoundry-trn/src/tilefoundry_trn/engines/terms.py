"""Expressions in the operators that the engines have.

The engines compute in f32, which is exact for integers up to 2**24. So an integer carries its bounds: one that stays
that small is computed as a float, and any other in i32 on GpSimd, which is several times slower.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import cached_property
from typing import TypeAlias

import attrs
import numpy as np

from tilefoundry.ir.tir.memory import Tile
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import Axis, Dim
from tilefoundry.utils.interning import Interned
from tilefoundry_trn.tile.contracts import COMPARISONS

Bounds: TypeAlias = tuple[int, int]
Operand: TypeAlias = "Term | float"
I32: Bounds = (-(2**31), 2**31 - 1)
BYTE: Bounds = (0, 255)
TRUTH: Bounds = (0, 1)
_EXACT_IN_F32 = 2**24
# The extremes of each of these lie at the ends of its operands' bounds.
_ON_CORNERS: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "maximum": max,
    "minimum": min,
}
_LEFT_IDENTITIES = {"add": 0, "multiply": 1}
_RIGHT_IDENTITIES = {**_LEFT_IDENTITIES, "subtract": 0}


def _method(name: str) -> Callable[[Term, Operand], Term]:
    return lambda x, y: binary(name, x, y)


def _reflected(name: str) -> Callable[[Term, Operand], Term]:
    return lambda x, y: binary(name, y, x)


class Term(metaclass=Interned):
    """A value in each partition. `dtype` is that of its tile, and `bounds` is None for a float. Truths are 0 or 1."""

    __slots__ = ()
    dtype: DType
    bounds: Bounds | None
    axes: frozenset[Axis]  # the free axes that it varies along

    __add__, __radd__ = _method("add"), _reflected("add")
    __sub__, __rsub__ = _method("subtract"), _reflected("subtract")
    __mul__, __rmul__ = _method("multiply"), _reflected("multiply")
    __lt__, __le__ = _method("less"), _method("less_equal")
    __gt__, __ge__ = _method("greater"), _method("greater_equal")
    equals, differs = _method("equal"), _method("not_equal")  # == is identity, so that terms can be keys

    def __neg__(self) -> Term:
        return self * -1

    @property
    def args(self) -> tuple[Term, ...]:
        return ()


@attrs.frozen(eq=False)
class Constant(Term):
    text: str  # not a number, since -0.0 equals 0.0 and NaN equals nothing
    dtype: DType
    bounds: Bounds | None
    axes: frozenset[Axis] = attrs.field(default=frozenset(), init=False)

    @property
    def value(self) -> float:
        return float(self.text) if self.dtype.is_float else int(float(self.text))


@attrs.frozen(eq=False)
class Source(Term):
    """A tile that `produce` gives when it is first needed. It may write the one that it is offered."""

    produce: Callable[[Tile | None], Tile]
    axes: frozenset[Axis]
    dtype: DType
    bounds: Bounds | None


@attrs.frozen(eq=False)
class Ramp(Term):
    """`offset + partition * partition_step + axis * step`."""

    offset: Dim
    partition_step: Dim
    axis: Axis | None
    step: Dim
    dtype: DType
    bounds: Bounds | None

    @property
    def axes(self) -> frozenset[Axis]:  # type: ignore[override]
        return frozenset(() if self.axis is None else (self.axis,))


@attrs.frozen(eq=False)
class Op(Term):
    """An NKI operator or activation by its name; or "cast", "bits", "select", "reciprocal" or "rsqrt"."""

    name: str
    operands: tuple[Term, ...]
    dtype: DType
    bounds: Bounds | None

    @property
    def args(self) -> tuple[Term, ...]:
        return self.operands

    @cached_property
    def axes(self) -> frozenset[Axis]:  # type: ignore[override]
        return frozenset().union(*(each.axes for each in self.operands))


def is_small(*ranges: Bounds | None) -> bool:
    """Whether f32 holds these values as well as they are held at all."""
    return all(each is None or max(map(abs, each)) <= _EXACT_IN_F32 for each in ranges)


def is_within(inner: Bounds | None, outer: tuple[float, float]) -> bool:
    return inner is not None and outer[0] <= inner[0] and inner[1] <= outer[1]


def hull(first: Bounds, second: Bounds) -> Bounds:
    return min(first[0], second[0]), max(first[1], second[1])


def range_of(x: Term) -> Bounds:
    assert x.bounds is not None
    return x.bounds


def holder(bounds: Bounds | None) -> DType:
    """The dtype that such values are computed in."""
    return DType.f32 if is_small(bounds) else DType.i32


def integer(value: int) -> Term:
    return Constant(str(value), holder((value, value)), (value, value))


def real(value: float) -> Term:
    with np.errstate(over="ignore"):
        return Constant(repr(float(np.float32(value))), DType.f32, None)


def _terms(*operands: Operand) -> list[Term]:
    """A Python int counts as an integer, unless it meets a float."""
    is_real = any(isinstance(each, float) or (isinstance(each, Term) and not each.bounds) for each in operands)

    def constant(value: float) -> Term:
        return real(value) if is_real else integer(int(value))

    return [each if isinstance(each, Term) else constant(each) for each in operands]


def known(x: Term, bounds: Bounds | None) -> Term:
    """`x`, with bounds that are known by other means. None makes it count as a float."""
    if bounds == x.bounds:
        return x
    # An interned class takes its fields by position, which rules out attrs.evolve.
    names = [field.name for field in attrs.fields(type(x)) if field.init]  # type: ignore[arg-type]
    return type(x)(*(bounds if name == "bounds" else getattr(x, name) for name in names))


def cast(x: Term, dtype: DType) -> Term:
    """In a tile of `dtype`. A float is rounded, to even."""
    if x.dtype is dtype:
        return x
    bounds = None if dtype.is_float and dtype is not DType.f32 else x.bounds
    if isinstance(x, Constant) and (x.bounds or dtype is DType.f32):
        is_exact = not dtype.is_float or is_small(x.bounds)
        return Constant(x.text, dtype, bounds) if is_exact else real(x.value)
    if isinstance(x, Ramp) and x.bounds and dtype in (DType.f32, DType.i32) and is_small(x.bounds):
        return Ramp(x.offset, x.partition_step, x.axis, x.step, dtype, bounds)
    return Op("cast", (x,), dtype, bounds)


def as_real(x: Term) -> Term:
    return known(cast(x, DType.f32), None) if x.bounds else x


def nearest(x: Term, bounds: Bounds = I32) -> Term:
    """The integer nearest to a float that is no NaN. It saturates."""
    return Op("cast", (x,), DType.i32, bounds)


def _is_always(x: Term, value: int | None) -> bool:
    return x.bounds == (value, value)


def binary(name: str, left: Operand, right: Operand) -> Term:
    """The bounds of the result may pass those of i32, in which case it wraps."""
    x, y = _terms(left, right)
    if not (x.bounds and y.bounds):
        return Op(name, (x, y), DType.f32, TRUTH if name in COMPARISONS else None)
    if name in COMPARISONS:
        bounds = TRUTH
    else:
        corners = [_ON_CORNERS[name](a, b) for a in x.bounds for b in y.bounds]
        bounds = min(corners), max(corners)
        if bounds[0] == bounds[1] and is_within(bounds, I32):
            return integer(bounds[0])
        if _is_always(y, _RIGHT_IDENTITIES.get(name)):
            return x
        if _is_always(x, _LEFT_IDENTITIES.get(name)):
            return y
    if is_small(x.bounds, y.bounds, bounds):
        return Op(name, (x, y), DType.f32, bounds)
    return Op(name, (cast(x, DType.i32), cast(y, DType.i32)), DType.i32, bounds)


def maximum(x: Operand, y: Operand) -> Term:
    return binary("maximum", x, y)


def minimum(x: Operand, y: Operand) -> Term:
    return binary("minimum", x, y)


def clamp(x: Term, low: float, high: float) -> Term:
    return x if is_within(x.bounds, (low, high)) else minimum(maximum(x, low), high)


def bitwise(name: str, left: Operand, right: Operand, bounds: Bounds = I32) -> Term:
    return Op(name, tuple(cast(each, DType.i32) for each in _terms(left, right)), DType.i32, bounds)


def bits(x: Term) -> Term:
    """An f32's bits as an i32, or the reverse."""
    if x.bounds:
        return Op("bits", (cast(x, DType.i32),), DType.f32, None)
    return Op("bits", (cast(x, DType.f32),), DType.i32, I32)


def function(name: str, x: Term) -> Term:
    return Op(name, (x,), DType.f32, None)


def select(condition: Term, chosen: Operand, other: Operand) -> Term:
    x, y = _terms(chosen, other)
    if isinstance(condition, Constant):
        return x if condition.value else y
    if x is y:
        return x
    bounds = hull(x.bounds, y.bounds) if x.bounds and y.bounds else None
    dtype = x.dtype if x.dtype is y.dtype else holder(bounds)
    return Op("select", (condition, cast(x, dtype), cast(y, dtype)), dtype, bounds)
