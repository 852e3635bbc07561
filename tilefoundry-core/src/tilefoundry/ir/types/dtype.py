"""Element types."""

from __future__ import annotations

import enum
from typing import Any

import numpy as np

from tilefoundry.utils.arrays import bfloat16, is_bfloat16
from tilefoundry.utils.errors import ProgramError, suggest


class DType(enum.Enum):
    """The element type of a tensor."""

    f64 = "f64"
    f32 = "f32"
    f16 = "f16"
    bf16 = "bf16"
    i8 = "i8"
    u8 = "u8"
    i32 = "i32"
    i64 = "i64"
    bool = "bool"

    def __str__(self) -> str:
        return self.name

    @classmethod
    def from_name(cls, name: str | DType) -> DType:
        if isinstance(name, DType):
            return name
        if not isinstance(name, str) or name not in cls.__members__:
            spelled = {str(dtype.numpy): dtype.name for dtype in cls}.get(getattr(name, "__name__", str(name)))
            fix = f"write {spelled!r}" if spelled else suggest(str(name), cls.__members__)
            raise ProgramError(f"unknown dtype {name!r}", fix=fix)
        return cls[name]

    @classmethod
    def from_numpy(cls, dtype: np.dtype[Any]) -> DType | None:
        return DType.bf16 if is_bfloat16(dtype) else _FROM_NUMPY.get(dtype)

    @property
    def numpy(self) -> np.dtype[Any]:
        return bfloat16() if self is DType.bf16 else _TO_NUMPY[self]

    @property
    def bytes(self) -> int:
        return 2 if self is DType.bf16 else self.numpy.itemsize

    @property
    def is_float(self) -> _Bool:
        return self in (DType.f64, DType.f32, DType.f16, DType.bf16)

    @property
    def is_integer(self) -> _Bool:
        return not self.is_float and self is not DType.bool

    @property
    def compute(self) -> DType:
        """The dtype that arithmetic on this one is done in: f32 for the narrow floats."""
        return DType.f32 if self.is_float and self.bytes < 4 else self

    @property
    def limits(self) -> tuple[float, float]:
        """The lowest and the highest value."""
        if self.is_integer:
            return int(np.iinfo(self.numpy).min), int(np.iinfo(self.numpy).max)
        return (-np.inf, np.inf) if self.is_float else (False, True)


_Bool = bool  # inside the class, `bool` is a member

_TO_NUMPY: dict[DType, np.dtype[Any]] = {
    DType.f64: np.dtype(np.float64),
    DType.f32: np.dtype(np.float32),
    DType.f16: np.dtype(np.float16),
    DType.i8: np.dtype(np.int8),
    DType.u8: np.dtype(np.uint8),
    DType.i32: np.dtype(np.int32),
    DType.i64: np.dtype(np.int64),
    DType.bool: np.dtype(np.bool_),
}
_FROM_NUMPY = {numpy: dtype for dtype, numpy in _TO_NUMPY.items()}
