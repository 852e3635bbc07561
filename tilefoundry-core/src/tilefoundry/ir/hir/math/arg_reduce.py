from __future__ import annotations

from typing import Any

import attrs
import numpy as np

from tilefoundry.ir.core.op import Op, add_alias, register_op
from tilefoundry.ir.hir.rules import normalize_axis, to_flag, to_int, widen
from tilefoundry.ir.hir.traced import Traced, ops
from tilefoundry.ir.types import DType, TensorType
from tilefoundry.ir.types.checks import require_at_most
from tilefoundry.ir.types.conversion import exact
from tilefoundry.ir.types.dim import highest
from tilefoundry.utils.arrays import Array


@register_op("_arg_reduce")
@attrs.frozen
class ArgReduce(Op):
    """The i64 position of the first largest, or smallest, element along an axis. NaN beats every number."""

    largest: bool = attrs.field(converter=to_flag)
    axis: int = attrs.field(default=-1, converter=to_int)

    def infer(self, x: TensorType) -> TensorType:
        axis = normalize_axis(self.axis, x.rank)
        require_at_most(1, x.shape[axis], f"axis {self.axis} is empty, so there is no position to give")
        return TensorType(x.shape[:axis] + x.shape[axis + 1 :], DType.i64)

    def reference(self, x: Array) -> Any:
        return (np.argmax if self.largest else np.argmin)(exact(x), axis=self.axis)

    def expand(self, x: Traced) -> Any:
        axis = self.axis % len(x.shape)
        size, x = x.shape[axis], widen(x)
        best = ops.reduce(x, axis, kind="max" if self.largest else "min")
        index_dtype = DType.i32 if highest(size) < 2**31 else DType.i64
        positions = ops.reshape(ops.arange(size, index_dtype), (size, *[1] * (len(x.shape) - axis - 1)))
        candidates = ops.where((x == best) | (x != x), positions, size)
        return ops.cast(ops.reduce(candidates, axis, keepdim=False, kind="min"), DType.i64)


add_alias("argmax", ArgReduce, largest=True)
add_alias("argmin", ArgReduce, largest=False)
