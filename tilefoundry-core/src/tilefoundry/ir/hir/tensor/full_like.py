from __future__ import annotations

import attrs
import numpy as np

from tilefoundry.ir.core.op import Op, register_op
from tilefoundry.ir.hir.rules import require_number, to_number
from tilefoundry.ir.structured import StructuredForm, Value, axes_over, convert, literal
from tilefoundry.ir.types import TensorType
from tilefoundry.utils.arrays import Array


@register_op("full_like")
@attrs.frozen
class FullLike(Op):
    """`value` everywhere, with the shape and dtype of `x`."""

    moves = True
    value: float = attrs.field(converter=to_number)

    def infer(self, x: TensorType) -> TensorType:
        require_number(self.value, x.dtype, "the value")
        return x

    def reference(self, x: Array) -> Array:
        return np.full(x.shape, self.value)

    def structure(self, x: Value, result: TensorType) -> StructuredForm:
        return StructuredForm(axes_over(x.shape), convert(literal(self.value, x.dtype), x.dtype))
