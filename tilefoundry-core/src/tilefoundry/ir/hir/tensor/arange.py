from __future__ import annotations

import attrs
import numpy as np

from tilefoundry.ir.core.op import Op, register_op
from tilefoundry.ir.hir.rules import to_dim, to_dtype
from tilefoundry.ir.structured import StructuredForm, axes_over, indices_of, position
from tilefoundry.ir.types import DType, TensorType
from tilefoundry.ir.types.checks import require_at_most
from tilefoundry.ir.types.dim import Dim
from tilefoundry.utils.arrays import Array


@register_op("arange")
@attrs.frozen
class Arange(Op):
    """0, 1, ..., size - 1, cast to `dtype`."""

    size: Dim = attrs.field(converter=to_dim)
    dtype: DType = attrs.field(default=DType.i64, converter=to_dtype)

    def infer(self) -> TensorType:
        require_at_most(0, self.size, "the size is negative")
        return TensorType((self.size,), self.dtype)

    def reference(self) -> Array:
        return np.arange(self.size)  # type: ignore[arg-type]

    def structure(self, result: TensorType) -> StructuredForm:
        axes = axes_over(result.shape)
        return StructuredForm(axes, position(indices_of(axes)[0], self.dtype))
