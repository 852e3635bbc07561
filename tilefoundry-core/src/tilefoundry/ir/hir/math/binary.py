from __future__ import annotations

from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from tilefoundry.ir.core.op import Op, register_op
from tilefoundry.ir.hir.rules import broadcast_shapes, same_dtype, to_kind
from tilefoundry.ir.structured import BinaryKind, StructuredForm, Value, apply, axes_over, convert, indices_of, literal
from tilefoundry.ir.structured.kinds import COMPARISONS, kind_named
from tilefoundry.ir.types import DType, TensorType
from tilefoundry.ir.types.conversion import exact
from tilefoundry.utils.arrays import Array


def _power(base: Array, exponent: Array) -> Any:
    if base.dtype.kind == "f":
        # Dense operands keep NumPy from taking x ** 0.5 as a square root, which differs at -inf and -0.
        return np.power(*map(np.array, np.broadcast_arrays(base[..., None], exponent[..., None])))[..., 0]
    # NumPy refuses negative integer exponents. Here the result is truncated, as in torch.
    return np.where(
        (exponent < 0) & (np.abs(base) != 1), 0, np.power(base, np.where(exponent < 0, exponent & 1, exponent))
    )


_NUMPY: dict[str, Callable[..., Any]] = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide,
    "floor_div": np.floor_divide, "mod": np.mod, "pow": _power, "min": np.minimum, "max": np.maximum,
    "cmp_eq": np.equal, "cmp_ne": np.not_equal, "cmp_lt": np.less, "cmp_le": np.less_equal,
    "cmp_gt": np.greater, "cmp_ge": np.greater_equal, "logical_and": np.logical_and, "logical_or": np.logical_or,
    "bitwise_and": np.bitwise_and, "bitwise_or": np.bitwise_or, "bitwise_xor": np.bitwise_xor,
}  # fmt: skip


def _to_kind(value: Any) -> BinaryKind:
    return to_kind(BinaryKind, value)


@register_op("binary")
@attrs.frozen
class Binary(Op):
    """An elementwise function of two broadcast operands. `div` refuses integers; `min` and `max` propagate NaN."""

    kind: BinaryKind = attrs.field(converter=_to_kind)

    def infer(self, lhs: TensorType, rhs: TensorType) -> TensorType:
        dtype = same_dtype(lhs, rhs)
        kind_named(self.kind, (dtype, dtype))
        return TensorType(broadcast_shapes(lhs.shape, rhs.shape), DType.bool if self.kind in COMPARISONS else dtype)

    def reference(self, lhs: Array, rhs: Array) -> Any:
        if lhs.dtype != np.float32 or self.kind is BinaryKind.POW:
            lhs, rhs = exact(lhs), exact(rhs)
        return _NUMPY[self.kind](lhs, rhs)

    def structure(self, lhs: Value, rhs: Value, result: TensorType) -> StructuredForm:
        axes = axes_over(result.shape)
        a, b = lhs.broadcast(indices_of(axes)), rhs.broadcast(indices_of(axes))
        if self.kind in COMPARISONS:
            # A value that kept extra precision must still equal its stored self.
            a, b = convert(a, a.dtype), convert(b, b.dtype)
        if self.kind is BinaryKind.POW and b is literal(2, b.dtype):
            return StructuredForm(axes, a * a)
        if self.kind is BinaryKind.POW and b is literal(3, b.dtype):
            return StructuredForm(axes, a * a * a)
        return StructuredForm(axes, apply(self.kind, a, b))
