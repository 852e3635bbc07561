"""How much of SBUF and PSUM is live. A tile is live from its first write to its last use."""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tilefoundry_trn.simulator.enums import PSUM, SBUF, MemoryRegion
from tilefoundry_trn.simulator.errors import SimulatorError
from tilefoundry_trn.simulator.machine import Machine
from tilefoundry_trn.simulator.memory import Allocation
from tilefoundry_trn.simulator.trace import Trace


class _Usage(NamedTuple):
    """What is live as `newest` is first written."""

    newest: Allocation
    nbytes: int
    tiles: int


def capacities(machine: Machine) -> dict[MemoryRegion, int]:
    return {SBUF: machine.sbuf_bytes, PSUM: machine.psum_bytes}


def extent(tile: Allocation, machine: Machine) -> range:
    """The bytes of each partition that a tile keeps from the compiler, which hands out PSUM in whole banks."""
    unit = machine.bank_bytes if tile.buffer is PSUM else 1
    start = tile.address.byte if tile.address else 0
    stop = start + tile.row_bytes
    return range(start - start % unit, stop + -stop % unit)


def peak_bytes(trace: Trace, buffer: MemoryRegion, machine: Machine) -> int:
    return max((each.nbytes for each in _usage(trace, buffer, machine)), default=0)


def check_capacity(trace: Trace, machine: Machine) -> None:
    for buffer, capacity in capacities(machine).items():
        # Tiles that were placed by hand are in bounds, so they cannot overflow by themselves.
        if all(tile.address or tile.buffer is not buffer for tile in trace.tiles):
            continue
        for usage in _usage(trace, buffer, machine):
            if usage.nbytes > capacity:
                unit, noun = (machine.bank_bytes, "banks") if buffer is PSUM else (1, "bytes of each partition")
                raise SimulatorError(
                    f"{usage.tiles} tiles are live once this writes {usage.newest}: "
                    f"they need {usage.nbytes // unit} {noun}, "
                    f"and the capacity of {buffer.name.upper()} is {capacity // unit}",
                    fix="use smaller tiles, or finish with some before writing others",
                    span=trace.steps[usage.newest.first].site.span,
                )


def _usage(trace: Trace, buffer: MemoryRegion, machine: Machine) -> Iterator[_Usage]:
    ending: list[tuple[int, int]] = []  # a heap of the last use and the number of each live tile
    floating = 0  # the bytes of those that the compiler places
    placed: dict[int, range] = {}  # the others, which may overlap
    for number, tile in enumerate(trace.tiles):
        if tile.buffer is not buffer:
            continue
        while ending and ending[0][0] < tile.first:
            _, ended = heapq.heappop(ending)
            if placed.pop(ended, None) is None:
                floating -= len(extent(trace.tiles[ended], machine))
        heapq.heappush(ending, (tile.last, number))
        if tile.address:
            placed[number] = extent(tile, machine)
        else:
            floating += len(extent(tile, machine))
        yield _Usage(tile, floating + union_length(placed.values()), len(ending))


def union_length(extents: Iterable[range]) -> int:
    total = reached = 0
    for each in sorted(extents, key=lambda each: each.start):
        if each.stop > reached:
            total += each.stop - max(each.start, reached)
            reached = each.stop
    return total
