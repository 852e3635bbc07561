from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

import attrs
import numpy as np

from tilefoundry.ir.core.op import Op, register_op
from tilefoundry.ir.hir.rules import indices_in_range, normalize_axis, require_index_dtype, require_shape, to_int
from tilefoundry.ir.structured import StructuredForm, Value, axes_over, checked, indices_of
from tilefoundry.ir.types import DType, TensorType
from tilefoundry.utils.arrays import Array
from tilefoundry.utils.errors import ProgramError


@register_op("gather")
@attrs.frozen
class Gather(Op):
    """`numpy.take` along an axis, negative indices too. The first `batch_dims` axes of both operands pair up."""

    moves = True
    _wraps: ClassVar[bool] = True
    axis: int = attrs.field(default=0, converter=to_int)
    batch_dims: int = attrs.field(default=0, converter=to_int)

    def number_dtype(self, position: int, others: Sequence[DType | None]) -> DType | None:
        return DType.i64

    def infer(self, x: TensorType, indices: TensorType) -> TensorType:
        axis, batch = normalize_axis(self.axis, x.rank), self.batch_dims
        require_index_dtype(indices, "indices")
        if not 0 <= batch <= min(axis, indices.rank):
            raise ProgramError(f"batch_dims is {batch}, and can be at most the axis and the rank of the indices")
        require_shape(indices, x.shape[:batch] + indices.shape[batch:], "indices")
        return TensorType(x.shape[:axis] + indices.shape[batch:] + x.shape[axis + 1 :], x.dtype)

    def reference(self, x: Array, indices: Array) -> Array:
        axis, batch = self.axis % x.ndim, self.batch_dims
        indices = indices_in_range(indices, x.shape[axis], "gather", wraps=self._wraps)
        parts = [np.take(x[at], indices[at], axis - batch) for at in np.ndindex(x.shape[:batch])]
        return np.array(parts, x.dtype).reshape(x.shape[:axis] + indices.shape[batch:] + x.shape[axis + 1 :])

    def structure(self, x: Value, indices: Value, result: TensorType) -> StructuredForm:
        axes = axes_over(result.shape)
        at, axis = indices_of(axes), self.axis % len(x.shape)
        after = axis + len(indices.shape) - self.batch_dims
        index = checked(
            indices.index(at[: self.batch_dims] + at[axis:after]), x.shape[axis], "gather: the index", wraps=self._wraps
        )
        return StructuredForm(axes, x[(*at[:axis], index, *at[after:])])


@register_op("_strict_gather")
@attrs.frozen
class _StrictGather(Gather):
    """`gather`, where a negative index is out of range."""

    _wraps: ClassVar[bool] = False
