from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from tilefoundry.ir.core.op import Op, register_op
from tilefoundry.ir.hir.rules import to_kind
from tilefoundry.ir.structured import StructuredForm, UnaryKind, Value, apply, axes_over, indices_of
from tilefoundry.ir.structured.kinds import kind_named
from tilefoundry.ir.types import DType, TensorType
from tilefoundry.ir.types.conversion import exact
from tilefoundry.utils.arrays import Array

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
    """An elementwise function of one operand. `round` goes to even."""

    kind: UnaryKind = attrs.field(converter=_to_kind)

    def infer(self, x: TensorType) -> TensorType:
        kind_named(self.kind, (x.dtype,))
        return TensorType(x.shape, DType.bool if self.kind is UnaryKind.ISNAN else x.dtype)

    def reference(self, x: Array) -> Any:
        return _NUMPY[self.kind](exact(x))

    def structure(self, x: Value, result: TensorType) -> StructuredForm:
        axes = axes_over(result.shape)
        return StructuredForm(axes, apply(self.kind, x[indices_of(axes)]))
