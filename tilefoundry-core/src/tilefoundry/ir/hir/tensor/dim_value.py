from __future__ import annotations

import attrs
import numpy as np

from tilefoundry.ir.core.op import Op, register_op
from tilefoundry.ir.hir.rules import to_dim, to_dtype
from tilefoundry.ir.structured import StructuredForm, position
from tilefoundry.ir.types import DType, TensorType
from tilefoundry.ir.types.dim import Dim
from tilefoundry.utils.arrays import Array


@register_op("_dim_value")
@attrs.frozen
class DimValue(Op):
    """A size as a scalar tensor. It is what a dim expression becomes next to a tensor."""

    dim: Dim = attrs.field(converter=to_dim)
    dtype: DType = attrs.field(default=DType.i64, converter=to_dtype)

    def infer(self) -> TensorType:
        return TensorType((), self.dtype)

    def reference(self) -> Array:
        return np.array(self.dim, np.int64)

    def structure(self, result: TensorType) -> StructuredForm:
        return StructuredForm((), position(self.dim, self.dtype))
