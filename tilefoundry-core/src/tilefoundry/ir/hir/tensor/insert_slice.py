from __future__ import annotations

from collections.abc import Sequence

import attrs
import numpy as np

from tilefoundry.ir.core.op import Op, register_op
from tilefoundry.ir.hir.rules import one_per_axis, require_index_dtype, same_dtype
from tilefoundry.ir.structured import UpdateForm, Value, axes_over, checked, indices_of
from tilefoundry.ir.types import DType, TensorType
from tilefoundry.ir.types.checks import require_at_most
from tilefoundry.utils.arrays import Array
from tilefoundry.utils.errors import IndexRangeError, ProgramError


@register_op("insert_slice")
@attrs.frozen
class InsertSlice(Op):
    """`dst` with `update` written at `offsets`: one scalar for each axis, or one vector of them. It must fit."""

    moves = True

    def number_dtype(self, position: int, others: Sequence[DType | None]) -> DType | None:
        return DType.i64 if position > 1 else others[0]

    def infer(self, dst: TensorType, update: TensorType, *offsets: TensorType) -> TensorType:
        same_dtype(dst, update)
        one_per_axis(dst, update=update.shape)
        is_vector = len(offsets) == 1 and offsets[0].shape == (dst.rank,)
        if not is_vector:
            one_per_axis(dst, offsets=offsets)
        for offset in offsets:
            require_index_dtype(offset, "offsets")
            if not is_vector and offset.size != 1:
                raise ProgramError(f"an offset must be one integer, and this one is {offset}")
        for size, room in zip(update.shape, dst.shape, strict=True):
            require_at_most(size, room, f"the update {update.shape} does not fit in {dst.shape}")
        return dst

    def reference(self, dst: Array, update: Array, *offsets: Array) -> Array:
        starts = [int(start) for offset in offsets for start in offset.flat]
        for start, size, room in zip(starts, update.shape, dst.shape, strict=True):
            if not 0 <= start <= room - size:
                raise IndexRangeError(f"insert_slice: the offset {start} is out of range for {size} of {room} elements")
        result = dst.copy()
        result[tuple(slice(start, start + size) for start, size in zip(starts, update.shape, strict=True))] = update
        return result

    def structure(self, dst: Value, update: Value, *offsets: Value, result: TensorType) -> UpdateForm:
        axes = axes_over(update.shape)
        starts = [offset.index(at) for offset in offsets for at in np.ndindex(*offset.shape)]  # type: ignore[arg-type]
        target = tuple(
            checked(start, room - axis.extent + 1, "insert_slice: the offset") + index
            for start, room, axis, index in zip(starts, dst.shape, axes, indices_of(axes), strict=True)
        )
        return UpdateForm(dst, axes, target, update[indices_of(axes)])
