"""Flash attention on mma.sync. Values arrive while the scores are made, and the next keys while those are weighed."""

from __future__ import annotations

from collections.abc import Sequence

from tilefoundry.fusion.regions import AttentionRegion
from tilefoundry.ir.types.dim import Dim
from tilefoundry.planning import Refusal
from tilefoundry.planning.lowering import Lowering
from tilefoundry_cuda.facts import LINE_BYTES, WARP, GpuFacts
from tilefoundry_cuda.kernels.attention.family import AttentionFamily, FlashPlan, Heads, block_kernel
from tilefoundry_cuda.kernels.attention.softmax import OnlineSoftmax, Partials
from tilefoundry_cuda.kernels.cta import Cta, run_of
from tilefoundry_cuda.kernels.fragments import FragmentWriter, staging_bytes
from tilefoundry_cuda.kernels.gemm.mma import WarpProduct, mma_rate
from tilefoundry_cuda.kernels.operands import Staged, half_dtype
from tilefoundry_cuda.tile import COPY_COMMIT, COPY_WAIT, PACK
from tilefoundry_cuda.tile.mma import MMA_M, MMA_N

_SHAPES = ((128, 4), (128, 8), (64, 4), (32, 2), (16, 1))  # rows and warps
_KEYS = 64
_MOST_SUMS = 192  # of a thread, scores included
_OTHER_REGISTERS = 60
_FRAGMENT = 8  # elements, in four registers


class FlashAttention(AttentionFamily):
    name = "flash_attention"

    def plans(
        self, region: AttentionRegion, gpu: GpuFacts, rows: int
    ) -> Sequence[tuple[FlashPlan, int, int, float]] | Refusal:
        if (dtype := half_dtype([region.query, region.key, region.value])) is None:
            return Refusal("it takes 16-bit operands")
        heads, found = Heads.of(region, dtype), []
        for height, warps in _SHAPES:
            if (sums := height // warps * (heads.width + _KEYS) // WARP) <= _MOST_SUMS:
                shared = (height * heads.depth + _KEYS * (heads.depth + heads.width)) * dtype.bytes + staging_bytes(
                    warps, 1
                )
                resident = gpu.resident_ctas(warps * WARP, sums + _OTHER_REGISTERS, shared)
                # Each warp reads every key and value from shared memory, for its own few rows.
                rate = min(mma_rate(gpu, dtype), LINE_BYTES / dtype.bytes * (height // warps) * 0.75)
                found.append((FlashPlan(dtype, height, _KEYS, warps), shared, max(resident, 1), rate))
        return found

    def write(self, heads: Heads, plan: FlashPlan, parts: Partials | None, lowering: Lowering) -> None:
        with block_kernel(heads, plan, parts, plan.warps * WARP, lowering) as (cta, block):
            builder, height = cta.builder, plan.rows // plan.warps
            query, key = (
                Staged(cta, heads.query, plan.rows, heads.depth, 1),
                Staged(cta, heads.key, plan.keys, heads.depth, 1),
            )
            value, writer = Staged(cta, heads.value, heads.width, plan.keys, 1), FragmentWriter(cta, plan.warps, 1)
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
                _score(cta, softmax, query, key, heads.depth)
                await_copies()
                fetch_keys(trip + 1)
                softmax.soften(start)
                _gather(cta, softmax, value)
            softmax.finish(writer)


def _score(cta: Cta, softmax: OnlineSoftmax, query: Staged, key: Staged, depth: int) -> None:
    builder, height = cta.builder, softmax.height
    product = WarpProduct(cta, softmax.scores, height, softmax.keys)
    cta.fill(softmax.scores, height * softmax.keys // WARP, 0)
    with builder.loop("step", depth // MMA_M) as step:
        lhs, rhs = (cta.registers("fragment", query.dtype, count * _FRAGMENT) for count in (height // MMA_M, 1))
        with builder.loop("down", height // MMA_M) as down:
            query.load_fragment(lhs, down * _FRAGMENT, 0, cta.warp * height + down * MMA_M, step * MMA_M, is_lhs=True)
        with builder.loop("across", softmax.keys // (2 * MMA_N)) as pair:
            key.load_fragment(rhs, 0, 0, pair * 2 * MMA_N, step * MMA_M, is_lhs=False)
            product.multiply(lhs, 0, _FRAGMENT, rhs, 0, pair)


def _gather(cta: Cta, softmax: OnlineSoftmax, value: Staged) -> None:
    """Two tiles of scores side by side are, once rounded, the left fragment of the second product."""
    builder, count = cta.builder, softmax.height * softmax.keys // WARP
    product = WarpProduct(cta, softmax.sums, softmax.height, softmax.width)
    weights, rhs = cta.registers("weights", value.dtype, count), cta.registers("fragment", value.dtype, _FRAGMENT)
    builder.emit(PACK(run_of(weights, 0, count), run_of(softmax.scores, 0, count)))
    with (
        builder.loop("step", softmax.keys // MMA_M) as step,
        builder.loop("across", softmax.width // (2 * MMA_N)) as pair,
    ):
        value.load_fragment(rhs, 0, 0, pair * 2 * MMA_N, step * MMA_M, is_lhs=False)
        product.multiply(weights, step * _FRAGMENT, softmax.keys // 2, rhs, 0, pair)
