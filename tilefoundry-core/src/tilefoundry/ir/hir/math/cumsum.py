from __future__ import annotations

from typing import Any, ClassVar

import attrs

from tilefoundry.ir.core.op import Op, register_op
from tilefoundry.ir.hir.rules import normalize_axis, to_int
from tilefoundry.ir.hir.traced import Traced
from tilefoundry.ir.structured import BinaryKind, Combiner, ScanForm, Value, axes_over, indices_of
from tilefoundry.ir.structured.kinds import kind_named
from tilefoundry.ir.types import TensorType
from tilefoundry.ir.types.conversion import exact
from tilefoundry.utils.arrays import Array


@register_op("cumsum")
@attrs.frozen
class CumSum(Op):
    """The running sum along an axis. Narrow floats accumulate in f32, and integers wrap."""

    _combiner: ClassVar[Combiner] = Combiner.SUM
    axis: int = attrs.field(default=-1, converter=to_int)

    def infer(self, x: TensorType) -> TensorType:
        normalize_axis(self.axis, x.rank)
        kind_named(BinaryKind.ADD, (x.dtype, x.dtype))
        return x

    def reference(self, x: Array) -> Any:
        return exact(x).cumsum(self.axis, dtype=exact(x).dtype)

    def expand(self, x: Traced) -> Any:
        return x if x.shape[self.axis] == 1 else None

    def structure(self, x: Value, result: TensorType) -> ScanForm:
        axes = axes_over(result.shape)
        return ScanForm(axes, x[indices_of(axes)], axes[self.axis], self._combiner)


@register_op("_cumprod")
@attrs.frozen
class _CumProd(CumSum):
    """The running product along an axis."""

    _combiner: ClassVar[Combiner] = Combiner.PROD

    def reference(self, x: Array) -> Any:
        return exact(x).cumprod(self.axis, dtype=exact(x).dtype)
