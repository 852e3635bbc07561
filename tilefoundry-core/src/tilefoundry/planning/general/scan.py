from __future__ import annotations

import math
from collections.abc import Sequence

from tilefoundry.fusion.regions import RegionKind, ScanRegion
from tilefoundry.ir.structured.form import linearize, row_major
from tilefoundry.ir.structured.scalar import Load
from tilefoundry.ir.tir.stmts import Barrier
from tilefoundry.ir.tir.tile_stmts import Scan
from tilefoundry.ir.types.dim import Axis, bounds_of, ceildiv, highest, minimum, product
from tilefoundry.planning.facts import TileFacts
from tilefoundry.planning.family import Candidate, KernelFamily, SizeRange, typical
from tilefoundry.planning.general.blocking import (
    TASK_INSTRUCTIONS,
    blocked_kernel,
    fill_block,
    instructions_of,
    is_contiguous,
    row_strips,
    task_count,
)
from tilefoundry.planning.lowering import Lowering
from tilefoundry.planning.metrics import CostEstimate, MemoryUse, PlanMetrics, makespan
from tilefoundry.planning.plans import ParallelReductionPlan, RowPlan
from tilefoundry.planning.tiling import TileBuilder, Window, Windows
from tilefoundry.target import Target

_SCAN_INSTRUCTIONS = 10  # to scan one vector across its lanes
_TILE = 4096  # elements that are staged at a time
_WIDEST_BLOCK = 1024  # of rows that lie side by side
_PARTS, _LONG_ROW = 16, 1 << 18


class GeneralScan(KernelFamily):
    """Rows that lie side by side advance together. One long row is cut into parts, which are first summed."""

    name = "general"
    kind = RegionKind.SCAN

    def propose(self, region: ScanRegion, target: Target, sizes: SizeRange) -> Sequence[Candidate]:
        facts, rows = target.as_facts(TileFacts), region.rows
        cost = typical(region.along.extent) * (instructions_of(region.body) + _SCAN_INSTRUCTIONS)
        count = TASK_INSTRUCTIONS * facts.lanes // cost
        side_by_side = bool(rows) and is_contiguous(region.target, rows[-1]) and typical(rows[-1].extent) >= 4
        side_by_side |= bool(rows) and highest(region.along.extent) < facts.lanes  # no row would fill a vector
        if side_by_side:
            count = max(count, min(_WIDEST_BLOCK, typical(rows[-1].extent) // facts.units), 4 * facts.lanes)
        plan = RowPlan(fill_block(rows, min(count, (facts.staged_tile or [_TILE])[0]), facts.lanes), side_by_side)
        cycles = math.prod(typical(axis.extent) for axis in rows) * cost / facts.lanes
        if not rows and facts.units > 1 and bounds_of(region.along.extent)[0] >= _LONG_ROW:
            metrics = PlanMetrics(CostEstimate(makespan(2 * cycles, _PARTS, facts.units)), MemoryUse())
            return [Candidate(self, ParallelReductionPlan(_PARTS, plan), metrics)]
        metrics = PlanMetrics(CostEstimate(makespan(cycles, task_count(rows, plan.block), facts.units)), MemoryUse())
        return [Candidate(self, plan, metrics)]

    def lower(self, region: ScanRegion, plan: RowPlan | ParallelReductionPlan, lowering: Lowering) -> None:
        dtype, along = region.target.dtype.compute, region.along
        elements = product(axis.extent for axis in (*region.rows, along))
        cycles = elements * (instructions_of(region.body) + _SCAN_INSTRUCTIONS) // lowering.facts.lanes
        identity = region.combiner.identity(dtype)
        if isinstance(plan, RowPlan):
            with blocked_kernel(lowering, region.rows, plan.block, cycles) as (builder, rows):
                row = linearize([axis - rows[axis].start for axis in rows], row_major(plan.block))
                carry = builder.scratch("carry", dtype, math.prod(plan.block))[row]
                builder.assign(carry, identity, rows)
                (_advance if plan.rows_innermost else _scan)(region, builder, rows, Window(0, along.extent), carry)
            return

        totals, size = lowering.workspace("totals", dtype, plan.parts), ceildiv(along.extent, plan.parts)
        earlier = Axis("earlier", plan.parts)
        for is_final in (False, True):
            with lowering.kernel([plan.parts - (not is_final)], cycles) as (builder, (part,)):
                window = Window(part * size, builder.let("size", minimum(size, along.extent - part * size)))
                carry = builder.scratch("carry", dtype, 1)[0]
                builder.assign(carry, identity, {})
                if is_final:
                    builder.assign(carry, totals[earlier], {earlier: Window(0, part)}, combiner=region.combiner)
                    _scan(region, builder, {}, window, carry)
                else:
                    builder.assign(carry, region.body, {along: window}, combiner=region.combiner)
                    builder.assign(totals[part], carry, {})


def _advance(region: ScanRegion, builder: TileBuilder, rows: Windows, along: Window, carry: Load) -> None:
    with builder.blocks("step", along, 1) as step:
        builder.assign(carry, region.body, {region.along: step, **rows}, combiner=region.combiner)
        builder.assign(region.target, carry, {region.along: step, **rows})


def _scan(region: ScanRegion, builder: TileBuilder, rows: Windows, along: Window, carry: Load) -> None:
    dtype = region.target.dtype
    with row_strips(builder, rows, (region.target, region.body, carry)) as (down, (target, body, carry)):
        height = max(highest(window.size) for window in down.values())
        block = builder.facts.staged_tile[1] if builder.facts.staged_tile else _TILE // max(height, 1)
        with builder.blocks("part", along, max(block, builder.facts.lanes)) as part:
            windows = {**down, region.along: part}
            src = builder.operand(body, windows, [dtype.compute, dtype])
            with builder.result(target, windows, dtype) as dst:
                builder.emit(Scan(dst, src, builder.operand(carry, down, [carry.dtype]), region.combiner))
                builder.emit(Barrier())
