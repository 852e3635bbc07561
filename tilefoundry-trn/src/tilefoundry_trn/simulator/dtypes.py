"""NKI's element types, and the hardware's conversions between them."""

from __future__ import annotations

from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tilefoundry_trn.simulator.errors import SimulatorError

Array = NDArray[Any]


class DType(str):
    """As in NKI, a dtype is its name."""

    itemsize: int
    is_integer: bool

    def __new__(cls, name: str, itemsize: int) -> Self:
        self = super().__new__(cls, name)
        self.itemsize = itemsize
        self.is_integer = "float" not in name
        return self

    def __getnewargs__(self) -> tuple[str, int]:  # type: ignore[override]
        return str(self), self.itemsize

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        """How it is held. Booleans are bytes that may have any value, as they are on the chip."""
        if self.startswith(("bfloat", "float8")):
            import ml_dtypes  # noqa: F401  (It teaches NumPy these names.)

            return np.dtype(str(self))
        return np.dtype({"tfloat32": "float32", "bool": "uint8"}.get(self, str(self)))

    @cached_property
    def bits(self) -> np.dtype[Any]:
        """The unsigned integers of the same size."""
        return np.dtype(f"u{self.itemsize}")


float32, tfloat32 = DType("float32", 4), DType("tfloat32", 4)
bfloat16, float16 = DType("bfloat16", 2), DType("float16", 2)
float8_e4m3, float8_e5m2 = DType("float8_e4m3", 1), DType("float8_e5m2", 1)
float8_e4m3fn, float8_e8m0fnu = DType("float8_e4m3fn", 1), DType("float8_e8m0fnu", 1)
int8, int16, int32 = DType("int8", 1), DType("int16", 2), DType("int32", 4)
uint8, uint16, uint32 = DType("uint8", 1), DType("uint16", 2), DType("uint32", 4)
bool_ = DType("bool", 1)
PACKED = (DType("float8_e5m2_x4", 4), DType("float8_e4m3fn_x4", 4), DType("float4_e2m1fn_x4", 2))
FLOATS = (float32, tfloat32, bfloat16, float16, float8_e4m3, float8_e5m2, float8_e4m3fn, float8_e8m0fnu)
INTEGERS = (int8, int16, int32, uint8, uint16, uint32, bool_)
USABLE = FLOATS + INTEGERS
_BY_NAME: dict[str, DType] = {each: each for each in USABLE}
_TF32_DROPPED = 13  # of the 23 bits of a float32's fraction


def as_dtype(value: Any) -> DType:
    """The dtype that an `nl` dtype or a NumPy one stands for."""
    name = value
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        name = np.dtype(value).name
    if isinstance(name, str) and name in _BY_NAME:
        return _BY_NAME[name]
    if name in PACKED:
        raise SimulatorError(f"{name} needs NeuronCore v4", fix="use an unpacked dtype")
    raise SimulatorError(f"NKI has no dtype {name!s}", fix=f"choose from: {', '.join(_BY_NAME)}")


def from_float32(values: Array, dtype: DType) -> Array:
    """Round to nearest even. Integers saturate, with 0 for NaN; floats overflow to infinity."""
    if dtype is bool_:
        return np.asarray(values != 0, np.uint8)
    if dtype.is_integer:
        limits = np.iinfo(dtype.numpy)
        # In 64 bits, where the limits of the 32-bit integers are exact.
        rounded = np.minimum(np.maximum(np.rint(values, dtype=np.float64), limits.min), limits.max)
        return np.where(rounded == rounded, rounded, 0).astype(dtype.numpy)
    if dtype is tfloat32:
        return _to_tfloat32(values)
    return values.astype(dtype.numpy, copy=False)


def _to_tfloat32(values: Array) -> Array:
    bits, dropped = np.asarray(values, np.float32).view(np.uint32), np.uint32(_TF32_DROPPED)
    is_odd, just_under_half = bits >> dropped & np.uint32(1), np.uint32((1 << _TF32_DROPPED - 1) - 1)
    kept = (bits + just_under_half + is_odd) >> dropped << dropped
    return np.where(np.isnan(values), values, kept.view(np.float32))


def convert(values: Array, source: DType, dtype: DType) -> Array:
    """A copy's conversion: exact between equal dtypes, and through float32 otherwise."""
    return values if source is dtype else from_float32(values.astype(np.float32, copy=False), dtype)
