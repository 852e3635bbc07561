from __future__ import annotations

import attrs

from tilefoundry.ir.core.op import Op, register_op
from tilefoundry.ir.hir.rules import normalize_axis, to_ints
from tilefoundry.ir.structured import StructuredForm, Value, axes_over, indices_of
from tilefoundry.ir.types import TensorType
from tilefoundry.utils.arrays import Array
from tilefoundry.utils.errors import ProgramError


@register_op("transpose")
@attrs.frozen
class Transpose(Op):
    """Axis `i` of the result is axis `perm[i]` of `x`."""

    moves = True
    perm: tuple[int, ...] = attrs.field(converter=to_ints)

    def infer(self, x: TensorType) -> TensorType:
        if sorted(normalize_axis(axis, x.rank) for axis in self.perm) != list(range(x.rank)):
            raise ProgramError(f"{self.perm} does not name each axis of {x} once")
        return TensorType([x.shape[axis] for axis in self.perm], x.dtype)

    def reference(self, x: Array) -> Array:
        return x.transpose(self.perm)

    def structure(self, x: Value, result: TensorType) -> StructuredForm:
        axes = axes_over(result.shape)
        source = {axis % result.rank: index for axis, index in zip(self.perm, indices_of(axes), strict=True)}
        return StructuredForm(axes, x[[source[axis] for axis in range(result.rank)]])
