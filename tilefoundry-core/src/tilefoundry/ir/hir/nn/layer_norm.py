from __future__ import annotations

from typing import Any

import attrs
import numpy as np

from tilefoundry.ir.core.op import Op, register_op
from tilefoundry.ir.hir.rules import float_dtype, narrow, normalize_axis, require_broadcast_to, to_int, to_number, widen
from tilefoundry.ir.hir.traced import Traced, ops
from tilefoundry.ir.types import TensorType
from tilefoundry.ir.types.conversion import exact
from tilefoundry.utils.arrays import Array


@register_op("layer_norm")
@attrs.frozen
class LayerNorm(Op):
    """Zero mean and unit variance over the axes from `axis` on, then scaled and shifted; in f32 and rounded once."""

    axis: int = attrs.field(default=-1, converter=to_int)
    eps: float = attrs.field(default=1e-5, converter=to_number)

    def _axes(self, rank: int) -> tuple[int, ...]:
        return tuple(range(normalize_axis(self.axis, rank), rank))

    def infer(self, x: TensorType, weight: TensorType, bias: TensorType) -> TensorType:
        normalized = x.shape[self._axes(x.rank)[0] :]
        require_broadcast_to(weight, normalized, "weight")
        require_broadcast_to(bias, normalized, "bias")
        return TensorType(x.shape, float_dtype(x, weight, bias))

    def reference(self, x: Array, weight: Array, bias: Array) -> Any:
        x, axes = exact(x), self._axes(x.ndim)
        if x.size == 0:
            return x
        normal = (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + self.eps)
        return normal * exact(weight) + exact(bias)

    def expand(self, x: Traced, weight: Traced, bias: Traced) -> Any:
        axes = self._axes(len(x.shape))
        # Centring first keeps the variance from cancelling when the mean is large.
        centred = widen(x) - ops.reduce(widen(x), axes, kind="mean")
        scale = ops.rsqrt(ops.reduce(centred * centred, axes, kind="mean") + self.eps)
        return narrow(centred * scale * widen(weight) + widen(bias), x.dtype)
