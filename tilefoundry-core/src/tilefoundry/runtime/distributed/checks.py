"""Holding a router to its contract. Nothing here knows how it decides."""

from __future__ import annotations

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from tilefoundry.schedule import PlanVerificationError
from tilefoundry.schedule.partition.exchange import PhysicalTransfer
from tilefoundry.schedule.partition.routing import (
    ExchangePhase,
    MemoryMap,
    PhaseTransferTiming,
    ResolvedTransfer,
    Stop,
)

_ROUNDING_NS = 1e-3  # what a difference of two times may lose
Links = Mapping[tuple[Stop, Stop], float]


def check_map(memory: MemoryMap) -> None:
    if len(memory.regions) != len(memory.needs):
        raise _wrong(f"gave {len(memory.regions)} regions for the {len(memory.needs)} needs of unit {memory.unit}")
    placed = sorted(zip(memory.needs, memory.regions, strict=True), key=lambda each: each[1].start)
    for at, (need, region) in enumerate(placed):
        if region.start < 0 or region.size < need.bytes or region.start % need.alignment:
            raise _wrong(
                f"put {need.name} at {region} of unit {memory.unit}, "
                f"and it needs {need.bytes} bytes from a multiple of {need.alignment}"
            )
        for other, later in placed[at + 1 :]:
            if later.start >= region.start + need.bytes:
                break
            if other.bytes and need.is_live_with(other):
                raise _wrong(f"put {need.name} and {other.name} at {later.start} of unit {memory.unit} at one time")


def check_phases(phases: Sequence[ExchangePhase], transfers: Sequence[PhysicalTransfer], links: Links) -> None:
    wanted, routed = Counter(transfers), Counter(each.transfer for phase in phases for each in phase.transfers)
    for each in wanted | routed:
        if routed[each] != wanted[each]:
            raise _wrong(f"sends {_described(each)} {routed[each]} times, and the plan does so {wanted[each]} times")
    for phase in phases:
        if len(phase.timings) != len(phase.transfers):
            raise _wrong(f"gave {len(phase.timings)} timings for the {len(phase.transfers)} transfers of a phase")
        if not 0 <= phase.duration_ns < math.inf:
            raise _wrong(f"gave a phase {phase.duration_ns} ns")
        for resolved, timing in zip(phase.transfers, phase.timings, strict=True):
            _check_route(resolved, links)
            _check_timing(resolved, timing, phase, links)
        _check_turns(phase)


def _check_route(resolved: ResolvedTransfer, links: Links) -> None:
    transfer, route = resolved.transfer, resolved.route
    if not route or (route[0], route[-1]) != (transfer.source.unit, transfer.destination.unit):
        raise _wrong(f"sends {_described(transfer)} by the route {route}, which has other ends")
    for start, end in resolved.links:
        if (start, end) not in links:
            raise _wrong(f"sends {_described(transfer)} from {start!r} to {end!r}, which no link joins")


def _check_timing(resolved: ResolvedTransfer, timing: PhaseTransferTiming, phase: ExchangePhase, links: Links) -> None:
    transfer = resolved.transfer
    if not 0 <= timing.start_ns <= timing.end_ns <= phase.duration_ns:
        raise _wrong(f"sends {_described(transfer)} at {timing}, outside its phase of {phase.duration_ns} ns")
    least = transfer.source.bytes * 1e9 / min((links[each] for each in resolved.links), default=math.inf)
    if (taken := timing.end_ns - timing.start_ns) + _ROUNDING_NS < least:
        raise _wrong(f"sends {_described(transfer)} in {taken:g} ns, and its slowest link takes {least:g} ns")


def _check_turns(phase: ExchangePhase) -> None:
    uses: defaultdict[tuple[Stop, Stop], list[tuple[float, float]]] = defaultdict(list)
    for resolved, timing in zip(phase.transfers, phase.timings, strict=True):
        for link in resolved.links:
            uses[link].append((timing.start_ns, timing.end_ns))
    for (start, end), own in uses.items():
        for (_, until), (then, _) in itertools.pairwise(sorted(own)):
            if then < until:
                raise _wrong(f"has two transfers on the link from {start!r} to {end!r} at {then:g} ns of a phase")


def _described(transfer: PhysicalTransfer) -> str:
    source, destination = transfer.source, transfer.destination
    address = source.region.start + source.first.offset
    return f"{source.bytes} bytes from {address} of unit {source.unit} to unit {destination.unit}"


def _wrong(what: str) -> PlanVerificationError:
    return PlanVerificationError(f"the backend's router {what}")
