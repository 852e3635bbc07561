"""The model of time: a roofline for each unit's share of an op, and latency and bandwidth for each collective.

Times are whole picoseconds, so that they add up alike in any order.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable
from functools import cached_property

from tilefoundry.analysis.compute_cost import GMEM
from tilefoundry.analysis.facts import MemoryFacts, ParallelFacts, ThroughputFacts
from tilefoundry.analysis.roofline import NS_PER_SECOND, compute_time, time_at
from tilefoundry.ir.types import DType
from tilefoundry.planning import CostEstimate, ExchangeFootprint
from tilefoundry.schedule.errors import ScheduleError
from tilefoundry.schedule.partition.facts import Link, PartitionFacts
from tilefoundry.schedule.partition.patterns import Pattern
from tilefoundry.schedule.partition.routes import Leg
from tilefoundry.schedule.partition.tilings import Tiling
from tilefoundry.schedule.partition.units import Units
from tilefoundry.target import Target

PS_PER_NS = 1000


class Prices:
    """`links` has a unit's own on each level, and `capacity` its bytes of memory if those are known."""

    def __init__(self, target: Target, units: Units) -> None:
        facts = target.as_facts(PartitionFacts)
        known = {each.name: each for each in facts.levels}
        levels = [(known[level.name], level.size) for level in units.levels]
        self._target, self._units, self._rates = target, units, target.as_facts(ThroughputFacts)
        self._cycle_ps = (target.as_facts(ParallelFacts).cycle_ns or 1) * PS_PER_NS
        parts = math.prod(max(size, level.device_parts) for level, size in levels if level.device_parts)
        share_memory = self._share_memory = any(level.share_memory for level, _ in levels)
        self._slowness = parts / (1 if share_memory else facts.device_scale)
        capacity = next((each.capacity for each in target.as_facts(MemoryFacts).storages if each.name == GMEM), None)
        self.capacity = capacity and capacity // (1 if share_memory else parts)
        self.links: dict[str, Link] = {}
        for level, size in levels:
            if level.link is not None:
                sharers = 1 if level.device_parts else parts
                self.links[level.name] = Link(level.link.bandwidth / sharers, level.link.latency_ns)
            elif size > 1:
                raise ScheduleError(
                    f"no System document says how the units of the level {level.name!r} are linked on {target}",
                    fix=f"pass one, as in {type(target).__name__}(..., system=PATH)",
                )

    @cached_property
    def worth(self) -> tuple[float, ...]:
        """For each axis of the mesh, the bytes that take as long as one more phase."""
        links = (None if self._share_memory else self.links.get(axis.name) for axis in self._units.axes)
        return tuple(link.bandwidth * link.latency_ns / NS_PER_SECOND if link else 0 for link in links)

    def of_tiling(self, pattern: Pattern, tiling: Tiling) -> int:
        """The time of the unit that has the most to do."""
        share = math.prod(ranges.longest / axis.extent for axis, ranges in tiling.cuts)
        kept = (
            ranges.longest / size
            for ranges, size in zip(tiling.placement.boxes, pattern.tensor.shape, strict=True)
            if ranges and size
        )
        moved = pattern.written * math.prod(kept) * tiling.placement.dtype_of(pattern.tensor).bytes
        for operand, need in zip(pattern.operands, tiling.needs, strict=True):
            sizes = (
                size if own is None else min(size, own.longest) for size, own in zip(operand.reach, need, strict=True)
            )
            moved += 0 if operand.is_fused else math.prod(sizes) * operand.tensor.dtype.bytes
        missing: list[str] = []
        products, operations = self._by_rate(pattern.products, True), self._by_rate(pattern.operations, False)
        computing = compute_time(products, operations, self._rates, missing) * share * self._slowness * PS_PER_NS
        self._require(missing)
        return pattern.trips * max(
            round(computing), self.of_traffic(moved, math.prod(own.parts for _, own in tiling.cuts))
        )

    def of_traffic(self, size: float, busy: int | None = None) -> int:
        """Of so many bytes between one unit and its memory. If that is shared, it goes to the `busy` units' links."""
        missing: list[str] = []
        time = time_at({GMEM: size}, self._rates.bandwidth, "the bandwidth of {}", missing)
        self._require(missing)
        slowest = time * self._slowness
        if self._share_memory and busy and self.links:
            slowest = min(
                slowest, max(time * busy, *(size / link.bandwidth * NS_PER_SECOND for link in self.links.values()))
            )
        return round(slowest * PS_PER_NS)

    def of_leg(self, leg: Leg, waits: float) -> int:
        """It `waits` so many times for messages, which are then all under way together."""
        link = self.links[self._units.axes[leg.axis].name]
        seconds = sum(int(phase.received.max()) for phase in leg.phases) / link.bandwidth
        return round((waits * link.latency_ns + seconds * NS_PER_SECOND) * PS_PER_NS)

    def of_meeting(self) -> int:
        """For units that share memory to see each other finish."""
        return round(max((link.latency_ns for link in self.links.values()), default=0) * PS_PER_NS)

    def estimate(self, total: int, exchange: int = 0, size: int = 0) -> CostEstimate:
        """From times, and the bytes that are exchanged. A cycle is the backend's own, or else a nanosecond."""
        return CostEstimate(total / self._cycle_ps, exchange / self._cycle_ps, ExchangeFootprint(size))

    def _by_rate(self, counts: Iterable[tuple[DType, int]], is_product: bool) -> Counter[DType]:
        """What has no rate of its own, such as integers, is priced as f32."""
        known, found = self._rates.products if is_product else self._rates.elementwise, Counter[DType]()
        for dtype, count in counts:
            found[dtype if dtype in known else DType.f32] += count
        return found

    def _require(self, missing: list[str]) -> None:
        if missing:
            raise ScheduleError(
                f"a schedule needs {missing[0]}, which is unavailable for {self._target}",
                fix="load a device document that gives it",
            )
