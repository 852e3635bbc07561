from __future__ import annotations

from collections.abc import Sequence

import attrs
import numpy as np

from tilefoundry.ir.core.op import Op, register_op
from tilefoundry.ir.hir.rules import normalize_axis, require_shape, same_dtype, to_int, with_item
from tilefoundry.ir.structured import Scalar, StructuredForm, Value, axes_over, guard, indices_of
from tilefoundry.ir.types import TensorType
from tilefoundry.ir.types.dim import Dim, total
from tilefoundry.utils.arrays import Array
from tilefoundry.utils.errors import ProgramError


@register_op("concat")
@attrs.frozen
class Concat(Op):
    """The inputs joined along an existing axis."""

    moves = True
    axis: int = attrs.field(default=0, converter=to_int)

    def infer(self, *inputs: TensorType) -> TensorType:
        if not inputs:
            raise ProgramError("it needs at least one tensor")
        first = inputs[0]
        axis = normalize_axis(self.axis, first.rank)
        for number, other in enumerate(inputs):
            own = other.shape[axis] if other.rank == first.rank else first.shape[axis]
            require_shape(other, with_item(first.shape, axis, own), f"input {number}")
        return TensorType(with_item(first.shape, axis, total(x.shape[axis] for x in inputs)), same_dtype(*inputs))

    def reference(self, *inputs: Array) -> Array:
        return np.concatenate(inputs, self.axis)

    def structure(self, *inputs: Value, result: TensorType) -> StructuredForm:
        axes = axes_over(result.shape)
        indices = indices_of(axes)

        def choose(parts: Sequence[Value], index: Dim) -> Scalar:
            if len(parts) == 1:
                return parts[0][with_item(indices, self.axis, index)]
            head, tail = parts[: len(parts) // 2], parts[len(parts) // 2 :]
            boundary = total(part.shape[self.axis] for part in head)
            return guard(boundary - 1 - index, choose(head, index), choose(tail, index - boundary))

        return StructuredForm(axes, choose(inputs, indices[self.axis]))
