from __future__ import annotations

from collections.abc import Sequence

import attrs
import numpy as np

from tilefoundry.ir.core.op import Op, register_op
from tilefoundry.ir.hir.rules import broadcast_shapes, same_dtype
from tilefoundry.ir.structured import StructuredForm, Value, axes_over, indices_of, select
from tilefoundry.ir.types import DType, TensorType
from tilefoundry.utils.arrays import Array
from tilefoundry.utils.errors import ProgramError


@register_op("where")
@attrs.frozen
class Where(Op):
    """`input` where `condition` holds, and `other` elsewhere."""

    moves = True

    def number_dtype(self, position: int, others: Sequence[DType | None]) -> DType | None:
        return DType.bool if position == 0 else others[1] or others[2]

    def infer(self, condition: TensorType, input: TensorType, other: TensorType) -> TensorType:
        if condition.dtype is not DType.bool:
            raise ProgramError(f"the condition is {condition.dtype}, not bool", fix="compare first, as in x != 0")
        return TensorType(broadcast_shapes(condition.shape, input.shape, other.shape), same_dtype(input, other))

    def reference(self, condition: Array, input: Array, other: Array) -> Array:
        return np.where(condition, input, other)

    def structure(self, *operands: Value, result: TensorType) -> StructuredForm:
        axes = axes_over(result.shape)
        return StructuredForm(axes, select(*(operand.broadcast(indices_of(axes)) for operand in operands)))
