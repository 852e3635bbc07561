from __future__ import annotations

from typing import Any

import attrs
import numpy as np

from tilefoundry.ir.core.op import Op, register_op
from tilefoundry.ir.hir.rules import float_dtype, narrow, normalize_axis, to_dtype, to_int
from tilefoundry.ir.hir.traced import Traced, ops
from tilefoundry.ir.types import DType, TensorType, TupleType
from tilefoundry.ir.types.checks import require_equal
from tilefoundry.ir.types.conversion import LARGEST_FINITE
from tilefoundry.utils.arrays import Array
from tilefoundry.utils.errors import ProgramError, suggest

_LARGEST = {dtype: LARGEST_FINITE[dtype] for dtype in (DType.fp8e4m3, DType.f4e2m1)} | {DType.i8: 127.0}


@register_op("quant")
@attrs.frozen
class Quant(Op):
    """(values, f32 scales), with one scale for each `group` along the last axis, so that `x` is near their product.

    A scale is the group's largest magnitude over that of `target_dtype` (fp8e4m3, f4e2m1 or i8), or 1 for zeros.
    """

    scheme: str = "per_token_group"
    group: int = attrs.field(default=128, converter=to_int)
    target_dtype: DType = attrs.field(default=DType.fp8e4m3, converter=to_dtype)

    def infer(self, x: TensorType) -> TupleType:
        float_dtype(x)
        if self.scheme != "per_token_group":
            raise ProgramError(f"unknown scheme {self.scheme!r}", fix=suggest(str(self.scheme), ["per_token_group"]))
        if self.target_dtype not in _LARGEST:
            raise ProgramError(f"it cannot make {self.target_dtype}", fix=f"choose {', '.join(map(str, _LARGEST))}")
        if self.group < 1:
            raise ProgramError(f"group must be positive, not {self.group}")
        size = x.shape[normalize_axis(-1, x.rank)]
        require_equal(size % self.group, 0, f"the last axis, of {size}, is no multiple of the group {self.group}")
        scales = TensorType((*x.shape[:-1], size // self.group), DType.f32)
        return TupleType((TensorType(x.shape, self.target_dtype), scales))

    def reference(self, x: Array) -> tuple[Array, Array]:
        groups = x.astype(np.float32).reshape(*x.shape[:-1], x.shape[-1] // self.group, self.group)
        scales = np.abs(groups).max(-1) / np.float32(_LARGEST[self.target_dtype])
        scales[scales == 0] = 1
        values = (groups / scales[..., None]).reshape(x.shape)
        return np.rint(values) if self.target_dtype.is_integer else values, scales

    def expand(self, x: Traced) -> Any:
        groups = ops.reshape(narrow(x, DType.f32), (*x.shape[:-1], x.shape[-1] // self.group, self.group))
        scales = ops.reduce(ops.abs(groups), -1, False, "max") / _LARGEST[self.target_dtype]
        scales = ops.where(scales == 0, 1, scales)
        values = groups / scales[..., None]
        values = ops.cast(ops.round(values) if self.target_dtype.is_integer else values, self.target_dtype)
        return ops.reshape(values, x.shape), scales
