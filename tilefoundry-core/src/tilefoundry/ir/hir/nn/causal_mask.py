from __future__ import annotations

import math

import attrs
import numpy as np

from tilefoundry.ir.core.op import Op, register_op
from tilefoundry.ir.hir.rules import float_dtype, normalize_axis
from tilefoundry.ir.structured import StructuredForm, Value, axes_over, guard, indices_of, literal
from tilefoundry.ir.types import TensorType
from tilefoundry.ir.types.conversion import exact
from tilefoundry.utils.arrays import Array


@register_op("_causal_mask")
@attrs.frozen
class CausalMask(Op):
    """Scores [..., queries, keys] with -inf for each key after its query. The last query goes with the last key."""

    def infer(self, scores: TensorType) -> TensorType:
        normalize_axis(-2, scores.rank)
        return TensorType(scores.shape, float_dtype(scores))

    def reference(self, scores: Array) -> Array:
        queries, keys = scores.shape[-2:]
        return np.where(np.tri(queries, keys, keys - queries, dtype=bool), exact(scores), -np.inf)

    def structure(self, scores: Value, result: TensorType) -> StructuredForm:
        axes = axes_over(result.shape)
        *_, query, key = indices = indices_of(axes)
        visible = query + result.shape[-1] - result.shape[-2] - key
        return StructuredForm(axes, guard(visible, scores[indices], literal(-math.inf, result.dtype)))
