"""Products in any dtype without tensor cores. Each thread keeps a small tile of sums in its registers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tilefoundry.fusion.regions import ContractionRegion
from tilefoundry.ir.tir.memory import Tile
from tilefoundry.ir.tir.tile_stmts import Mma
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import Axis, Dim
from tilefoundry.planning import Candidate, Refusal, SizeRange, most_factors
from tilefoundry.planning.lowering import Lowering
from tilefoundry_cuda.facts import VECTOR_BYTES, GpuFacts
from tilefoundry_cuda.kernels.cta import Cta, run_of
from tilefoundry_cuda.kernels.family import power_of_two
from tilefoundry_cuda.kernels.fragments import Output
from tilefoundry_cuda.kernels.gemm.family import GemmFamily
from tilefoundry_cuda.kernels.gemm.mma import tensor_core_dtype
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
from tilefoundry_cuda.kernels.staging import Staged
from tilefoundry_cuda.tile import LOAD


class _Shape(NamedTuple):
    rows: int
    columns: int  # over all factors
    threads_down: int
    threads_across: int


_SHAPES = (_Shape(128, 128, 16, 16), _Shape(64, 64, 16, 16), _Shape(32, 64, 8, 16), _Shape(16, 32, 8, 16))
_STEPS, _STAGES = 4, 3
_LONGEST_RUN = 4  # elements of one read of shared memory
_MOST_SUM_BYTES = 256  # of a thread
_REGISTERS_PER_SUM, _OTHER_REGISTERS = 3, 48  # of a thread, roughly; the first counts the operands too


def _read_length(dtype: DType) -> int:
    return min(_LONGEST_RUN, VECTOR_BYTES // dtype.bytes)


class FmaGemm(GemmFamily):
    name = "fma_gemm"

    def dtype(self, region: ContractionRegion, gpu: GpuFacts, sizes: SizeRange) -> DType | Refusal:
        is_alone = isinstance(tensor_core_dtype(region, gpu), Refusal)
        return region.accumulator if is_alone else Refusal("tensor cores can take it")

    def plans(self, region: ContractionRegion, dtype: DType, gpu: GpuFacts, rows: int) -> Sequence[Candidate] | Refusal:
        factors, operands, found = most_factors(region), Operands.of(region, dtype), []
        for height, width, down, across in _SHAPES:
            block_n, sums = width // power_of_two(factors), height * width // (down * across)
            wanted = StagedGemmPlan(dtype, height, block_n, _STEPS * _read_length(dtype), _STAGES, down, across)
            plan = fitted(wanted, region, gpu.cta_shared_bytes)
            if plan is None or block_n < across or sums * dtype.bytes > _MOST_SUM_BYTES:
                continue
            shared = plan.stages * plan.stage_bytes(factors)
            # A read of shared memory takes about as long as four multiply-adds.
            per_sum = 1 + (down / height + across / width) * 4 / _read_length(dtype) * 2
            cycles = height * width * plan.block_k * per_sum / (gpu.f64_fmas if dtype.bytes == 8 else gpu.f32_fmas)
            threads, registers = down * across, _REGISTERS_PER_SUM * sums + _OTHER_REGISTERS
            reading = cycles - cycles / per_sum
            loop = main_loop(
                region,
                plan,
                operands,
                gpu,
                rows,
                instruction="fma",
                threads=threads,
                registers=registers,
                reading=reading,
            )
            found.append(with_loop(self.candidate(plan, staged_cycles(loop, plan, gpu, shared, cycles), shared), loop))
        return found or Refusal(f"{factors} products side by side leave a thread no columns")

    def write(self, region: ContractionRegion, plan: StagedGemmPlan, lowering: Lowering) -> None:
        write_pipeline(region, plan, lowering, plan.workers_m * plan.workers_n, lambda cta: _Threads(cta, plan))


class _Side:
    """One thread's `count` points of an operand's free axis. They come in runs, and neighbours have the next runs."""

    def __init__(self, cta: Cta, staged: Staged, count: int, own: Dim, threads: int, run: int) -> None:
        self.builder, self.staged = cta.builder, staged
        self.count, self.own, self.threads, self.run = count, own, threads, run
        self.depth = _read_length(staged.dtype)
        self.registers = cta.registers("operand", staged.dtype, 2 * count * self.depth)

    def position(self, run: Dim) -> Dim:
        return (run * self.threads + self.own) * self.run

    def load(self, stage: Dim, step: Dim, slot: Dim) -> None:
        staged, depth_major = self.staged, self.staged.operand.depth_major
        outer, length = (self.run, self.depth) if depth_major else (self.depth, self.run)
        tile = self.tile(slot)
        with self.builder.loop("run", self.count // self.run) as run, self.builder.loop("within", outer) as within:
            free, depth = (within, 0) if depth_major else (0, within)
            dst = tile.offset + (run * self.run + free) * tile.strides[0] + depth * tile.strides[1]
            src = staged.offset(stage, self.position(run) + free, step * self.depth + depth)
            tiles = run_of(self.registers, dst, length), run_of(staged.memory, src, length)
            self.builder.emit(LOAD(*tiles, swizzle=staged.swizzle))

    def tile(self, slot: Dim) -> Tile:
        """[free, depth]"""
        strides = (self.depth, 1) if self.staged.operand.depth_major else (1, self.count)
        return Tile(self.registers, slot * self.count * self.depth, (self.count, self.depth), strides)


class _Threads(Multiplier):
    steps = _STEPS

    def __init__(self, cta: Cta, plan: StagedGemmPlan) -> None:
        self.cta, self.plan = cta, plan
        self.height, self.width = plan.block_m // plan.workers_m, plan.block_n // plan.workers_n
        self.down, self.across = cta.split("place", cta.thread, [plan.workers_m, plan.workers_n])

    def start(self, lhs: Staged, rights: Sequence[Staged]) -> None:
        cta, plan = self.cta, self.plan

        def run(staged: Staged, count: int) -> int:
            return 1 if staged.operand.depth_major else min(count, _read_length(plan.dtype))

        self.lhs = _Side(cta, lhs, self.height, self.down, plan.workers_m, run(lhs, self.height))
        self.rights = [
            _Side(cta, each, self.width, self.across, plan.workers_n, run(rights[0], self.width)) for each in rights
        ]
        self.sums = [cta.registers("sums", plan.dtype, self.height * self.width, 0) for _ in rights]

    def load(self, stage: Dim, step: Dim, slot: Dim) -> None:
        for side in (self.lhs, *self.rights):
            side.load(stage, step, slot)

    def multiply(self, slot: Dim) -> None:
        for sums, rhs in zip(self.sums, self.rights, strict=True):
            tile = Tile(sums, 0, (self.height, self.width), (self.width, 1))
            self.cta.builder.emit(Mma(tile, self.lhs.tile(slot), rhs.tile(slot).permuted((1, 0)), 0))

    def finish(self, output: Output, row: Dim, column: Dim) -> None:
        builder, lhs, rhs = self.cta.builder, self.lhs, self.rights[0]
        lane = Axis("element", rhs.run)
        with builder.loop("down", self.height) as down, builder.loop("run", self.width // rhs.run) as run:
            sums = [each[down * self.width + run * rhs.run + lane] for each in self.sums]
            own = row + lhs.position(down // lhs.run) + down % lhs.run
            output.assign(self.cta, own, column + rhs.position(run), lane, sums)
