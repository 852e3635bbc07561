from __future__ import annotations

from typing import Any

import attrs
import numpy as np

from tilefoundry.ir.core.op import Op, register_op
from tilefoundry.ir.hir.traced import Traced, ops
from tilefoundry.ir.types import TensorType
from tilefoundry.ir.types.conversion import exact
from tilefoundry.utils.arrays import Array


@register_op("relu")
@attrs.frozen
class Relu(Op):
    """`max(x, 0)`."""

    def infer(self, x: TensorType) -> TensorType:
        return x

    def reference(self, x: Array) -> Any:
        return np.maximum(exact(x), 0)

    def expand(self, x: Traced) -> Any:
        return ops.max(x, 0)
