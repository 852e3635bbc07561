"""Flash attention by warps. Values arrive while the scores are made, and the next keys while those are weighed."""

from __future__ import annotations

from collections.abc import Sequence

from tilefoundry.fusion.regions import AttentionRegion
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import Dim
from tilefoundry.planning.lowering import Lowering
from tilefoundry_cuda.facts import LINE_BYTES, WARP, GpuFacts
from tilefoundry_cuda.kernels.attention import products
from tilefoundry_cuda.kernels.attention.family import AttentionFamily, FlashOption, FlashPlan, Heads, block_kernel
from tilefoundry_cuda.kernels.attention.softmax import OnlineSoftmax, Partials
from tilefoundry_cuda.kernels.fragments import staging_bytes
from tilefoundry_cuda.kernels.gemm.mma import mma_rate
from tilefoundry_cuda.kernels.operands import half_dtype
from tilefoundry_cuda.kernels.staging import Staged
from tilefoundry_cuda.tile import COPY_COMMIT, COPY_WAIT
from tilefoundry_cuda.tile.mma import MMA_M

_SHAPES = ((128, 4), (128, 8), (64, 4), (32, 2), (16, 1))  # rows and warps
_KEY_BYTES = 128  # of a row of scores, in the operands' dtype
_SHARE_OF_READS = 0.75  # of the traffic in shared memory
_SHARE_OF_F32 = 0.5  # of the plain multiply-adds' rate, with a read for every few
_MOST_SUMS = 176  # of a thread, scores included
_OTHER_REGISTERS = 60  # of a thread, beside its sums


class FlashAttention(AttentionFamily):
    name = "flash_attention"

    def options(self, region: AttentionRegion, gpu: GpuFacts) -> Sequence[FlashOption]:
        dtype = half_dtype([region.query, region.key, region.value]) or DType.f32
        heads, found = Heads.of(region, dtype), []
        for height, warps in _SHAPES:
            own, keys = height // warps, _KEY_BYTES // dtype.bytes
            if own * (heads.width + keys) // WARP > _MOST_SUMS:
                keys //= 2
            sums = own * (heads.width + keys) // WARP
            if sums > _MOST_SUMS or (dtype is DType.f32 and own > MMA_M):
                continue
            shared = (height * heads.depth + keys * (heads.depth + heads.width)) * dtype.bytes + staging_bytes(warps, 1)
            resident = gpu.resident_ctas(warps * WARP, sums + _OTHER_REGISTERS, shared)
            # Each warp reads every key and value from shared memory, for its own few rows.
            rate = min(mma_rate(gpu, dtype), LINE_BYTES / dtype.bytes * own * _SHARE_OF_READS)
            instruction, rate = ("fma", gpu.f32_fmas * _SHARE_OF_F32) if dtype is DType.f32 else ("mma", rate)
            found.append(FlashOption(FlashPlan(dtype, height, keys, warps), shared, resident, rate, instruction))
        return found

    def write(self, heads: Heads, plan: FlashPlan, parts: Partials | None, lowering: Lowering) -> None:
        is_f32 = plan.dtype is DType.f32
        score = products.score_in_f32 if is_f32 else products.score_on_tensor_cores
        gather = products.gather_in_f32 if is_f32 else products.gather_on_tensor_cores
        with block_kernel(heads, plan, parts, plan.warps * WARP, lowering) as (cta, block):
            builder, height = cta.builder, plan.rows // plan.warps
            query = Staged(cta, heads.query, plan.rows, heads.depth, 1)
            key = Staged(cta, heads.key, plan.keys, heads.depth, 1)
            value = Staged(cta, heads.value, heads.width, plan.keys, 1)
            for each in (query, key, value):
                each.at(block.batch)
            softmax = OnlineSoftmax(cta, block, block.row + cta.warp * height, height, plan.keys, heads.width)

            def fetch_keys(trip: Dim) -> None:
                with builder.when(block.trips - 1 - trip):
                    key.fetch(0, cta.named("keys", block.first + trip, block.count) * plan.keys, 0)
                builder.emit(COPY_COMMIT())

            def await_copies() -> None:
                builder.emit(COPY_WAIT())
                cta.barrier()

            with builder.when(block.trips - 1):
                query.fetch(0, block.row, 0)
            fetch_keys(0)
            with builder.loop("turn", block.trips) as trip:
                start = cta.named("keys", block.first + trip, block.count) * plan.keys
                await_copies()
                value.fetch(0, 0, start)
                builder.emit(COPY_COMMIT())
                cta.fill(softmax.scores, height * plan.keys // WARP, 0)
                score(cta, softmax, query, key, heads.depth)
                await_copies()
                fetch_keys(trip + 1)
                softmax.scale(softmax.soften(start))
                gather(cta, softmax, value)
            softmax.finish(plan.warps)
