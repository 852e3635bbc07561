"""What core asks of the fabric before it replays a plan: every address, and every transfer's route and turn."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from tilefoundry.ir.types.shard import Topology
from tilefoundry.schedule.partition import (
    AddressRegion,
    ExchangePhase,
    MemoryNeed,
    PhaseTransferTiming,
    PhysicalTransfer,
    ResolvedTransfer,
)
from tilefoundry.target import Target

from . import sram
from .facts import FabricFacts
from .wiring import Stop, Wiring


class FabricRouter:
    """A `Router`. No switch has a buffer, so a transfer holds its whole route, at its slowest link's rate."""

    def __init__(self, target: Target, mesh: Sequence[Topology]) -> None:
        self._tile, self._wiring = target.as_facts(FabricFacts), Wiring(target, mesh)
        self.links = self._wiring.links

    def place(self, unit: int, needs: Sequence[MemoryNeed]) -> list[AddressRegion]:
        at = self._wiring.positions[unit]
        return sram.place(f"tile {at.tile} of chip {at.chip} of board {at.board}", needs, self._tile)

    def route(self, transfers: Sequence[PhysicalTransfer]) -> list[ExchangePhase]:
        """A phase for each level that is crossed, from the inside out. It ends when that level's tiles have met."""
        by_level: defaultdict[str, list[PhysicalTransfer]] = defaultdict(list)
        for each in sorted(transfers, key=self._rotation):
            by_level[self._wiring.level_between(each.source.unit, each.destination.unit)].append(each)
        levels = reversed(self._wiring.levels.items())
        return [self._phase(by_level[name], link.latency_ns) for name, link in levels if name in by_level]

    def _rotation(self, transfer: PhysicalTransfer) -> tuple[int, ...]:
        """How far round each level it goes. Transfers that go equally far have different senders and receivers."""
        here, there = (self._wiring.positions[end.unit] for end in (transfer.source, transfer.destination))
        return tuple((b - a) % size for a, b, size in zip(here, there, self._wiring.shape, strict=True))

    def _resolved(self, transfer: PhysicalTransfer) -> ResolvedTransfer:
        return ResolvedTransfer(transfer, self._wiring.route(transfer.source.unit, transfer.destination.unit))

    def _phase(self, transfers: Sequence[PhysicalTransfer], latency_ns: float) -> ExchangePhase:
        """Each starts as soon as those before it have left all of its links."""
        free_from: defaultdict[tuple[Stop, Stop], float] = defaultdict(float)
        routed, timings = tuple(map(self._resolved, transfers)), []
        for each in routed:
            start = max(free_from[link] for link in each.links)
            end = start + each.transfer.source.bytes * 1e9 / min(self.links[link] for link in each.links)
            free_from |= dict.fromkeys(each.links, end)
            timings.append(PhaseTransferTiming(start, end))
        return ExchangePhase(routed, tuple(timings), max(free_from.values()) + latency_ns)
