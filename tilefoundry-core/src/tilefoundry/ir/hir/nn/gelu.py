from __future__ import annotations

import math
from typing import Any

import attrs
import numpy as np

from tilefoundry.ir.core.op import register_op
from tilefoundry.ir.hir.math.unary import erf
from tilefoundry.ir.hir.nn.activation import Activation
from tilefoundry.ir.hir.rules import narrow, widen
from tilefoundry.ir.hir.traced import Traced, ops
from tilefoundry.ir.types.conversion import exact
from tilefoundry.utils.arrays import Array
from tilefoundry.utils.errors import ProgramError

_SLOPE, _CUBIC = math.sqrt(2 / math.pi), 0.044715


@register_op("gelu")
@attrs.frozen
class Gelu(Activation):
    """The Gaussian error linear unit: its tanh approximation, or with `approximate="none"` the erf form."""

    approximate: str = "tanh"

    def __attrs_post_init__(self) -> None:
        if self.approximate not in ("tanh", "none"):
            raise ProgramError(f"unknown approximation {self.approximate!r}", fix='choose "tanh" or "none"')

    def reference(self, x: Array) -> Any:
        x = exact(x)
        return x / 2 * (1 + (np.tanh(_SLOPE * (x + _CUBIC * x**3)) if self.approximate == "tanh" else erf(x / 2**0.5)))

    def expand(self, x: Traced) -> Any:
        wide = widen(x)
        if self.approximate == "none":
            return narrow(wide * 0.5 * (1 + ops.erf(wide * 0.5**0.5)), x.dtype)
        # (1 + tanh(u)) / 2 is sigmoid(2u), which is cheaper and does not cancel for negative u.
        return narrow(wide / (1 + ops.exp(wide * (-2 * _SLOPE - 2 * _SLOPE * _CUBIC * (wide * wide)))), x.dtype)
