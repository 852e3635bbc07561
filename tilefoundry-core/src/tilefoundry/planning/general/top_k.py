from __future__ import annotations

import math
from collections.abc import Sequence

from tilefoundry.fusion.regions import RegionKind, TopKRegion
from tilefoundry.ir.structured import convert
from tilefoundry.ir.tir.stmts import Barrier
from tilefoundry.ir.tir.tile_stmts import TopK
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import highest, product
from tilefoundry.planning.facts import TileFacts
from tilefoundry.planning.family import Candidate, KernelFamily, SizeRange, typical
from tilefoundry.planning.general.blocking import (
    TASK_INSTRUCTIONS,
    blocked_kernel,
    fill_block,
    instructions_of,
    row_strips,
    task_count,
)
from tilefoundry.planning.lowering import Lowering
from tilefoundry.planning.metrics import CostEstimate, MemoryUse, PlanMetrics, makespan
from tilefoundry.planning.plans import RowPlan
from tilefoundry.planning.tiling import whole
from tilefoundry.target import Target

_PLACE_CYCLES = 100  # for the candidates that hold one place in turn


class GeneralTopK(KernelFamily):
    name = "general"
    kind = RegionKind.TOP_K

    def propose(self, region: TopKRegion, target: Target, sizes: SizeRange) -> Sequence[Candidate]:
        facts = target.as_facts(TileFacts)
        cost = typical(region.candidates.extent) * instructions_of(region.body) // facts.lanes
        cost += typical(region.places.extent) * _PLACE_CYCLES
        room = facts.scratch_bytes // 8 // max(highest(region.candidates.extent), 1)
        count = min(TASK_INSTRUCTIONS // cost, room, (facts.staged_tile or [room])[0])
        plan = RowPlan(fill_block(region.rows, count, facts.lanes), False)
        cycles = math.prod(typical(axis.extent) for axis in region.rows) * cost
        total = makespan(cycles, task_count(region.rows, plan.block), facts.units)
        return [Candidate(self, plan, PlanMetrics(CostEstimate(total), MemoryUse()))]

    def lower(self, region: TopKRegion, plan: RowPlan, lowering: Lowering) -> None:
        cost = region.candidates.extent * instructions_of(region.body) // lowering.facts.lanes
        cycles = product(axis.extent for axis in region.rows) * (cost + region.places.extent * _PLACE_CYCLES)
        dtype = region.body.dtype.compute
        dtype = dtype if dtype.bytes >= 4 else DType.i32
        with (
            blocked_kernel(lowering, region.rows, plan.block, cycles) as (builder, rows),
            builder.when(region.places.extent - 1),
            row_strips(builder, rows, (region.target, convert(region.body, dtype))) as (down, (target, body)),
        ):
            src = builder.operand(body, {**down, **whole([region.candidates])}, [dtype], dense=True)
            with builder.result(target, {**down, **whole([region.places])}, DType.i64) as dst:
                builder.emit(TopK(dst, src, region.largest))
                builder.emit(Barrier())
