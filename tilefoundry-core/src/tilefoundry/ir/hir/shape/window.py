from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import attrs

from tilefoundry.ir.core.op import Op, register_op
from tilefoundry.ir.hir.rules import normalize_axis, require_index_dtype, to_dim, to_int, with_item
from tilefoundry.ir.structured import StructuredForm, Value, axes_over, checked, indices_of
from tilefoundry.ir.types import DType, TensorType
from tilefoundry.ir.types.checks import require_at_most
from tilefoundry.ir.types.dim import Dim
from tilefoundry.utils.arrays import Array
from tilefoundry.utils.errors import IndexRangeError, ProgramError


@register_op("_window")
@attrs.frozen
class Window(Op):
    """`size` elements along an axis, from a `start` that may be known only at run time. They must all exist."""

    moves = True
    axis: int = attrs.field(converter=to_int)
    size: Dim = attrs.field(converter=to_dim)

    def number_dtype(self, position: int, others: Sequence[DType | None]) -> DType | None:
        return DType.i64

    def infer(self, x: TensorType, start: TensorType) -> TensorType:
        axis = normalize_axis(self.axis, x.rank)
        require_index_dtype(start, "a slice's start")
        if start.size != 1:
            raise ProgramError(f"a slice's start must be one integer, and is {start}")
        require_at_most(0, self.size, "the slice ends before it starts")
        require_at_most(self.size, x.shape[axis], f"the slice is longer than axis {axis}")
        return TensorType(with_item(x.shape, axis, self.size), x.dtype)

    def reference(self, x: Array, start: Array) -> Any:
        first, size = start.item(), x.shape[self.axis]
        if not 0 <= first <= size - self.size:
            raise IndexRangeError(f"slice: the start {first} is out of range for {self.size} of {size} elements")
        return x[with_item([slice(None)] * x.ndim, self.axis, slice(first, first + self.size))]

    def structure(self, x: Value, start: Value, result: TensorType) -> StructuredForm:
        axes = axes_over(result.shape)
        indices = indices_of(axes)
        first = checked(start.index([0] * len(start.shape)), x.shape[self.axis] - self.size + 1, "slice: the start")
        return StructuredForm(axes, x[with_item(indices, self.axis, first + indices[self.axis])])
