from __future__ import annotations

from collections.abc import Sequence

import attrs
import numpy as np

from tilefoundry.ir.core.op import Op, register_op
from tilefoundry.ir.hir.rules import require_index_dtype, require_shape, same_dtype, with_item
from tilefoundry.ir.structured import UpdateForm, Value, axes_over, checked, indices_of
from tilefoundry.ir.types import DType, TensorType
from tilefoundry.utils.arrays import Array
from tilefoundry.utils.errors import IndexRangeError, ProgramError


@register_op("cache_update")
@attrs.frozen
class CacheUpdate(Op):
    """A [batch, length, heads, dim] cache whose `s` rows from `cur_pos` on are the first `s` rows of `new`."""

    moves = True

    def number_dtype(self, position: int, others: Sequence[DType | None]) -> DType | None:
        return DType.i32

    def infer(self, cache: TensorType, cur_pos: TensorType, s: TensorType, new: TensorType) -> TensorType:
        if cache.rank != 4 or new.rank != 4:
            raise ProgramError(f"cache and new must be [batch, length, heads, dim], and are {cache.shape}, {new.shape}")
        same_dtype(cache, new)
        require_shape(new, with_item(cache.shape, 1, new.shape[1]), "new")
        for name, scalar in (("cur_pos", cur_pos), ("s", s)):
            require_index_dtype(scalar, name)
            if scalar.size != 1:
                raise ProgramError(f"{name} must have one element, and is {scalar}")
        return cache

    def reference(self, cache: Array, cur_pos: Array, s: Array, new: Array) -> Array:
        start, count = cur_pos.item(), s.item()
        if not (0 <= count <= new.shape[1] and 0 <= start <= cache.shape[1] - count):
            raise IndexRangeError(
                f"cache_update: {count} of {new.shape[1]} rows at {start} are out of range for {cache.shape[1]} rows"
            )
        return np.concatenate([cache[:, :start], new[:, :count], cache[:, start + count :]], axis=1)

    def structure(self, cache: Value, cur_pos: Value, s: Value, new: Value, result: TensorType) -> UpdateForm:
        axes = axes_over(new.shape)
        indices = indices_of(axes)
        count = checked(s.index([0] * len(s.shape)), new.shape[1] + 1, "cache_update: the row count")
        start = checked(
            cur_pos.index([0] * len(cur_pos.shape)), cache.shape[1] - count + 1, "cache_update: the position"
        )
        return UpdateForm(cache, axes, with_item(indices, 1, start + indices[1]), new[indices], count - 1 - indices[1])
