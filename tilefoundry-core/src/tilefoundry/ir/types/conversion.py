"""Values from one dtype to another, in NumPy."""

from __future__ import annotations

import numpy as np

from tilefoundry.ir.types.dtype import DType
from tilefoundry.utils.arrays import Array

# The floats that have no infinity, and so saturate.
LARGEST_FINITE = {DType.fp8e4m3: 448.0, DType.f8e8m0: 2.0**127, DType.f4e2m1: 6.0}


def exact(array: Array) -> Array:
    """For references: floats as f64, so that the only rounding is the evaluator's."""
    dtype = DType.from_numpy(array.dtype)
    return array.astype(np.float64) if dtype and dtype.is_float else array


def cast_array(x: Array, dtype: DType) -> Array:
    """To a float, the nearest value. To an integer, truncated and saturated, with 0 for NaN."""
    if x.dtype == dtype.numpy:
        return x
    if not dtype.is_integer:
        # By way of f32 for the narrow floats, as torch and the hardware do.
        return np.asarray(_saturated(x.astype(dtype.compute.numpy), dtype)).astype(dtype.numpy)
    low, high = dtype.limits
    wide = exact(x)
    if wide.dtype.kind != "f":
        return np.asarray(np.clip(wide.astype(np.int64), low, high)).astype(dtype.numpy)
    inside = np.where((wide > low) & (wide < high), wide, 0).astype(dtype.numpy)
    return np.where(wide >= high, dtype.numpy.type(high), np.where(wide <= low, dtype.numpy.type(low), inside))


def _saturated(x: Array, dtype: DType) -> Array:
    if dtype not in LARGEST_FINITE:
        return x
    largest = LARGEST_FINITE[dtype]
    if dtype is DType.f8e8m0:  # a power of two, with no sign and no zero
        mantissa, exponent = np.frexp(np.clip(x, 1 / largest, largest))
        return np.where(x >= 0, np.ldexp(np.float32(1), exponent - (mantissa < 0.75)), np.nan)
    return np.clip(np.where(np.isnan(x), 0, x) if dtype is DType.f4e2m1 else x, -largest, largest)


def number_array(number: float, dtype: DType) -> Array | None:
    """A Python number as a scalar of `dtype`; None if that would change more than its precision."""
    if not dtype.is_float:
        low, high = dtype.limits
        return np.array(int(number)).astype(dtype.numpy) if low <= number <= high and number == int(number) else None
    try:
        wide = np.array(float(number))
    except OverflowError:
        return None
    with np.errstate(all="ignore"):
        array = cast_array(wide, dtype)
    return None if dtype.is_storage_only and not np.array_equal(exact(array), wide, equal_nan=True) else array
