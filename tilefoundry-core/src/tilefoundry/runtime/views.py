"""Where a tensor's elements lie, in host memory or in a device's, and the rules about that which all calls share."""

from __future__ import annotations

import math
from types import SimpleNamespace
from typing import Any, TypeAlias

import attrs
import numpy as np

from tilefoundry.utils.arrays import Array
from tilefoundry.utils.errors import ArgumentError


@attrs.define(eq=False)
class DeviceArray:
    """Elements at an address that the host cannot read. `owner` keeps them alive.

    `steps` are the strides in bytes, or None if the elements are dense and in row-major order.
    """

    address: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    steps: tuple[int, ...] | None = None
    owner: Any = attrs.field(default=None, repr=False)
    writeable: bool = True

    @classmethod
    def strided(
        cls,
        address: int,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        strides: tuple[int, ...] | None,
        owner: Any,
        writeable: bool,
    ) -> DeviceArray:
        """From strides in bytes, which may well be those of a dense array."""
        dense = dense_strides(shape, dtype.itemsize)
        axes = zip(shape, strides or dense, dense, strict=True)
        is_dense = 0 in shape or all(size == 1 or given == wanted for size, given, wanted in axes)
        return cls(address, shape, dtype, None if is_dense else strides, owner, writeable)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def strides(self) -> tuple[int, ...]:
        return self.steps or dense_strides(self.shape, self.dtype.itemsize)

    def bounds(self) -> tuple[int, int]:
        """The address of its lowest byte, and the one after its highest."""
        if self.steps is None or not self.size:
            return self.address, self.address + self.nbytes
        reaches = [(size - 1) * stride for size, stride in zip(self.shape, self.steps, strict=True)]
        low, high = sum(min(each, 0) for each in reaches), sum(max(each, 0) for each in reaches)
        return self.address + low, self.address + high + self.dtype.itemsize


View: TypeAlias = "Array | DeviceArray"


def dense_strides(shape: tuple[int, ...], itemsize: int) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) * itemsize for axis in range(len(shape)))


def flat_part(view: View, start: int, size: int, dtype: np.dtype[Any]) -> View:
    """`size` elements of `dtype`, from byte `start` of a flat, dense view."""
    if isinstance(view, DeviceArray):
        return DeviceArray(view.address + start, (size,), dtype, None, view.owner)
    return view.view(np.uint8)[start : start + size * dtype.itemsize].view(dtype)


def may_overlap(a: View, b: View) -> bool:
    """Whether their ranges of addresses meet."""
    if not isinstance(a, DeviceArray):
        return not isinstance(b, DeviceArray) and np.may_share_memory(a, b)
    if not isinstance(b, DeviceArray):
        return False
    (a_low, a_high), (b_low, b_high) = a.bounds(), b.bounds()
    return max(a_low, b_low) < min(a_high, b_high)


def overlap(a: View, b: View) -> bool:
    """Whether they have a byte in common."""
    return may_overlap(a, b) and np.shares_memory(_geometry(a), _geometry(b))


def start_together(a: View, b: View) -> bool:
    return a is b or _address(a) == _address(b)


def check_destination(view: View, value: Any, what: str) -> None:
    """Refuse a `value`, seen as `view`, that cannot hold a result. `what` begins the message."""
    is_device = isinstance(view, DeviceArray)
    writeable = view.writeable if isinstance(view, DeviceArray) else view.flags.writeable
    if not writeable or (not is_device and isinstance(value, np.generic | int | float)):
        raise ArgumentError(f"{what} is read-only", fix="pass an array that can be written to")
    strides = view.steps or () if isinstance(view, DeviceArray) else view.strides
    if 0 in strides and view.size and any(s == 0 and n > 1 for s, n in zip(strides, view.shape, strict=True)):
        raise ArgumentError(f"{what} is a broadcast view, whose elements share memory", fix="pass a dense array")


def _address(view: View) -> int:
    return view.address if isinstance(view, DeviceArray) else view.ctypes.data


def _geometry(view: View) -> Array:
    """An array that NumPy can compare with another. Its elements may be on a device, so they must never be read."""
    if not isinstance(view, DeviceArray):
        return view
    layout = {"shape": view.shape, "strides": view.strides, "typestr": f"|V{view.dtype.itemsize}"}
    return np.asarray(SimpleNamespace(__array_interface__={"version": 3, "data": (view.address, True), **layout}))
