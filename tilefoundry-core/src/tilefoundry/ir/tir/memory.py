"""Buffers, and the strided views of them that statements work on."""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from tilefoundry.ir.structured.scalar import Load
from tilefoundry.ir.types.dim import Dim
from tilefoundry.ir.types.dtype import DType
from tilefoundry.ir.types.storage import StorageKind
from tilefoundry.utils.interning import Interned


@attrs.frozen(eq=False, repr=False)
class Buffer(metaclass=Interned):
    """A flat array, known by its name within one function. `buffer[offset]` is an element."""

    name: str
    dtype: DType
    storage: StorageKind

    def __repr__(self) -> str:
        return self.name

    def __getitem__(self, offset: Dim) -> Load:
        return Load(self, (offset,))


@attrs.frozen
class Tile:
    """The elements of `buffer` at `offset + sum(index * stride)`. A stride of 0 broadcasts.

    An edge tile is shortened, so a size may be known only at run time. Only the depth of an Mma may be 0.
    """

    buffer: Buffer
    offset: Dim
    shape: tuple[Dim, ...] = ()
    strides: tuple[Dim, ...] = ()

    @property
    def dtype(self) -> DType:
        return self.buffer.dtype

    def window(self, axis: int, start: Dim, size: Dim) -> Tile:
        """The part that has `size` positions from `start` on one axis."""
        shape = (*self.shape[:axis], size, *self.shape[axis + 1 :])
        return Tile(self.buffer, self.offset + start * self.strides[axis], shape, self.strides)

    def permuted(self, axes: Sequence[int]) -> Tile:
        """The tile with only these axes, in this order."""
        shape, strides = (tuple(part[axis] for axis in axes) for part in (self.shape, self.strides))
        return Tile(self.buffer, self.offset, shape, strides)


@attrs.frozen
class Ramp:
    """A tile in no memory, whose elements are the integers `offset + sum(index * stride)` themselves."""

    dtype: DType
    offset: Dim
    shape: tuple[Dim, ...]
    strides: tuple[Dim, ...]
