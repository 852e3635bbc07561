"""Elementwise kernels: each thread takes one vector, or a CTA takes a square that it turns over in shared memory."""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from tilefoundry.fusion.regions import MapRegion, RegionKind
from tilefoundry.ir.structured import Scalar, looks_up, unguarded
from tilefoundry.ir.structured.access import substituted
from tilefoundry.ir.structured.scalar import Load, loads_of, replaced
from tilefoundry.ir.types.dim import Axis, Dim, atoms_of, ceildiv, minimum, product
from tilefoundry.planning import Candidate, OperatorPlan, Refusal, SizeRange
from tilefoundry.planning.general.blocking import is_contiguous
from tilefoundry.planning.lowering import Lowering
from tilefoundry.target import Target
from tilefoundry_cuda.facts import GpuFacts
from tilefoundry_cuda.kernels.cta import Cta, thread_kernel
from tilefoundry_cuda.kernels.family import GpuFamily, likely, likely_points, streaming_cycles
from tilefoundry_cuda.kernels.vectors import assign_vector, vector_for, width_along
from tilefoundry_cuda.tile.contracts import factor_of

_THREADS = 256
_EDGE = 64  # of a square: a row of it is at least a cache line of 16-bit elements
_SHORTEST_TURNED = 16
_MOST_TURNED = 2  # operands, which keeps several CTAs on an SM
_SECTOR_BYTES = 32


@attrs.frozen
class VectorMapPlan(OperatorPlan):
    """Each thread takes a `vector` of elements along the last axis."""

    vector: int


@attrs.frozen
class TransposingMapPlan(OperatorPlan):
    """A CTA takes a square of the last axis and the one at position `across`."""

    across: int


def _cycles(region: MapRegion, target: Target, scattered: Sequence[Load]) -> float:
    """A scattered access pays for a whole sector."""
    gpu, accesses = target.as_facts(GpuFacts), (region.target, *loads_of(region.body))
    size = sum(_SECTOR_BYTES if load in scattered else load.dtype.bytes for load in accesses)
    return streaming_cycles(gpu, likely_points(region.axes) * size)


def _turned(region: MapRegion, across: Axis) -> list[Load]:
    """The operands that are contiguous along `across`, and not along the last axis."""
    loads = (node for node in unguarded(region.body) if isinstance(node, Load) and not looks_up(node.offset))
    last = region.axes[-1]
    return [
        load
        for load in loads
        if is_contiguous(load, across) and last in atoms_of(load.offset) and not is_contiguous(load, last)
    ][:_MOST_TURNED]


class VectorMap(GpuFamily):
    name = "vector_map"
    kind = RegionKind.MAP

    def propose(self, region: MapRegion, target: Target, sizes: SizeRange) -> Sequence[Candidate]:
        vector = 1
        for last in region.axes[-1:]:
            most = vector_for(region.target, region.body, last)
            vector = max(width_along(region.target, last, most), 1)
        scattered = [load for across in region.axes[:-1] for load in _turned(region, across)]
        return [self.candidate(VectorMapPlan(vector), _cycles(region, target, scattered))]

    def lower(self, region: MapRegion, plan: VectorMapPlan, lowering: Lowering) -> None:
        *outer, last = region.axes or [Axis("only", 1)]
        extents = [*(axis.extent for axis in outer), ceildiv(last.extent, plan.vector)]
        with (
            thread_kernel(lowering, [ceildiv(product(extents), _THREADS)], _THREADS) as (cta, (block,)),
            cta.below("index", block * _THREADS + cta.thread, product(extents)) as index,
        ):
            *point, run = cta.split("i", index, extents)
            lane = Axis("element", plan.vector)
            moved = dict(zip(outer, point, strict=True)) | {last: run * plan.vector + lane}
            target, body, where = substituted((region.target, region.body, region.condition), moved)
            if factor_of(last.extent, plan.vector) != plan.vector:
                room = last.extent - 1 - moved[last]
                where = room if where == 0 else minimum(room, where)
            assign_vector(cta.builder, target, body, lane, where=where)


class TransposingMap(GpuFamily):
    name = "transposing_map"
    kind = RegionKind.MAP

    def propose(self, region: MapRegion, target: Target, sizes: SizeRange) -> Sequence[Candidate] | Refusal:
        long = [axis for axis in region.axes if likely(axis.extent) >= _SHORTEST_TURNED]
        for number, across in enumerate(region.axes[:-1]):
            if (
                region.condition == 0
                and across in long
                and region.axes[-1] in long
                and (loads := _turned(region, across))
            ):
                shared = sum(_EDGE * _pitch(load) * load.dtype.bytes for load in loads)
                if shared <= target.as_facts(GpuFacts).cta_shared_bytes:
                    return [self.candidate(TransposingMapPlan(number), _cycles(region, target, ()), shared)]
        return Refusal("no operand is contiguous along another long axis than the result is")

    def lower(self, region: MapRegion, plan: TransposingMapPlan, lowering: Lowering) -> None:
        across, last = region.axes[plan.across], region.axes[-1]
        grid = [ceildiv(axis.extent, _EDGE) if axis in (across, last) else axis.extent for axis in region.axes]
        with thread_kernel(lowering, grid, _THREADS) as (cta, point):
            corner = {
                axis: at * _EDGE if axis in (across, last) else at for axis, at in zip(region.axes, point, strict=True)
            }
            copies: dict[Scalar, Load] = {}
            for load in _turned(region, across):
                square = cta.shared("square", load.dtype, _EDGE * _pitch(load))
                copies[load] = square[(across - corner[across]) * _pitch(load) + last - corner[last]]
                _over_square(cta, corner, last, across, copies[load], load)
            cta.barrier()
            _over_square(cta, corner, across, last, region.target, replaced(region.body, copies))


def _pitch(load: Load) -> int:
    """One bank more than a row, so that a column spreads over them all."""
    return _EDGE + max(4 // load.dtype.bytes, 1)


def _over_square(cta: Cta, corner: dict[Axis, Dim], down: Axis, along: Axis, target: Load, body: Scalar) -> None:
    vector = factor_of(along.extent, vector_for(target, body, along))
    height, lane = _THREADS * vector // _EDGE, Axis("element", vector)
    row, run = cta.split("i", cta.thread, [height, _EDGE // vector])
    with cta.builder.loop("strip", _EDGE // height) as strip:
        moved = corner | {down: corner[down] + strip * height + row, along: corner[along] + run * vector + lane}
        with cta.builder.when(down.extent - 1 - moved[down]):
            assign_vector(cta.builder, *substituted((target, body), moved), lane, where=along.extent - 1 - moved[along])
