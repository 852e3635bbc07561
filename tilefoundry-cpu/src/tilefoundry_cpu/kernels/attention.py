"""Flash attention in the two orientations that suit a CPU. Neither packs the keys or the values."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from tilefoundry.fusion.regions import AttentionRegion
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import highest
from tilefoundry.planning import (
    AttentionPlan,
    AttentionTask,
    Candidate,
    Refusal,
    SizeRange,
    TileBuilder,
    TileFacts,
    Window,
)
from tilefoundry.planning.general.attention import GeneralAttention, attention_metrics
from tilefoundry.target import Target
from tilefoundry_cpu.facts import SimdFacts
from tilefoundry_cpu.kernels.paired_task import PairedTask, can_pair

_FEW_QUERIES = 4
_MOST_ROWS = 64  # queries, over all the heads of a task
_KEY_STRIPS = 16  # register tiles' worth of keys to a block: its bookkeeping is then a few percent
_DECODE_KEYS = 256


class FlashAttention(GeneralAttention):
    """Vectors run along the queries, so softmax needs no sum across lanes, and keys and values are only broadcast."""

    name = "flash_attention"
    is_paired = False

    def propose(self, region: AttentionRegion, target: Target, sizes: SizeRange) -> Sequence[Candidate] | Refusal:
        if region.score.dtype.compute is not DType.f32:
            return Refusal("it computes in f32")
        simd = target.as_facts(SimdFacts)
        if self.is_paired and not (simd.bf16_dot and can_pair(region)):
            return Refusal("it needs an instruction for bf16 products, bf16 operands, and an even depth")
        blocks = {
            -(-min(sizes.highest, most) // simd.panel_width) * simd.panel_width
            for most in (_MOST_ROWS, _MOST_ROWS // 2)
        }
        plans = (
            AttentionPlan(block, _KEY_STRIPS * simd.tile_rows, queries_innermost=True, padding=simd.panel_width)
            for block in sorted(blocks)
        )
        cost = 0.3 if self.is_paired else 0.55
        return [
            Candidate(self, plan, attention_metrics(region, plan, target.as_facts(TileFacts), sizes, cost))
            for plan in plans
        ]


class PairedAttention(FlashAttention):
    """The same on the bf16 dot product, for which the weights are rounded to bf16."""

    name = "paired_attention"
    is_paired = True

    def task(
        self, region: AttentionRegion, plan: AttentionPlan, builder: TileBuilder, queries: Window, group: Window
    ) -> AttentionTask:
        return PairedTask(region, plan, builder, queries, group)


class DecodeAttention(GeneralAttention):
    """For too few queries to fill a vector. The heads of a group share one pass over their keys and values."""

    name = "decode_attention"

    def size_breaks(self, target: Target) -> Iterable[int]:
        return 2, _FEW_QUERIES + 1

    def propose(self, region: AttentionRegion, target: Target, sizes: SizeRange) -> Sequence[Candidate] | Refusal:
        if region.score.dtype.compute is not DType.f32 or sizes.highest > _FEW_QUERIES:
            return Refusal(f"it takes at most {_FEW_QUERIES} queries, and computes in f32")
        sharing = [False] + [True] * (
            isinstance(region.group.extent, int) and 1 < highest(region.group.extent) * sizes.highest <= _MOST_ROWS
        )
        plans = (AttentionPlan(sizes.highest, _DECODE_KEYS, whole_group) for whole_group in sharing)
        return [
            Candidate(self, plan, attention_metrics(region, plan, target.as_facts(TileFacts), sizes, 0.75))
            for plan in plans
        ]
