"""Products of a few rows, which read each element of the right operand once, where it lies, in long runs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from tilefoundry.fusion.regions import ContractionRegion, RegionKind
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import highest
from tilefoundry.planning import (
    Candidate,
    GemmGeometry,
    GemmPlan,
    KernelFamily,
    ParallelReductionPlan,
    Refusal,
    SizeRange,
    TileFacts,
)
from tilefoundry.planning.family import typical
from tilefoundry.planning.general.blocking import is_contiguous
from tilefoundry.planning.general.contraction import BlockedGemm
from tilefoundry.planning.general.split_depth import lower_gemm, with_split_depth
from tilefoundry.planning.lowering import Lowering
from tilefoundry.target import Target
from tilefoundry_cpu.facts import SimdFacts
from tilefoundry_cpu.kernels.gemm_cost import gemm_metrics
from tilefoundry_cpu.kernels.panels import can_prepack, stored_load
from tilefoundry_cpu.tile.dot import DOT_COLUMNS

_FEW_ROWS = 12
_STREAMS = 8  # rows of the right operand that are read side by side, which prefetchers can still follow


class StreamingGemm(KernelFamily):
    name = "streaming_gemm"
    kind = RegionKind.CONTRACTION

    def size_breaks(self, target: Target) -> Iterable[int]:
        return 2, _FEW_ROWS + 1

    def propose(self, region: ContractionRegion, target: Target, sizes: SizeRange) -> Sequence[Candidate] | Refusal:
        if region.accumulator is not DType.f32 or sizes.highest > _FEW_ROWS:
            return Refusal(f"it sums at most {_FEW_ROWS} rows, in f32")
        if can_prepack(region):
            return Refusal("the weights are packed at load, and a second copy would double their memory")
        if not _runs_along(region, columns=True) and not _runs_along(region, columns=False):
            return Refusal("the right operand is computed, or is contiguous along neither axis")
        simd, facts = target.as_facts(SimdFacts), target.as_facts(TileFacts)

        def candidates(region: ContractionRegion) -> list[Candidate]:
            plans = map(GemmPlan, _geometries(region, sizes.highest, simd, facts.units))
            return [Candidate(self, plan, gemm_metrics(region, plan, sizes.typical, simd, facts)) for plan in plans]

        return list(with_split_depth(region, facts, sizes, candidates))

    def lower(self, region: ContractionRegion, plan: GemmPlan | ParallelReductionPlan, lowering: Lowering) -> None:
        lower_gemm(region, plan, lowering, BlockedGemm)


def _runs_along(region: ContractionRegion, *, columns: bool) -> bool:
    """Whether every right operand lies in memory, contiguous along its columns or else along the depth."""
    loads = (
        (stored_load(rhs), each.columns if columns else region.depth) for each in region.products for rhs in each.rhs
    )
    return all(load and is_contiguous(load, axis) for load, axis in loads)


def _geometries(region: ContractionRegion, rows: int, simd: SimdFacts, units: int) -> list[GemmGeometry]:
    depth, columns = max(highest(region.depth.extent), 1), max(typical(each.columns.extent) for each in region.products)
    row_bytes = rows * DType.f32.bytes
    if _runs_along(region, columns=True):
        # The sums take half of L1. Short rows are one stream between them, so more of those can go at a time.
        widest, step = simd.l1_bytes // 2 // row_bytes, simd.tile_width
        block_k = max(_STREAMS, simd.l1_bytes // 2 // (columns * DType.f32.bytes))
    else:
        # Rows beyond one register tile come back for the same columns, which must then still be in L2.
        step, block_k = DOT_COLUMNS, min(simd.l2_bytes // 4 // row_bytes, depth)
        widest = columns if rows == 1 else simd.l2_bytes // 4 // (block_k * DType.f32.bytes)
    shares = (1, *(units * each for each in (1, 2, 4, 8)))
    widths = {min(-(-columns // (parts * step)), max(widest // step, 1)) * step for parts in shares}
    return [GemmGeometry(rows, width, min(block_k, depth), rows) for width in sorted(widths)]
