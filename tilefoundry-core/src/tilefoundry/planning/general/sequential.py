from __future__ import annotations

from collections.abc import Sequence

from tilefoundry.fusion.regions import RegionKind, SequentialRegion
from tilefoundry.ir.tir.memory import Tile
from tilefoundry.ir.tir.stmts import For, Let, Sequential
from tilefoundry.planning.family import Candidate, KernelFamily, SizeRange, typical
from tilefoundry.planning.lowering import Lowering, RunStep
from tilefoundry.planning.metrics import CostEstimate, MemoryUse, PlanMetrics
from tilefoundry.planning.plans import SequentialPlan
from tilefoundry.target import Target

_LAUNCH_CYCLES = 100


class GeneralSequential(KernelFamily):
    """A loop on the host. Its cost is that of the launches: the steps inside have plans of their own."""

    name = "general"
    kind = RegionKind.SEQUENTIAL

    def propose(self, region: SequentialRegion, target: Target, sizes: SizeRange) -> Sequence[Candidate]:
        cycles = typical(region.axis.extent) * len(region.steps) * _LAUNCH_CYCLES
        return [Candidate(self, SequentialPlan(), PlanMetrics(CostEstimate(cycles), MemoryUse()))]

    def lower(self, region: SequentialRegion, plan: SequentialPlan, lowering: Lowering) -> None:
        if region.count is not None:
            lowering.host.emit(Let(region.count, Tile(region.operands[0], 0)))
        lowering.host.emit(For(region.axis, Sequential.of(map(RunStep, region.steps))))
