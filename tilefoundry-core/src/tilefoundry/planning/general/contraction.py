from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import attrs

from tilefoundry.fusion.regions import ContractionRegion, Product, RegionKind
from tilefoundry.ir.structured import Scalar
from tilefoundry.ir.structured.access import atoms_in, substituted
from tilefoundry.ir.structured.scalar import Input, unconverted, with_inputs
from tilefoundry.ir.tir.memory import Tile
from tilefoundry.ir.tir.stmts import AllocationRequirements
from tilefoundry.ir.tir.tile_stmts import Mma
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import Axis, Dim, FloorDiv, bounds_of, ceildiv, highest, maximum, minimum, product, total
from tilefoundry.planning.factors import most_factors
from tilefoundry.planning.facts import TileFacts
from tilefoundry.planning.family import Candidate, KernelFamily, SizeRange, typical
from tilefoundry.planning.general.blocking import is_contiguous
from tilefoundry.planning.lowering import Lowering
from tilefoundry.planning.metrics import CostEstimate, MemoryUse, PlanMetrics, makespan
from tilefoundry.planning.plans import GemmGeometry, GemmPlan
from tilefoundry.planning.tiling import TileBuilder, Window, requirements
from tilefoundry.target import Target

# Without a tuned multiplier, each multiply-add also loads and stores its sum.
INSTRUCTIONS_PER_FMA = 4
_FETCH_CYCLES = 4  # for an element of the right operand, which is read with no thought for its layout
_EDGES = (32, 128, 128)  # of a block, where the machine sets no limit


class GeneralContraction(KernelFamily):
    name = "general"
    kind = RegionKind.CONTRACTION

    def propose(self, region: ContractionRegion, target: Target, sizes: SizeRange) -> Sequence[Candidate]:
        facts = target.as_facts(TileFacts)
        block_m, block_n, block_k = (*facts.staged_tile, facts.staged_tile[0]) if facts.staged_tile else _EDGES
        while True:
            plan = GemmPlan(GemmGeometry(block_m, block_n, block_k, block_m))
            memory = MemoryUse.of(gemm_scratch(region, plan, facts))
            if memory.scratch <= facts.scratch_bytes // 2 or block_n == 1:
                break
            block_n //= 2
        cycles = multiply_adds(region, sizes.typical) * INSTRUCTIONS_PER_FMA / facts.lanes
        cycles += multiply_adds(region, -(-sizes.typical // block_m)) * _FETCH_CYCLES
        cost = CostEstimate(makespan(cycles, gemm_tasks(region, plan.geometry, sizes.typical), facts.units))
        return [Candidate(self, plan, PlanMetrics(cost, memory))]

    def lower(self, region: ContractionRegion, plan: GemmPlan, lowering: Lowering) -> None:
        BlockedGemm(region, plan, lowering).lower()


def multiply_adds(region: ContractionRegion, rows: int) -> int:
    columns = sum(typical(each.columns.extent) * len(each.rhs) for each in region.products)
    return math.prod(typical(axis.extent) for axis in (*region.batch, region.depth)) * rows * columns


def depth_period(region: ContractionRegion) -> int:
    """The steps of depth after which every division of it in a right operand repeats, as a filter's taps do."""
    atoms = atoms_in(tuple(each.rhs for each in region.products))
    divisors = (atom.denominator for atom in atoms if isinstance(atom, FloorDiv) and atom.numerator is region.depth)
    return math.lcm(*(each for each in divisors if isinstance(each, int)))


def gemm_tasks(region: ContractionRegion, geometry: GemmGeometry, rows: int) -> int:
    column_blocks = sum(-(-typical(each.columns.extent) // geometry.block_n) for each in region.products)
    return math.prod(typical(axis.extent) for axis in region.batch) * column_blocks * -(-rows // geometry.block_m)


def gemm_scratch(region: ContractionRegion, plan: GemmPlan, facts: TileFacts) -> list[AllocationRequirements]:
    """The most that a task of BlockedGemm allocates: its sums, a strip of the left operand, blocks of the right."""
    geometry, factors = plan.geometry, most_factors(region)
    sizes = [_summed_rows(region, geometry) * geometry.block_n] * factors + [geometry.strip_m * geometry.block_k]
    if plan.kernel.rhs == "packed" or facts.staged_tile:
        sizes += [geometry.block_k * geometry.block_n] * factors
    return [requirements(facts, region.accumulator, size) for size in sizes]


def _summed_rows(region: ContractionRegion, geometry: GemmGeometry) -> int:
    """With one block of depth, a strip is finished before the next begins, and they can share their sums' memory."""
    return geometry.strip_m if highest(region.depth.extent) <= geometry.block_k else geometry.block_m


@attrs.frozen
class Place:
    """Where in its loops a task is, when it multiplies: at a `strip` of its `rows`, in one of its `trips`."""

    rows: Window
    strip: Window
    trip: Dim
    trips: Dim


class BlockedGemm:
    """The loop nest of a contraction. A tuned family overrides how operands are fed to the multiplier.

    for each block of rows and of columns, as tasks:
        for each block of depth: stage the right operands
            for each strip of rows: stage the left operand, multiply, and on the last block run the epilogue
    """

    column_padding = 1  # `multiply` may write sums up to the next multiple of this

    def __init__(self, region: ContractionRegion, plan: GemmPlan, lowering: Lowering) -> None:
        self.region, self.plan, self.lowering = region, plan, lowering
        self.batch: dict[Axis, Dim] = {}
        self.place: Place | None = None

    def stage_lhs(self, builder: TileBuilder, rows: Window, depth: Window) -> Tile:
        region = self.region
        return builder.operand(
            self.at_batch(region.lhs), {region.rows: rows, region.depth: depth}, [region.accumulator]
        )

    def stage_rhs(self, builder: TileBuilder, rhs: Scalar, axis: Axis, columns: Window, depth: Window) -> Any:
        dtypes = [self.region.accumulator, *(each for each in DType if each.compute is self.region.accumulator)]
        return builder.operand(self.at_batch(rhs), {self.region.depth: depth, axis: columns}, dtypes)

    def multiply(self, builder: TileBuilder, sums: Tile, lhs: Tile, rhs: Any, accumulate: Dim) -> None:
        builder.emit(Mma(sums, lhs, rhs, accumulate))

    def at_batch(self, record: Any) -> Any:
        return substituted(record, self.batch)

    def lower(self) -> None:
        region, geometry = self.region, self.plan.geometry
        counts = [ceildiv(each.columns.extent, geometry.block_n) for each in region.products]
        extents = [axis.extent for axis in region.batch]
        columns = total(each.columns.extent * len(each.rhs) for each in region.products)
        # Reading the right operand costs about what multiplying it by a few rows does.
        cycles = (
            product(extents)
            * (region.rows.extent + 4)
            * columns
            * (region.depth.extent + 4)
            // (2 * self.lowering.facts.lanes)
        )
        grid = [*extents, total(counts), ceildiv(region.rows.extent, geometry.block_m)]
        axes = (*region.batch, region.products[0].columns, region.rows)
        with self.lowering.kernel(grid, cycles, axes) as (builder, (*batch, column_block, row_block)):
            self.batch = dict(zip(region.batch, batch, strict=True))
            rows = builder.window(Window(0, region.rows.extent), row_block, geometry.block_m)
            for each, count in zip(region.products, counts, strict=True):
                with builder.when(column_block), builder.when(count - 1 - column_block):
                    own = builder.let("column_block", column_block, (0, max(highest(count) - 1, 0)))
                    self._block(
                        builder, each, rows, builder.window(Window(0, each.columns.extent), own, geometry.block_n)
                    )
                column_block -= count

    def _block(self, builder: TileBuilder, output: Product, rows: Window, columns: Window) -> None:
        region, geometry = self.region, self.plan.geometry
        in_place = self._sums_in_target(output, rows, columns, builder)
        sums = [in_place] if in_place else [self._scratch_sums(builder, columns) for _ in output.rhs]
        # A depth of 0 still takes one trip, to write the zeros.
        is_shallow = highest(region.depth.extent) <= geometry.block_k
        trips = 1 if is_shallow else maximum(ceildiv(region.depth.extent, geometry.block_k), 1)
        width = None if in_place else self._run_width(output)
        with builder.loop("depth", trips) as trip:
            depth = self._depth_window(builder, trip)
            staged = [self.stage_rhs(builder, rhs, output.columns, columns, depth) for rhs in output.rhs]
            with builder.blocks("strip", rows, geometry.strip_m) as strip:
                lhs, self.place = self.stage_lhs(builder, strip, depth), Place(rows, strip, trip, trips)
                with builder.blocks("run", columns, width) if width else nullcontext(columns) as run:
                    # Sums that no later trip comes back to all lie at the start of their memory.
                    is_kept, skipped = bool(in_place) or not is_shallow, run.start - columns.start
                    row, column = (strip.start - rows.start, skipped) if is_kept else (0, 0)
                    parts = [tile.window(0, row, strip.size).window(1, column, run.size) for tile in sums]
                    for part, rhs in zip(parts, staged, strict=True):
                        own = self._run_of(rhs, skipped, run.size) if width else rhs
                        self.multiply(builder, part, lhs, own, trip - 1)
                    if not in_place:
                        with builder.when(trip - trips + 1):
                            self._finish(builder, output, parts, strip, run)

    def _run_width(self, output: Product) -> int | None:
        """The columns of a strip to multiply and finish at a time, if not all."""
        return None

    def _run_of(self, rhs: Any, first: Dim, count: Dim) -> Any:
        """Some columns of what `stage_rhs` gave."""
        return rhs.window(1, first, count)

    def _scratch_sums(self, builder: TileBuilder, columns: Window) -> Tile:
        rows, stride = _summed_rows(self.region, self.plan.geometry), self.plan.geometry.block_n
        buffer = builder.scratch("sums", self.region.accumulator, rows * stride)
        return Tile(buffer, 0, (rows, columns.size), (stride, 1))

    def _finish(self, builder: TileBuilder, output: Product, sums: list[Tile], rows: Window, columns: Window) -> None:
        element = (self.region.rows - rows.start) * self.plan.geometry.block_n + output.columns - columns.start
        body = with_inputs(self.at_batch(output.epilogue), [each.buffer[each.offset + element] for each in sums])
        builder.assign(self.at_batch(output.target), body, {self.region.rows: rows, output.columns: columns})

    def _depth_window(self, builder: TileBuilder, trip: Dim) -> Window:
        extent, block = self.region.depth.extent, self.plan.geometry.block_k
        if highest(extent) <= block:
            return Window(0, extent)
        if bounds_of(extent)[0] > 0:
            return builder.window(Window(0, extent), trip, block)
        return Window(trip * block, builder.let("size", minimum(block, extent - trip * block), (0, block)))

    def _sums_in_target(self, output: Product, rows: Window, columns: Window, builder: TileBuilder) -> Tile | None:
        """The target's own block, if the sums are all that goes there and it is a tile."""
        if builder.facts.staged_tile or not isinstance(unconverted(output.epilogue), Input):
            return None
        if output.target.dtype is not self.region.accumulator or not is_contiguous(output.target, output.columns):
            return None
        if output.columns.extent % self.column_padding != 0:
            return None
        windows = {self.region.rows: rows, output.columns: columns}
        return builder._in_place(self.at_batch(output.target), windows, [output.target.dtype], dense=True)
