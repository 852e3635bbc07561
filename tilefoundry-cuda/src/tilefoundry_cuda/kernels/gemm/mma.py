"""Products on mma.sync, fed by cp.async and ldmatrix."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tilefoundry.fusion.regions import ContractionRegion
from tilefoundry.ir.tir.memory import Buffer
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import Dim
from tilefoundry.planning import Candidate, Refusal, SizeRange, most_factors, multiplicands
from tilefoundry.planning.lowering import Lowering
from tilefoundry_cuda.facts import LINE_BYTES, WARP, GpuFacts
from tilefoundry_cuda.kernels.cta import Cta, run_of
from tilefoundry_cuda.kernels.family import overlapped, power_of_two
from tilefoundry_cuda.kernels.fragments import FragmentWriter, Output, staging_bytes
from tilefoundry_cuda.kernels.gemm.family import GemmFamily
from tilefoundry_cuda.kernels.gemm.pipeline import (
    Multiplier,
    Operands,
    StagedGemmPlan,
    fitted,
    main_loop,
    staged_cycles,
    write_pipeline,
)
from tilefoundry_cuda.kernels.main_loop import with_loop
from tilefoundry_cuda.kernels.operands import half_dtype
from tilefoundry_cuda.kernels.staging import Staged
from tilefoundry_cuda.tile import MMA_SYNC
from tilefoundry_cuda.tile.mma import MMA_DEPTH_BYTES, MMA_M, MMA_N


class _Shape(NamedTuple):
    rows: int
    columns: int  # over all factors
    depth_bytes: int
    stages: int
    warps_down: int
    warps_across: int


_SHAPES = (
    _Shape(128, 256, 128, 3, 2, 4),
    _Shape(128, 128, 64, 4, 2, 2),
    _Shape(64, 128, 128, 3, 2, 2),
    _Shape(64, 64, 128, 4, 2, 2),
    _Shape(32, 64, 128, 4, 2, 2),
    _Shape(16, 128, 128, 4, 1, 4),
    _Shape(16, 64, 128, 6, 1, 2),
)
_OTHER_REGISTERS = 96  # of a thread, beside its sums
_SHARE_BESIDE_WGMMA = 0.6  # of the tensor cores' rate, on a chip whose full rate takes wgmma


def tensor_core_dtype(region: ContractionRegion, gpu: GpuFacts) -> DType | Refusal:
    if region.accumulator is not DType.f32:
        return Refusal(f"tensor cores sum in f32, not {region.accumulator}")
    half = half_dtype(multiplicands(region))
    return half or (DType.f32 if gpu.tf32 else Refusal("the operands are wider than 16 bits, and tf32 is off"))


def mma_rate(gpu: GpuFacts, dtype: DType) -> float:
    """The multiply-adds that mma.sync can do on an SM in a cycle."""
    rate = gpu.tf32_tensor_fmas if dtype is DType.f32 else gpu.f16_tensor_fmas
    return rate * (_SHARE_BESIDE_WGMMA if gpu.wgmma else 1)


class MmaGemm(GemmFamily):
    name = "mma_gemm"

    def dtype(self, region: ContractionRegion, gpu: GpuFacts, sizes: SizeRange) -> DType | Refusal:
        return tensor_core_dtype(region, gpu)

    def plans(self, region: ContractionRegion, dtype: DType, gpu: GpuFacts, rows: int) -> Sequence[Candidate] | Refusal:
        factors, operands, found = most_factors(region), Operands.of(region, dtype), []
        for height, width, depth, stages, down, across in _SHAPES:
            staging, block_n = staging_bytes(down * across, factors), width // power_of_two(factors)
            wanted = StagedGemmPlan(dtype, height, block_n, depth // dtype.bytes, stages, down, across)
            plan = fitted(wanted, region, gpu.cta_shared_bytes - staging)
            if plan is None or block_n < across * 2 * MMA_N:
                continue
            threads, shared = down * across * WARP, plan.stages * plan.stage_bytes(factors) + staging
            multiplying = height * block_n * factors * plan.block_k / mma_rate(gpu, dtype)
            # Each stage is written once, and read once by each warp that needs it.
            moving = (height * (across + 1) + block_n * factors * (down + 1)) * depth / LINE_BYTES
            registers = height * width // threads + _OTHER_REGISTERS
            loop = main_loop(
                region,
                plan,
                operands,
                gpu,
                rows,
                instruction="mma",
                threads=threads,
                registers=registers,
                reading=moving,
            )
            cycles = staged_cycles(loop, plan, gpu, shared, overlapped(multiplying, moving))
            found.append(with_loop(self.candidate(plan, cycles, shared), loop))
        return found or Refusal(f"{factors} products side by side leave a warp too few columns")

    def write(self, region: ContractionRegion, plan: StagedGemmPlan, lowering: Lowering) -> None:
        threads = plan.workers_m * plan.workers_n * WARP
        write_pipeline(region, plan, lowering, threads, lambda cta: _Warps(cta, plan, most_factors(region)))


class WarpProduct:
    """A warp's `height` by `width` sums for each factor, laid out as [factor][16 rows][8 columns][4]."""

    def __init__(self, cta: Cta, sums: Buffer, height: int, width: int) -> None:
        self.builder, self.sums, self.height, self.width = cta.builder, sums, height, width

    def multiply(self, lhs: Buffer, left: Dim, step: int, rhs: Buffer, right: Dim, pair: Dim) -> None:
        """Add to the 16 columns numbered `pair`, counting through the factors. The rows' fragments lie `step` apart."""
        count, pairs = 16 // lhs.dtype.bytes, self.width // (2 * MMA_N)
        with self.builder.loop("down", self.height // MMA_M) as down, self.builder.loop("half", 2) as half:
            tile = ((pair // pairs * (self.height // MMA_M) + down) * pairs + pair % pairs) * 2 + half
            fragments = run_of(lhs, left + down * step, count), run_of(rhs, right + half * (count // 2), count // 2)
            self.builder.emit(MMA_SYNC(run_of(self.sums, tile * 4, 4), *fragments))


class _Warps(Multiplier):
    def __init__(self, cta: Cta, plan: StagedGemmPlan, factors: int) -> None:
        self.cta, self.plan = cta, plan
        self.height, self.width = plan.block_m // plan.workers_m, plan.block_n // plan.workers_n
        self.depth, self.count = MMA_DEPTH_BYTES // plan.dtype.bytes, 16 // plan.dtype.bytes
        self.steps = plan.block_k // self.depth
        down, across = cta.split("warp", cta.warp, [plan.workers_m, plan.workers_n])
        self.top, self.left = down * self.height, across * self.width
        self.writer = FragmentWriter(cta, plan.workers_m * plan.workers_n, factors)

    def start(self, lhs: Staged, rights: Sequence[Staged]) -> None:
        self.lhs, self.rights = lhs, rights
        self.tall, self.wide = self.height // MMA_M, len(rights) * self.width // (2 * MMA_N)
        self.sums = self.cta.registers("sums", DType.f32, len(rights) * self.height * self.width // WARP, 0)
        self.lhs_fragments = self.cta.registers("lhs", self.plan.dtype, 2 * self.tall * self.count)
        self.rhs_fragments = self.cta.registers("rhs", self.plan.dtype, 2 * self.wide * self.count)

    def load(self, stage: Dim, step: Dim, slot: Dim) -> None:
        builder, pairs = self.cta.builder, self.width // (2 * MMA_N)
        with builder.loop("down", self.tall) as down:
            at = (slot * self.tall + down) * self.count
            self.lhs.load_fragment(
                self.lhs_fragments, at, stage, self.top + down * MMA_M, step * self.depth, is_lhs=True
            )
        for number, rhs in enumerate(self.rights):
            with builder.loop("across", pairs) as pair:
                at = (slot * self.wide + number * pairs + pair) * self.count
                rhs.load_fragment(
                    self.rhs_fragments, at, stage, self.left + pair * 2 * MMA_N, step * self.depth, is_lhs=False
                )

    def multiply(self, slot: Dim) -> None:
        with self.cta.builder.loop("across", self.wide) as pair:
            left, right = slot * self.tall * self.count, (slot * self.wide + pair) * self.count
            WarpProduct(self.cta, self.sums, self.height, self.width).multiply(
                self.lhs_fragments, left, self.count, self.rhs_fragments, right, pair
            )

    def finish(self, output: Output, row: Dim, column: Dim) -> None:
        self.writer.write(
            self.sums, len(self.rights), self.height, self.width, output, row + self.top, column + self.left
        )
