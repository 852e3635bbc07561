from __future__ import annotations

from typing import Any

import attrs
import numpy as np

from tilefoundry.ir.core.op import Op, register_op
from tilefoundry.ir.hir.math.top_indices import ranking
from tilefoundry.ir.hir.rules import normalize_axis, to_dim, to_flag, to_int, with_item
from tilefoundry.ir.hir.traced import Traced, ops
from tilefoundry.ir.types import DType, TensorType, TupleType
from tilefoundry.ir.types.checks import require_at_most
from tilefoundry.ir.types.dim import Dim
from tilefoundry.utils.arrays import Array


@register_op("topk")
@attrs.frozen
class TopK(Op):
    """(values, i64 indices) of the `k` largest, or smallest, elements along an axis.

    NaN is the largest, and the first of equals comes first. The result is in order even if `sorted` is False.
    """

    k: Dim = attrs.field(converter=to_dim)
    axis: int = attrs.field(default=-1, converter=to_int)
    largest: bool = attrs.field(default=True, converter=to_flag)
    sorted: bool = attrs.field(default=True, converter=to_flag)

    def infer(self, x: TensorType) -> TupleType:
        axis = normalize_axis(self.axis, x.rank)
        require_at_most(0, self.k, "k cannot be negative")
        require_at_most(self.k, x.shape[axis], f"k is more than axis {self.axis} holds")
        shape = with_item(x.shape, axis, self.k)
        return TupleType((TensorType(shape, x.dtype), TensorType(shape, DType.i64)))

    def reference(self, x: Array) -> tuple[Array, Array]:
        indices = ranking(x, self.axis, self.largest).take(np.arange(self.k), self.axis)  # type: ignore[arg-type]
        return np.take_along_axis(x, indices, self.axis), indices

    def expand(self, x: Traced) -> Any:
        last = len(x.shape) - 1
        swap = with_item(with_item(range(last + 1), self.axis, last), last, self.axis)
        x = ops.transpose(x, swap)
        indices = ops._top_indices(x, self.k, self.largest)
        return ops.transpose(ops.gather(x, indices, last, last), swap), ops.transpose(indices, swap)
