"""Allocations, their bytes, and which of those hold a value."""

from __future__ import annotations

import weakref
from typing import Any, NamedTuple

import numpy as np

from tilefoundry_trn.simulator.dtypes import Array, DType
from tilefoundry_trn.simulator.enums import PSUM, SBUF, MemoryRegion
from tilefoundry_trn.simulator.errors import SimulatorError, Site
from tilefoundry_trn.simulator.layout import Layout


class Address(NamedTuple):
    """Where a tile that is placed by hand starts."""

    partition: int
    byte: int


class Allocation:
    """All that is known of a tensor but its values, so that a trace can keep it and let the values go.

    `first` and `last` are the positions in the trace between which it is live.
    """

    __slots__ = ("address", "buffer", "first", "last", "name", "nbytes", "on_chip", "row_bytes", "rows", "site")

    def __init__(
        self,
        buffer: MemoryRegion,
        rows: int,
        row_bytes: int,
        name: str,
        site: Site | None,
        address: Address | None = None,
    ) -> None:
        self.buffer = buffer
        self.on_chip = buffer is SBUF or buffer is PSUM
        self.rows = rows
        self.row_bytes = row_bytes
        self.nbytes = rows * row_bytes
        self.name = name
        self.site = site
        self.address = address
        self.first = self.last = -1

    def __str__(self) -> str:
        if self.site is None:
            return f"the argument {self.name}"
        name = f" {self.name!r}" if self.name else ""
        return f"the {self.buffer.name} tensor{name} of line {self.site.line}"


class Region(NamedTuple):
    """The elements of an allocation that an instruction touches."""

    allocation: Allocation
    dtype: DType
    layout: Layout
    offset: int

    def over(self, memory: Array, dtype: np.dtype[Any]) -> Array:
        """Those elements, in any array that has a byte for each of the allocation's."""
        size = dtype.itemsize
        strides = [stride * size for stride in self.layout.strides]
        return np.ndarray(self.layout.shape, dtype, memory.data, self.offset * size, strides)

    @property
    def is_whole(self) -> bool:
        return self.layout.dense and self.layout.size * self.dtype.itemsize == self.allocation.nbytes

    @property
    def partitions(self) -> range:
        """On chip. These and `columns` count from the tile's own start, unless it was placed by hand."""
        allocation, size, count = self.allocation, self.dtype.itemsize, self.layout.shape[0]
        start = self.offset * size // allocation.row_bytes + (allocation.address.partition if allocation.address else 0)
        step = self.layout.strides[0] * size // allocation.row_bytes if count > 1 else 1
        return range(start, start + (count - 1) * step + 1, step)

    @property
    def columns(self) -> range:
        """The bytes of each partition, from the first that it touches to the last."""
        allocation, size = self.allocation, self.dtype.itemsize
        start = self.offset * size % allocation.row_bytes + (allocation.address.byte if allocation.address else 0)
        return range(start + self.layout.free_low * size, start + self.layout.free_high * size)

    def footprint(self) -> Array:
        """Which of `columns` it touches."""
        layout, size = self.layout, self.dtype.itemsize
        touched = np.zeros((layout.free_high - layout.free_low) * size, np.bool_)
        strides = [stride * size for stride in layout.strides[1:]]
        own: Array = np.ndarray(
            (*layout.shape[1:], size), np.bool_, touched.data, -layout.free_low * size, (*strides, 1)
        )
        own[...] = True
        return touched


_ALL_SET = {1: 0xFF, 2: 0xFFFF, 4: 0xFFFF_FFFF}  # an element of a mask, by its bytes


class Coverage:
    """A set of an allocation's bytes. Most are all or nothing, and then need no mask.

    `where`, if given, is a NumPy index that picks some of a region's elements.
    """

    __slots__ = ("_added", "_mask", "_nbytes", "complete")

    def __init__(self, nbytes: int, complete: bool = False) -> None:
        self._nbytes = nbytes
        self._mask: Array | None = None
        self._added = 0
        self.complete = complete

    @property
    def is_empty(self) -> bool:
        return self._mask is None and not self.complete

    def holds(self, region: Region, where: Any = ...) -> bool:
        return self.complete or bool(self.within(region, where).all())

    def within(self, region: Region, where: Any = ...) -> Array:
        """For each element of a region, whether all of its bytes are in the set."""
        if self._mask is None:
            return np.asarray(np.broadcast_to(self.complete, region.layout.shape)[where])
        return np.asarray(region.over(self._mask, region.dtype.bits)[where] == _ALL_SET[region.dtype.itemsize])

    def add(self, region: Region, where: Any = ...) -> None:
        if self.complete:
            return
        if where is ... and region.is_whole:
            self.complete, self._mask = True, None
            return
        if self._mask is None:
            self._mask = np.zeros(self._nbytes, np.uint8)
        region.over(self._mask, region.dtype.bits)[where] = _ALL_SET[region.dtype.itemsize]
        # Looking at the whole mask only this often keeps the cost in proportion to what is written.
        self._added += region.layout.size * region.dtype.itemsize
        if self._added >= self._nbytes:
            self._added = 0
            if self._mask.all():
                self.complete, self._mask = True, None

    def discard(self, region: Region, where: Any = ...) -> None:
        if where is ... and region.is_whole:
            self.clear()
        elif not self.is_empty:
            region.over(self.mask(), region.dtype.bits)[where] = 0

    def clear(self) -> None:
        self.complete, self._mask, self._added = False, None, 0

    def mask(self) -> Array:
        """The mask, for a caller that is about to take bytes out."""
        if self._mask is None:
            self._mask = np.full(self._nbytes, 0xFF if self.complete else 0, np.uint8)
            self.complete = False
        return self._mask


class Storage:
    """An allocation's bytes. `summed` is those that a matmul has started, which exists only in PSUM.

    Tiles that are placed on top of each other are `rivals`. Each keeps its own bytes, and loses the right to read them
    when another is written there.
    """

    __slots__ = ("__weakref__", "allocation", "data", "modified", "overwriter", "rivals", "summed", "written")

    def __init__(self, allocation: Allocation, data: Array | None = None) -> None:
        self.allocation = allocation
        self.data = np.empty(allocation.nbytes, np.uint8) if data is None else data
        self.written = Coverage(allocation.nbytes, complete=data is not None)
        self.summed = Coverage(allocation.nbytes) if allocation.buffer is PSUM else None
        self.modified = False
        self.rivals: list[weakref.ref[Storage]] = []
        self.overwriter: tuple[Allocation, Site] | None = None

    def read(self, region: Region, role: str, where: Any = ...) -> Array:
        if not self.written.holds(region, where):
            raise self._unreadable(region, role, where)
        values = region.over(self.data, region.dtype.numpy)
        return values if where is ... else values[where]

    def write(self, region: Region, values: Array, site: Site, where: Any = ...) -> None:
        if not self.modified:
            if not self.data.flags.writeable:
                raise SimulatorError(f"{self.allocation} is a read-only array", fix="pass one that can be written")
            self.modified = True
        region.over(self.data, region.dtype.numpy)[where] = values
        self.written.add(region, where)
        if self.rivals:
            self.rivals = [each for each in self.rivals if each() is not None]
            for each in self.rivals:
                if (rival := each()) is not None and not rival.written.is_empty:
                    rival._lose(region, site)

    def _lose(self, region: Region, site: Site) -> None:
        """Forget the bytes that a rival has written."""
        own = self.allocation
        assert own.address is not None
        top, left = own.address
        partitions, columns = region.partitions, region.columns
        first_row = partitions.start - top if partitions.start >= top else (partitions.start - top) % partitions.step
        rows = range(first_row, min(partitions.stop - top, own.rows), partitions.step)
        start, stop = max(columns.start, left), min(columns.stop, left + own.row_bytes)
        if not rows or start >= stop:
            return
        self.overwriter = region.allocation, site
        dense = region.layout.free_dense
        for coverage in (self.written, self.summed):
            if coverage is None or coverage.is_empty:
                continue
            if dense and len(rows) == own.rows and stop - start == own.row_bytes:
                coverage.clear()
                continue
            lost = slice(None) if dense else region.footprint()[start - columns.start : stop - columns.start]
            mask = coverage.mask().reshape(own.rows, own.row_bytes)
            mask[rows.start : rows.stop : rows.step, start - left : stop - left][:, lost] = 0

    def _unreadable(self, region: Region, role: str, where: Any) -> SimulatorError:
        missing = np.zeros(region.layout.shape, np.bool_)
        missing[where] = ~self.written.within(region, where)
        first = [int(each) for each in np.unravel_index(missing.argmax(), missing.shape)]
        found = f"{np.count_nonzero(missing)} of the {missing.size} elements of {role}, from {first},"
        if self.overwriter:
            other, site = self.overwriter
            return SimulatorError(
                f"{found} were overwritten or never written: {self.allocation} shares its address with {other}, "
                f"which line {site.line} wrote",
                fix="give tiles that are live together addresses that do not overlap",
            )
        return SimulatorError(
            f"{found} are unwritten memory of {self.allocation}",
            fix="write them first, or slice off the part that is not written",
        )


class _Placed(NamedTuple):
    """A tile's partitions and its bytes in each, as half-open ranges."""

    top: int
    bottom: int
    left: int
    right: int
    storage: weakref.ref[Storage]

    def overlaps(self, other: _Placed) -> bool:
        shares_bytes = self.left < other.right and other.left < self.right
        return shares_bytes and self.top < other.bottom and other.top < self.bottom


class Placements:
    """The tiles that were placed by hand in one memory, for as long as the kernel can still name them."""

    def __init__(self) -> None:
        self._tiles: list[_Placed] = []

    def add(self, storage: Storage) -> None:
        own = storage.allocation
        assert own.address is not None
        top, left = own.address
        new = _Placed(top, top + own.rows, left, left + own.row_bytes, weakref.ref(storage))
        self._tiles = [each for each in self._tiles if each.storage() is not None]
        for other in filter(new.overlaps, self._tiles):
            if (rival := other.storage()) is not None:
                storage.rivals.append(other.storage)
                rival.rivals.append(new.storage)
        self._tiles.append(new)
