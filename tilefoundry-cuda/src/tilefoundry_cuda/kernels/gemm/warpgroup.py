"""Products on wgmma. One CTA stays on each SM; its producer runs ahead with TMA, into the next tile too."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tilefoundry.fusion.regions import ContractionRegion
from tilefoundry.ir.structured.access import substituted
from tilefoundry.ir.tir.memory import Buffer
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import Dim, ceildiv, minimum, product
from tilefoundry.planning import Candidate, Refusal, SizeRange, most_factors
from tilefoundry.planning.lowering import Lowering
from tilefoundry_cuda.facts import LINE_BYTES, WARP, WARPGROUP, GpuFacts
from tilefoundry_cuda.kernels.cta import Cta, run_of, thread_kernel
from tilefoundry_cuda.kernels.family import power_of_two
from tilefoundry_cuda.kernels.fragments import FragmentWriter, Output, staging_bytes
from tilefoundry_cuda.kernels.gemm.family import GemmFamily, Tiles
from tilefoundry_cuda.kernels.gemm.mma import tensor_core_dtype
from tilefoundry_cuda.kernels.gemm.pipeline import Operands, Rings, StagedGemmPlan, fitted, main_loop, staged_cycles
from tilefoundry_cuda.kernels.main_loop import with_loop
from tilefoundry_cuda.kernels.operands import refusal_of_tma
from tilefoundry_cuda.kernels.ring import BARRIER_BYTES, Ring, Roles
from tilefoundry_cuda.kernels.staging import Staged, wgmma_depths
from tilefoundry_cuda.tile import WGMMA, WGMMA_COMMIT, WGMMA_FENCE, WGMMA_WAIT
from tilefoundry_cuda.tile.mma import MMA_M
from tilefoundry_cuda.tile.wgmma import WGMMA_M

_SHAPES = ((128, 256), (128, 128), (64, 128), (64, 64))  # rows, and columns over all factors
_DEPTH, _STAGES = 64, 8
_NARROWEST = 16  # columns of one factor


class WarpgroupGemm(GemmFamily):
    name = "warpgroup_gemm"

    def dtype(self, region: ContractionRegion, gpu: GpuFacts, sizes: SizeRange) -> DType | Refusal:
        if not gpu.wgmma:
            return Refusal("the chip has no wgmma")
        dtype = tensor_core_dtype(region, gpu)
        return Refusal("it takes 16-bit operands") if dtype is DType.f32 else dtype

    def plans(self, region: ContractionRegion, dtype: DType, gpu: GpuFacts, rows: int) -> Sequence[Candidate] | Refusal:
        factors, operands, found = most_factors(region), Operands.of(region, dtype), []
        if refusal := refusal_of_tma(operands.every, region.batch):
            return refusal
        for height, width in _SHAPES:
            consumers, block_n = height // WGMMA_M, width // power_of_two(factors)
            rest = staging_bytes(consumers * WARPGROUP // WARP, factors) + BARRIER_BYTES
            wanted = StagedGemmPlan(dtype, height, block_n, _DEPTH, _STAGES, consumers, 1)
            plan = fitted(wanted, region, gpu.cta_shared_bytes - rest)
            if plan is None or block_n < _NARROWEST:
                continue
            multiplying = height * block_n * factors * _DEPTH / gpu.f16_tensor_fmas
            moving = consumers * factors * (WGMMA_M + block_n) * _DEPTH * dtype.bytes / LINE_BYTES
            threads, shared = consumers * WARPGROUP, plan.stages * plan.stage_bytes(factors) + rest
            loop = main_loop(
                region, plan, operands, gpu, rows, instruction="wgmma", threads=threads, registers=0, reading=moving
            )
            cycles = staged_cycles(loop, plan, gpu, shared, max(multiplying, moving))
            found.append(with_loop(self.candidate(plan, cycles, shared), loop))
        return found or Refusal(f"{factors} products side by side leave each too few columns")

    def write(self, region: ContractionRegion, plan: StagedGemmPlan, lowering: Lowering) -> None:
        tiles, sms = Tiles(region, plan.block_m, plan.block_n), lowering.facts.units
        trips, threads = ceildiv(region.depth.extent, plan.block_k), (plan.workers_m + 1) * WARPGROUP
        with thread_kernel(lowering, [minimum(product(tiles.grid), sms)], threads) as (cta, (first,)):
            rings, ring, roles = Rings(cta, region, plan), Ring(cta, plan.stages), Roles(cta)
            writer = FragmentWriter(cta, plan.workers_m * WARPGROUP // WARP, most_factors(region))
            cta.barrier()
            with roles.producer(), _own_tiles(cta, tiles, first, sms) as (number, point):
                for output, batch, row, column in tiles.visit(cta, point):
                    lhs, rights = rings.of(output)
                    with cta.builder.loop("turn", trips) as trip:
                        stage, barrier = ring.claim(number * trips + trip, plan.stage_bytes(len(rights)))
                        for staged, start in ((lhs, row), *((each, column) for each in rights)):
                            staged.fetch_by_tma(stage, start, trip * plan.block_k, batch, barrier)
            with roles.consumer() as consumer, _own_tiles(cta, tiles, first, sms) as (number, point):
                for output, batch, row, column in tiles.visit(cta, point):
                    sums = _multiply(cta, plan, ring, *rings.of(output), consumer, number * trips, trips)
                    result = Output(*substituted((output.target, output.epilogue), batch), region.rows, output.columns)
                    top = row + cta.named("warp", cta.warp, plan.block_m // MMA_M) * MMA_M
                    writer.write(sums, len(output.rhs), MMA_M, plan.block_n, result, top, column)


@contextmanager
def _own_tiles(cta: Cta, tiles: Tiles, first: Dim, step: int) -> Iterator[tuple[Dim, list[Dim]]]:
    """Loop over a CTA's tiles. It gives each one's number among them, and its point."""
    with cta.builder.loop("round", ceildiv(product(tiles.grid) - first, step)) as number:
        yield number, cta.split("tile", cta.named("tile", first + number * step, product(tiles.grid)), tiles.grid)


def _multiply(
    cta: Cta,
    plan: StagedGemmPlan,
    ring: Ring,
    lhs: Staged,
    rights: Sequence[Staged],
    consumer: Dim,
    use: Dim,
    trips: Dim,
) -> Buffer:
    """One block's wgmmas are still running when the next one's start, so a stage is released a trip late."""
    builder, count = cta.builder, plan.block_n // 2
    sums = cta.registers("sums", DType.f32, len(rights) * count, 0)
    every = run_of(sums, 0, len(rights) * count)
    with builder.loop("turn", trips) as trip:
        stage = ring.wait(use + trip)
        builder.emit(WGMMA_FENCE(every))
        with wgmma_depths(cta, plan.block_k) as depth:
            left = lhs.matrix(stage, consumer * WGMMA_M, WGMMA_M, depth, is_lhs=True)
            for number, rhs in enumerate(rights):
                right = rhs.matrix(stage, 0, plan.block_n, depth, is_lhs=False)
                builder.emit(WGMMA(run_of(sums, number * count, count), left, right, 0))
        builder.emit(WGMMA_COMMIT())
        builder.emit(WGMMA_WAIT(every, pending=1))
        with builder.when(trip - 1):
            ring.release(use + cta.named("turn", trip - 1, trips))
    builder.emit(WGMMA_WAIT(every))
    with builder.when(trips - 1):
        ring.release(use + trips - 1)
    return sums
