from __future__ import annotations

import attrs

from tilefoundry.ir.core.op import Op, register_op
from tilefoundry.ir.hir.rules import to_dims
from tilefoundry.ir.structured import StructuredForm, Value, axes_over, indices_of
from tilefoundry.ir.structured.form import delinearize, linearize, row_major
from tilefoundry.ir.types import TensorType
from tilefoundry.ir.types.checks import require_at_most, require_equal
from tilefoundry.ir.types.dim import product
from tilefoundry.ir.types.tensor import Shape
from tilefoundry.utils.arrays import Array
from tilefoundry.utils.errors import ProgramError


@register_op("reshape")
@attrs.frozen
class Reshape(Op):
    """The same elements, in row-major order, under a new shape. One size may be -1."""

    moves = True
    new_shape: Shape = attrs.field(converter=to_dims)

    def infer(self, x: TensorType) -> TensorType:
        known = product(size for size in self.new_shape if size != -1)
        if self.new_shape.count(-1) > 1:
            raise ProgramError(f"the -1 in {self.new_shape} is ambiguous", fix="give that size")
        if -1 in self.new_shape:
            require_at_most(1, known, f"the -1 in {self.new_shape} is ambiguous")
        result = TensorType([x.size // known if size == -1 else size for size in self.new_shape], x.dtype)
        for size in result.shape:
            require_at_most(0, size, f"the shape {result.shape} has a negative size")
        require_equal(x.size, result.size, f"{x.shape} and {self.new_shape} hold different numbers of elements")
        return result

    def reference(self, x: Array) -> Array:
        return x.reshape(self.new_shape)  # type: ignore[arg-type]

    def structure(self, x: Value, result: TensorType) -> StructuredForm:
        axes = axes_over(result.shape)
        return StructuredForm(axes, x[delinearize(linearize(indices_of(axes), row_major(result.shape)), x.shape)])
