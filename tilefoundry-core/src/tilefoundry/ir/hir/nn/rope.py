from __future__ import annotations

from typing import Any

import attrs
import numpy as np

from tilefoundry.ir.core.op import Op, register_op
from tilefoundry.ir.hir.rules import float_dtype, narrow, require_index_dtype, require_shape, widen
from tilefoundry.ir.hir.traced import Traced, ops
from tilefoundry.ir.types import TensorType, TupleType
from tilefoundry.ir.types.checks import require_equal
from tilefoundry.ir.types.conversion import exact
from tilefoundry.utils.arrays import Array
from tilefoundry.utils.errors import ProgramError


@register_op("rope")
@attrs.frozen
class Rope(Op):
    """(q, k) with a rotary position embedding, in f32. Each is [batch, length, heads, dim], with its halves paired.

    The caches are [positions, dim], and `pos_ids` has one position for each of `length`.
    """

    def infer(
        self, q: TensorType, k: TensorType, cos_cache: TensorType, sin_cache: TensorType, pos_ids: TensorType
    ) -> TupleType:
        if q.rank != 4 or k.rank != 4 or cos_cache.rank != 2:
            raise ProgramError(
                f"q and k must be [batch, length, heads, dim] and the caches [positions, dim], "
                f"and they are {q.shape}, {k.shape} and {cos_cache.shape}"
            )
        batch, length, _, depth = q.shape
        require_equal(depth % 2, 0, f"the head size {depth} is odd")
        require_shape(k, (batch, length, k.shape[2], depth), "k")
        require_shape(cos_cache, (cos_cache.shape[0], depth), "cos_cache")
        require_shape(sin_cache, cos_cache.shape, "sin_cache")
        require_shape(pos_ids, (length,), "pos_ids")
        require_index_dtype(pos_ids, "pos_ids")
        float_dtype(q, k)
        float_dtype(cos_cache, sin_cache)
        return TupleType((q, k))

    def reference(self, q: Array, k: Array, cos_cache: Array, sin_cache: Array, pos_ids: Array) -> tuple[Array, ...]:
        cos, sin = (exact(cache)[pos_ids][:, None] for cache in (cos_cache, sin_cache))
        signs = np.repeat([-1, 1], q.shape[3] // 2)
        return tuple(exact(x) * cos + np.roll(exact(x), q.shape[3] // 2, axis=3) * signs * sin for x in (q, k))

    def expand(self, q: Traced, k: Traced, cos_cache: Traced, sin_cache: Traced, pos_ids: Traced) -> Any:
        cos, sin = (narrow(ops.gather(cache, pos_ids, 0)[:, None], q.dtype.compute) for cache in (cos_cache, sin_cache))
        half = q.shape[3] // 2

        def rotate(x: Traced) -> Any:
            return x * cos + ops.concat(-x[..., half:], x[..., :half], axis=3) * sin

        return narrow(rotate(widen(q)), q.dtype), narrow(rotate(widen(k)), k.dtype)
