from __future__ import annotations

from typing import Any

import attrs
import numpy as np

from tilefoundry.ir.core.op import Op, register_op
from tilefoundry.ir.hir.rules import broadcast_shapes, narrow, same_dtype, to_dtype
from tilefoundry.ir.hir.traced import Traced
from tilefoundry.ir.structured import BinaryKind, Combiner, StructuredForm, Value, apply, axes_over, convert, indices_of
from tilefoundry.ir.types import DType, TensorType
from tilefoundry.ir.types.checks import require_equal
from tilefoundry.ir.types.conversion import exact
from tilefoundry.utils.arrays import Array
from tilefoundry.utils.errors import ProgramError


@register_op("matmul")
@attrs.frozen
class MatMul(Op):
    """The matrix product over the last two axes; the others broadcast. Narrow floats accumulate in f32."""

    out_dtype: DType | None = attrs.field(default=None, converter=attrs.converters.optional(to_dtype))

    def infer(self, lhs: TensorType, rhs: TensorType) -> TensorType:
        dtype = same_dtype(lhs, rhs)
        if min(lhs.rank, rhs.rank) < 2:
            raise ProgramError(
                f"it needs ranks of 2 or more, and got {lhs.shape} and {rhs.shape}", fix="add an axis with tf.reshape"
            )
        out = self.out_dtype or dtype
        narrows = out.limits[0] > dtype.limits[0] or out.limits[1] < dtype.limits[1]
        if DType.bool in (dtype, out) or out.is_float != dtype.is_float or narrows:
            raise ProgramError(f"it cannot make {out} from {dtype}", fix="tf.cast the operands first")
        require_equal(lhs.shape[-1], rhs.shape[-2], f"the inner sizes of {lhs.shape} and {rhs.shape} differ")
        return TensorType((*broadcast_shapes(lhs.shape[:-2], rhs.shape[:-2]), lhs.shape[-2], rhs.shape[-1]), out)

    def reference(self, lhs: Array, rhs: Array) -> Any:
        if lhs.dtype.kind in "iu":
            return np.matmul(lhs, rhs, dtype=np.int64).astype(self.out_dtype.numpy if self.out_dtype else lhs.dtype)
        return np.matmul(exact(lhs), exact(rhs))

    def expand(self, lhs: Traced, rhs: Traced) -> Any:
        out = self.out_dtype or lhs.dtype
        if lhs.dtype.is_float and out.compute.bytes < lhs.dtype.bytes:
            return narrow(lhs @ rhs, out)
        return None

    def structure(self, lhs: Value, rhs: Value, result: TensorType) -> StructuredForm:
        axes, reducing = axes_over(result.shape), axes_over(lhs.shape[-1:], "r")
        *batch, row, column = indices_of(axes)
        (inner,) = indices_of(reducing)
        factors = [lhs.broadcast([*batch, row, inner]), rhs.broadcast([*batch, inner, column])]
        body = apply(BinaryKind.MUL, *(convert(factor, result.dtype, rounds=False) for factor in factors))
        return StructuredForm(axes, body, reducing, Combiner.SUM)
