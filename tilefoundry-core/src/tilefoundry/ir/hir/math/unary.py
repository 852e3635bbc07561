from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from tilefoundry.ir.core.op import Op, register_op
from tilefoundry.ir.hir.rules import exact, float_dtype, to_kind
from tilefoundry.ir.structured import BinaryKind, StructuredForm, UnaryKind, Value, apply, axes_over, indices_of
from tilefoundry.ir.structured.kinds import TRANSCENDENTALS
from tilefoundry.ir.types import DType, TensorType
from tilefoundry.utils.arrays import Array
from tilefoundry.utils.errors import ProgramError

_FLOAT_ONLY = TRANSCENDENTALS | {UnaryKind.SQRT, UnaryKind.RSQRT}
_ROUNDING = (UnaryKind.FLOOR, UnaryKind.CEIL, UnaryKind.ROUND)

erf = np.vectorize(math.erf, otypes=[np.float64])
_NUMPY: dict[str, Callable[..., Any]] = {
    "neg": np.negative, "abs": np.abs, "sign": np.sign, "logical_not": np.logical_not, "sqrt": np.sqrt,
    "rsqrt": lambda x: 1 / np.sqrt(x), "square": np.square, "exp": np.exp, "exp2": np.exp2, "expm1": np.expm1,
    "log": np.log, "log2": np.log2, "log1p": np.log1p, "sin": np.sin, "cos": np.cos, "tanh": np.tanh, "erf": erf,
    "floor": np.floor, "ceil": np.ceil, "round": np.round, "isnan": np.isnan,
}  # fmt: skip


def _to_kind(value: Any) -> UnaryKind:
    return to_kind(UnaryKind, value)


@register_op("unary")
@attrs.frozen
class Unary(Op):
    """An elementwise function of one operand."""

    kind: UnaryKind = attrs.field(converter=_to_kind)

    def infer(self, x: TensorType) -> TensorType:
        if self.kind in _FLOAT_ONLY:
            float_dtype(x)
        if self.kind is UnaryKind.LOGICAL_NOT and x.dtype is not DType.bool:
            raise ProgramError(f"it needs bools, and got {x.dtype}", fix="compare first, as in x == 0")
        if self.kind is not UnaryKind.LOGICAL_NOT and x.dtype is DType.bool:
            raise ProgramError("it needs numbers, and got bool", fix='convert with tf.cast(x, "i32")')
        return TensorType(x.shape, DType.bool if self.kind is UnaryKind.ISNAN else x.dtype)

    def reference(self, x: Array) -> Any:
        return _NUMPY[self.kind](exact(x))

    def structure(self, x: Value, result: TensorType) -> StructuredForm:
        axes = axes_over(result.shape)
        element = x[indices_of(axes)]
        if self.kind is UnaryKind.SQUARE:
            return StructuredForm(axes, apply(BinaryKind.MUL, element, element))
        if self.kind is UnaryKind.ISNAN:
            return StructuredForm(axes, apply(BinaryKind.CMP_NE, element, element))
        return StructuredForm(
            axes, element if self.kind in _ROUNDING and x.dtype.is_integer else apply(self.kind, element)
        )
