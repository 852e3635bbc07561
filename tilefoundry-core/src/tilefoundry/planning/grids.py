"""A region's plan under a schedule that has divided it among units which share memory."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import attrs

from tilefoundry.fusion.regions import AttentionRegion, ContractionRegion, MapRegion, Region, parallel_axes
from tilefoundry.ir.structured.access import substituted
from tilefoundry.ir.tir.memory import Buffer
from tilefoundry.ir.types.dim import Axis, highest
from tilefoundry.ir.types.storage import StorageKind
from tilefoundry.planning.family import Candidate, KernelFamily, Refusal, SizeRange, typical
from tilefoundry.planning.general.split_depth import split_depth, sums_of
from tilefoundry.planning.lowering import Lowering
from tilefoundry.planning.planner import RegionPlan, plan_region, proposals
from tilefoundry.planning.plans import GridCut, GridPlan, OperatorPlan, ParallelReductionPlan
from tilefoundry.target import Target

_MOST_DEPTH_PARTS = 32  # the kernel that joins them has a load for each
_SHARE = "share"


@attrs.frozen
class _Gridded(KernelFamily):
    """Another family, with its tasks in the order of a GridPlan. That may first split the depth of a product."""

    inner: KernelFamily
    splits_depth: bool

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.inner.name

    def propose(self, region: Any, target: Target, sizes: SizeRange) -> Refusal:
        return Refusal("only a schedule makes its plans")

    def lower(self, region: Any, plan: GridPlan, lowering: Lowering) -> None:
        inner, joins = plan.inner, list[MapRegion]()
        if self.splits_depth:
            assert isinstance(inner, ParallelReductionPlan)
            size = inner.parts * sums_of(region)
            region, joins = _in_shares(region, inner.parts, lowering.workspace("shares", region.accumulator, size))
            inner = inner.partial
        lowering.cuts = plan.cuts
        self.inner.lower(region, inner, lowering)
        lowering.cuts = ()
        for join in joins:
            chosen = plan_region(join, lowering.target).ranges[0].chosen
            chosen.family.lower(join, chosen.plan, lowering)


def plan_grid(
    region: Region, target: Target, cuts: Sequence[GridCut], decided: Callable[[Region], Candidate | None]
) -> RegionPlan:
    """The best plan whose tasks fall into the cuts. `decided` has what the schedule of an inner level makes of it."""
    asked = {cut.axis: cut.parts for cut in cuts}
    joins: list[MapRegion] = []
    depth_parts, key_parts = 1, asked.get(region.keys.name, 1) if isinstance(region, AttentionRegion) else 1
    if isinstance(region, ContractionRegion) and isinstance(region.depth.extent, int):
        depth_parts = math.gcd(asked.get(region.depth.name, 1), region.depth.extent or 1)
        if depth_parts > 1:
            region, joins = _in_shares(region, depth_parts, Buffer("shares", region.accumulator, StorageKind.GMEM))
            cuts = (GridCut(_SHARE, depth_parts), *cuts)
    extents = {axis.name: axis.extent for axis in reversed(parallel_axes(region))}
    own = tuple(cut for cut in cuts if cut.axis in extents)
    if not own and key_parts == 1:
        return plan_region(region, target, decided(region))
    blocks = {cut.axis: -(-typical(extents[cut.axis]) // (cut.parts * cut.rounds)) for cut in own}
    joining = sum(plan_region(each, target).ranges[0].chosen.metrics.cost.total_cycles for each in joins)

    def gridded(candidate: Candidate) -> Candidate:
        inner = candidate.plan.within(region, blocks)
        plan = GridPlan(own, ParallelReductionPlan(depth_parts, inner) if depth_parts > 1 else inner)
        cost = candidate.metrics.cost
        cost = attrs.evolve(
            cost, total_cycles=cost.total_cycles + joining, exchange_cycles=cost.exchange_cycles + joining
        )
        return Candidate(_Gridded(candidate.family, depth_parts > 1), plan, attrs.evolve(candidate.metrics, cost=cost))

    found = plan_region(region, target, decided(region), partial(_nearest, region, blocks, key_parts))
    ranges = (attrs.evolve(each, candidates=(gridded(each.chosen),)) for each in found.ranges)
    return attrs.evolve(found, ranges=tuple(ranges))


def _in_shares(region: ContractionRegion, parts: int, partials: Buffer) -> tuple[ContractionRegion, list[MapRegion]]:
    """The axis gets a name of its own, since a family may split what is left of the depth again."""
    whole, joins = split_depth(region, parts, partials)
    renamed = substituted(whole, {whole.batch[-1]: Axis(_SHARE, parts)})
    return attrs.evolve(renamed, operands=region.operands, constants=region.constants), joins


def _nearest(region: Region, blocks: dict[str, int], parts: int, candidates: list[Candidate]) -> list[Candidate]:
    """Those that split a reduction most nearly into `parts`, and of them those whose tasks best fit in `blocks`."""
    extents = {axis.name: highest(axis.extent) for axis in reversed(parallel_axes(region))}

    def distance(candidate: Candidate) -> tuple[float, ...]:
        own, sizes = _reduction_parts(candidate.plan), candidate.plan.blocks(region)
        excess = math.prod(max(min(sizes.get(name, 1), extents[name]) // most, 1) for name, most in blocks.items())
        return (own > 1) != (parts > 1), abs(math.log(own / parts)), excess

    best = min(map(distance, candidates))
    return [each for each in candidates if distance(each) == best]


def _reduction_parts(plan: OperatorPlan) -> int:
    inner = (each for each in attrs.astuple(plan, recurse=False) if isinstance(each, OperatorPlan))
    return math.prod(map(_reduction_parts, inner)) * (plan.parts if isinstance(plan, ParallelReductionPlan) else 1)


@lru_cache(maxsize=256)
def reduction_splits(region: Region, target: Target) -> tuple[int, ...]:
    """The numbers of parts that the depth of a product, or the keys of attention, can be cut into."""
    if isinstance(region, ContractionRegion):
        depth = region.depth.extent
        return tuple(
            parts for parts in range(2, _MOST_DEPTH_PARTS + 1) if isinstance(depth, int) and depth % parts == 0
        )
    return tuple(sorted({_reduction_parts(each.plan) for each in proposals(region, target)} - {1}))
