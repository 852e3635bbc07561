from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import attrs

from tilefoundry.ir.core.op import Op, register_op
from tilefoundry.ir.hir.rules import one_per_axis, to_optional_dims
from tilefoundry.ir.structured import StructuredForm, Value, axes_over, indices_of
from tilefoundry.ir.types import TensorType
from tilefoundry.ir.types.checks import require_at_most
from tilefoundry.ir.types.dim import Dim, ceildiv, highest, maximum, minimum
from tilefoundry.utils.arrays import Array
from tilefoundry.utils.errors import ProgramError


@register_op("slice")
@attrs.frozen
class Slice(Op):
    """`x[begin:end:stride]` on every axis, as in Python: None, negative bounds and overlong ones all work."""

    moves = True
    begin: tuple[Dim | None, ...] = attrs.field(converter=to_optional_dims)
    end: tuple[Dim | None, ...] = attrs.field(converter=to_optional_dims)
    strides: tuple[Dim | None, ...] | None = attrs.field(
        default=None, converter=attrs.converters.optional(to_optional_dims)
    )

    def _slices(self) -> Iterator[tuple[Any, Any, Any]]:
        strides = [1 if stride is None else stride for stride in self.strides or [1] * len(self.begin)]
        return zip(self.begin, self.end, strides, strict=True)

    def infer(self, x: TensorType) -> TensorType:
        one_per_axis(x, begin=self.begin, end=self.end, strides=self.strides or x.shape)
        for begin, end, stride in self._slices():
            if not isinstance(stride, int) or stride == 0:
                raise ProgramError(f"a stride must be an integer other than 0, not {stride}")
            for bound in (begin, end):
                if bound is not None and highest(bound) >= 0:
                    require_at_most(0, bound, f"the bound {bound} is negative for only some sizes")
        return TensorType(
            [_window(size, *part)[1] for size, part in zip(x.shape, self._slices(), strict=True)], x.dtype
        )

    def reference(self, x: Array) -> Array:
        return x[tuple(slice(*part) for part in self._slices())]

    def structure(self, x: Value, result: TensorType) -> StructuredForm:
        axes = axes_over(result.shape)
        parts = zip(x.shape, self._slices(), indices_of(axes), strict=True)
        return StructuredForm(axes, x[[_window(size, *part)[0] + index * part[2] for size, part, index in parts]])


def _window(size: Dim, begin: Dim | None, end: Dim | None, stride: int) -> tuple[Dim, Dim]:
    """The first position taken, and how many are."""
    low, high = (0, size) if stride > 0 else (-1, size - 1)

    def clamped(bound: Dim | None, default: Dim) -> Dim:
        if bound is None:
            return default
        return maximum(bound + size, low) if highest(bound) < 0 else minimum(bound, high)

    if stride > 0:
        first = clamped(begin, low)
        return first, maximum(ceildiv(clamped(end, high) - first, stride), 0)
    first = clamped(begin, high)
    return first, maximum(ceildiv(first - clamped(end, low), -stride), 0)
