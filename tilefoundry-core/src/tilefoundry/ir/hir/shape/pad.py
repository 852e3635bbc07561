from __future__ import annotations

from typing import Any

import attrs
import numpy as np

from tilefoundry.ir.core.op import Op, register_op
from tilefoundry.ir.hir.rules import one_per_axis, require_number, to_dims, to_number
from tilefoundry.ir.structured import StructuredForm, Value, axes_over, convert, guard, indices_of, literal
from tilefoundry.ir.types import TensorType
from tilefoundry.ir.types.checks import require_at_most
from tilefoundry.ir.types.conversion import exact
from tilefoundry.ir.types.dim import total
from tilefoundry.ir.types.tensor import Shape
from tilefoundry.utils.arrays import Array


@register_op("pad")
@attrs.frozen
class Pad(Op):
    """`x` with `value` added before and after it on each axis."""

    moves = True
    before: Shape = attrs.field(converter=to_dims)
    after: Shape = attrs.field(converter=to_dims)
    value: float = attrs.field(default=0, converter=to_number)

    def infer(self, x: TensorType) -> TensorType:
        one_per_axis(x, before=self.before, after=self.after)
        for amount in self.before + self.after:
            require_at_most(0, amount, "padding cannot be negative")
        require_number(self.value, x.dtype, "the value")
        return TensorType([total(parts) for parts in zip(self.before, x.shape, self.after, strict=True)], x.dtype)

    def reference(self, x: Array) -> Any:
        widths: Any = list(zip(self.before, self.after, strict=True))
        return np.pad(exact(x), widths, constant_values=self.value) if widths else x

    def structure(self, x: Value, result: TensorType) -> StructuredForm:
        axes = axes_over(result.shape)
        inner = [index - before for index, before in zip(indices_of(axes), self.before, strict=True)]
        body, filler = x[inner], convert(literal(self.value, x.dtype), x.dtype)
        for index, size in reversed(list(zip(inner, x.shape, strict=True))):
            body = guard(index, guard(size - 1 - index, body, filler), filler)
        return StructuredForm(axes, body)
