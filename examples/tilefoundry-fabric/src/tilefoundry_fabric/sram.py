"""Giving all that a tile holds an address in its SRAM."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tilefoundry.schedule.partition import AddressRegion, MemoryNeed
from tilefoundry.utils import CompileError

from .facts import FabricFacts

_MOST_NAMED = 4  # tensors in an error
_FIX = (
    "bind the weights with load(...), since each tile gets all of one that is passed; "
    "or schedule over more tiles, or with a lower ScheduleOptions(memory_limit=...)"
)


def place(name: str, needs: Sequence[MemoryNeed], tile: FabricFacts) -> list[AddressRegion]:
    """Each goes at the lowest address that is free for all of its life: the longest lived first, then the largest."""
    regions: dict[int, AddressRegion] = {}
    for at, need in sorted(enumerate(needs), key=lambda each: (each[1].first - each[1].last, -each[1].bytes)):
        taken = [region for other, region in regions.items() if need.is_live_with(needs[other])]
        regions[at] = _lowest_gap(taken, need.bytes, math.lcm(need.alignment, tile.sram_alignment))
    if (end := max((each.stop for each in regions.values()), default=0)) > tile.sram_bytes:
        raise over_full(name, _fullest(needs), end, tile.sram_bytes, _FIX)
    return [regions[at] for at in range(len(needs))]


def over_full(name: str, contents: Sequence[tuple[str, int]], needed: int, capacity: int, fix: str) -> CompileError:
    """`contents` are names and bytes."""
    largest = sorted(contents, key=lambda each: -each[1])[:_MOST_NAMED]
    listed = "".join(f"\n  {size:>12,} bytes  {what}" for what, size in largest if size)
    return CompileError(
        f"{name} needs {needed:,} bytes of SRAM, and has {capacity:,}. The largest are:{listed}", fix=fix
    )


def _lowest_gap(taken: Sequence[AddressRegion], size: int, alignment: int) -> AddressRegion:
    start = 0
    for region in sorted(taken, key=lambda each: each.start):
        if start + size <= region.start:
            break
        start = max(start, -(-region.stop // alignment) * alignment)
    return AddressRegion(start, start + size)


def _fullest(needs: Sequence[MemoryNeed]) -> list[tuple[str, int]]:
    """What is live when the most is."""
    moments = ([each for each in needs if each.first <= tick <= each.last] for tick in {each.first for each in needs})
    live = max(moments, key=lambda own: sum(each.bytes for each in own))
    return [(f"{each.name} ({each.kind})", each.bytes) for each in live]
