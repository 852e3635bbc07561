"""Names under `tf` that need no op of their own."""

from __future__ import annotations

from typing import Any

import numpy as np

from tilefoundry.ir.core.op import register_alias
from tilefoundry.ir.hir.rules import to_dtype, to_int
from tilefoundry.ir.hir.trace import unwrap
from tilefoundry.ir.hir.traced import Traced, ops
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.conversion import cast_array
from tilefoundry.utils.errors import ProgramError


@register_alias
def tuple_get_item(value: Any, index: int) -> Any:
    """One field of a tuple of results."""
    if not isinstance(value, tuple | list):
        raise ProgramError(f"it needs a tuple, and got {value!r}")
    if not -len(value) <= to_int(index) < len(value):
        raise ProgramError(f"a tuple of {len(value)} has no field {index}")
    return value[index]


@register_alias
def rank(x: Any) -> Any:
    """The number of axes, as an i64 scalar. `len(x.shape)` is the same as a Python number."""
    return constant(len(Traced(unwrap(x)).shape), DType.i64)


@register_alias
def shape_of(x: Any) -> Any:
    """The sizes, as an i64 vector. `x.shape` is the same as a Python tuple."""
    sizes = [ops._dim_value(size) for size in Traced(unwrap(x)).shape]
    return ops.stack(sizes) if sizes else ops.zeros((0,), DType.i64)


@register_alias
def constant(value: Any, dtype: DType | str = "f32", shape: Any = None) -> Any:
    """A number, or nested lists of numbers, cast to `dtype` and perhaps given another `shape`."""
    array = np.asarray(value) if shape is None else np.reshape(value, shape)
    if array.dtype.kind not in "bif":
        raise ProgramError(f"it needs numbers, and got {value!r}")
    with np.errstate(all="ignore"):
        return Traced(unwrap(cast_array(array, to_dtype(dtype))))
