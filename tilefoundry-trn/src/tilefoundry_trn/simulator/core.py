"""The state of one NeuronCore while it runs a kernel."""

from __future__ import annotations

from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple

from tilefoundry_trn.simulator.capacity import capacities
from tilefoundry_trn.simulator.dtypes import Array, DType
from tilefoundry_trn.simulator.enums import PSUM, SBUF, MemoryRegion
from tilefoundry_trn.simulator.errors import SimulatorError, calling_site
from tilefoundry_trn.simulator.layout import Shape, row_major
from tilefoundry_trn.simulator.memory import Address, Allocation, Placements, Storage
from tilefoundry_trn.simulator.tensor import MAX_VIEW_RANK, NkiTensor
from tilefoundry_trn.simulator.trace import Trace
from tilefoundry_trn.simulator.values import integers

if TYPE_CHECKING:
    from tilefoundry_trn.simulator.launch import Launch

RUNNING: ContextVar[Core | None] = ContextVar("nki core", default=None)
_PSUM_WORD = 4  # bytes; a tile there starts on one, whatever its dtype


def running_core() -> Core:
    core = RUNNING.get()
    if core is None:
        raise SimulatorError(
            "this can be called only while a kernel runs",
            fix="decorate the kernel with @nki.jit",
            span=calling_site().span,
        )
    return core


class Accumulators(NamedTuple):
    """The registers, one for each partition, in which an engine reduces across instructions."""

    values: Array
    are_written: Array


class Core:
    def __init__(self, launch: Launch, index: int) -> None:
        self.launch = launch
        self.machine = launch.machine
        self.index = index
        self.trace = Trace()
        self.accumulators: dict[str, Accumulators] = {}  # by engine
        self._capacities = capacities(self.machine)
        self._placements = {SBUF: Placements(), PSUM: Placements()}

    def allocate(self, shape: Shape, dtype: DType, buffer: MemoryRegion, name: str, address: Any) -> NkiTensor:
        layout, site = row_major(shape), calling_site()
        if buffer is not SBUF and buffer is not PSUM:
            if address is not None:
                raise SimulatorError("only a tile in SBUF or PSUM has an address", fix="leave it out")
            allocation = Allocation(buffer, 1, layout.size * dtype.itemsize, name, site)
            if allocation.nbytes > self.machine["memory.bytes"]:
                raise SimulatorError(f"{allocation.nbytes} bytes are more than the HBM holds", fix="allocate less")
            tensor = NkiTensor(Storage(allocation), dtype, layout)
            return self.launch.share(self.index, tensor) if buffer is MemoryRegion.shared_hbm else tensor
        row_bytes = layout.free * dtype.itemsize
        given = None if address is None else integers(address, "address")
        self._check_tile(shape, row_bytes, buffer)
        place = None if given is None else self._checked_address(given, shape[0], row_bytes, buffer, dtype)
        storage = Storage(Allocation(buffer, shape[0], row_bytes, name, site, place))
        if place is not None:
            self._placements[buffer].add(storage)
        return NkiTensor(storage, dtype, layout)

    def _check_tile(self, shape: Shape, row_bytes: int, buffer: MemoryRegion) -> None:
        if not 2 <= len(shape) <= MAX_VIEW_RANK:
            raise SimulatorError(
                f"a tile has 2 to {MAX_VIEW_RANK} axes, and this has the shape {shape}",
                fix="give it a partition axis and then its free axes",
            )
        if shape[0] > self.machine.partitions:
            raise SimulatorError(
                f"a tile has at most {self.machine.partitions} partitions, and this has {shape[0]}",
                fix="loop over axis 0, or move a part of it to a free axis",
            )
        if row_bytes > self._capacities[buffer]:
            raise SimulatorError(
                f"this tile needs {row_bytes} bytes in each partition, "
                f"and the capacity of {buffer.name.upper()} is {self._capacities[buffer]}",
                fix="use smaller tiles",
            )

    def _checked_address(
        self, address: Shape, rows: int, row_bytes: int, buffer: MemoryRegion, dtype: DType
    ) -> Address:
        if len(address) != 2:
            raise SimulatorError(f"{address} is not an address", fix="write address=(partition, byte offset)")
        top, left = address
        if min(address) < 0 or top + rows > self.machine.partitions or left + row_bytes > self._capacities[buffer]:
            raise SimulatorError(
                f"{rows} partitions of {row_bytes} bytes at the address {address} are outside {buffer.name.upper()}, "
                f"which has {self.machine.partitions} of {self._capacities[buffer]}",
                fix="lower the address, or leave it to the compiler",
            )
        unit = _PSUM_WORD if buffer is PSUM else dtype.itemsize
        if left % unit:
            raise SimulatorError(f"the byte offset {left} is misaligned", fix=f"use a multiple of {unit}")
        return Address(top, left)
