"""How each region runs: kernel families propose plans, and lower the chosen one to TIR. Nothing here has an effect."""

from tilefoundry.fusion.axes import flatten_axes, merge_axes, split_axes
from tilefoundry.fusion.regions import (
    AttentionRegion,
    ContractionRegion,
    MapRegion,
    Product,
    Region,
    RegionKind,
    RowRegion,
    ScanRegion,
    ScatterRegion,
    SequentialRegion,
    Stage,
    TopKRegion,
)
from tilefoundry.fusion.rows import map_region
from tilefoundry.planning.allocation import place_buffers
from tilefoundry.planning.factors import most_factors, multiplicands
from tilefoundry.planning.facts import TileFacts
from tilefoundry.planning.family import Candidate, KernelFamily, Refusal, SizeRange, typical
from tilefoundry.planning.general.attention import (
    AttentionTask,
    GeneralAttention,
    attention_metrics,
    safe_mass,
    scale_of,
    shift_of,
)
from tilefoundry.planning.general.blocking import is_contiguous
from tilefoundry.planning.general.contraction import BlockedGemm, depth_period, gemm_scratch, gemm_tasks, multiply_adds
from tilefoundry.planning.general.row import split_rows
from tilefoundry.planning.general.sequential import GeneralSequential
from tilefoundry.planning.general.split_depth import lower_gemm, split_depth, with_split_depth
from tilefoundry.planning.lowering import Lowering, RunStep
from tilefoundry.planning.metrics import (
    CostEstimate,
    ExchangeFootprint,
    MemoryUse,
    PlanMetrics,
    RegionMetrics,
    makespan,
)
from tilefoundry.planning.planner import RegionPlan, plan_region, proposals
from tilefoundry.planning.plans import (
    AttentionPlan,
    GemmGeometry,
    GemmKernelFamily,
    GemmPlan,
    GemmPlanConstraint,
    MapPlan,
    OperatorPlan,
    ParallelReductionPlan,
    RowPlan,
    SequentialPlan,
    product_blocks,
    ring_depth,
)
from tilefoundry.planning.tiling import TileBuilder, Window, Windows, decided, requirements, strided, whole

__all__ = [
    "AttentionPlan",
    "AttentionRegion",
    "AttentionTask",
    "BlockedGemm",
    "Candidate",
    "ContractionRegion",
    "CostEstimate",
    "ExchangeFootprint",
    "GemmGeometry",
    "GemmKernelFamily",
    "GemmPlan",
    "GemmPlanConstraint",
    "GeneralAttention",
    "GeneralSequential",
    "KernelFamily",
    "Lowering",
    "MapPlan",
    "MapRegion",
    "MemoryUse",
    "OperatorPlan",
    "ParallelReductionPlan",
    "PlanMetrics",
    "Product",
    "Refusal",
    "Region",
    "RegionKind",
    "RegionMetrics",
    "RegionPlan",
    "RowPlan",
    "RowRegion",
    "RunStep",
    "ScanRegion",
    "ScatterRegion",
    "SequentialPlan",
    "SequentialRegion",
    "SizeRange",
    "Stage",
    "TileBuilder",
    "TileFacts",
    "TopKRegion",
    "Window",
    "Windows",
    "attention_metrics",
    "decided",
    "depth_period",
    "flatten_axes",
    "gemm_scratch",
    "gemm_tasks",
    "is_contiguous",
    "lower_gemm",
    "makespan",
    "map_region",
    "merge_axes",
    "most_factors",
    "multiplicands",
    "multiply_adds",
    "place_buffers",
    "plan_region",
    "product_blocks",
    "proposals",
    "requirements",
    "ring_depth",
    "safe_mass",
    "scale_of",
    "shift_of",
    "split_axes",
    "split_depth",
    "split_rows",
    "strided",
    "typical",
    "whole",
    "with_split_depth",
]
