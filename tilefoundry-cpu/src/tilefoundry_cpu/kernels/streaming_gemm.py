"""Products of a few rows, which read each element of the right operand once, where it lies, in long runs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from tilefoundry.fusion.regions import ContractionRegion, RegionKind
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import highest
from tilefoundry.planning import Candidate, GemmGeometry, GemmPlan, KernelFamily, Refusal, SizeRange, TileFacts
from tilefoundry.planning.family import typical
from tilefoundry.planning.general.blocking import is_contiguous
from tilefoundry.planning.general.contraction import BlockedGemm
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
        simd, facts = target.as_facts(SimdFacts), target.as_facts(TileFacts)
        loads = [(stored_load(rhs), each.columns) for each in region.products for rhs in each.rhs]
        rows, depth = sizes.highest, max(highest(region.depth.extent), 1)
        columns = max(typical(each.columns.extent) for each in region.products)
        if all(load and is_contiguous(load, axis) for load, axis in loads):
            # The sums stay in L1, and a small right operand needs no care at all.
            widest, step = simd.l1_bytes // 2 // (rows * DType.f32.bytes), simd.tile_width
            block_k = (
                depth
                if depth * columns * DType.f32.bytes <= simd.l1_bytes
                else max(_STREAMS, simd.l1_bytes // (columns * 16))
            )
        elif all(load and is_contiguous(load, region.depth) for load, _ in loads):
            widest, step = columns, DOT_COLUMNS
            block_k = min(depth, simd.l2_bytes // 4 // (rows * DType.f32.bytes))
        else:
            return Refusal("the right operand is computed, or is contiguous along neither axis")
        widths = {
            min(-(-columns // (parts * step)), max(widest // step, 1)) * step
            for parts in (1, *(facts.units * each for each in (1, 2, 4, 8)))
        }
        plans = (GemmPlan(GemmGeometry(rows, width, block_k, rows)) for width in sorted(widths))
        return [Candidate(self, plan, gemm_metrics(region, plan, sizes.typical, simd, facts)) for plan in plans]

    def lower(self, region: ContractionRegion, plan: GemmPlan, lowering: Lowering) -> None:
        BlockedGemm(region, plan, lowering).lower()
