"""Layouts, as in CuTe: functions from coordinates to offsets."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import attrs

from tilefoundry.ir.types.dim import Dim, as_dim, highest, maximum, product, total
from tilefoundry.utils.errors import ProgramError

Nested: TypeAlias = Any  # an integer or a dim expression, or a tuple of these to any depth


def leaves(nested: Nested) -> tuple[Any, ...]:
    return tuple(leaf for item in nested for leaf in leaves(item)) if isinstance(nested, tuple) else (nested,)


def _nested_like(profile: Nested, items: Iterator[Any]) -> Nested:
    return tuple(_nested_like(each, items) for each in profile) if isinstance(profile, tuple) else next(items)


def _as_nested(value: Any, what: str) -> Nested:
    return tuple(_as_nested(item, what) for item in value) if isinstance(value, tuple | list) else as_dim(value, what)


@attrs.frozen(init=False, repr=False)
class Layout:
    """The coordinate `c` lies at `sum(c * strides)`. Shapes may nest, and the default strides are row-major.

    Call it with one coordinate for each mode, or with a single index, in which the first mode varies fastest.
    """

    shape: Nested
    strides: Nested

    def __init__(self, shape: Nested, strides: Nested = None) -> None:
        shape = _as_nested(shape, "a layout's extent")
        extents = leaves(shape)
        if any(highest(extent) < 0 for extent in extents):
            raise ProgramError(f"the layout {shape} has a negative extent")
        if strides is None:
            strides = _nested_like(shape, (product(extents[axis + 1 :]) for axis in range(len(extents))))
        strides = _as_nested(strides, "a stride")
        if _nested_like(shape, itertools.repeat(0)) != _nested_like(strides, itertools.repeat(0)):
            raise ProgramError(f"the strides {strides} do not fit the shape {shape}", fix="give one for each extent")
        self.__attrs_init__(shape, strides)

    def __repr__(self) -> str:
        return f"Layout({self.shape})" if self == Layout(self.shape) else f"Layout({self.shape}, {self.strides})"

    def __call__(self, *coordinate: Any) -> Dim:
        return _offset(coordinate[0] if len(coordinate) == 1 else coordinate, self.shape, self.strides)

    @classmethod
    def of(cls, modes: Sequence[Layout]) -> Layout:
        """The layout that has these as its modes."""
        return cls(tuple(mode.shape for mode in modes), tuple(mode.strides for mode in modes))

    @property
    def modes(self) -> tuple[Layout, ...]:
        return tuple(map(Layout, self.shape, self.strides)) if isinstance(self.shape, tuple) else (self,)

    @property
    def flat(self) -> list[tuple[Any, Any]]:
        """Each (extent, stride), however they nest."""
        return list(zip(leaves(self.shape), leaves(self.strides), strict=True))

    @property
    def size(self) -> Dim:
        """The number of coordinates."""
        return product(leaves(self.shape))

    @property
    def cosize(self) -> Dim:
        """The length of the stretch that its offsets span."""
        return (
            total((extent - 1) * maximum(stride, -stride) for extent, stride in self.flat) + 1 if self.size != 0 else 0
        )


def _offset(coordinate: Any, shape: Nested, strides: Nested) -> Dim:
    if isinstance(coordinate, tuple):
        shape, strides = (each if isinstance(each, tuple) else (each,) for each in (shape, strides))
        if len(coordinate) != len(shape):
            raise ProgramError(f"the coordinate {coordinate} does not fit the shape {shape}")
        return total(map(_offset, coordinate, shape, strides))
    index = as_dim(coordinate, "a coordinate")
    offset: Dim = 0
    *inner, (_, last) = list(zip(leaves(shape), leaves(strides), strict=True)) or [(1, 0)]
    for extent, stride in inner:
        if extent == 0:
            raise ProgramError(f"the shape {shape} is empty, and has no coordinates")
        index, offset = index // extent, offset + index % extent * stride
    return offset + index * last


@attrs.frozen(repr=False)
class Swizzle:
    """XORs the `bits` bits from `base` up with those `shift` places higher; or, for a negative `shift`, the reverse."""

    bits: int
    base: int
    shift: int

    def __attrs_post_init__(self) -> None:
        if (
            not all(type(each) is int for each in attrs.astuple(self))
            or not 0 <= self.bits <= abs(self.shift)
            or self.base < 0
        ):
            raise ProgramError(
                f"{self} is not a permutation", fix="give integers with 0 <= bits <= |shift| and 0 <= base"
            )

    def __repr__(self) -> str:
        return f"Swizzle({self.bits}, {self.base}, {self.shift})"

    def __call__(self, offset: Any) -> Any:
        source = offset & ((1 << self.bits) - 1) << self.base + max(self.shift, 0)
        return offset ^ (source >> self.shift if self.shift >= 0 else source << -self.shift)


@attrs.frozen(repr=False)
class ComposedLayout:
    """`inner(offset + outer(c))`. `inner` is a Swizzle, a layout, or None for the identity."""

    inner: Swizzle | Layout | ComposedLayout | None
    offset: Dim
    outer: Layout | ComposedLayout

    def __attrs_post_init__(self) -> None:
        as_dim(self.offset, "an offset")
        if not isinstance(self.inner, Swizzle | Layout | ComposedLayout | None):
            raise ProgramError(f"inner must be a Swizzle or a layout, not {self.inner!r}")
        if not isinstance(self.outer, Layout | ComposedLayout):
            raise ProgramError(f"outer must be a layout, not {self.outer!r}", fix="write Layout(shape, strides)")

    def __repr__(self) -> str:
        return f"ComposedLayout({self.inner}, {self.offset}, {self.outer})"

    def __call__(self, *coordinate: Any) -> Any:
        index = self.offset + self.outer(*coordinate)
        return self.inner(index) if self.inner else index

    @property
    def shape(self) -> Nested:
        return self.outer.shape

    @property
    def size(self) -> Dim:
        return self.outer.size
