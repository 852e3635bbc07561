from __future__ import annotations

from typing import Any

import attrs
import numpy as np

from tilefoundry.ir.core.op import Op, register_op
from tilefoundry.ir.hir.rules import normalize_axis, to_dim, to_flag
from tilefoundry.ir.structured import RankForm, Value, axes_over, convert, indices_of
from tilefoundry.ir.types import DType, TensorType
from tilefoundry.ir.types.checks import require_at_most
from tilefoundry.ir.types.conversion import exact
from tilefoundry.ir.types.dim import Dim
from tilefoundry.utils.arrays import Array


def ranking(x: Array, axis: int, largest: bool) -> Any:
    """The positions along an axis from best to worst, with NaN as the largest and the first of equals ahead."""
    if not largest:
        return np.argsort(exact(x), axis, kind="stable")
    return x.shape[axis] - 1 - np.flip(np.argsort(np.flip(exact(x), axis), axis, kind="stable"), axis)


@register_op("_top_indices")
@attrs.frozen
class TopIndices(Op):
    """The positions of the `k` best elements along the last axis, in order."""

    k: Dim = attrs.field(converter=to_dim)
    largest: bool = attrs.field(converter=to_flag)

    def infer(self, x: TensorType) -> TensorType:
        require_at_most(self.k, x.shape[normalize_axis(-1, x.rank)], "k is more than the axis holds")
        return TensorType((*x.shape[:-1], self.k), DType.i64)

    def reference(self, x: Array) -> Any:
        return ranking(x, -1, self.largest)[..., : self.k]

    def structure(self, x: Value, result: TensorType) -> RankForm:
        axes, candidates = axes_over(result.shape), axes_over(x.shape[-1:], "r")
        # Values that are equal once stored must tie.
        return RankForm(axes, convert(x[indices_of(axes[:-1] + candidates)], x.dtype), candidates[0], self.largest)
