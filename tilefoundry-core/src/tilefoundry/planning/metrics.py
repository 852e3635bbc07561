"""What a plan is predicted to cost."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Generic, TypeAlias, TypeVar

import attrs

from tilefoundry.ir.tir.stmts import AllocationRequirements
from tilefoundry.ir.types.dim import highest

_M = TypeVar("_M", bound="MemoryUse")


@attrs.frozen
class ExchangeFootprint:
    """The data that units pass to each other."""

    bytes: int = 0


@attrs.frozen
class CostEstimate:
    """Cycles from start to end, on all units. They rank plans; they are no promise of a time."""

    total_cycles: float
    exchange_cycles: float = 0
    footprint: ExchangeFootprint = ExchangeFootprint()


@attrs.frozen
class MemoryUse:
    """Bytes of scratch on each unit, and of workspace that the units share."""

    scratch: int = 0
    workspace: int = 0

    @classmethod
    def of(
        cls, scratch: Iterable[AllocationRequirements] = (), workspace: Iterable[AllocationRequirements] = ()
    ) -> MemoryUse:
        return cls(*(sum(highest(each.padded_bytes) for each in group) for group in (scratch, workspace)))


@attrs.frozen
class PlanMetrics(Generic[_M]):
    cost: CostEstimate
    memory: _M

    def dominates(self, other: PlanMetrics[_M]) -> bool:
        """No worse in any respect, and better in one."""
        mine, theirs = self.figures(), other.figures()
        return mine != theirs and all(a <= b for a, b in zip(mine, theirs, strict=True))

    def figures(self) -> tuple[float, ...]:
        return self.cost.total_cycles, self.cost.exchange_cycles, self.memory.scratch, self.memory.workspace


RegionMetrics: TypeAlias = PlanMetrics[MemoryUse]


def makespan(cycles: float, tasks: int, units: int) -> float:
    """The time for `cycles` of work in equal tasks."""
    tasks = max(tasks, 1)
    return cycles / tasks * -(-tasks // units)
