from __future__ import annotations

import enum
import math
from typing import Any

import attrs
import numpy as np

from tilefoundry.ir.core.op import Op, register_op
from tilefoundry.ir.hir.rules import float_dtype, narrow, normalize_axis, to_flag, to_ints, to_kind, widen
from tilefoundry.ir.hir.traced import Traced, ops
from tilefoundry.ir.structured import Combiner, StructuredForm, Value, axes_over, indices_of
from tilefoundry.ir.types import DType, TensorType
from tilefoundry.ir.types.conversion import exact
from tilefoundry.ir.types.dim import product
from tilefoundry.utils.arrays import Array
from tilefoundry.utils.errors import ProgramError


class ReduceKind(enum.StrEnum):
    MEAN = "mean"
    SUM = "sum"
    PROD = "prod"
    MAX = "max"
    MIN = "min"
    ABS_MAX = "abs_max"


def _to_kind(value: Any) -> ReduceKind:
    return to_kind(ReduceKind, value)


@register_op("reduce")
@attrs.frozen
class Reduce(Op):
    """The mean, sum, prod, max, min or abs_max along `axes`. Over nothing it is the identity, and a mean is NaN."""

    axes: tuple[int, ...] = attrs.field(converter=to_ints)
    keepdim: bool = attrs.field(default=True, converter=to_flag)
    kind: ReduceKind = attrs.field(default=ReduceKind.MEAN, converter=_to_kind)

    def _axes(self, rank: int) -> list[int]:
        return sorted(normalize_axis(axis, rank) for axis in self.axes)

    def infer(self, x: TensorType) -> TensorType:
        axes = self._axes(x.rank)
        if len(set(axes)) < len(axes):
            raise ProgramError(f"the axes {self.axes} name one axis twice")
        if self.kind is ReduceKind.MEAN:
            float_dtype(x)
        if x.dtype is DType.bool and self.kind not in (ReduceKind.MAX, ReduceKind.MIN):
            raise ProgramError(f"a {self.kind} needs numbers, and got bool", fix='convert with tf.cast(x, "i32")')
        shape = [1 if axis in axes else size for axis, size in enumerate(x.shape) if self.keepdim or axis not in axes]
        return TensorType(shape, x.dtype)

    def reference(self, x: Array) -> Any:
        dtype = DType.from_numpy(x.dtype)
        assert dtype is not None
        low, high = dtype.limits
        x = exact(x)
        over: dict[str, Any] = {"axis": self.axes, "keepdims": self.keepdim}
        match self.kind:
            case ReduceKind.MEAN:
                return np.divide(x.sum(**over), math.prod(x.shape[axis] for axis in self.axes))
            case ReduceKind.SUM:
                return x.sum(dtype=x.dtype, **over)
            case ReduceKind.PROD:
                return x.prod(dtype=x.dtype, **over)
            case ReduceKind.MAX:
                return x.max(initial=low, **over)
            case ReduceKind.MIN:
                return x.min(initial=high, **over)
            case ReduceKind.ABS_MAX:
                return np.abs(x).max(initial=0, **over)

    def expand(self, x: Traced) -> Any:
        if self.kind is ReduceKind.MEAN:
            count = product(x.shape[axis] for axis in self.axes)
            return narrow(ops.reduce(widen(x), self.axes, self.keepdim, "sum") / count, x.dtype)
        if self.kind is ReduceKind.ABS_MAX:
            return ops.max(ops.reduce(ops.abs(x), self.axes, self.keepdim, "max"), 0)
        return None

    def structure(self, x: Value, result: TensorType) -> StructuredForm:
        reduced = self._axes(len(x.shape))
        axes, reducing = axes_over(result.shape), axes_over((x.shape[axis] for axis in reduced), "r")
        kept = iter(index for axis, index in enumerate(indices_of(axes)) if not (self.keepdim and axis in reduced))
        joined = iter(indices_of(reducing))
        element = x[[next(joined if axis in reduced else kept) for axis in range(len(x.shape))]]
        return StructuredForm(axes, element, reducing, Combiner[self.kind.name])
