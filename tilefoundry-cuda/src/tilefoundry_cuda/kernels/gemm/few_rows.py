"""Products of a few rows, which memory bounds. The right operand goes once from global memory to registers."""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from tilefoundry.fusion.regions import ContractionRegion, Product
from tilefoundry.ir.structured import Combiner, Scalar, convert
from tilefoundry.ir.structured.access import substituted
from tilefoundry.ir.structured.scalar import loads_of
from tilefoundry.ir.tir.memory import Buffer, Tile
from tilefoundry.ir.tir.tile_stmts import Mma
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import Axis, Dim, ceildiv, minimum
from tilefoundry.planning import Candidate, OperatorPlan, Refusal, SizeRange, most_factors
from tilefoundry.planning.lowering import Lowering
from tilefoundry.planning.plans import product_blocks
from tilefoundry_cuda.facts import LAUNCH_CYCLES, VECTOR_BYTES, WARP, GpuFacts
from tilefoundry_cuda.kernels.cta import Cta, thread_kernel
from tilefoundry_cuda.kernels.family import (
    BUSY_THREADS,
    MEMORY_LATENCY,
    likely,
    likely_points,
    memory_cycles,
    overlapped,
    power_of_two,
)
from tilefoundry_cuda.kernels.fragments import Output
from tilefoundry_cuda.kernels.gemm.family import FEW_ROWS, GemmFamily, Tiles, likely_columns, likely_tiles
from tilefoundry_cuda.kernels.operands import Operand
from tilefoundry_cuda.kernels.vectors import assign_vector
from tilefoundry_cuda.tile.contracts import factor_of

_FEWEST_THREADS, _MOST_THREADS = 128, 512
_MOST_SUMS = 64  # of a thread
_IN_FLIGHT = 4  # vectors of a thread
_NARROWEST_READ = 64  # bytes of a row that neighbouring threads read together: two sectors
_STEP_INSTRUCTIONS = 4  # for a shuffle and its addition


@attrs.frozen
class FewRowsPlan(OperatorPlan):
    """A `team` of threads that lie `stride` apart shares the depth of `rows` by `columns` sums, `depth` at a time.

    The right operand is read in vectors along the depth if the stride is 1, and else along the columns.
    """

    rows: int
    columns: int
    depth: int
    team: int
    stride: int

    @property
    def threads(self) -> int:
        return max(self.team * self.stride, _FEWEST_THREADS)

    @property
    def block_n(self) -> int:
        return self.threads // self.team * self.columns

    def blocks(self, region: ContractionRegion) -> dict[str, int]:
        return product_blocks(region, self.rows, self.block_n)


class FewRowsGemm(GemmFamily):
    name = "few_rows_gemm"

    def dtype(self, region: ContractionRegion, gpu: GpuFacts, sizes: SizeRange) -> DType | Refusal:
        return region.accumulator if sizes.highest <= FEW_ROWS else Refusal(f"it takes at most {FEW_ROWS} rows")

    def plans(self, region: ContractionRegion, dtype: DType, gpu: GpuFacts, rows: int) -> Sequence[Candidate]:
        first = region.products[0]
        size = min((load.dtype.bytes for load in loads_of(first.rhs[0])), default=dtype.bytes)
        room = max(_MOST_SUMS * 4 // max(dtype.bytes, 4) // (rows * most_factors(region)), 1)
        is_depth_major = Operand.of(first.rhs[0], first.columns, region.depth, dtype).depth_major
        plans = (_plans_along_depth if is_depth_major else _plans_along_columns)(region, rows, size, room)
        return [self.candidate(plan, _cycles(region, plan, size, gpu)) for plan in plans]

    def write(self, region: ContractionRegion, plan: FewRowsPlan, lowering: Lowering) -> None:
        tiles = Tiles(region, plan.rows, plan.block_n)
        with thread_kernel(lowering, tiles.grid, plan.threads) as (cta, point):
            outer, member, inner = cta.split(
                "place", cta.thread, [plan.threads // plan.team // plan.stride, plan.team, plan.stride]
            )
            for output, batch, row, column in tiles.visit(cta, point):
                own = column + (outer * plan.stride + inner) * plan.columns
                _Member(cta, region, plan, member).run(*substituted((region.lhs, output), batch), row, own)


def _plans_along_depth(region: ContractionRegion, rows: int, size: int, room: int) -> list[FewRowsPlan]:
    """The right operand's elements have `size` bytes, and a thread has `room` for the sums of so many columns."""
    depth = region.depth.extent
    step = factor_of(depth, VECTOR_BYTES // size)
    teams = sorted({min(power_of_two(likely(depth) // step // trips), _FEWEST_THREADS) for trips in (1, 4, 16)})
    return [FewRowsPlan(rows, count, step, team, 1) for count in (1, 2, 4) if count <= room for team in teams]


def _plans_along_columns(region: ContractionRegion, rows: int, size: int, room: int) -> list[FewRowsPlan]:
    vectors = (factor_of(each.columns.extent, VECTOR_BYTES // size) for each in region.products)
    count, step = min(power_of_two(room + 1) // 2, *vectors), factor_of(region.depth.extent, _IN_FLIGHT)
    strides = (stride for stride in (4, 8, 16, WARP) if stride * count * size >= _NARROWEST_READ or stride == WARP)
    has_few_sums = rows * count * most_factors(region) <= _MOST_SUMS // 4
    sizes = (_FEWEST_THREADS, _MOST_THREADS) if has_few_sums else (_FEWEST_THREADS,)
    return [FewRowsPlan(rows, count, step, threads // stride, stride) for stride in strides for threads in sizes]


def _cycles(region: ContractionRegion, plan: FewRowsPlan, size: int, gpu: GpuFacts) -> float:
    factors, ctas = most_factors(region), -(-likely_tiles(region, plan.rows, plan.rows, plan.block_n) // gpu.sms)
    trips, sums = -(-likely(region.depth.extent) // (plan.depth * plan.team)), plan.rows * plan.columns * factors
    instructions = trips * plan.depth * (sums + plan.columns * factors + 2 * plan.rows)
    instructions += sums * plan.team.bit_length() * _STEP_INSTRUCTIONS
    vectors = trips * factors * (plan.columns if plan.stride == 1 else plan.depth)
    waiting = -(-ctas * plan.threads // BUSY_THREADS) * (-(-vectors // _IN_FLIGHT) + 1) * MEMORY_LATENCY
    work = max(ctas * plan.threads * instructions / gpu.f32_fmas, waiting)
    streaming = memory_cycles(gpu, likely_points((*region.batch, region.depth)) * likely_columns(region) * size)
    return LAUNCH_CYCLES + overlapped(work, streaming)


class _Member:
    """Past an edge it reads the last row or column again, and its sums are dropped."""

    def __init__(self, cta: Cta, region: ContractionRegion, plan: FewRowsPlan, member: Dim) -> None:
        self.cta, self.builder, self.region, self.plan, self.member = cta, cta.builder, region, plan, member

    def run(self, lhs: Scalar, output: Product, row: Dim, column: Dim) -> None:
        cta, builder, region, plan = self.cta, self.builder, self.region, self.plan
        block, count = plan.rows * plan.columns, region.depth.extent // plan.depth
        sums = cta.registers("sums", region.accumulator, len(output.rhs) * block, 0)
        trips = ceildiv(count - self.member, plan.team) if count % plan.team != 0 else count // plan.team
        with builder.loop("turn", trips) as trip:
            depth = cta.named("depth", trip * plan.team + self.member, count) * plan.depth
            left = self._along_depth(lhs, region.rows, row, plan.rows, depth)
            for number, rhs in enumerate(output.rhs):
                read = self._along_depth if plan.stride == 1 else self._along_columns
                right = read(rhs, output.columns, column, plan.columns, depth).permuted((1, 0))
                builder.emit(
                    Mma(Tile(sums, number * block, (plan.rows, plan.columns), (plan.columns, 1)), left, right, 0)
                )
        cta.all_reduce(sums, len(output.rhs) * block, Combiner.SUM, plan.team, plan.stride)
        lane = Axis("element", plan.columns)
        with builder.when(-self.member), builder.loop("down", plan.rows) as down:
            values = [sums[number * block + down * plan.columns + lane] for number in range(len(output.rhs))]
            Output(output.target, output.epilogue, region.rows, output.columns).assign(
                cta, row + down, column, lane, values
            )

    def _along_depth(self, value: Scalar, free: Axis, first: Dim, count: int, depth: Dim) -> Tile:
        step, lane = self.plan.depth, Axis("element", self.plan.depth)
        held = self.cta.registers("operand", self.region.accumulator, count * step)
        with self.builder.loop("free", count) as index:
            own = self.cta.named("free", minimum(first + index, free.extent - 1), free.extent)
            self._read(held, index * step, value, {free: own, self.region.depth: depth + lane}, lane)
        return Tile(held, 0, (count, step), (step, 1))

    def _along_columns(self, value: Scalar, free: Axis, first: Dim, count: int, depth: Dim) -> Tile:
        step, lane, runs = self.plan.depth, Axis("element", count), free.extent // count
        held = self.cta.registers("operand", self.region.accumulator, count * step)
        own = self.cta.named("free", minimum(first // count, runs - 1), runs) * count
        with self.builder.loop("within", step) as within:
            self._read(held, within * count, value, {free: own + lane, self.region.depth: depth + within}, lane)
        return Tile(held, 0, (count, step), (1, count))

    def _read(self, held: Buffer, at: Dim, value: Scalar, point: dict[Axis, Dim], lane: Axis) -> None:
        assign_vector(self.builder, held[at + lane], convert(substituted(value, point), held.dtype, rounds=False), lane)
