"""What the attention families share: the heads of a group as rows of one matrix, and keys split among CTAs."""

from __future__ import annotations

import abc
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import attrs

from tilefoundry.fusion.regions import AttentionRegion, RegionKind, RowRegion, Stage
from tilefoundry.ir.structured import Combiner
from tilefoundry.ir.structured.access import substituted
from tilefoundry.ir.structured.scalar import with_inputs
from tilefoundry.ir.tir.memory import Buffer
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import Axis, Dim, ceildiv, highest, maximum, minimum, substitute
from tilefoundry.ir.types.storage import StorageKind
from tilefoundry.planning import Candidate, OperatorPlan, ParallelReductionPlan, Refusal, SizeRange, ring_depth
from tilefoundry.planning.general.attention import safe_mass, shift_of
from tilefoundry.planning.lowering import Lowering
from tilefoundry.target import Target
from tilefoundry_cuda.facts import L2_BYTES, LAUNCH_CYCLES, WARP, GpuFacts
from tilefoundry_cuda.kernels.attention.softmax import Block, Partials, weight_of
from tilefoundry_cuda.kernels.cta import Cta, thread_kernel
from tilefoundry_cuda.kernels.family import (
    MEMORY_LATENCY,
    GpuFamily,
    likely,
    likely_points,
    lower_region,
    overlapped,
    streaming_cycles,
    workspace_over,
)
from tilefoundry_cuda.kernels.main_loop import Fetch, MainLoop, with_loop
from tilefoundry_cuda.kernels.operands import Operand
from tilefoundry_cuda.tile.mma import MMA_M

_FEW_QUERIES = 8
_LARGEST_HEAD = 256
_SHORTEST_PART = 256  # keys
_MOST_PARTS = 64
_SOFTMAX_INSTRUCTIONS = 8  # for each score


@attrs.frozen
class FlashPlan(OperatorPlan):
    """A CTA takes `rows` of queries, over all the heads of a group, and `keys` at a time. It has so many `warps`."""

    dtype: DType
    rows: int
    keys: int
    warps: int
    key_stages: int = ring_depth("keys", 1)
    value_stages: int = ring_depth("values", 1)


@attrs.frozen
class FlashOption:
    """A plan, with how many of its CTAs an SM holds, and how many multiply-adds that does in a cycle."""

    plan: FlashPlan
    shared_bytes: int
    resident: int
    rate: float
    instruction: str
    depths: range = range(1, 2)


@attrs.frozen
class Heads:
    """A region whose `rows` run through the queries, and within each through the heads of a group."""

    region: AttentionRegion
    rows: Axis
    query: Operand
    key: Operand
    value: Operand

    @classmethod
    def of(cls, region: AttentionRegion, dtype: DType) -> Heads:
        heads = region.group.extent
        rows = Axis("row", region.queries.extent * heads)
        moved = {region.queries: rows // heads, region.group: rows % heads}
        parts = {name: getattr(region, name) for name in ("query", "score", "visible", "epilogue", "target")}
        own = attrs.evolve(region, **{name: substituted(part, moved) for name, part in parts.items()})
        query, key = Operand.of(own.query, rows, own.depth, dtype), Operand.of(own.key, own.keys, own.depth, dtype)
        value = Operand.of(own.value, own.width, own.keys, dtype)
        if dtype is DType.f32:  # which no instruction can read across
            query, key, value = query.laid_out(True), key.laid_out(True), value.laid_out(False)
        return cls(own, rows, query, key, value)

    @property
    def depth(self) -> int:
        return _padded(self.region.depth.extent)

    @property
    def width(self) -> int:
        return _padded(self.region.width.extent)


def _padded(size: Dim) -> int:
    return max(-(-highest(size) // MMA_M), 1) * MMA_M


def _main_loop(region: AttentionRegion, gpu: GpuFacts, option: FlashOption, trips: int, rounds: int) -> MainLoop:
    plan, sizes = option.plan, {"keys": _padded(region.depth.extent), "values": _padded(region.width.extent)}
    return MainLoop(
        instruction=option.instruction,
        dtype=plan.dtype,
        columns=plan.keys,
        threads=plan.warps * WARP,
        fetches=tuple(Fetch(name, plan.keys * size * plan.dtype.bytes, option.depths) for name, size in sizes.items()),
        multiply_adds=tuple(plan.rows * plan.keys * size for size in sizes.values()),
        most_rate=option.rate,
        other_cycles=plan.rows * plan.keys * _SOFTMAX_INSTRUCTIONS / gpu.f32_fmas,
        trips=trips + 1,  # a tile's queries and results take about as long as a block of keys
        rounds=rounds,
        resident=max(option.resident, 1),
    )


class AttentionFamily(GpuFamily):
    kind = RegionKind.ATTENTION

    @abc.abstractmethod
    def options(self, region: AttentionRegion, gpu: GpuFacts) -> Sequence[FlashOption] | Refusal: ...

    @abc.abstractmethod
    def write(self, heads: Heads, plan: FlashPlan, parts: Partials | None, lowering: Lowering) -> None: ...

    def size_breaks(self, target: Target) -> Iterable[int]:
        return (_FEW_QUERIES + 1,)

    def propose(self, region: AttentionRegion, target: Target, sizes: SizeRange) -> Sequence[Candidate] | Refusal:
        gpu = target.as_facts(GpuFacts)
        if region.score.dtype.compute is not DType.f32:
            return Refusal("it computes in f32")
        if max(highest(region.depth.extent), highest(region.width.extent)) > _LARGEST_HEAD:
            return Refusal(f"a head may have more than {_LARGEST_HEAD} elements")
        queries = max(sizes.lowest, min(sizes.highest, likely(region.queries.extent)))
        rows = (sizes.lowest if sizes.highest <= _FEW_QUERIES else queries) * likely(region.group.extent)
        if isinstance(options := self.options(region, gpu), Refusal):
            return options
        fitting = (each for each in options if each.shared_bytes <= gpu.cta_shared_bytes)
        found = [each for option in fitting for each in self._priced(region, gpu, rows, option)]
        return found or Refusal("its blocks do not fit in shared memory")

    def _priced(self, region: AttentionRegion, gpu: GpuFacts, rows: int, option: FlashOption) -> Iterator[Candidate]:
        plan, shared, resident = option.plan, option.shared_bytes, max(option.resident, 1)
        ctas, keys = likely_points(region.batch) * -(-rows // plan.rows), likely(region.keys.extent)
        size = _padded(region.depth.extent) + _padded(region.width.extent)
        work = plan.rows * plan.keys * (size / option.rate + _SOFTMAX_INSTRUCTIONS / gpu.f32_fmas)
        most = min(-(-gpu.sms * resident // ctas), keys // _SHORTEST_PART, _MOST_PARTS)
        for parts in sorted({1, max(most // 2, 1), max(most, 1)}):
            rounds = -(-ctas * parts // gpu.sms)
            fetching = max(plan.keys * size * plan.dtype.bytes / L2_BYTES, 2 * MEMORY_LATENCY / min(resident, rounds))
            block = overlapped(work, fetching)
            cycles = LAUNCH_CYCLES + rounds * (-(-keys // (parts * plan.keys)) + 1) * block
            workspace = parts * likely_points((*region.batch, region.width)) * rows * DType.f32.bytes
            loop = _main_loop(region, gpu, option, -(-keys // (parts * plan.keys)), rounds)
            if parts == 1:
                yield with_loop(self.candidate(plan, cycles, shared), loop)
            else:
                more = streaming_cycles(gpu, 2 * workspace)
                split = self.candidate(ParallelReductionPlan(parts, plan), cycles + more, shared, workspace)
                yield with_loop(split, loop, more)

    def lower(self, region: AttentionRegion, plan: FlashPlan | ParallelReductionPlan, lowering: Lowering) -> None:
        own = plan if isinstance(plan, FlashPlan) else plan.partial
        assert isinstance(own, FlashPlan)
        heads = Heads.of(region, own.dtype)
        if isinstance(plan, FlashPlan):
            self.write(heads, own, None, lowering)
            return
        part = Axis("part", plan.parts)
        axes = (part, *region.batch, heads.rows)
        peak, mass = (workspace_over(lowering, hint, DType.f32, axes) for hint in ("peaks", "masses"))
        partials = Partials(part, workspace_over(lowering, "sums", DType.f32, (*axes, region.width)), peak, mass)
        self.write(heads, own, partials, lowering)
        lower_region(_join(heads, partials), lowering)


def _join(heads: Heads, partials: Partials) -> RowRegion:
    """Weighs each part by how far its peak lies below the highest."""
    region, over = heads.region, (partials.part,)
    own = peak, mass, total = [Buffer(name, DType.f32, StorageKind.SMEM)[0] for name in ("peak", "mass", "total")]
    weight = weight_of(region, partials.peak, shift_of(peak))
    stages = (
        Stage(over, peak, partials.peak, Combiner.MAX),
        Stage(over, mass, partials.mass * weight, Combiner.SUM),
        Stage(over, total, partials.sums * weight, Combiner.SUM),
        Stage((), region.target, with_inputs(region.epilogue, [total / safe_mass(region, mass)])),
    )
    return RowRegion((*region.batch, heads.rows, region.width), stages, tuple((each.source, 1) for each in own))


@contextmanager
def block_kernel(
    heads: Heads, plan: FlashPlan, partials: Partials | None, threads: int, lowering: Lowering
) -> Iterator[tuple[Cta, Block]]:
    """A kernel with a CTA for each block of rows, and each part of the keys."""
    region, down = heads.region, ceildiv(heads.rows.extent, plan.rows)
    parts = partials.part.extent if partials else 1
    with thread_kernel(lowering, [*(axis.extent for axis in region.batch), parts, down], threads) as (cta, point):
        batch = dict(zip(region.batch, point, strict=False))
        # The last rows see the most keys, so they start first.
        row, seen = cta.named("block", down - 1 - point[-1], down) * plan.rows, region.keys.extent
        if region.visible is not None:
            last = {heads.rows: minimum(row + plan.rows, heads.rows.extent) - 1, region.keys: 0}
            seen = minimum(maximum(substitute(region.visible, batch | last) + 1, 0), seen)
        count = ceildiv(region.keys.extent, plan.keys)
        trips = cta.builder.let("trips", ceildiv(seen, plan.keys), (0, highest(count)))
        first: Dim = 0
        if partials:
            share = cta.builder.let("share", ceildiv(trips, parts))
            first = point[-2] * share
            trips = cta.builder.let("trips", maximum(minimum(share, trips - first), 0), (0, highest(share)))
        own = substituted(attrs.evolve(region, batch=()), batch)
        written = partials and substituted(partials, batch | {partials.part: point[-2]})
        yield cta, Block(own, heads.rows, batch, row, first, trips, count, written)
