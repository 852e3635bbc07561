"""Products, planned for the matrix unit. Every other region is left to core's general families."""

from __future__ import annotations

from collections.abc import Sequence

from tilefoundry.ir.types import DType
from tilefoundry.planning import (
    BlockedGemm,
    Candidate,
    ContractionRegion,
    CostEstimate,
    GemmGeometry,
    GemmPlan,
    KernelFamily,
    Lowering,
    MemoryUse,
    PlanMetrics,
    Refusal,
    RegionKind,
    SizeRange,
    TileFacts,
    gemm_scratch,
    gemm_tasks,
    multiply_adds,
)
from tilefoundry.target import Target

from .facts import FabricFacts

_DEPTHS = 64, 256, 1024  # a deeper pass starts the unit less often, and stages more of an operand that is computed
_SQUARES = 4  # of the unit's sums, along each side of a task


class MatrixContraction(KernelFamily):
    """Core's loop nest, with blocks that are whole passes and that fit in the scratch."""

    name = "matrix"
    kind = RegionKind.CONTRACTION
    replaces_general = True

    def propose(self, region: ContractionRegion, target: Target, sizes: SizeRange) -> Sequence[Candidate] | Refusal:
        if region.accumulator is not DType.f32:
            return Refusal("the matrix unit sums only in f32")
        room = target.as_facts(FabricFacts).scratch_bytes
        candidates = (self._candidate(region, target, sizes.typical, depth) for depth in _DEPTHS)
        fitting = [each for each in candidates if each.metrics.memory.scratch <= room]
        return fitting or Refusal("no block fits in a tile's scratch")

    def lower(self, region: ContractionRegion, plan: GemmPlan, lowering: Lowering) -> None:
        BlockedGemm(region, plan, lowering).lower()

    def _candidate(self, region: ContractionRegion, target: Target, rows: int, depth: int) -> Candidate:
        tile = target.as_facts(FabricFacts)
        side = tile.matrix_size
        plan = GemmPlan(GemmGeometry(_SQUARES * side, _SQUARES * side, depth, side))
        steps = multiply_adds(region, -(-rows // side)) / side
        cycles = steps * (1 + tile.matrix_start / depth) + gemm_tasks(region, plan.geometry, rows) * tile.task_start
        memory = MemoryUse.of(gemm_scratch(region, plan, target.as_facts(TileFacts)))
        return Candidate(self, plan, PlanMetrics(CostEstimate(cycles), memory))
