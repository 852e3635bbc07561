from __future__ import annotations

import attrs
import numpy as np

from tilefoundry.ir.core.op import Op, register_op
from tilefoundry.ir.hir.rules import exact, to_dtype
from tilefoundry.ir.structured import StructuredForm, Value, axes_over, convert, indices_of
from tilefoundry.ir.types import DType, TensorType
from tilefoundry.utils.arrays import Array


def cast_array(x: Array, dtype: DType) -> Array:
    """To a float, the nearest value. To an integer, truncated and saturated, with 0 for NaN."""
    if x.dtype == dtype.numpy:
        return x
    if not dtype.is_integer:
        # By way of f32 for the narrow floats, as torch and the hardware do.
        return x.astype(dtype.compute.numpy).astype(dtype.numpy)
    low, high = dtype.limits
    wide = exact(x)
    if wide.dtype.kind != "f":
        return np.asarray(np.clip(wide.astype(np.int64), low, high)).astype(dtype.numpy)
    inside = np.where((wide > low) & (wide < high), wide, 0).astype(dtype.numpy)
    return np.where(wide >= high, dtype.numpy.type(high), np.where(wide <= low, dtype.numpy.type(low), inside))


@register_op("cast")
@attrs.frozen
class Cast(Op):
    """The values as another dtype. A kernel never drops it."""

    dtype: DType = attrs.field(converter=to_dtype)

    def infer(self, x: TensorType) -> TensorType:
        return TensorType(x.shape, self.dtype)

    def reference(self, x: Array) -> Array:
        return cast_array(x, self.dtype)

    def structure(self, x: Value, result: TensorType) -> StructuredForm:
        axes = axes_over(result.shape)
        return StructuredForm(axes, convert(x[indices_of(axes)], self.dtype))
