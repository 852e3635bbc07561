from __future__ import annotations

from typing import Any

import attrs
import numpy as np

from tilefoundry.ir.core.op import Op, register_op
from tilefoundry.ir.hir.rules import require_number, to_number
from tilefoundry.ir.hir.traced import Traced, ops
from tilefoundry.ir.types import TensorType
from tilefoundry.ir.types.conversion import exact
from tilefoundry.utils.arrays import Array


@register_op("clamp")
@attrs.frozen
class Clamp(Op):
    """The values held between two bounds, either of which may be None. NaN stays NaN."""

    min_val: float | None = attrs.field(default=None, converter=attrs.converters.optional(to_number))
    max_val: float | None = attrs.field(default=None, converter=attrs.converters.optional(to_number))

    def infer(self, x: TensorType) -> TensorType:
        for bound in (self.min_val, self.max_val):
            if bound is not None:
                require_number(bound, x.dtype, "the bound")
        return x

    def reference(self, x: Array) -> Array:
        above = exact(x) if self.min_val is None else np.maximum(exact(x), self.min_val)
        return above if self.max_val is None else np.minimum(above, self.max_val)

    def expand(self, x: Traced) -> Any:
        above = x if self.min_val is None else ops.max(x, self.min_val)
        return above if self.max_val is None else ops.min(above, self.max_val)
