"""The type rule that the activations share."""

from __future__ import annotations

import attrs

from tilefoundry.ir.core.op import Op
from tilefoundry.ir.hir.rules import float_dtype
from tilefoundry.ir.types import TensorType


@attrs.frozen
class Activation(Op):
    """An elementwise function of floats, computed in at least f32 and rounded once."""

    def infer(self, x: TensorType) -> TensorType:
        return TensorType(x.shape, float_dtype(x))
