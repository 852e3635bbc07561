"""When each instruction of a trace runs: as soon as its engine, its operands and its memory allow."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Hashable, Iterator

import numpy as np

from tilefoundry_trn.simulator.capacity import capacities, extent, union_length
from tilefoundry_trn.simulator.costs import duration_ns
from tilefoundry_trn.simulator.enums import PSUM, SBUF
from tilefoundry_trn.simulator.machine import Machine
from tilefoundry_trn.simulator.memory import Allocation, Region
from tilefoundry_trn.simulator.trace import Step, Trace

_PAGE_BYTES = 2048  # Only a speed-up: a new area is compared with those that share a page.


def _address_space(allocation: Allocation) -> Hashable:
    return allocation.buffer if allocation.address else allocation


class _Area:
    """A set of on-chip bytes, and when it was last read and written. `overlapping` includes itself.

    `partitions` has a bit for each partition, and `columns` one for each byte from `start`.
    """

    def __init__(self, region: Region) -> None:
        self.partitions = sum(1 << row for row in region.partitions)
        self.start = region.columns.start
        self.columns = int.from_bytes(np.packbits(region.footprint(), bitorder="little").tobytes(), "little")
        self.overlapping = {self}
        self.read_until = self.written_until = 0.0

    def overlaps(self, other: _Area) -> bool:
        low, high = (self, other) if self.start <= other.start else (other, self)
        return bool(self.partitions & other.partitions and (low.columns >> (high.start - low.start)) & high.columns)


class _Areas:
    def __init__(self) -> None:
        self._known: dict[Hashable, _Area] = {}
        self._pages: dict[Hashable, list[_Area]] = defaultdict(list)

    def of(self, regions: list[Region]) -> list[_Area]:
        """HBM needs none, since the DMAs that reach it run in order."""
        return [self._area(region) for region in regions if region.allocation.on_chip]

    def _area(self, region: Region) -> _Area:
        space, columns = _address_space(region.allocation), region.columns
        key = space, region.partitions, columns, region.layout.runs, region.dtype.itemsize
        if key not in self._known:
            area = self._known[key] = _Area(region)
            pages = [self._pages[space, n] for n in range(columns[0] // _PAGE_BYTES, columns[-1] // _PAGE_BYTES + 1)]
            for other in {other for page in pages for other in page}:
                if area.overlaps(other):
                    area.overlapping.add(other)
                    other.overlapping.add(area)
            for page in pages:
                page.append(area)
        return self._known[key]


class _Pool:
    """The memory that the compiler hands out. A new tile gets the bytes that have been free for longest."""

    def __init__(self, capacity: int) -> None:
        self._free = [(0.0, capacity)]

    def take(self, size: int) -> float:
        """When that many bytes are free."""
        since = 0.0
        while size > 0 and self._free:
            since, available = heapq.heappop(self._free)
            size -= available
        if size < 0:
            self.give(-size, since)
        return since

    def give(self, size: int, when: float) -> None:
        heapq.heappush(self._free, (when, size))


class _Leases:
    """For each tile that the compiler places, from when it has memory and until when it needs it."""

    def __init__(self, trace: Trace, machine: Machine) -> None:
        self._machine = machine
        self._pools = {buffer: _Pool(capacity) for buffer, capacity in capacities(machine).items()}
        self._from: dict[Allocation, float] = {}
        self._until: dict[Allocation, float] = defaultdict(float)
        # A tile with an address is not leased, but what it covers is not the compiler's to hand out meanwhile.
        for buffer, pool in self._pools.items():
            tiles = [tile for tile in trace.tiles if tile.buffer is buffer]
            if not all(tile.address for tile in tiles):
                reserved = {extent(tile, machine) for tile in tiles if tile.address}
                pool.take(union_length(reserved))

    def start(self, tiles: list[Allocation]) -> float:
        for tile in tiles:
            if tile not in self._from:
                self._from[tile] = self._pools[tile.buffer].take(len(extent(tile, self._machine)))
        return max((self._from[tile] for tile in tiles), default=0.0)

    def finish(self, tiles: list[Allocation], position: int, end: float) -> None:
        for tile in tiles:
            self._until[tile] = max(self._until[tile], end)
            if tile.last == position:
                self._pools[tile.buffer].give(len(extent(tile, self._machine)), self._until[tile])


def _ports(step: Step, regions: list[Region], machine: Machine) -> list[Hashable]:
    """What an instruction holds while it runs: its engine, and any way into memory that it shares with another."""
    ports: list[Hashable] = [step.engine]
    shares_sbuf = step.engine in ("vector", "gpsimd") and machine["serialises.vector_gpsimd_on_sbuf"]
    for region in regions:
        buffer = region.allocation.buffer
        if buffer is SBUF and shares_sbuf:
            ports.append(SBUF)
        elif buffer is PSUM and step.engine in ("vector", "scalar"):
            if machine["serialises.vector_scalar_on_psum"]:
                ports.append(PSUM)
            else:
                first, last = (region.columns[end] // machine.bank_bytes for end in (0, -1))
                ports += [(_address_space(region.allocation), bank) for bank in range(first, last + 1)]
    return ports


def schedule(trace: Trace, machine: Machine) -> Iterator[tuple[Step, float, float]]:
    """Each step, with its start and its end in nanoseconds."""
    areas, leases = _Areas(), _Leases(trace, machine)
    free_from: dict[Hashable, float] = defaultdict(float)
    last_written: dict[str, list[_Area]] = defaultdict(list)
    for position, step in enumerate(trace.steps):
        inputs = [*step.reads, *step.index_reads]
        regions = inputs + step.writes
        reads, writes = areas.of(inputs), areas.of(step.writes)
        ports = _ports(step, regions, machine)
        touched = dict.fromkeys(region.allocation for region in regions)
        leased = [tile for tile in touched if tile.on_chip and not tile.address]
        start = max(
            leases.start(leased),
            *(free_from[port] for port in ports),
            *(other.written_until for area in reads + writes for other in area.overlapping),
            *(other.read_until for area in writes for other in area.overlapping),
        )
        is_dependent = any(area in written.overlapping for written in last_written[step.engine] for area in reads)
        end = start + duration_ns(step, machine, is_dependent)
        for area in reads:
            area.read_until = max(area.read_until, end)
        for area in writes:
            area.written_until = end
        for port in ports:
            free_from[port] = end
        leases.finish(leased, position, end)
        last_written[step.engine] = writes
        yield step, start, end
