"""Running sums. Up to a warp takes each row, and long rows are cut into parts whose totals are found first."""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from tilefoundry.fusion.regions import RegionKind, RowRegion, ScanRegion, Stage
from tilefoundry.ir.structured import Scalar, apply
from tilefoundry.ir.structured.access import substituted
from tilefoundry.ir.structured.scalar import Load, guard
from tilefoundry.ir.tir.memory import Buffer
from tilefoundry.ir.types.dim import Axis, Dim, ceildiv, product
from tilefoundry.ir.types.storage import StorageKind
from tilefoundry.planning import Candidate, OperatorPlan, ParallelReductionPlan, SizeRange
from tilefoundry.planning.general.blocking import is_contiguous
from tilefoundry.planning.lowering import Lowering
from tilefoundry.planning.tiling import whole
from tilefoundry.target import Target
from tilefoundry_cuda.facts import WARP, GpuFacts
from tilefoundry_cuda.kernels.cta import Cta, run_of, thread_kernel
from tilefoundry_cuda.kernels.family import (
    BUSY_THREADS,
    GpuFamily,
    likely,
    likely_points,
    lower_region,
    power_of_two,
    streaming_cycles,
    workspace_over,
)
from tilefoundry_cuda.kernels.vectors import assign_vector, vector_for, width_along
from tilefoundry_cuda.tile import SHUFFLE

_THREADS = 128
_SHORTEST_PART = 16  # trips
_FEWEST_PARTS = 4  # fewer would not repay a second pass over the operand
_MOST_EARLIER = 128  # totals that one thread joins before it starts


@attrs.frozen
class TeamScanPlan(OperatorPlan):
    """A `team` of neighbouring lanes takes each row, a `vector` for each lane at a time."""

    vector: int
    team: int


class TeamScan(GpuFamily):
    name = "team_scan"
    kind = RegionKind.SCAN

    def propose(self, region: ScanRegion, target: Target, sizes: SizeRange) -> Sequence[Candidate]:
        gpu, along, plan = target.as_facts(GpuFacts), region.along, TeamScanPlan(1, 1)
        if is_contiguous(region.target, along):
            most = vector_for(region.target, region.body, along)
            vector = width_along(region.target, along, most)
            plan = TeamScanPlan(vector, min(power_of_two(-(-likely(along.extent) // vector)), WARP))
        rows, trips = likely_points(region.rows), likely(along.extent) // (plan.vector * plan.team)
        parts = min(BUSY_THREADS * gpu.sms // (rows * plan.team), trips // _SHORTEST_PART, _MOST_EARLIER * plan.team)
        cycles = streaming_cycles(gpu, 2 * rows * likely(along.extent) * region.target.dtype.bytes)
        if parts < _FEWEST_PARTS:
            return [self.candidate(plan, cycles)]
        return [self.candidate(ParallelReductionPlan(parts, plan), 2 * cycles, workspace=rows * parts * 8)]

    def lower(self, region: ScanRegion, plan: TeamScanPlan | ParallelReductionPlan, lowering: Lowering) -> None:
        own, parts = (plan, 1) if isinstance(plan, TeamScanPlan) else (plan.partial, plan.parts)
        assert isinstance(own, TeamScanPlan)
        part, step = Axis("part", parts), own.vector * own.team
        trips, rows = ceildiv(region.along.extent, parts * step), (part, *region.rows)
        extents, height = [axis.extent for axis in rows], _THREADS // own.team
        totals = _totals(region, rows, trips * step, lowering) if parts > 1 else None
        with thread_kernel(lowering, [ceildiv(product(extents), height)], _THREADS) as (cta, (block,)):
            down, member = cta.split("place", cta.thread, [height, own.team])
            row = cta.builder.let("row", block * height + down)
            # A team past the last row repeats it without storing, since its lanes must take part in the shuffles.
            point = cta.row_or_last(row, extents)
            at = dict(zip(rows, point, strict=True))
            team = _Team(cta, substituted(attrs.evolve(region, rows=()), at), own, member)
            if totals is not None:
                team.start_after(substituted(totals, at | {part: part}), part, at[part])
            with cta.builder.loop("turn", trips) as trip:
                team.advance(((at[part] * trips + trip) * own.team + member) * own.vector, product(extents) - 1 - row)


def _totals(region: ScanRegion, rows: Sequence[Axis], length: Dim, lowering: Lowering) -> Load:
    """Launch what joins each part of each row. The first of `rows` counts the parts."""
    dtype, within = region.target.dtype.compute, Axis("within", length)
    total = workspace_over(lowering, "totals", dtype, rows)
    index, held = rows[0] * length + within, Buffer("total", dtype, StorageKind.SMEM)
    body = guard(
        region.along.extent - 1 - index,
        substituted(region.body, {region.along: index}),
        region.combiner.identity(dtype),
    )
    stages = Stage((within,), held[0], body, region.combiner), Stage((), total, held[0])
    lower_region(RowRegion(tuple(rows), stages, ((held, 1),)), lowering)
    return total


class _Team:
    """`carry` has all that comes before the elements that the team is at."""

    def __init__(self, cta: Cta, region: ScanRegion, plan: TeamScanPlan, member: Dim) -> None:
        self.cta, self.builder, self.region, self.plan, self.member = cta, cta.builder, region, plan, member
        self.dtype = region.target.dtype.compute
        self.nothing = region.combiner.identity(self.dtype)
        self.carry = self._held(self.nothing)

    def start_after(self, total: Load, part: Axis, count: Dim) -> None:
        with self.builder.loop("earlier", ceildiv(count - self.member, self.plan.team)) as trip:
            earlier = self.cta.named("earlier", trip * self.plan.team + self.member, part.extent)
            self._join(self.carry, substituted(total, {part: earlier}))
        self.cta.all_reduce(self.carry.source, 1, self.region.combiner, self.plan.team)

    def advance(self, first: Dim, exists: Dim) -> None:
        """Scan one vector for each member. This one's starts at `first`."""
        builder, region, plan, lane = self.builder, self.region, self.plan, Axis("element", self.plan.vector)
        values = self.cta.registers("values", self.dtype, plan.vector)
        target, body = substituted((region.target, region.body), {region.along: first + lane})
        is_inside = region.along.extent - 1 - first - lane
        builder.assign(values[lane], self.nothing, whole([lane]))
        assign_vector(builder, values[lane], body, lane, where=is_inside)
        with builder.loop("element", plan.vector - 1) as index:
            self._join(values[index + 1], values[index])
        running, before = self._held(values[plan.vector - 1]), self._held(self.carry)
        for step in (1 << power for power in range(plan.team.bit_length() - 1)):
            self._join_from_below(running, running, step)
        if plan.team > 1:
            self._join_from_below(before, running, 1)
            last = self.cta.lane // plan.team * plan.team + plan.team - 1
            builder.emit(SHUFFLE(run_of(running.source, 0, 1), run_of(running.source, 0, 1), last, mode="index"))
        self._join(self.carry, running)
        with builder.when(exists):
            assign_vector(builder, target, apply(region.combiner.value, before, values[lane]), lane, where=is_inside)

    def _held(self, value: Scalar) -> Load:
        held = self.cta.registers("value", self.dtype, 1)[0]
        self.builder.assign(held, value, {})
        return held

    def _join(self, target: Load, value: Scalar) -> None:
        self.builder.assign(target, apply(self.region.combiner.value, target, value), {})

    def _join_from_below(self, target: Load, value: Load, step: int) -> None:
        other = self.cta.registers("other", self.dtype, 1)
        self.builder.emit(SHUFFLE(run_of(other, 0, 1), run_of(value.source, 0, 1), step, mode="up"))
        with self.builder.when(self.member - step):
            self._join(target, other[0])
