from __future__ import annotations

import math
from typing import Any

import attrs
import numpy as np

from tilefoundry.ir.core.op import Op, register_op
from tilefoundry.ir.hir.rules import float_dtype, narrow, require_broadcast_to, require_shape, to_flag, to_number, widen
from tilefoundry.ir.hir.traced import Traced, ops
from tilefoundry.ir.types import DType, TensorType
from tilefoundry.ir.types.checks import require_equal
from tilefoundry.ir.types.conversion import exact
from tilefoundry.ir.types.dim import maximum
from tilefoundry.utils.arrays import Array
from tilefoundry.utils.errors import ProgramError


@register_op("attention")
@attrs.frozen
class Attention(Op):
    """Scaled dot-product attention over [batch, heads, length, dim].

    `k` and `v` may have fewer heads. A bool mask attends where it is True, and a float one is added to the scores.
    `causal` aligns the last query with the last key. A row with nothing to attend to gives 0.
    """

    causal: bool = attrs.field(default=False, converter=to_flag)
    scale: float | None = attrs.field(default=None, converter=attrs.converters.optional(to_number))

    def infer(self, q: TensorType, k: TensorType, v: TensorType, mask: TensorType | None = None) -> TensorType:
        if not q.rank == k.rank == v.rank == 4:
            raise ProgramError(
                f"q, k and v must be [batch, heads, length, dim], and are {q.shape}, {k.shape}, {v.shape}"
            )
        (batch, heads, queries, depth), (_, kv_heads, keys, _) = q.shape, k.shape
        require_shape(k, (batch, kv_heads, keys, depth), "k")
        require_shape(v, (batch, kv_heads, keys, v.shape[3]), "v")
        require_equal(
            heads // kv_heads * kv_heads if kv_heads != 0 else 0,
            heads,
            f"{kv_heads} key heads do not divide {heads} query heads",
        )
        if mask is not None:
            require_broadcast_to(mask, (batch, heads, queries, keys), "mask")
            if mask.dtype is not DType.bool and not mask.dtype.is_float:
                raise ProgramError(f"the mask is {mask.dtype}", fix="pass bools, or floats to add to the scores")
        return TensorType((batch, heads, queries, v.shape[3]), float_dtype(q, k, v))

    def reference(self, q: Array, k: Array, v: Array, mask: Array | None = None) -> Any:
        k, v = (np.repeat(exact(x), q.shape[1] // max(x.shape[1], 1), axis=1) for x in (k, v))
        scores = exact(q) @ k.swapaxes(2, 3) * (1 / np.sqrt(max(q.shape[3], 1)) if self.scale is None else self.scale)
        if mask is not None:
            scores = np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + exact(mask)
        if self.causal:
            queries, keys = scores.shape[2:]
            scores = np.where(np.arange(keys) <= np.arange(queries)[:, None] + keys - queries, scores, -np.inf)
        peak = scores.max(-1, keepdims=True, initial=-np.inf)
        weights = np.exp(scores - peak)
        return np.where(peak == -np.inf, 0, weights / weights.sum(-1, keepdims=True)) @ v

    def expand(self, q: Traced, k: Traced, v: Traced, mask: Traced | None = None) -> Any:
        wide, depth = q.dtype.compute, q.shape[3]
        k, v = (ops.repeat_interleave(x, q.shape[1] // x.shape[1] if x.shape[1] != 0 else 1, 1) for x in (k, v))
        scale = ops.rsqrt(ops._dim_value(maximum(depth, 1), wide)) if self.scale is None else self.scale
        scores = ops.matmul(q, ops.transpose(k, (0, 1, 3, 2)), out_dtype=wide) * scale
        if mask is not None:
            scores = ops.where(mask, scores, -math.inf) if mask.dtype is DType.bool else scores + narrow(mask, wide)
        if self.causal:
            scores = ops._causal_mask(scores)
        peak = ops.reduce(scores, -1, kind="max")
        weights = ops.exp(scores - ops.where(peak == -math.inf, 0, peak))
        mass = ops.reduce(weights, -1, kind="sum")
        return narrow((weights / ops.where(mass == 0, 1, mass)) @ widen(v), q.dtype)
