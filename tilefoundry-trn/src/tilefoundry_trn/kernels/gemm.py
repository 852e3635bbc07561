"""Plans matrix products, and brings their operands into the form that `blocks` takes."""

from __future__ import annotations

from collections.abc import Iterator

import attrs

from tilefoundry.fusion.regions import ContractionRegion, Product, RegionKind, Stage
from tilefoundry.ir.structured import Combiner, Scalar, convert, literal
from tilefoundry.ir.structured.access import substituted
from tilefoundry.ir.structured.form import linearize, row_major
from tilefoundry.ir.structured.scalar import Load, replaced, unconverted, with_inputs
from tilefoundry.ir.tir.memory import Buffer
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import Axis, atoms_of, bounds_of, highest, product
from tilefoundry.ir.types.storage import StorageKind
from tilefoundry.planning import GemmGeometry, GemmKernelFamily, GemmPlan, GemmPlanConstraint, most_factors
from tilefoundry.planning.general.blocking import is_contiguous
from tilefoundry.planning.lowering import Lowering
from tilefoundry.planning.tiling import strided
from tilefoundry_trn.engines.core import SLOTS, Core, core_kernel
from tilefoundry_trn.facts import CoreFacts
from tilefoundry_trn.kernels.blocks import BlockedProduct, BlockPlan
from tilefoundry_trn.kernels.family import TILE_COLUMNS, CoreFamily
from tilefoundry_trn.kernels.map import Assignment, write_map
from tilefoundry_trn.kernels.operands import plain, product_dtype
from tilefoundry_trn.kernels.regularity import involved
from tilefoundry_trn.kernels.stages import StagePlan, write_rows
from tilefoundry_trn.kernels.streaming import is_always_empty, unless_empty

# What is tried in turn: the operands' share of SBUF, whose rest is for the prologues and the epilogue; and how many
# times narrower than PSUM allows a block is.
_ATTEMPTS = ((0.8, 1), (0.5, 1), (0.25, 2), (0.1, 4), (0.8, 2), (0.5, 4), (0.25, 8), (0.1, 16))
_SUMMED_STRIPS = 8  # that share a block of the right operand, where their sums have to be kept in SBUF


class GemmFamily(CoreFamily):
    kind = RegionKind.CONTRACTION

    def plans(self, region: ContractionRegion, facts: CoreFacts) -> Iterator[GemmPlan | StagePlan]:
        if not region.accumulator.is_float:
            yield from (StagePlan(columns, columns) for columns in TILE_COLUMNS)
            return
        count = most_factors(region)
        widest = max(facts.psum_banks // (SLOTS * count), 1) * facts.matmul_columns
        packs = any(_packs_well(rhs, each.columns, region) for each in region.products for rhs in each.rhs)
        kernel = GemmKernelFamily("prepacked" if packs else "direct")
        for share, narrowing in _ATTEMPTS:
            yield BlockPlan(_geometry(region, facts, widest // narrowing, int(facts.sbuf_bytes * share)), kernel)

    def pinned(
        self, region: ContractionRegion, facts: CoreFacts, constraint: GemmPlanConstraint
    ) -> Iterator[BlockPlan]:
        """A strip is always the tensor engine's height, and blocks of rows and of depth are whole strips and slabs."""
        rows, depth = highest(region.rows.extent), highest(region.depth.extent)
        for plan in self.plans(region, facts):
            if isinstance(plan, BlockPlan):
                own = constraint.applied_to(plan.geometry)
                if own.block_k < depth and constraint.block_m is None:  # sums are kept, so the rows must be few
                    own = attrs.evolve(own, block_m=min(own.block_m, _SUMMED_STRIPS * own.strip_m))
                is_whole = (own.block_m >= rows or own.block_m % own.strip_m == 0) and (
                    own.block_k >= depth or own.block_k % facts.matmul_depth == 0
                )
                if is_whole and own.strip_m == facts.matmul_rows and own.block_n * DType.f32.bytes <= facts.psum_bytes:
                    yield attrs.evolve(plan, geometry=own)

    def lower(self, region: ContractionRegion, plan: GemmPlan | StagePlan, lowering: Lowering) -> None:
        if isinstance(plan, GemmPlan) and plan.kernel.rhs == "prepacked":
            products = (
                attrs.evolve(each, rhs=tuple(_packed(rhs, each.columns, region, lowering) for rhs in each.rhs))
                for each in region.products
            )
            region = attrs.evolve(region, products=tuple(products))
        super().lower(region, plan, lowering)

    def write(self, core: Core, region: ContractionRegion, plan: BlockPlan | StagePlan) -> None:
        if is_always_empty((*region.batch, region.rows)):
            return
        products = [each for each in region.products if highest(each.columns.extent) > 0]
        if isinstance(plan, StagePlan):
            for each in products:
                _write_as_rows(core, region, each, plan)
            return
        dtype, columns = product_dtype(region), min(plan.geometry.block_n, TILE_COLUMNS[0])
        lhs = plain(core, region.lhs, region.batch, (region.rows, region.depth), dtype, columns)
        for each in products:
            if bounds_of(region.depth.extent)[0] <= 0:
                zeros = with_inputs(each.epilogue, [literal(0, region.accumulator)] * len(each.rhs))
                work = Assignment(each.target, zeros, -region.depth.extent)
                write_map(core, [*region.batch, region.rows, each.columns], work, columns)
            if highest(region.depth.extent) > 0:
                rhs = tuple(
                    plain(core, x, region.batch, (region.depth, each.columns), dtype, columns) for x in each.rhs
                )
                with (
                    unless_empty(core.builder, [region.rows, region.depth]),
                    core.points("batch", region.batch) as point,
                ):
                    own = substituted((lhs, attrs.evolve(each, rhs=rhs)), point)
                    BlockedProduct(core, region, *own, plan).write()


def _geometry(region: ContractionRegion, facts: CoreFacts, widest: int, room: int) -> GemmGeometry:
    """The widest block whose whole depth fits in `room` bytes of a partition; or else one of a bank's width."""
    count, strip = most_factors(region), facts.matmul_rows
    needed = max(max(highest(each.columns.extent) for each in region.products), 1)
    depth, rows = max(highest(region.depth.extent), 1), max(highest(region.rows.extent), 1)

    def deepest(width: int, room: int) -> int:
        return room // ((count * width + SLOTS * strip) * product_dtype(region).bytes) * facts.matmul_depth

    narrowest = min(widest, facts.matmul_columns)
    for width in range(widest, 0, -narrowest):
        if deepest(min(width, needed), room) >= depth:
            return GemmGeometry(rows, min(width, needed), depth, strip)
    width, strips = min(narrowest, needed), min(-(-rows // strip), _SUMMED_STRIPS)
    block_k = max(deepest(width, room - count * strips * width * DType.f32.bytes), facts.matmul_depth)
    return GemmGeometry(strips * strip, width, block_k, strip)


def _packs_well(rhs: Scalar, columns: Axis, region: ContractionRegion) -> bool:
    """Whether it is a weight that lies with its depth contiguous, and would be transposed at every call."""
    load, axes = unconverted(rhs), (*region.batch, region.depth, columns)
    if not isinstance(load, Load) or load.source not in region.constants or not atoms_of(load.offset) <= set(axes):
        return False
    is_matrix = all(isinstance(axis.extent, int) and axis.extent > 1 for axis in (region.depth, columns))
    return is_matrix and is_contiguous(load, region.depth) and columns in atoms_of(load.offset)


def _packed(rhs: Scalar, columns: Axis, region: ContractionRegion, lowering: Lowering) -> Scalar:
    if not _packs_well(rhs, columns, region):
        return rhs
    load = unconverted(rhs)
    assert isinstance(load, Load)
    axes = involved(load.offset, (*region.batch, region.depth, columns))
    extents = [axis.extent for axis in axes]
    offset = linearize(axes, row_major(extents))

    def fill(buffer: Buffer) -> None:
        with core_kernel(lowering) as core:
            write_map(core, axes, Assignment(buffer[offset], load), TILE_COLUMNS[0])

    key = "transposed", tuple(extents), strided(load.offset, axes), load.dtype
    packed = lowering.prepared(key, load.source, load.dtype, highest(product(extents)), fill)
    return replaced(rhs, {load: packed[offset]})


def _write_as_rows(core: Core, region: ContractionRegion, output: Product, plan: StagePlan) -> None:
    """The tensor engine has no integers. Each result is a row of products, which GpSimd sums."""
    dtype = region.accumulator
    sums = [Buffer(f"sum{number}", dtype, StorageKind.RMEM)[0] for number in range(len(output.rhs))]
    stages = [
        Stage((region.depth,), total, convert(region.lhs, dtype) * convert(rhs, dtype), Combiner.SUM)
        for total, rhs in zip(sums, output.rhs, strict=True)
    ]
    last = Stage((), output.target, with_inputs(output.epilogue, sums))
    write_rows(
        core, (*region.batch, region.rows, output.columns), (*stages, last), {each.source: 1 for each in sums}, plan
    )
