"""Reductions and the maps around them. A team of threads takes each row, and keeps it in registers if it fits."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import attrs

from tilefoundry.fusion.regions import RegionKind, RowRegion, Stage
from tilefoundry.ir.structured import Scalar, looks_up, unguarded
from tilefoundry.ir.structured.access import loads_in, rewrite_loads, substituted
from tilefoundry.ir.structured.form import delinearize, indices_of, linearize, row_major
from tilefoundry.ir.structured.scalar import Load, loads_of, replaced, work_of
from tilefoundry.ir.tir.memory import Buffer
from tilefoundry.ir.types.dim import Axis, Dim, atoms_of, ceildiv, highest, product
from tilefoundry.ir.types.storage import StorageKind
from tilefoundry.planning import Candidate, OperatorPlan, ParallelReductionPlan, Refusal, SizeRange
from tilefoundry.planning.general.blocking import is_contiguous
from tilefoundry.planning.general.row import split_rows
from tilefoundry.planning.lowering import Lowering
from tilefoundry.target import Target
from tilefoundry_cuda.facts import LAUNCH_CYCLES, VECTOR_BYTES, WARP, GpuFacts
from tilefoundry_cuda.kernels.cta import Cta, thread_kernel
from tilefoundry_cuda.kernels.family import (
    BUSY_THREADS,
    GpuFamily,
    likely,
    likely_points,
    power_of_two,
    streaming_cycles,
)
from tilefoundry_cuda.kernels.vectors import assign_vector, vector_length, width_along
from tilefoundry_cuda.tile.contracts import factor_of

_FEWEST_THREADS, _USUAL_THREADS, _MOST_THREADS = 128, 256, 1024  # of a CTA
_TRIPS = 4  # vectors for each thread, where there are rows enough: their loads are in flight together
_HELD_REGISTERS = 32 << 10  # of a CTA: half of an SM's
_MOST_HELD = 96  # registers of a thread
_LONGEST_UNSPLIT = 32  # trips, when there are too few rows to fill the chip


@attrs.frozen
class TeamRowPlan(OperatorPlan):
    """A `team` of threads, which lie `stride` apart, takes each row in vectors. It may keep the row `in_registers`."""

    vector: int
    team: int
    stride: int
    in_registers: bool

    @property
    def threads(self) -> int:
        return max(self.team * self.stride, _FEWEST_THREADS)


class TeamRow(GpuFamily):
    name = "team_row"
    kind = RegionKind.ROW

    def propose(self, region: RowRegion, target: Target, sizes: SizeRange) -> Sequence[Candidate] | Refusal:
        if any(_is_local_map(region, stage) and stage.target.offset != _dense(stage.axes) for stage in region.stages):
            return Refusal("a row's own values are not in the order that they are made in")
        made = {stage.target.source for stage in region.stages}
        if any(load.source in made and looks_up(load.offset) for load in loads_in(region.stages)):
            return Refusal("a row's own values are gathered from")
        gpu = target.as_facts(GpuFacts)
        own = _plan(region, gpu)
        plan: OperatorPlan = own
        size = sum(likely_points(stage.axes) * 4 for stage in region.stages) * likely_points(region.rows)
        cycles, workspace = streaming_cycles(gpu, size), 0
        if (parts := _parts(region, own, gpu)) > 1:
            partials = Buffer("partials", region.stages[0].target.dtype, StorageKind.GMEM)
            plan = ParallelReductionPlan(parts, _plan(_split(region, parts, partials)[0], gpu))
            cycles, workspace = cycles + LAUNCH_CYCLES, parts * likely_points(region.rows) * partials.dtype.bytes
        return [self.candidate(plan, cycles, workspace=workspace)]

    def lower(self, region: RowRegion, plan: TeamRowPlan | ParallelReductionPlan, lowering: Lowering) -> None:
        if isinstance(plan, ParallelReductionPlan):
            size = product(axis.extent for axis in region.rows) * plan.parts
            first, second = _split(
                region, plan.parts, lowering.workspace("partials", region.stages[0].target.dtype, size)
            )
            assert isinstance(plan.partial, TeamRowPlan)
            self.lower(first, plan.partial, lowering)
            self.lower(second, _plan(second, lowering.target.as_facts(GpuFacts)), lowering)
            return
        extents, height = [axis.extent for axis in region.rows], plan.threads // plan.team
        with thread_kernel(lowering, [ceildiv(product(extents), height)], plan.threads) as (cta, (block,)):
            outer, member, inner = cta.split("place", cta.thread, [height // plan.stride, plan.team, plan.stride])
            row = cta.builder.let("row", block * height + outer * plan.stride + inner)
            # A team past the last row touches no memory, and still takes part in the shuffles and barriers.
            point = cta.row_or_last(row, extents)
            own = substituted(attrs.evolve(region, rows=()), dict(zip(region.rows, point, strict=True)))
            _Team(cta, plan, member, product(extents) - 1 - row).run(own)


def _dense(axes: Sequence[Axis]) -> Dim:
    return linearize(indices_of(axes), row_major([axis.extent for axis in axes]))


def _is_local_map(region: RowRegion, stage: Stage) -> bool:
    return bool(stage.axes) and not stage.combiner and stage.target.source in dict(region.locals)


def _vectors(stage: Stage, vector: int) -> Dim:
    return product(axis.extent for axis in stage.axes) // vector


def _split(region: RowRegion, parts: int, partials: Buffer) -> tuple[RowRegion, RowRegion]:
    return split_rows(region, parts, partials, VECTOR_BYTES if len(region.stages[0].axes) == 1 else 1)


def _reread(region: RowRegion) -> list[Load]:
    """The elements of operands that more than one stage reads, in the order that a thread takes them."""
    written = {stage.target.source for stage in region.stages}
    reads = Counter(
        node
        for stage in region.stages
        for node in unguarded(stage.body)
        if isinstance(node, Load) and node.source not in written and not atoms_of(node.offset).isdisjoint(stage.axes)
    )
    return [load for load, count in reads.items() if count > 1]


def _kept(region: RowRegion) -> list[Load] | None:
    """What a thread would keep of a row; None unless each stage reads only those elements that the thread made."""
    long = [stage for stage in region.stages if stage.axes]
    made = {stage.target.source: stage.target for stage in long if not stage.combiner}
    reads = [(stage, load) for stage in region.stages for load in loads_in(stage.body) if load.source in made]
    if len({stage.axes for stage in long}) != 1 or any(
        not stage.axes or made[load.source] is not load for stage, load in reads
    ):
        return None
    return [*_reread(region), *dict.fromkeys(load for _, load in reads)]


def _plan(region: RowRegion, gpu: GpuFacts) -> TeamRowPlan:
    long = [stage for stage in region.stages if stage.axes]
    rows, vector, stride = likely_points(region.rows), VECTOR_BYTES if long else 1, 1
    for stage in long:
        last = stage.axes[-1]
        loads = [load for load in (stage.target, *loads_of(stage.body)) if load.source.storage == StorageKind.GMEM]
        loads = [load for load in loads if last in atoms_of(load.offset)]
        if loads and all(is_contiguous(load, row) for load in loads[:1] for row in region.rows[-1:]) and region.rows:
            stride = min(power_of_two(rows), WARP)
        most = vector_length(loads, last, work_of(stage.body)) if loads else vector
        is_wide = not loads or any(width_along(load, last, most) > 1 for load in loads)
        vector = min(vector, factor_of(last.extent, most) if is_wide else 1)
    vector = vector if stride == 1 else 1
    count = max((-(-likely_points(stage.axes) // vector) for stage in long), default=1)
    is_busy = rows * count >= _TRIPS * BUSY_THREADS * gpu.sms
    team = power_of_two(-(-count // (_TRIPS if is_busy or stride > 1 else 1)))
    if (kept := _kept(region)) and stride == 1:
        wide = min(team, _MOST_THREADS)
        trips = -(-highest(_vectors(long[0], vector)) // wide)
        held = trips * vector * sum(max(load.dtype.bytes, 2) for load in kept) // 4
        if held <= min(_MOST_HELD, _HELD_REGISTERS // wide):
            return TeamRowPlan(vector, wide, stride, True)
    most = _MOST_THREADS if rows < gpu.sms and stride == 1 else _USUAL_THREADS
    return TeamRowPlan(vector, min(team, most // stride), stride, False)


def _parts(region: RowRegion, plan: TeamRowPlan, gpu: GpuFacts) -> int:
    """Into how many parts to cut one long reduction that has too few rows to fill the chip."""
    first, *rest = region.stages
    if not first.combiner or not first.axes or any(stage.axes for stage in rest):
        return 1
    trips = likely_points(first.axes) // (plan.vector * plan.team)
    wanted = BUSY_THREADS * gpu.sms // (likely_points(region.rows) * plan.team)
    most = min(power_of_two(wanted), trips // _TRIPS, likely(first.axes[0].extent))
    return power_of_two(most + 1) // 2 if trips > _LONGEST_UNSPLIT else 1


class _Team:
    """One member's part in one row, which exists where `exists >= 0`. `homes` has what it keeps in registers."""

    def __init__(self, cta: Cta, plan: TeamRowPlan, member: Dim, exists: Dim) -> None:
        self.cta, self.builder, self.plan, self.member, self.exists = cta, cta.builder, plan, member, exists
        self.lane, self.slot = Axis("element", plan.vector), Axis("slot", _MOST_HELD * 4)
        self.homes: dict[Load, Load] = {}
        self.values: dict[Buffer, Load] = {}  # a row has one element of each, whatever offset a reader spells
        self.recomputed: dict[Buffer, Stage] = {}
        self.stored: dict[Buffer, Stage] = {}

    def run(self, region: RowRegion) -> None:
        kept = (_kept(region) or []) if self.plan.in_registers else []
        for stage in region.stages:
            for load in (node for node in unguarded(stage.body) if node in kept and node not in self.homes):
                assert isinstance(load, Load)
                self._keep(Stage(stage.axes, load, load))
            stage = attrs.evolve(stage, body=self._resolved(stage.body))
            self._await_others(stage)
            is_local = stage.target.source in dict(region.locals)
            if stage.combiner or not stage.axes:
                self._scalar(stage, is_local)
            elif stage.target in kept:
                self._keep(stage)
                if not is_local:
                    self._sweep(attrs.evolve(stage, body=self.homes[stage.target]))
            elif is_local:
                self.recomputed[stage.target.source] = stage
            else:
                self._sweep(stage)
                self.stored[stage.target.source] = stage

    def _resolved(self, body: Scalar) -> Scalar:
        """`body` with the row's own values taken from registers, or worked out again."""
        again: dict[Scalar, Scalar] = {}
        for load in loads_of(body):
            if maker := self.recomputed.get(load.source):
                point = delinearize(load.offset, [axis.extent for axis in maker.axes])
                again[load] = substituted(maker.body, dict(zip(maker.axes, point, strict=True)))
        return rewrite_loads(
            replaced(body, again), lambda load: self.values.get(load.source) or self.homes.get(load, load)
        )

    def _await_others(self, stage: Stage) -> None:
        makers = ((load, self.stored.get(load.source)) for load in loads_in(stage.body))
        if any(maker and (maker.target, maker.axes) != (load, stage.axes) for load, maker in makers):
            self.cta.barrier()
            self.stored.clear()

    def _trips(self, stage: Stage) -> int:
        return -(-highest(_vectors(stage, self.plan.vector)) // self.plan.team)

    def _keep(self, stage: Stage) -> None:
        home = self.cta.registers("row", stage.target.dtype, self._trips(stage) * self.plan.vector)[self.slot]
        self._sweep(attrs.evolve(stage, target=home))
        self.homes[stage.target] = home

    def _scalar(self, stage: Stage, is_local: bool) -> None:
        """Every member ends up with the value."""
        builder, held = self.builder, self.cta.registers("value", stage.target.dtype, 1)
        if stage.combiner:
            builder.assign(held[0], stage.combiner.identity(held.dtype), {})
            self._sweep(attrs.evolve(stage, target=held[0]))
            self.cta.all_reduce(held, 1, stage.combiner, self.plan.team, self.plan.stride)
        else:
            assign_vector(builder, held[0], stage.body, Axis("element", 1), where=self.exists)
        self.values[stage.target.source] = held[0]
        if not is_local:
            with builder.when(self.exists), builder.when(-self.member):
                builder.assign(stage.target, held[0], {})

    def _sweep(self, stage: Stage) -> None:
        cta, plan, count = self.cta, self.plan, _vectors(stage, self.plan.vector)
        *outer, last = stage.axes or [Axis("only", 1)]
        is_fixed = plan.in_registers or count % plan.team == 0
        trips = (
            self._trips(stage) if plan.in_registers else ceildiv(count - (0 if is_fixed else self.member), plan.team)
        )
        with self.builder.when(self.exists), self.builder.loop("turn", trips) as trip:
            index = trip * plan.team + self.member
            with self.builder.when(count - 1 - index if plan.in_registers else 0):
                *point, run = cta.split("j", index, [*(axis.extent for axis in outer), last.extent // plan.vector])
                moved = dict(zip(outer, point, strict=True))
                moved |= {last: run * plan.vector + self.lane, self.slot: trip * plan.vector + self.lane}
                target, body = substituted((stage.target, stage.body), moved)
                assign_vector(self.builder, target, body, self.lane, combiner=stage.combiner)
