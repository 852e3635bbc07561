from __future__ import annotations

import operator
import struct
from collections.abc import Iterable
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from tilefoundry_cuda.emulator.errors import EmulationError

_LAYOUT = struct.Struct("<8sQ5Q5Q5I4B8x")  # `tensor_map` in runtime/tma.c, padded to the driver's 128 bytes
_MOST_AXES = 5


def _integers(values: Iterable[int]) -> tuple[int, ...]:
    return tuple(map(operator.index, values))


@attrs.frozen(eq=False)
class TensorMap:
    """A TMA descriptor of an array. `box` is in the array's axis order, and `swizzle` is in bytes."""

    array: NDArray[Any]
    box: tuple[int, ...] = attrs.field(converter=_integers)
    swizzle: int = 0

    def __attrs_post_init__(self) -> None:
        if problem := self._array_problem() or self._box_problem():
            raise EmulationError(f"invalid tensor map: {problem}", "tensor-map")

    def _array_problem(self) -> str | None:
        array = self.array
        if not isinstance(array, np.ndarray):
            return f"it needs a NumPy array, not {type(array).__name__}"
        if not 1 <= array.ndim <= _MOST_AXES:
            return f"the rank must be 1 to {_MOST_AXES}, not {array.ndim}"
        if array.itemsize not in (1, 2, 4, 8):
            return f"an element must have 1, 2, 4 or 8 bytes, not {array.itemsize}"
        if not all(1 <= extent <= 2**32 for extent in array.shape):
            return f"each extent must be 1 to 2**32, but the shape is {array.shape}"
        if array.shape[-1] > 1 and array.strides[-1] != array.itemsize:
            return f"the last axis must be contiguous, but its stride is {array.strides[-1]} bytes"
        if array.ctypes.data % 16:
            return "the array's address must be a multiple of 16"
        # NumPy gives an axis of one element any stride that it likes, and a copy never uses it.
        used = [stride for extent, stride in zip(array.shape[:-1], array.strides[:-1], strict=True) if extent > 1]
        if any(stride % 16 or not 0 <= stride < 2**40 for stride in used):
            return f"strides must be multiples of 16 bytes from 0 to 2**40, but they are {array.strides[:-1]}"
        return None

    def _box_problem(self) -> str | None:
        if len(self.box) != self.array.ndim:
            return f"the box {self.box} must have the array's rank, {self.array.ndim}"
        if not all(1 <= extent <= 256 for extent in self.box):
            return f"each extent of the box must be 1 to 256, but it is {self.box}"
        row = self.box[-1] * self.array.itemsize
        if row % 16:
            return f"a row of the box must be a multiple of 16 bytes, not {row}"
        if self.swizzle not in (0, 32, 64, 128):
            return f"the swizzle must be 0, 32, 64 or 128 bytes, not {self.swizzle}"
        if self.swizzle and row > self.swizzle:
            return f"a row of the box has {row} bytes, which is more than the swizzle's {self.swizzle}"
        if self.swizzle and row < self.swizzle:
            return f"the emulator does not model rows ({row} bytes) that are narrower than the swizzle ({self.swizzle})"
        return None

    def __bytes__(self) -> bytes:
        array = self.array
        padding = (0,) * (_MOST_AXES - array.ndim)
        strides = tuple(max(stride, 0) for stride in array.strides)
        axes = [value for values in (array.shape, strides, self.box) for value in (*values[::-1], *padding)]
        flags = (array.ndim, array.itemsize, self.swizzle, array.flags.writeable)
        return _LAYOUT.pack(b"TENSRMAP", array.ctypes.data, *axes, *flags)
