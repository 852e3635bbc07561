from __future__ import annotations

import math
from collections.abc import Sequence

from tilefoundry.fusion.regions import MapRegion, RegionKind
from tilefoundry.ir.structured.scalar import loads_of
from tilefoundry.ir.types.dim import Axis, atoms_of, highest, product
from tilefoundry.planning.facts import TileFacts
from tilefoundry.planning.family import Candidate, KernelFamily, SizeRange, typical
from tilefoundry.planning.general.blocking import (
    TASK_INSTRUCTIONS,
    blocked_kernel,
    fill_block,
    instructions_of,
    is_contiguous,
    task_count,
)
from tilefoundry.planning.lowering import Lowering
from tilefoundry.planning.metrics import CostEstimate, MemoryUse, PlanMetrics, makespan
from tilefoundry.planning.plans import MapPlan, OperatorPlan
from tilefoundry.target import Target

_TRANSPOSED_EDGE = 64  # a square block uses whole cache lines on both sides of a transposition
_BEYOND_CACHES = 1 << 21  # elements, from which runs twice as long stream better


class GeneralMap(KernelFamily):
    name = "general"
    kind = RegionKind.MAP

    def propose(self, region: MapRegion, target: Target, sizes: SizeRange) -> Sequence[Candidate]:
        facts, axes = target.as_facts(TileFacts), region.axes
        cost, elements = instructions_of(region.body), math.prod(typical(axis.extent) for axis in axes)
        block = fill_block(axes, max(TASK_INSTRUCTIONS // cost, 1) * facts.lanes, facts.lanes)
        loads = (region.target, *loads_of(region.body))
        contiguous = [axis for axis in axes if any(is_contiguous(load, axis) for load in loads)]
        if len(contiguous) > 1 and not all(
            is_contiguous(region.target, axis) or _is_broadcast(axis, region) for axis in contiguous
        ):
            edge = _TRANSPOSED_EDGE * (2 if elements >= _BEYOND_CACHES and not facts.staged_tile else 1)
            block = tuple(min(edge, max(highest(axis.extent), 1)) if axis in contiguous else 1 for axis in axes)
        cycles = elements * cost / facts.lanes
        metrics = PlanMetrics(CostEstimate(makespan(cycles, task_count(axes, block), facts.units)), MemoryUse())
        return [Candidate(self, MapPlan(block), metrics)]

    def lower(self, region: MapRegion, plan: OperatorPlan, lowering: Lowering) -> None:
        assert isinstance(plan, MapPlan)
        cycles = product(axis.extent for axis in region.axes) * instructions_of(region.body) // lowering.facts.lanes
        with blocked_kernel(lowering, region.axes, plan.block, cycles) as (builder, windows):
            builder.assign(region.target, region.body, windows, where=region.condition)


def _is_broadcast(axis: Axis, region: MapRegion) -> bool:
    """Whether the operands that are contiguous along `axis` stand still along the innermost one."""
    along = (load for load in loads_of(region.body) if is_contiguous(load, axis))
    return all(region.axes[-1] not in atoms_of(load.offset) for load in along)
