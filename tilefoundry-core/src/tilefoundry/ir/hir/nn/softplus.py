from __future__ import annotations

from typing import Any

import attrs
import numpy as np

from tilefoundry.ir.core.op import register_op
from tilefoundry.ir.hir.nn.activation import Activation
from tilefoundry.ir.hir.rules import narrow, widen
from tilefoundry.ir.hir.traced import Traced, ops
from tilefoundry.ir.types.conversion import exact
from tilefoundry.utils.arrays import Array


@register_op("softplus")
@attrs.frozen
class Softplus(Activation):
    """`log(1 + exp(x))`, without overflow."""

    def reference(self, x: Array) -> Any:
        return np.logaddexp(0, exact(x))

    def expand(self, x: Traced) -> Any:
        wide = widen(x)
        return narrow(ops.max(wide, 0) + ops.log1p(ops.exp(-abs(wide))), x.dtype)
