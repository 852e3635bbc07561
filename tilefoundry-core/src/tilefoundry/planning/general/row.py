from __future__ import annotations

import math
from collections.abc import Sequence

import attrs

from tilefoundry.fusion.regions import RegionKind, RowRegion, Stage
from tilefoundry.ir.structured import guard
from tilefoundry.ir.structured.access import rewrite_loads, substituted
from tilefoundry.ir.structured.form import indices_of, linearize, row_major
from tilefoundry.ir.structured.scalar import Load, loads_of
from tilefoundry.ir.tir.memory import Buffer
from tilefoundry.ir.tir.stmts import AllocationRequirements, Barrier
from tilefoundry.ir.types.dim import Axis, Dim, atoms_of, ceildiv, highest, linear_in, product, total
from tilefoundry.ir.types.storage import StorageKind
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
from tilefoundry.planning.metrics import CostEstimate, ExchangeFootprint, MemoryUse, PlanMetrics, makespan
from tilefoundry.planning.plans import ParallelReductionPlan, RowPlan
from tilefoundry.planning.tiling import requirements, whole
from tilefoundry.target import Target

_PARTS = 64  # of a split reduction; fixed, so that its result does not depend on the number of units
_SHORTEST_RUN = 4  # elements, up to which joining across lanes costs more than loading with a stride
_FEWEST_VECTORS = 4  # of rows that lie side by side; fewer would use a cache line or two of each page
_WIDEST_COLUMN_BLOCK = 1024  # rows that lie side by side: a page of them at a time streams well


class GeneralRow(KernelFamily):
    name = "general"
    kind = RegionKind.ROW

    def propose(self, region: RowRegion, target: Target, sizes: SizeRange) -> Sequence[Candidate]:
        facts = target.as_facts(TileFacts)
        plan, cycles = _plan(region, facts)
        memory = MemoryUse.of(_scratch(region, plan, facts))
        rows = math.prod(typical(axis.extent) for axis in region.rows)
        if _splits_well(region, plan, facts):
            partials, parts = Buffer("partials", region.stages[0].target.dtype, StorageKind.GMEM), _parts(region, rows)
            partial, cycles = _plan(split_rows(region, parts, partials)[0], facts)
            shared = requirements(facts, partials.dtype, rows * parts)
            cost = CostEstimate(cycles + rows * parts, rows * parts, ExchangeFootprint(highest(shared.bytes)))
            return [
                Candidate(self, ParallelReductionPlan(parts, partial), PlanMetrics(cost, MemoryUse.of((), [shared])))
            ]
        return [Candidate(self, plan, PlanMetrics(CostEstimate(cycles), memory))]

    def lower(self, region: RowRegion, plan: RowPlan | ParallelReductionPlan, lowering: Lowering) -> None:
        if isinstance(plan, RowPlan):
            _lower_rows(region, plan, lowering)
            return
        assert isinstance(plan.partial, RowPlan)
        size = product(axis.extent for axis in region.rows) * plan.parts
        first, second = split_rows(
            region, plan.parts, lowering.workspace("partials", region.stages[0].target.dtype, size)
        )
        _lower_rows(first, plan.partial, lowering)
        _lower_rows(second, _plan(second, lowering.facts)[0], lowering)


def _row_instructions(region: RowRegion) -> Dim:
    return total(product(axis.extent for axis in stage.axes) * instructions_of(stage.body) for stage in region.stages)


def _typical_instructions(region: RowRegion) -> int:
    return sum(
        math.prod(typical(axis.extent) for axis in stage.axes) * instructions_of(stage.body) for stage in region.stages
    )


def _plan(region: RowRegion, facts: TileFacts) -> tuple[RowPlan, float]:
    cost = _typical_instructions(region)
    first = next(stage for stage in region.stages if stage.combiner)
    loads = [load for load in loads_of(first.body) if not atoms_of(load.offset).isdisjoint(first.axes)]
    rows_innermost = bool(region.rows and loads) and (
        is_contiguous(loads[0], region.rows[-1]) or _is_pooling(first, loads[0], region.rows[-1], facts)
    )
    count, narrowest = TASK_INSTRUCTIONS * facts.lanes // cost, _FEWEST_VECTORS * facts.lanes
    if rows_innermost:
        count = max(count, min(_WIDEST_COLUMN_BLOCK, typical(region.rows[-1].extent) // facts.units), narrowest)
    if facts.staged_tile:
        count = facts.staged_tile[rows_innermost]
    else:
        # An eighth of the fast memory, so that a row is still there when the next stage comes back to it.
        kept = sum(typical(size) * buffer.dtype.bytes for buffer, size in region.locals)
        count = min(count, max(facts.scratch_bytes // 8 // kept, narrowest if rows_innermost else 1))
    plan = RowPlan(fill_block(region.rows, count, facts.lanes), rows_innermost)
    cycles = math.prod(typical(axis.extent) for axis in region.rows) * cost / facts.lanes
    return plan, makespan(cycles, task_count(region.rows, plan.block), facts.units)


def _is_pooling(stage: Stage, load: Load, row: Axis, facts: TileFacts) -> bool:
    """Whether its runs are too short to be worth a vector, and those of the next row begin close by."""
    step, _ = linear_in(load.offset, row) or (0, 0)
    is_short = bool(stage.axes) and highest(stage.axes[-1].extent) <= _SHORTEST_RUN < highest(row.extent)
    return is_short and not facts.staged_tile and isinstance(step, int) and 0 < step <= _SHORTEST_RUN


def _splits_well(region: RowRegion, plan: RowPlan, facts: TileFacts) -> bool:
    """Whether it is one long reduction with too few rows to share out. Parts also keep a long sum accurate."""
    first, *rest = region.stages
    if not first.combiner or not first.axes or any(stage.axes for stage in rest):
        return False
    is_long = _typical_instructions(region) * math.prod(plan.block) > 8 * TASK_INSTRUCTIONS * facts.lanes
    return is_long and typical(first.axes[0].extent) >= 4 * _PARTS and task_count(region.rows, plan.block) < 8


def _parts(region: RowRegion, rows: int) -> int:
    """Fewer of many short rows, whose partial results would be a good share of all that is read."""
    length = math.prod(typical(axis.extent) for axis in region.stages[0].axes)
    return _PARTS // 4 if rows >= _WIDEST_COLUMN_BLOCK and length < _PARTS * _PARTS else _PARTS


def split_rows(region: RowRegion, parts: int, partials: Buffer, step: int = 1) -> tuple[RowRegion, RowRegion]:
    """A region that reduces each part of the first stage's outer axis, and one that goes on from their results.

    Each part starts at a multiple of `step`.
    """
    stage = region.stages[0]
    assert stage.combiner
    outer = stage.axes[0]
    part, within = Axis("part", parts), Axis("within", ceildiv(outer.extent, parts * step) * step)
    index = part * within.extent + within
    body = guard(
        outer.extent - 1 - index, substituted(stage.body, {outer: index}), stage.combiner.identity(stage.body.dtype)
    )
    rows = (part, *region.rows)
    slot = partials[linearize(indices_of(rows), row_major([axis.extent for axis in rows]))]
    stages = (Stage((within, *stage.axes[1:]), stage.target, body, stage.combiner), Stage((), slot, stage.target))
    joined = Stage((part,), stage.target, slot, stage.combiner)
    return RowRegion(rows, stages, region.locals[:1]), attrs.evolve(region, stages=(joined, *region.stages[1:]))


def _spills(size: Dim, buffer: Buffer, plan: RowPlan, facts: TileFacts) -> bool:
    """Whether a local is too large for a scratch memory that has a hard limit."""
    return (
        bool(facts.staged_tile)
        and highest(size) * math.prod(plan.block) * buffer.dtype.bytes > facts.scratch_bytes // 8
    )


def _scratch(region: RowRegion, plan: RowPlan, facts: TileFacts) -> list[AllocationRequirements]:
    kept = ((buffer, size) for buffer, size in region.locals if not _spills(size, buffer, plan, facts))
    return [requirements(facts, buffer.dtype, size * math.prod(plan.block)) for buffer, size in kept]


def _lower_rows(region: RowRegion, plan: RowPlan, lowering: Lowering) -> None:
    extents = [axis.extent for axis in region.rows]
    sizes = dict(region.locals)
    homes = {
        buffer: lowering.workspace("spill", buffer.dtype, size * product(extents))
        for buffer, size in region.locals
        if _spills(size, buffer, plan, lowering.facts)
    }
    spilled = set(homes)
    cycles = product(extents) * _row_instructions(region) // lowering.facts.lanes
    with blocked_kernel(lowering, region.rows, plan.block, cycles) as (builder, rows):
        for buffer, size in region.locals:
            if buffer not in spilled:
                homes[buffer] = builder.scratch("row", buffer.dtype, size * math.prod(plan.block))

        def place(load: Load) -> Load:
            if load.source not in homes:
                return load
            shape = extents if load.source in spilled else plan.block
            row = linearize(
                [axis - (0 if load.source in spilled else rows[axis].start) for axis in rows], row_major(shape)
            )
            offset = (
                load.offset * product(shape) + row if plan.rows_innermost else row * sizes[load.source] + load.offset
            )
            return homes[load.source][offset]

        for number, stage in enumerate(rewrite_loads(region.stages, place)):
            if number:
                builder.emit(Barrier())
            if stage.combiner:
                builder.assign(stage.target, stage.combiner.identity(stage.target.dtype), rows)
            windows = whole(stage.axes) | rows if plan.rows_innermost else rows | whole(stage.axes)
            builder.assign(stage.target, stage.body, windows, combiner=stage.combiner)
