from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from tilefoundry.ir.core.op import Op, register_op
from tilefoundry.ir.hir.rules import (
    indices_in_range,
    narrow,
    normalize_axis,
    require_index_dtype,
    require_shape,
    same_dtype,
    to_int,
    widen,
)
from tilefoundry.ir.hir.traced import Traced, ops
from tilefoundry.ir.structured import BinaryKind, Combiner, UpdateForm, Value, axes_over, checked, indices_of
from tilefoundry.ir.structured.kinds import kind_named
from tilefoundry.ir.types import DType, TensorType
from tilefoundry.ir.types.conversion import exact
from tilefoundry.utils.arrays import Array

_UFUNCS: dict[Combiner, Any] = {
    Combiner.SUM: np.add,
    Combiner.PROD: np.multiply,
    Combiner.MAX: np.maximum,
    Combiner.MIN: np.minimum,
}


@register_op("index_add")
@attrs.frozen
class IndexAdd(Op):
    """`dst` with each part of `update` added where `gather` would have taken it from. Repeated indices add up."""

    axis: int = attrs.field(default=0, converter=to_int)

    @property
    def _combiner(self) -> Combiner:
        return Combiner.SUM

    def number_dtype(self, position: int, others: Sequence[DType | None]) -> DType | None:
        return DType.i64 if position == 1 else others[0]

    def infer(self, dst: TensorType, indices: TensorType, update: TensorType) -> TensorType:
        axis = normalize_axis(self.axis, dst.rank)
        require_index_dtype(indices, "indices")
        kind_named(BinaryKind.ADD, (same_dtype(dst, update),) * 2)
        require_shape(update, dst.shape[:axis] + indices.shape + dst.shape[axis + 1 :], "update")
        return dst

    def reference(self, dst: Array, indices: Array, update: Array) -> Array:
        indices = indices_in_range(indices, dst.shape[self.axis], "index_add")
        result = exact(dst).copy()
        _UFUNCS[self._combiner].at(result, (*[slice(None)] * (self.axis % dst.ndim), indices), exact(update))
        return result

    def expand(self, dst: Traced, indices: Traced, update: Traced) -> Any:
        if dst.dtype is dst.dtype.compute:
            return None
        return narrow(ops._index_reduce(widen(dst), indices, widen(update), self.axis, self._combiner.name), dst.dtype)

    def structure(self, dst: Value, indices: Value, update: Value, result: TensorType) -> UpdateForm:
        axes = axes_over(update.shape)
        at, axis = indices_of(axes), self.axis % len(dst.shape)
        after = axis + len(indices.shape)
        index = checked(indices.index(at[axis:after]), dst.shape[axis], "index_add: the index", wraps=True)
        return UpdateForm(dst, axes, (*at[:axis], index, *at[after:]), update[at], combiner=self._combiner)


@register_op("_index_reduce")
@attrs.frozen
class IndexReduce(IndexAdd):
    """`index_add`, with the Combiner that `kind` names."""

    kind: str = "SUM"

    @property
    def _combiner(self) -> Combiner:
        return Combiner[self.kind]
