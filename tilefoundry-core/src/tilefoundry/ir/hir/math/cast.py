from __future__ import annotations

import attrs

from tilefoundry.ir.core.op import Op, register_op
from tilefoundry.ir.hir.rules import to_dtype
from tilefoundry.ir.structured import StructuredForm, Value, axes_over, convert, indices_of
from tilefoundry.ir.types import DType, TensorType
from tilefoundry.ir.types.conversion import cast_array
from tilefoundry.utils.arrays import Array


@register_op("cast")
@attrs.frozen
class Cast(Op):
    """The values as another dtype. To a float it rounds to even. To an integer it truncates and saturates.

    NaN gives the integer 0. A kernel never drops a cast.
    """

    moves = True
    dtype: DType = attrs.field(converter=to_dtype)

    def infer(self, x: TensorType) -> TensorType:
        return TensorType(x.shape, self.dtype)

    def reference(self, x: Array) -> Array:
        return cast_array(x, self.dtype)

    def structure(self, x: Value, result: TensorType) -> StructuredForm:
        axes = axes_over(result.shape)
        return StructuredForm(axes, convert(x[indices_of(axes)], self.dtype))
