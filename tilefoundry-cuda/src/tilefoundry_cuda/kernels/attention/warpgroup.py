"""Flash attention on wgmma. Its consumers are not in step, so one's softmax runs beside the other's products."""

from __future__ import annotations

from collections.abc import Sequence

from tilefoundry.fusion.regions import AttentionRegion
from tilefoundry.ir.types.dim import Dim
from tilefoundry.planning import Refusal
from tilefoundry.planning.lowering import Lowering
from tilefoundry_cuda.facts import WARP, WARPGROUP, GpuFacts
from tilefoundry_cuda.kernels.attention.family import AttentionFamily, FlashPlan, Heads, Option, block_kernel
from tilefoundry_cuda.kernels.attention.softmax import OnlineSoftmax, Partials
from tilefoundry_cuda.kernels.cta import Cta, run_of
from tilefoundry_cuda.kernels.fragments import staging_bytes
from tilefoundry_cuda.kernels.operands import Staged, half_dtype, wgmma_depths
from tilefoundry_cuda.kernels.ring import BARRIER_BYTES, Ring, Roles
from tilefoundry_cuda.kernels.vectors import looks_up
from tilefoundry_cuda.tile import (
    COPY_COMMIT,
    COPY_WAIT,
    FENCE_ASYNC,
    PACK,
    SYNC,
    WGMMA,
    WGMMA_COMMIT,
    WGMMA_FENCE,
    WGMMA_WAIT,
)
from tilefoundry_cuda.tile.mma import MMA_M
from tilefoundry_cuda.tile.wgmma import WGMMA_K, WGMMA_M

_CONSUMERS, _STAGES = 2, 2
_WIDEST_WITH_MORE_KEYS = 128  # head size; beyond it, the registers and shared memory hold 64 keys and not 128


class WarpgroupAttention(AttentionFamily):
    name = "warpgroup_attention"

    def options(self, region: AttentionRegion, gpu: GpuFacts) -> Sequence[Option] | Refusal:
        if not gpu.wgmma:
            return Refusal("the chip has no wgmma")
        if (dtype := half_dtype([region.query, region.key, region.value])) is None:
            return Refusal("it takes 16-bit operands")
        heads, warps = Heads.of(region, dtype), _CONSUMERS * WARPGROUP // WARP
        for operand in (heads.key, heads.value):
            if isinstance(reason := operand.tensor(region.batch), str):
                return Refusal(f"TMA cannot take it: {reason}")
        if heads.query.copied and looks_up(heads.query.value.dims[0]):
            return Refusal("its queries are chosen by an index")
        keys, height = 128 if max(heads.depth, heads.width) <= _WIDEST_WITH_MORE_KEYS else 64, _CONSUMERS * WGMMA_M
        shared = (height * heads.depth + _STAGES * keys * (heads.depth + heads.width)) * dtype.bytes
        shared += staging_bytes(warps, 1) + 2 * BARRIER_BYTES
        return [Option(FlashPlan(dtype, height, keys, warps), shared, 1, gpu.f16_tensor_fmas)]

    def write(self, heads: Heads, plan: FlashPlan, parts: Partials | None, lowering: Lowering) -> None:
        with block_kernel(heads, plan, parts, plan.warps * WARP + WARPGROUP, lowering) as (cta, block):
            builder, query = cta.builder, Staged(cta, heads.query, WGMMA_M, heads.depth, plan.rows // WGMMA_M)
            key = Staged(cta, heads.key, plan.keys, heads.depth, _STAGES)
            value = Staged(cta, heads.value, heads.width, plan.keys, _STAGES)
            keys, values, roles = Ring(cta, _STAGES), Ring(cta, _STAGES), Roles(cta)
            query.at(block.batch)
            cta.barrier()
            with roles.producer(), builder.loop("turn", block.trips) as trip:
                start = (block.first + trip) * plan.keys
                stage, barrier = keys.claim(trip, key.bytes)
                key.fetch_by_tma(stage, start, 0, block.batch, barrier)
                stage, barrier = values.claim(trip, value.bytes)
                value.fetch_by_tma(stage, 0, start, block.batch, barrier)
            with roles.consumer() as consumer:
                query.fetch(consumer, block.row + consumer * WGMMA_M, 0, cta.thread % WARPGROUP, WARPGROUP)
                for stmt in (COPY_COMMIT(), COPY_WAIT(), FENCE_ASYNC(), SYNC(scope="warpgroup")):
                    builder.emit(stmt)
                row = block.row + cta.named("warp", cta.warp, plan.warps) * MMA_M
                softmax = OnlineSoftmax(cta, block, row, MMA_M, plan.keys, heads.width)
                with builder.loop("turn", block.trips) as trip:
                    _score(cta, softmax, query, consumer, key, keys.wait(trip), heads.depth)
                    keys.release(trip)
                    softmax.soften(cta.named("keys", block.first + trip, block.count) * plan.keys)
                    _gather(cta, softmax, value, values.wait(trip))
                    values.release(trip)
                softmax.finish(plan.warps)


def _score(cta: Cta, softmax: OnlineSoftmax, query: Staged, consumer: Dim, key: Staged, stage: Dim, depth: int) -> None:
    builder, scores = cta.builder, run_of(softmax.scores, 0, softmax.keys // 2)
    builder.emit(WGMMA_FENCE(scores))
    with wgmma_depths(cta, depth) as start:
        lhs = query.matrix(consumer, 0, WGMMA_M, start, is_lhs=True)
        builder.emit(WGMMA(scores, lhs, key.matrix(stage, 0, softmax.keys, start, is_lhs=False), start - 1))
    builder.emit(WGMMA_COMMIT())
    builder.emit(WGMMA_WAIT(scores))


def _gather(cta: Cta, softmax: OnlineSoftmax, value: Staged, stage: Dim) -> None:
    builder, count, sums = cta.builder, softmax.keys // 2, run_of(softmax.sums, 0, softmax.width // 2)
    weights = cta.registers("weights", value.dtype, count)
    builder.emit(PACK(run_of(weights, 0, count), run_of(softmax.scores, 0, count)))
    builder.emit(WGMMA_FENCE(sums))
    with wgmma_depths(cta, softmax.keys) as start:
        rhs = value.matrix(stage, 0, softmax.width, start, is_lhs=False)
        builder.emit(WGMMA(sums, run_of(weights, start // 2, WGMMA_K // 2), rhs, 0))
    builder.emit(WGMMA_COMMIT())
    builder.emit(WGMMA_WAIT(sums))
