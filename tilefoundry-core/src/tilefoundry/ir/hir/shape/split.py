from __future__ import annotations

from typing import Any

import attrs
import numpy as np

from tilefoundry.ir.core.op import Op, register_op
from tilefoundry.ir.hir.rules import normalize_axis, to_int, with_item
from tilefoundry.ir.hir.traced import Traced, ops
from tilefoundry.ir.types import TensorType, TupleType
from tilefoundry.ir.types.checks import require_equal
from tilefoundry.utils.arrays import Array
from tilefoundry.utils.errors import ProgramError


@register_op("split")
@attrs.frozen
class Split(Op):
    """A tuple of `num_splits` equal parts of `x`."""

    moves = True
    axis: int = attrs.field(converter=to_int)
    num_splits: int = attrs.field(converter=to_int)

    def infer(self, x: TensorType) -> TupleType:
        size = x.shape[normalize_axis(self.axis, x.rank)]
        if self.num_splits < 1:
            raise ProgramError(f"num_splits must be positive, not {self.num_splits}")
        require_equal(size % self.num_splits, 0, f"{size} does not split into {self.num_splits} equal parts")
        return TupleType(
            (TensorType(with_item(x.shape, self.axis, size // self.num_splits), x.dtype),) * self.num_splits
        )

    def reference(self, x: Array) -> tuple[Array, ...]:
        return tuple(np.split(x, self.num_splits, self.axis))

    def expand(self, x: Traced) -> Any:
        axis = self.axis % len(x.shape)
        parts = ops.reshape(
            x, (*x.shape[:axis], self.num_splits, x.shape[axis] // self.num_splits, *x.shape[axis + 1 :])
        )
        return tuple(ops.gather(parts, number, axis) for number in range(self.num_splits))
