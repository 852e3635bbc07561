from __future__ import annotations

import attrs
import numpy as np

from tilefoundry.ir.core.op import Op, register_op
from tilefoundry.ir.hir.rules import normalize_axis, to_dim, to_int, with_item
from tilefoundry.ir.structured import StructuredForm, Value, axes_over, indices_of
from tilefoundry.ir.types import TensorType
from tilefoundry.ir.types.checks import require_at_most
from tilefoundry.ir.types.dim import Dim
from tilefoundry.utils.arrays import Array


@register_op("repeat_interleave")
@attrs.frozen
class RepeatInterleave(Op):
    """Each element along an axis, `repeats` times in a row."""

    moves = True
    repeats: Dim = attrs.field(converter=to_dim)
    axis: int = attrs.field(converter=to_int)

    def infer(self, x: TensorType) -> TensorType:
        axis = normalize_axis(self.axis, x.rank)
        require_at_most(0, self.repeats, "repeats cannot be negative")
        return TensorType(with_item(x.shape, axis, x.shape[axis] * self.repeats), x.dtype)

    def reference(self, x: Array) -> Array:
        return np.repeat(x, self.repeats, self.axis)  # type: ignore[arg-type]

    def structure(self, x: Value, result: TensorType) -> StructuredForm:
        axes = axes_over(result.shape)
        indices = indices_of(axes)
        source = indices[self.axis] // self.repeats if self.repeats != 0 else 0
        return StructuredForm(axes, x[with_item(indices, self.axis, source)])
