"""What every family of products can do around its kernel: split the depth, and store operands first."""

from __future__ import annotations

import abc
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from tilefoundry.fusion.regions import ContractionRegion, Product, RegionKind
from tilefoundry.ir.tir.memory import Buffer
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import Axis, Dim, ceildiv, highest, minimum, product, total
from tilefoundry.ir.types.storage import StorageKind
from tilefoundry.planning import Candidate, OperatorPlan, ParallelReductionPlan, Refusal, SizeRange
from tilefoundry.planning.general.split_depth import split_depth
from tilefoundry.planning.lowering import Lowering
from tilefoundry.target import Target
from tilefoundry_cuda.facts import LAUNCH_CYCLES, GpuFacts
from tilefoundry_cuda.kernels.cta import Cta
from tilefoundry_cuda.kernels.family import GpuFamily, likely, likely_points, lower_region, memory_cycles
from tilefoundry_cuda.kernels.gemm.stored import StoredOperandsPlan, with_stored_operands
from tilefoundry_cuda.kernels.main_loop import with_loop

FEW_ROWS = 8
_MANY_ROWS = 129  # from which the largest tiles may be worth their padding
_PARTS = (2, 3, 4, 8, 16, 32)
_SHALLOWEST_PART, _PART_STEP = 256, 32
_MOST_SPLIT_SUMS = 128 * 128  # for each SM; with more results than that, whole tiles fill the chip
_BAND = 8  # blocks of rows that run at the same time, so that they and their columns stay in L2


class GemmFamily(GpuFamily):
    kind = RegionKind.CONTRACTION

    @abc.abstractmethod
    def dtype(self, region: ContractionRegion, gpu: GpuFacts, sizes: SizeRange) -> DType | Refusal:
        """What the family would multiply in."""

    @abc.abstractmethod
    def plans(self, region: ContractionRegion, dtype: DType, gpu: GpuFacts, rows: int) -> Sequence[Candidate] | Refusal:
        """Plans of one kernel, priced for so many rows."""

    @abc.abstractmethod
    def write(self, region: ContractionRegion, plan: Any, lowering: Lowering) -> None:
        """That kernel."""

    def size_breaks(self, target: Target) -> Iterable[int]:
        return 2, FEW_ROWS + 1, _MANY_ROWS

    def propose(self, region: ContractionRegion, target: Target, sizes: SizeRange) -> Sequence[Candidate] | Refusal:
        gpu = target.as_facts(GpuFacts)
        if isinstance(dtype := self.dtype(region, gpu, sizes), Refusal):
            return dtype
        rows = max(sizes.lowest, min(sizes.highest, likely(region.rows.extent)))
        direct = self._with_splits(region, dtype, gpu, rows)
        found = [] if isinstance(direct, Refusal) else direct
        rest, maps = with_stored_operands(region, dtype, lambda size: Buffer("stored", dtype, StorageKind.GMEM))
        if rows > FEW_ROWS and maps and not isinstance(stored := self._with_splits(rest, dtype, gpu, rows), Refusal):
            size = sum(likely_points(each.axes) for each in maps) * dtype.bytes
            found += [self._around(each, StoredOperandsPlan(dtype, each.plan), size, gpu, len(maps)) for each in stored]
        return found or direct

    def lower(self, region: ContractionRegion, plan: OperatorPlan, lowering: Lowering) -> None:
        if isinstance(plan, StoredOperandsPlan):
            rest, maps = with_stored_operands(
                region, plan.dtype, lambda size: lowering.workspace("stored", plan.dtype, size)
            )
            for each in maps:
                lower_region(each, lowering)
            self.lower(rest, plan.product, lowering)
        elif isinstance(plan, ParallelReductionPlan):
            size = plan.parts * _all_columns(region) * product(axis.extent for axis in (*region.batch, region.rows))
            partial, joins = split_depth(region, plan.parts, lowering.workspace("partials", region.accumulator, size))
            self.write(partial, plan.partial, lowering)
            for join in joins:
                lower_region(join, lowering)
        else:
            self.write(region, plan, lowering)

    def _with_splits(
        self, region: ContractionRegion, dtype: DType, gpu: GpuFacts, rows: int
    ) -> list[Candidate] | Refusal:
        whole = self.plans(region, dtype, gpu, rows)
        if isinstance(whole, Refusal):
            return whole
        found, depth = list(whole), region.depth.extent
        sums = likely_points(region.batch) * rows * likely_columns(region)
        for parts in _PARTS if isinstance(depth, int) and sums < _MOST_SPLIT_SUMS * gpu.sms else ():
            if depth % (parts * _PART_STEP) == 0 and highest(depth) >= parts * _SHALLOWEST_PART:
                partial = split_depth(region, parts, Buffer("partials", region.accumulator, StorageKind.GMEM))[0]
                size, inner = parts * sums * region.accumulator.bytes, self.plans(partial, dtype, gpu, rows)
                for each in () if isinstance(inner, Refusal) else inner:
                    found.append(
                        self._around(each, ParallelReductionPlan(parts, each.plan), size, gpu, len(region.products))
                    )
        return found

    def _around(self, inner: Candidate, plan: OperatorPlan, size: int, gpu: GpuFacts, launches: int = 1) -> Candidate:
        """`inner`, with more launches that pass `size` bytes through a workspace."""
        more, memory = launches * LAUNCH_CYCLES + memory_cycles(gpu, 2 * size), inner.metrics.memory
        outer = self.candidate(plan, inner.metrics.cost.total_cycles + more, memory.scratch, memory.workspace + size)
        return with_loop(outer, getattr(inner, "loop", None), more)


def _all_columns(region: ContractionRegion) -> Dim:
    return total(each.columns.extent * len(each.rhs) for each in region.products)


def likely_columns(region: ContractionRegion) -> int:
    return sum(likely(each.columns.extent) * len(each.rhs) for each in region.products)


def likely_tiles(region: ContractionRegion, rows: int, block_m: int, block_n: int) -> int:
    columns = sum(-(-likely(each.columns.extent) // block_n) for each in region.products)
    return likely_points(region.batch) * -(-rows // block_m) * columns


class Tiles:
    """A contraction's results in blocks. The columns of its products follow each other."""

    def __init__(self, region: ContractionRegion, block_m: int, block_n: int) -> None:
        self.region, self.block_m, self.block_n = region, block_m, block_n
        self.down = ceildiv(region.rows.extent, block_m)
        self.counts = [ceildiv(each.columns.extent, block_n) for each in region.products]
        self.grid = [*(axis.extent for axis in region.batch), self.down * total(self.counts)]

    def visit(self, cta: Cta, point: Sequence[Dim]) -> Iterator[tuple[Product, dict[Axis, Dim], Dim, Dim]]:
        """For each product, on condition that `point` is in it: the batch, the first row and the first column."""
        builder, across, tile = cta.builder, total(self.counts), point[-1]
        if highest(self.down) <= _BAND:
            column, row = cta.split("block", tile, [across, self.down])
        else:
            band = builder.let("band", tile // (_BAND * across))
            within = builder.let("within", tile - band * _BAND * across, (0, _BAND * highest(across)))
            height = (
                _BAND
                if self.down % _BAND == 0
                else builder.let("height", minimum(_BAND, self.down - band * _BAND), (1, _BAND))
            )
            column, row = (
                cta.named("block", within // height, across),
                cta.named("block", band * _BAND + within % height, self.down),
            )
        batch = dict(zip(self.region.batch, point[:-1], strict=True))
        for each, count in zip(self.region.products, self.counts, strict=True):
            with builder.when(column), cta.below("block", column, count) as own:
                yield each, batch, row * self.block_m, own * self.block_n
            column -= count
