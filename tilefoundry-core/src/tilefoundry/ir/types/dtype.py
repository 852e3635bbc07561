"""Element types."""

from __future__ import annotations

import enum
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from tilefoundry.utils.arrays import numpy_dtype
from tilefoundry.utils.errors import ProgramError, suggest


class DType(enum.Enum):
    """The element type of a tensor."""

    f64 = "f64"
    f32 = "f32"
    f16 = "f16"
    bf16 = "bf16"
    fp8e4m3 = "fp8e4m3"
    f8e8m0 = "f8e8m0"
    f4e2m1 = "f4e2m1"
    i8 = "i8"
    u8 = "u8"
    i32 = "i32"
    i64 = "i64"
    bool = "bool"

    __hash__ = object.__hash__  # Enum's own is written in Python, and every node of every expression has a dtype

    def __str__(self) -> str:
        return self.name

    @classmethod
    def from_name(cls, name: str | DType) -> DType:
        if isinstance(name, DType):
            return name
        if not isinstance(name, str) or name not in cls.__members__:
            spelled = _BY_NUMPY_NAME.get(getattr(name, "__name__", str(name).removeprefix("torch.")))
            fix = f"write {spelled.name!r}" if spelled else suggest(str(name), cls.__members__)
            raise ProgramError(f"unknown dtype {name!r}", fix=fix)
        return cls[name]

    @classmethod
    def from_numpy(cls, dtype: np.dtype[Any]) -> DType | None:
        return _from_numpy(dtype)

    @property
    def numpy(self) -> np.dtype[Any]:
        return numpy_dtype(_FORMATS[self].numpy_name)

    @property
    def bytes(self) -> int:
        """What an element takes in memory. An `f4e2m1` has a byte to itself, as in NumPy."""
        return _FORMATS[self].bytes

    @property
    def is_float(self) -> _Bool:
        return "float" in _FORMATS[self].numpy_name

    @property
    def is_integer(self) -> _Bool:
        return "int" in _FORMATS[self].numpy_name

    @property
    def is_storage_only(self) -> _Bool:
        """Whether it can only be moved and cast."""
        return self in (DType.f8e8m0, DType.f4e2m1)

    @property
    def compute(self) -> DType:
        """The dtype that arithmetic on this one is done in: f32 for the narrow floats."""
        return DType.f32 if self.is_float and self.bytes < 4 else self

    @property
    def limits(self) -> tuple[float, float]:
        """The lowest and the highest value that arithmetic on it can give."""
        if self.is_integer:
            count = 256**self.bytes
            return (0, count - 1) if self is DType.u8 else (-count // 2, count // 2 - 1)
        return (-np.inf, np.inf) if self.is_float else (False, True)


_Bool = bool  # inside the class, `bool` is a member


class _Format(NamedTuple):
    numpy_name: str
    bytes: int


_FORMATS = {
    DType.f64: _Format("float64", 8),
    DType.f32: _Format("float32", 4),
    DType.f16: _Format("float16", 2),
    DType.bf16: _Format("bfloat16", 2),
    DType.fp8e4m3: _Format("float8_e4m3fn", 1),
    DType.f8e8m0: _Format("float8_e8m0fnu", 1),
    DType.f4e2m1: _Format("float4_e2m1fn", 1),
    DType.i8: _Format("int8", 1),
    DType.u8: _Format("uint8", 1),
    DType.i32: _Format("int32", 4),
    DType.i64: _Format("int64", 8),
    DType.bool: _Format("bool", 1),
}
_BY_NUMPY_NAME = {name: dtype for dtype, (name, _) in _FORMATS.items()}


@cache
def _from_numpy(dtype: np.dtype[Any]) -> DType | None:
    found = _BY_NUMPY_NAME.get(dtype.name)
    return found if found and found.numpy == dtype else None
