from __future__ import annotations

from typing import Any

import attrs
import numpy as np

from tilefoundry.ir.core.op import Op, register_op
from tilefoundry.ir.hir.rules import float_dtype, narrow, normalize_axis, require_shape, to_number, widen
from tilefoundry.ir.hir.traced import Traced, ops
from tilefoundry.ir.types import TensorType
from tilefoundry.ir.types.conversion import exact
from tilefoundry.utils.arrays import Array


@register_op("rms_norm")
@attrs.frozen
class RMSNorm(Op):
    """`x / sqrt(mean(x * x) + eps) * weight` over the last axis, in f32 and rounded once."""

    eps: float = attrs.field(default=1e-6, converter=to_number)

    def infer(self, x: TensorType, weight: TensorType) -> TensorType:
        require_shape(weight, (x.shape[normalize_axis(-1, x.rank)],), "weight")
        return TensorType(x.shape, float_dtype(x, weight))

    def reference(self, x: Array, weight: Array) -> Any:
        x = exact(x)
        return x / np.sqrt(np.divide((x * x).sum(-1, keepdims=True), x.shape[-1]) + self.eps) * exact(weight)

    def expand(self, x: Traced, weight: Traced) -> Any:
        wide = widen(x)
        return narrow(wide * ops.rsqrt(ops.reduce(wide * wide, -1, kind="mean") + self.eps) * widen(weight), x.dtype)
