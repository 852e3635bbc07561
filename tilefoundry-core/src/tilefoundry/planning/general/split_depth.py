"""Split-K: a contraction as one that treats parts of its depth as a batch, and maps that add the parts up."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence

import attrs

from tilefoundry.fusion.regions import ContractionRegion, MapRegion, Product
from tilefoundry.ir.structured import BinaryKind, Scalar, apply
from tilefoundry.ir.structured.access import substituted
from tilefoundry.ir.structured.form import indices_of, linearize, row_major
from tilefoundry.ir.structured.scalar import Input, with_inputs
from tilefoundry.ir.tir.memory import Buffer
from tilefoundry.ir.types.dim import Axis, Dim, product, total
from tilefoundry.ir.types.storage import StorageKind
from tilefoundry.planning.facts import TileFacts
from tilefoundry.planning.family import Candidate, SizeRange, typical
from tilefoundry.planning.general.contraction import BlockedGemm, depth_period
from tilefoundry.planning.general.map import GeneralMap
from tilefoundry.planning.lowering import Lowering
from tilefoundry.planning.metrics import CostEstimate, ExchangeFootprint, MemoryUse, PlanMetrics
from tilefoundry.planning.plans import GemmPlan, ParallelReductionPlan
from tilefoundry.planning.tiling import requirements

_SHALLOWEST_PART = 256
_MOST_PARTS = 32
_MOST_EXCHANGE = 0.1  # of the time without a split; beyond that a split is not worth pricing
_JOIN_CYCLES = 4000  # for the second launch
_CYCLES_PER_PARTIAL = 2  # which one unit writes and another reads


def with_split_depth(
    region: ContractionRegion,
    facts: TileFacts,
    sizes: SizeRange,
    propose: Callable[[ContractionRegion], Sequence[Candidate]],
) -> Iterator[Candidate]:
    """What `propose` has for the region, and then for the region with its depth split evenly among the units."""
    whole = propose(region)
    yield from whole
    depth = region.depth.extent
    if not isinstance(depth, int) or facts.units == 1 or not whole:
        return
    best = min(each.metrics.cost.total_cycles for each in whole)
    most, period = min(_MOST_PARTS, depth // _SHALLOWEST_PART), depth_period(region)
    possible = [parts for parts in range(2, most + 1) if depth % (parts * period) == 0]
    columns = sum(typical(each.columns.extent) * len(each.rhs) for each in region.products)
    for parts in sorted(possible, key=lambda parts: abs(parts - facts.units))[:3]:
        partials = parts * sizes.typical * columns * math.prod(typical(axis.extent) for axis in region.batch)
        shared = MemoryUse.of((), [requirements(facts, region.accumulator, partials)]).workspace
        exchange = _JOIN_CYCLES + partials * _CYCLES_PER_PARTIAL
        if exchange > best * _MOST_EXCHANGE:
            continue
        for inner in propose(split_depth(region, parts, Buffer("partials", region.accumulator, StorageKind.GMEM))[0]):
            cost = CostEstimate(inner.metrics.cost.total_cycles + exchange, exchange, ExchangeFootprint(shared))
            metrics = PlanMetrics(cost, attrs.evolve(inner.metrics.memory, workspace=shared))
            yield Candidate(inner.family, ParallelReductionPlan(parts, inner.plan), metrics)


def lower_gemm(
    region: ContractionRegion, plan: GemmPlan | ParallelReductionPlan, lowering: Lowering, nest: type[BlockedGemm]
) -> None:
    """Lower either kind of plan with the given loop nest."""
    if isinstance(plan, GemmPlan):
        nest(region, plan, lowering).lower()
        return
    assert isinstance(plan.partial, GemmPlan)
    partials = lowering.workspace("partials", region.accumulator, plan.parts * sums_of(region))
    partial, joins = split_depth(region, plan.parts, partials)
    nest(partial, plan.partial, lowering).lower()
    for join in joins:
        family = GeneralMap()
        family.lower(join, family.propose(join, lowering.target, SizeRange(1, 1))[0].plan, lowering)


def sums_of(region: ContractionRegion) -> Dim:
    """How many it makes in all, which each part of a split depth makes again."""
    columns = total(each.columns.extent * len(each.rhs) for each in region.products)
    return columns * product(axis.extent for axis in (*region.batch, region.rows))


def split_depth(region: ContractionRegion, parts: int, partials: Buffer) -> tuple[ContractionRegion, list[MapRegion]]:
    part, depth = Axis("part", parts), Axis("k", region.depth.extent // parts)
    moved = {region.depth: part * depth.extent + depth}
    start: Dim = 0
    products, joins = [], []
    for output in region.products:
        axes = (*region.batch, region.rows, output.columns)
        shape = [parts, *(axis.extent for axis in axes)]
        sums: list[Scalar] = []
        for rhs in output.rhs:
            slot = partials[start + linearize(indices_of((part, *axes)), row_major(shape))]
            products.append(Product(output.columns, (substituted(rhs, moved),), Input(0, partials.dtype), slot))
            terms: list[Scalar] = [substituted(slot, {part: number}) for number in range(parts)]
            sums.append(functools.reduce(functools.partial(apply, BinaryKind.ADD), terms))
            start += product(shape)
        joins.append(MapRegion(axes, output.target, with_inputs(output.epilogue, sums)))
    lhs = substituted(region.lhs, moved)
    return ContractionRegion((*region.batch, part), region.rows, depth, lhs, tuple(products), region.accumulator), joins
