from __future__ import annotations

import attrs
import numpy as np

from tilefoundry.ir.core.op import Op, register_op
from tilefoundry.ir.hir.rules import require_number, to_dims, to_dtype
from tilefoundry.ir.structured import StructuredForm, axes_over, literal
from tilefoundry.ir.types import DType, TensorType
from tilefoundry.ir.types.checks import require_at_most
from tilefoundry.ir.types.tensor import Shape
from tilefoundry.utils.arrays import Array


@register_op("zeros")
@attrs.frozen
class Zeros(Op):
    """A tensor of zeros."""

    shape: Shape = attrs.field(converter=to_dims)
    dtype: DType = attrs.field(default=DType.f32, converter=to_dtype)

    def infer(self) -> TensorType:
        require_number(0, self.dtype, "the value")
        for size in self.shape:
            require_at_most(0, size, f"the shape {self.shape} has a negative size")
        return TensorType(self.shape, self.dtype)

    def reference(self) -> Array:
        return np.zeros(self.shape, self.dtype.numpy)  # type: ignore[type-var]

    def structure(self, result: TensorType) -> StructuredForm:
        return StructuredForm(axes_over(self.shape), literal(0, self.dtype))
