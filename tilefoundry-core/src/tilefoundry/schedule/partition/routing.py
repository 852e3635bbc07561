"""What a backend decides on a machine whose memories and links are the compiler's to manage."""

from __future__ import annotations

import enum
import itertools
from collections.abc import Mapping, Sequence
from typing import Protocol, TypeAlias

import attrs

from tilefoundry.schedule.partition.exchange import AddressRegion, PhysicalTransfer
from tilefoundry.utils.tables import table
from tilefoundry.utils.units import in_bytes

# A place that a route passes: a unit, by its number in the plan's mesh, or a switch, by a name of the backend's.
Stop: TypeAlias = int | str


class NeedKind(enum.StrEnum):
    ARGUMENT = "argument"
    WEIGHT = "weight"  # or any other constant of the kernels
    RESULT = "result"
    INTERMEDIATE = "intermediate"  # it outlives a stage, or is exchanged
    SCRATCH = "scratch"  # the temporaries of one stage's kernels, in one storage


@attrs.frozen
class MemoryNeed:
    """Bytes that one unit holds from the tick `first` through the tick `last`.

    Stage `n` has its exchange at the tick `2 * n`, and its kernels at the next.
    """

    name: str
    kind: NeedKind
    bytes: int
    alignment: int
    first: int
    last: int

    def is_live_with(self, other: MemoryNeed) -> bool:
        return self.first <= other.last and other.first <= self.last


@attrs.frozen
class MemoryMap:
    """Each of a unit's `needs` lies in the region at the same position."""

    unit: int
    needs: tuple[MemoryNeed, ...]
    regions: tuple[AddressRegion, ...]

    @property
    def bytes(self) -> int:
        """Up to the end of the last region."""
        return max((each.stop for each in self.regions), default=0)

    def render(self) -> str:
        """As text for a person, by address."""
        rows = (
            [f"{region.start:#x}", in_bytes(need.bytes), need.kind, f"{need.first}-{need.last}", need.name]
            for need, region in sorted(zip(self.needs, self.regions, strict=True), key=lambda each: each[1].start)
        )
        headings = [">address", ">size", "kind", "ticks", "name"]
        return f"unit {self.unit}: {in_bytes(self.bytes)}\n{table(headings, rows)}"


@attrs.frozen
class ResolvedTransfer:
    """A transfer, and the stops that it passes, from its sender to its receiver."""

    transfer: PhysicalTransfer
    route: tuple[Stop, ...]

    @property
    def links(self) -> tuple[tuple[Stop, Stop], ...]:
        return tuple(itertools.pairwise(self.route))


@attrs.frozen
class PhaseTransferTiming:
    """When a transfer has every link of its route to itself: a half-open interval, from the start of its phase."""

    start_ns: float
    end_ns: float


@attrs.frozen
class ExchangePhase:
    """Each of `transfers` has the timing at the same position. All have arrived when the phase ends."""

    transfers: tuple[ResolvedTransfer, ...]
    timings: tuple[PhaseTransferTiming, ...]
    duration_ns: float


class Router(Protocol):
    """A backend's part in running one mesh. Core checks every answer before it follows it."""

    @property
    def links(self) -> Mapping[tuple[Stop, Stop], float]:
        """The machine's links, each in one direction, with the bytes that it carries in a second."""

    def place(self, unit: int, needs: Sequence[MemoryNeed]) -> Sequence[AddressRegion]:
        """A region of the unit's memory for each need. It raises CompileError if they do not fit."""

    def route(self, transfers: Sequence[PhysicalTransfer]) -> Sequence[ExchangePhase]:
        """The phases that carry out one exchange, in turn. Its transfers may go in any order."""
