from __future__ import annotations

from typing import Any

import attrs
import numpy as np

from tilefoundry.ir.core.op import Op, register_op
from tilefoundry.ir.hir.rules import normalize_axis, require_shape, same_dtype, to_int
from tilefoundry.ir.hir.traced import Traced, ops
from tilefoundry.ir.types import TensorType
from tilefoundry.utils.arrays import Array
from tilefoundry.utils.errors import ProgramError


@register_op("stack")
@attrs.frozen
class Stack(Op):
    """Inputs of one shape joined along a new axis."""

    moves = True
    axis: int = attrs.field(default=0, converter=to_int)

    def infer(self, *inputs: TensorType) -> TensorType:
        if not inputs:
            raise ProgramError("it needs at least one tensor")
        shape = inputs[0].shape
        axis = normalize_axis(self.axis, len(shape) + 1)
        for number, other in enumerate(inputs):
            require_shape(other, shape, f"input {number}")
        return TensorType((*shape[:axis], len(inputs), *shape[axis:]), same_dtype(*inputs))

    def reference(self, *inputs: Array) -> Array:
        return np.stack(inputs, self.axis)

    def expand(self, *inputs: Traced) -> Any:
        axis = self.axis % (len(inputs[0].shape) + 1)
        return ops.concat([x[(*[slice(None)] * axis, None)] for x in inputs], axis)
