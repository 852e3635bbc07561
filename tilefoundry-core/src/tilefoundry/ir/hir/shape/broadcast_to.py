from __future__ import annotations

import attrs
import numpy as np

from tilefoundry.ir.core.op import Op, register_op
from tilefoundry.ir.hir.rules import require_broadcast_to, to_dims
from tilefoundry.ir.structured import StructuredForm, Value, axes_over, indices_of
from tilefoundry.ir.types import TensorType
from tilefoundry.ir.types.tensor import Shape
from tilefoundry.utils.arrays import Array


@register_op("broadcast_to")
@attrs.frozen
class BroadcastTo(Op):
    """`x` stretched to `shape` by NumPy's rule."""

    moves = True
    shape: Shape = attrs.field(converter=to_dims)

    def infer(self, x: TensorType) -> TensorType:
        require_broadcast_to(x, self.shape, "x")
        return TensorType(self.shape, x.dtype)

    def reference(self, x: Array) -> Array:
        return np.broadcast_to(x, self.shape)  # type: ignore[arg-type]

    def structure(self, x: Value, result: TensorType) -> StructuredForm:
        axes = axes_over(result.shape)
        return StructuredForm(axes, x.broadcast(indices_of(axes)))
