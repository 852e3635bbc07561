"""What every instruction does: check its operands against its engine, read and write them, and leave a trace."""

from __future__ import annotations

from typing import Any

import numpy as np

from tilefoundry_trn.simulator import dtypes
from tilefoundry_trn.simulator.core import running_core
from tilefoundry_trn.simulator.dtypes import Array, DType, from_float32
from tilefoundry_trn.simulator.enums import PSUM
from tilefoundry_trn.simulator.errors import IndexOutOfRange, SimulatorError, calling_site
from tilefoundry_trn.simulator.isa.checks import check_dtype, check_size, tensor
from tilefoundry_trn.simulator.memory import Region
from tilefoundry_trn.simulator.tensor import NkiTensor
from tilefoundry_trn.simulator.trace import Step
from tilefoundry_trn.simulator.values import VirtualRegister, is_constant, is_integer


class Issue:
    """One instruction on its way through an engine."""

    __slots__ = ("core", "machine", "position", "step")

    def __init__(self, instruction: str, engine: str, *details: str) -> None:
        self.core = running_core()
        self.machine = self.core.machine
        self.step = Step(instruction, engine, calling_site(), details)
        self.position = len(self.core.trace.steps)
        self.core.trace.steps.append(self.step)

    def require_v3(self, feature: str) -> None:
        if self.machine.version < 3:
            raise SimulatorError(f"{feature} needs NeuronCore v3", fix="simulate trn2, or do without it")

    def operand(self, value: Any, role: str, *, like: NkiTensor | None = None) -> NkiTensor:
        """A tile that a compute engine can reach, and as large as `like`."""
        tile, engine = tensor(value, role), self.step.engine
        if not tile.on_chip:
            raise SimulatorError(
                f"{role} is in HBM, which the {engine} engine cannot reach", fix="move it with nisa.dma_copy"
            )
        if engine == "gpsimd" and tile.buffer is PSUM:
            raise SimulatorError(
                f"{role} is in PSUM, which the gpsimd engine cannot reach", fix="go through SBUF with tensor_copy"
            )
        if like is not None:
            check_size(tile, role, like.shape[0], like.layout.free)
        if tile.indirection:
            tile = self.resolved(tile, role)
        self.check_start(tile, role, tile.shape[0])
        self._check_pattern(tile, role)
        return tile

    def check_start(self, tile: NkiTensor, role: str, count: int) -> None:
        """Whether an engine that works on `count` partitions can start where `tile` does."""
        partitions = tile.region.partitions
        if partitions.step != 1:
            raise SimulatorError(f"the partitions of {role} must be consecutive", fix="pack them with a DMA first")
        unit = self.machine["quadrant_partitions"]
        while unit < count:
            unit *= 2
        if partitions.start % unit:
            starts = ", ".join(map(str, range(0, self.machine.partitions, unit)))
            raise SimulatorError(
                f"{role} starts at partition {partitions.start}; one of {count} partitions may start at {starts}",
                fix="move it there with nisa.dma_copy",
            )

    def _check_pattern(self, tile: NkiTensor, role: str) -> None:
        layout, machine = tile.layout, self.machine
        most = machine["psum.max_free_elements" if tile.buffer is PSUM else "sbuf.max_free_elements"]
        if layout.longest_axis > machine["pattern.max_count"]:
            found = f"has an axis of {layout.longest_axis} elements, and the limit is {machine['pattern.max_count']}"
        elif layout.longest_stride > machine["pattern.max_stride"]:
            found = f"has the strides {layout.strides[1:]}, and the limit is {machine['pattern.max_stride']}"
        elif layout.free > most and self.step.engine != "gpsimd":
            found = f"has {layout.free} elements in each partition; the limit in {tile.buffer.name.upper()} is {most}"
        else:
            return
        raise SimulatorError(f"{role} {found}", fix="split the instruction into several")

    def indices(self, source: NkiTensor | VirtualRegister) -> Array:
        """The values of a dynamic offset, column by column."""
        if isinstance(source, VirtualRegister):
            return np.array([source.read()])
        if source.indirection:
            source = self.resolved(source, "the index")
        region = self._use(source)
        self.step.index_reads += (region,)
        return source.storage.read(region, "the index").reshape(source.shape[0], -1).T.astype(np.int64).ravel()

    def resolved(self, view: NkiTensor, role: str) -> NkiTensor:
        """Where a view with a scalar offset is at this moment."""
        assert view.indirection is not None
        index, limit = int(self.indices(view.indirection.source)[0]), view.indirection.limit
        offset = view.offset + index * view.indirection.stride
        row = view.storage.allocation.row_bytes // view.dtype.itemsize
        leaves_partition = view.on_chip and offset // row != view.offset // row
        if index < 0 or (limit is not None and index >= limit) or leaves_partition or not view.fits(offset):
            raise out_of_range(view, role, index)
        return NkiTensor(view.storage, view.dtype, view.layout, offset)

    def read(self, tile: NkiTensor, role: str, where: Any = ...) -> Array:
        """In the tile's own shape and dtype. The result may be the tile's memory."""
        region = self._use(tile)
        self.step.reads.append(region)
        return tile.storage.read(region, role, where)

    def floats(self, tile: NkiTensor, role: str) -> Array:
        """As (partitions, elements) of float32."""
        return self.read(tile, role).astype(np.float32, copy=False).reshape(tile.shape[0], -1)

    def bits(self, tile: NkiTensor, role: str) -> Array:
        """As (partitions, elements) of uint32, extended with zeros."""
        check_dtype(tile, f"{role} of a bitwise operator", *dtypes.INTEGERS)
        return self.read(tile, role).view(tile.dtype.bits).astype(np.uint32).reshape(tile.shape[0], -1)

    def column(self, value: Any, role: str, like: NkiTensor) -> NkiTensor:
        """A tile with one element for each partition of `like`."""
        tile = self.operand(value, role)
        check_size(tile, role, like.shape[0], 1)
        return tile

    def per_partition(self, value: Any, role: str, like: NkiTensor, *allowed: DType) -> Any:
        """A constant, or a column whose dtype is one of `allowed`, as float32."""
        if is_constant(value):
            return np.float32(value)
        if not isinstance(value, NkiTensor):
            raise SimulatorError(f"{role} cannot be {value!r}", fix="give a number, or a tile of shape (partitions, 1)")
        tile = self.column(value, role, like)
        if allowed:
            check_dtype(tile, role, *allowed)
        return self.floats(tile, role)

    def bits_per_partition(self, value: Any, role: str, like: NkiTensor) -> Any:
        if is_integer(value) and -(1 << 31) <= value < 1 << 32:
            return np.uint32(int(value) & 0xFFFF_FFFF)
        if not isinstance(value, NkiTensor):
            raise SimulatorError(f"{role} of a bitwise operator cannot be {value!r}", fix="give a 32-bit integer")
        return self.bits(self.column(value, role, like), role)

    def write(self, tile: NkiTensor, values: Array, where: Any = ...) -> None:
        """`values` are of the tile's dtype. With `where`, an index, they are only those that it picks."""
        region, storage = self._use(tile), tile.storage
        self.step.writes.append(region)
        if where is ... and values.ndim:
            values = values.reshape(tile.shape)
        storage.write(region, values, self.step.site, where)
        if storage.summed is None:
            return
        if self.step.engine == "tensor":
            storage.summed.add(region, where)
        else:
            storage.summed.discard(region, where)

    def write_floats(self, tile: NkiTensor, values: Array) -> None:
        self.write(tile, from_float32(values, tile.dtype))

    def write_bits(self, tile: NkiTensor, values: Array) -> None:
        """The low bits of any integers."""
        check_dtype(tile, "dst of a bitwise operator", *dtypes.INTEGERS)
        self.write(tile, values.astype(tile.dtype.bits).view(tile.dtype.numpy))

    def _use(self, tile: NkiTensor) -> Region:
        """Make the tile live up to this instruction."""
        allocation = tile.storage.allocation
        if allocation.first < 0 and allocation.on_chip:
            allocation.first = self.position
            self.core.trace.tiles.append(allocation)
        allocation.last = self.position
        return tile.region


def out_of_range(view: NkiTensor, role: str, index: int) -> IndexOutOfRange:
    assert view.indirection is not None
    limit = "" if view.indirection.limit is None else f", whose axis has {view.indirection.limit} elements"
    return IndexOutOfRange(
        f"the dynamic index {index} of {role} is out of range for {view.storage.allocation}{limit}",
        fix="clamp the indices, or let a DMA pass over them with oob_mode=nisa.oob_mode.skip",
    )
