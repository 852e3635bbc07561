"""Flash attention on wgmma.

Two things keep the tensor cores busy during a softmax: a consumer's product with the last block's values is still
running, and the two consumers take turns at starting their products.
"""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from tilefoundry.fusion.regions import AttentionRegion
from tilefoundry.ir.structured import looks_up
from tilefoundry.ir.structured.scalar import Load
from tilefoundry.ir.tir.memory import Tile
from tilefoundry.ir.types.dim import Dim
from tilefoundry.planning import Refusal
from tilefoundry.planning.lowering import Lowering
from tilefoundry_cuda.facts import WARP, WARPGROUP, GpuFacts
from tilefoundry_cuda.kernels.attention.family import AttentionFamily, FlashOption, FlashPlan, Heads, block_kernel
from tilefoundry_cuda.kernels.attention.softmax import OnlineSoftmax, Partials
from tilefoundry_cuda.kernels.cta import run_of
from tilefoundry_cuda.kernels.fragments import staging_bytes
from tilefoundry_cuda.kernels.operands import half_dtype, refusal_of_tma
from tilefoundry_cuda.kernels.ring import BARRIER_BYTES, Ring, Roles, Turns
from tilefoundry_cuda.kernels.staging import Staged, wgmma_depths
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

_CONSUMERS, _STAGES, _MOST_STAGES = 2, 2, 4
_WIDEST_WITH_MORE_KEYS = 128  # head size; beyond it, the registers and shared memory hold 64 keys and not 128


class WarpgroupAttention(AttentionFamily):
    name = "warpgroup_attention"

    def options(self, region: AttentionRegion, gpu: GpuFacts) -> Sequence[FlashOption] | Refusal:
        if not gpu.wgmma:
            return Refusal("the chip has no wgmma")
        if (dtype := half_dtype([region.query, region.key, region.value])) is None:
            return Refusal("it takes 16-bit operands")
        heads, warps = Heads.of(region, dtype), _CONSUMERS * WARPGROUP // WARP
        if refusal := refusal_of_tma((heads.key, heads.value), region.batch):
            return refusal
        if heads.query.copied and looks_up(heads.query.value.dims[0]):
            return Refusal("its queries are chosen by an index")
        keys, height = 128 if max(heads.depth, heads.width) <= _WIDEST_WITH_MORE_KEYS else 64, _CONSUMERS * WGMMA_M
        shared = (height * heads.depth + _STAGES * keys * (heads.depth + heads.width)) * dtype.bytes
        shared += staging_bytes(warps, 1) + 3 * BARRIER_BYTES  # two rings, and the turns
        plan = FlashPlan(dtype, height, keys, warps, _STAGES, _STAGES)
        return [FlashOption(plan, shared, 1, gpu.f16_tensor_fmas, "wgmma", range(_STAGES, _MOST_STAGES + 1))]

    def write(self, heads: Heads, plan: FlashPlan, parts: Partials | None, lowering: Lowering) -> None:
        with block_kernel(heads, plan, parts, plan.warps * WARP + WARPGROUP, lowering) as (cta, block):
            builder, query = cta.builder, Staged(cta, heads.query, WGMMA_M, heads.depth, plan.rows // WGMMA_M)
            key = Staged(cta, heads.key, plan.keys, heads.depth, plan.key_stages)
            value = Staged(cta, heads.value, heads.width, plan.keys, plan.value_stages)
            keys, values = Ring(cta, plan.key_stages), Ring(cta, plan.value_stages)
            turns, roles = Turns(cta), Roles(cta)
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
                with builder.when(block.trips - 1):
                    _Consumer(softmax, consumer, query, key, value, keys, values, turns, heads.depth).run()
                softmax.finish(plan.warps)


@attrs.frozen
class _Consumer:
    """One warpgroup's pass over the blocks of keys, of which there is at least one."""

    softmax: OnlineSoftmax
    number: Dim
    query: Staged
    key: Staged
    value: Staged
    keys: Ring
    values: Ring
    turns: Turns
    depth: int

    def run(self) -> None:
        softmax, builder, last = self.softmax, self.softmax.builder, self.softmax.block.trips - 1
        weights = run_of(softmax.cta.registers("weights", self.value.dtype, softmax.keys // 2), 0, softmax.keys // 2)
        self._start_scores(self.keys.wait(0))
        self._soften(0, pending=0)
        builder.emit(PACK(weights, self._scores))
        with builder.loop("turn", last) as trip:
            stages = self.keys.wait(trip + 1), self.values.wait(trip)
            with self.turns.take(self.number, trip):
                self._start_scores(stages[0])
                self._start_sums(weights, stages[1])
            decay = self._soften(trip + 1, pending=1)
            self.values.wait(trip)  # returns at once, but its branch stops ptxas from hoisting the next wait
            self._await_sums(trip)
            softmax.scale(decay)
            builder.emit(PACK(weights, self._scores))
        self._start_sums(weights, self.values.wait(last))
        self._await_sums(last)

    @property
    def _scores(self) -> Tile:
        return run_of(self.softmax.scores, 0, self.softmax.keys // 2)

    @property
    def _sums(self) -> Tile:
        return run_of(self.softmax.sums, 0, self.softmax.width // 2)

    def _start_scores(self, stage: Dim) -> None:
        cta = self.softmax.cta
        cta.builder.emit(WGMMA_FENCE(self._scores))
        with wgmma_depths(cta, self.depth) as start:
            lhs = self.query.matrix(self.number, 0, WGMMA_M, start, is_lhs=True)
            rhs = self.key.matrix(stage, 0, self.softmax.keys, start, is_lhs=False)
            cta.builder.emit(WGMMA(self._scores, lhs, rhs, start - 1))
        cta.builder.emit(WGMMA_COMMIT())

    def _soften(self, trip: Dim, pending: int) -> Load:
        cta, block = self.softmax.cta, self.softmax.block
        cta.builder.emit(WGMMA_WAIT(self._scores, pending=pending))
        self.keys.release(trip)
        return self.softmax.soften(cta.named("keys", block.first + trip, block.count) * self.softmax.keys)

    def _start_sums(self, weights: Tile, stage: Dim) -> None:
        cta = self.softmax.cta
        cta.builder.emit(WGMMA_FENCE(self._sums))
        with wgmma_depths(cta, self.softmax.keys) as start:
            rhs = self.value.matrix(stage, 0, self.softmax.width, start, is_lhs=False)
            cta.builder.emit(WGMMA(self._sums, run_of(weights.buffer, start // 2, WGMMA_K // 2), rhs, 0))
        cta.builder.emit(WGMMA_COMMIT())

    def _await_sums(self, trip: Dim) -> None:
        self.softmax.builder.emit(WGMMA_WAIT(self._sums))
        self.values.release(trip)
