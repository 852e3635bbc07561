from __future__ import annotations

from typing import Any

import attrs
import numpy as np

from tilefoundry.ir.core.op import Op, register_op
from tilefoundry.ir.hir.rules import float_dtype, narrow, normalize_axis, to_int, widen
from tilefoundry.ir.hir.traced import Traced, ops
from tilefoundry.ir.types import TensorType
from tilefoundry.ir.types.conversion import exact
from tilefoundry.utils.arrays import Array


@register_op("softmax")
@attrs.frozen
class Softmax(Op):
    """`exp(x) / sum(exp(x))` along an axis, in f32 and rounded once."""

    axis: int = attrs.field(default=-1, converter=to_int)

    def infer(self, x: TensorType) -> TensorType:
        normalize_axis(self.axis, x.rank)
        return TensorType(x.shape, float_dtype(x))

    def reference(self, x: Array) -> Any:
        weights = np.exp(exact(x) - exact(x).max(self.axis, keepdims=True, initial=-np.inf))
        return weights / weights.sum(self.axis, keepdims=True)

    def expand(self, x: Traced) -> Any:
        wide = widen(x)
        weights = ops.exp(wide - ops.reduce(wide, self.axis, kind="max"))
        return narrow(weights / ops.reduce(weights, self.axis, kind="sum"), x.dtype)
