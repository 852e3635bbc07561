from __future__ import annotations

import attrs

from tilefoundry.ir.core.op import Op, register_op
from tilefoundry.ir.hir.rules import to_dtype
from tilefoundry.ir.structured import StructuredForm, Value, axes_over, convert, indices_of
from tilefoundry.ir.types import DType, TensorType
from tilefoundry.utils.arrays import Array
from tilefoundry.utils.errors import ProgramError


@register_op("_convert")
@attrs.frozen
class Convert(Op):
    """A cast between floats that a kernel may leave unrounded, as it may any op's result."""

    dtype: DType = attrs.field(converter=to_dtype)

    def infer(self, x: TensorType) -> TensorType:
        if not (x.dtype.is_float and self.dtype.is_float):
            raise ProgramError(f"it goes between floats, not from {x.dtype} to {self.dtype}", fix="use tf.cast")
        return TensorType(x.shape, self.dtype)

    def reference(self, x: Array) -> Array:
        return x

    def structure(self, x: Value, result: TensorType) -> StructuredForm:
        axes = axes_over(result.shape)
        return StructuredForm(axes, convert(x[indices_of(axes)], self.dtype, rounds=False))
