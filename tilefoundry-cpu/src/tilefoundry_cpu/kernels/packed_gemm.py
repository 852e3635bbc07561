"""Products over packed panels. A block of panels stays in L2 while strips of the left operand pass through L1."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from tilefoundry.fusion.regions import ContractionRegion, RegionKind
from tilefoundry.ir.structured.scalar import may_round_to
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import highest
from tilefoundry.planning import (
    Candidate,
    GemmGeometry,
    GemmKernelFamily,
    GemmPlan,
    KernelFamily,
    ParallelReductionPlan,
    Refusal,
    SizeRange,
    TileFacts,
)
from tilefoundry.planning.family import typical
from tilefoundry.planning.general.contraction import depth_period
from tilefoundry.planning.general.split_depth import lower_gemm, with_split_depth
from tilefoundry.planning.lowering import Lowering
from tilefoundry.target import Target
from tilefoundry_cpu.facts import SimdFacts
from tilefoundry_cpu.kernels.gemm_cost import gemm_metrics
from tilefoundry_cpu.kernels.panels import PanelGemm, can_prepack, is_quantized, lies_in_rows, panel_dtype
from tilefoundry_cpu.kernels.turning import as_turned, is_turned_first, runs_down, turn, with_turning
from tilefoundry_cpu.tile.fma import tile_vectors

MANY_ROWS = 128  # from which blocks of rows, and not only of columns, are worth sharing out
_TALLEST_BLOCK = 1024
_MOST_WIDTHS = 16
_DEPTH_STEP = 32  # a block of depth starts on a cache line, and on a pair


class PackedGemm(KernelFamily):
    name = "packed_gemm"
    kind = RegionKind.CONTRACTION

    def size_breaks(self, target: Target) -> Iterable[int]:
        return 2, MANY_ROWS

    def propose(self, region: ContractionRegion, target: Target, sizes: SizeRange) -> Sequence[Candidate] | Refusal:
        if region.accumulator is not DType.f32:
            return Refusal(f"it sums in f32, not {region.accumulator}")
        if is_quantized(region):
            return Refusal("the weights are quantised, and a second copy would double their memory")
        simd, facts = target.as_facts(SimdFacts), target.as_facts(TileFacts)
        dtypes = [panel_dtype(rhs) for each in region.products for rhs in each.rhs]
        uses_dot = simd.bf16_dot and set(dtypes) == {DType.bf16} and may_round_to(region.lhs, DType.bf16)
        kernel = GemmKernelFamily(
            "prepacked" if can_prepack(region) else "packed", simd.panel_width, DType.bf16 if uses_dot else None
        )

        def candidates(region: ContractionRegion) -> list[Candidate]:
            plans = (GemmPlan(geometry, kernel) for geometry in geometries(region, kernel, sizes, simd, facts.units))
            return [Candidate(self, plan, gemm_metrics(region, plan, sizes.typical, simd, facts)) for plan in plans]

        own = as_turned(region) if is_turned_first(region) else region
        # Splitting the depth of a weight would need it packed a second way.
        found = candidates(own) if kernel.rhs == "prepacked" else with_split_depth(own, facts, sizes, candidates)
        return [each if own is region else with_turning(each, region, facts) for each in found]

    def lower(self, region: ContractionRegion, plan: GemmPlan | ParallelReductionPlan, lowering: Lowering) -> None:
        lower_gemm(turn(region, lowering) if is_turned_first(region) else region, plan, lowering, PanelGemm)


def geometries(
    region: ContractionRegion, kernel: GemmKernelFamily, sizes: SizeRange, simd: SimdFacts, units: int
) -> list[GemmGeometry]:
    strip = min(simd.tile_rows, sizes.highest)
    blocks = [
        (block_n, block_k)
        for block_k in _depths(region, kernel, strip, simd)
        for block_n in _widths(region, kernel, strip, block_k, simd)
    ]
    if runs_down(region) and sizes.highest >= (tall := math.lcm(simd.tile_rows, simd.lanes)):
        strip = tall  # whole squares are turned at a time, and whole cache lines read
    return [GemmGeometry(block_m, *block, strip) for block_m in _heights(sizes, strip, units) for block in blocks]


def _depths(region: ContractionRegion, kernel: GemmKernelFamily, strip: int, simd: SimdFacts) -> list[int]:
    """A strip of the left operand takes half of L1.

    One that is copied is copied again for each block of columns, so less depth may pay, as it leaves room for more.
    """
    rows = simd.tile_rows if kernel.rhs == "packed" else strip
    deepest = simd.l1_bytes // 2 // (rows * (kernel.lhs_dtype or DType.f32).bytes)
    # A block of a filter's depth holds whole channels, so that its copy is plain along them.
    period = depth_period(region)
    step = math.lcm(period, 2) if 1 < period <= deepest else _DEPTH_STEP
    shares = (1, 2, 4) if strip == simd.tile_rows and not lies_in_rows(region) else (1,)
    extent = max(highest(region.depth.extent), 1)
    return sorted({_even_block(extent, max(deepest // share // step, 1) * step, step) for share in shares})[::-1]


def _widths(region: ContractionRegion, kernel: GemmKernelFamily, strip: int, depth: int, simd: SimdFacts) -> list[int]:
    """A block of the right operands takes half of L2."""
    columns = max(typical(each.columns.extent) for each in region.products) or 1
    column_bytes = depth * max(sum(panel_dtype(rhs).bytes for rhs in each.rhs) for each in region.products)
    if kernel.rhs == "prepacked":
        column_bytes *= 2  # the next block comes in beside it
    step = simd.tile_width
    widest = min(
        simd.l2_bytes // 2 // column_bytes,
        simd.l1_bytes // 2 // (strip * DType.f32.bytes),  # a strip's sums are still there for the epilogue
        columns + step - 1,
    )
    if strip == 1:  # nothing is reused, so the width only has to share the columns out evenly
        step, widest = simd.panel_width, tile_vectors(simd, 1) * simd.lanes * 2
    widths = sorted({_even_block(columns, width, step) for width in range(step, max(widest, step) + 1, step)})
    return widths[:: -(-len(widths) // _MOST_WIDTHS)]


def _heights(sizes: SizeRange, strip: int, units: int) -> list[int]:
    if sizes.highest < MANY_ROWS and sizes.lowest != sizes.highest:
        return [sizes.highest]
    shares = (min(_TALLEST_BLOCK, -(-sizes.typical // parts)) for parts in (1, 2, 3, 4, 8, units))
    return sorted({_even_block(sizes.typical, most, strip) for most in shares})


def _even_block(extent: int, most: int, step: int) -> int:
    """The multiple of `step` that cuts `extent` into as few blocks as `most` would, as evenly as it can."""
    blocks = -(-extent // most)
    return -(-extent // (blocks * step)) * step
