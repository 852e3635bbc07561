"""Matrix products on the tensor engine.

    for each block of columns, and of depth: the right operands stay in SBUF
        for each strip of 128 rows, whose left operand is loaded a strip ahead:
            sum over the depth in PSUM, while the epilogue reads the previous strip's sums from its other half

If the depth takes several blocks, the sums of a block of rows are kept in SBUF between them.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import ExitStack

import attrs

from tilefoundry.fusion.regions import ContractionRegion, Product, RegionKind, Stage
from tilefoundry.ir.structured import Combiner, Scalar, convert, literal
from tilefoundry.ir.structured.access import atoms_in, substituted
from tilefoundry.ir.structured.form import linearize, row_major
from tilefoundry.ir.structured.scalar import Load, replaced, unconverted, with_inputs
from tilefoundry.ir.tir.memory import Buffer
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import Axis, Dim, FloorDiv, atoms_of, bounds_of, ceildiv, highest, product
from tilefoundry.ir.types.storage import StorageKind
from tilefoundry.planning import (
    GemmGeometry,
    GemmKernelFamily,
    GemmPlan,
    GemmPlanConstraint,
    most_factors,
    multiplicands,
    ring_depth,
)
from tilefoundry.planning.general.blocking import is_contiguous
from tilefoundry.planning.lowering import Lowering
from tilefoundry.planning.tiling import Window, strided
from tilefoundry_trn import tile as instructions
from tilefoundry_trn.engines.core import SLOTS, Core
from tilefoundry_trn.engines.frame import Frame
from tilefoundry_trn.facts import CoreFacts
from tilefoundry_trn.kernels.family import TILE_COLUMNS, CoreFamily
from tilefoundry_trn.kernels.map import Assignment, write_map
from tilefoundry_trn.kernels.operands import Panel, operand_dtype, plain
from tilefoundry_trn.kernels.regularity import involved
from tilefoundry_trn.kernels.stages import StagePlan, write_rows
from tilefoundry_trn.kernels.streaming import Ring, fetching_ahead, plain_loads, unless_empty
from tilefoundry_trn.tile.memories import PSUM

_PANEL_SHARES = (0.8, 0.5, 0.25, 0.1)  # of SBUF, for the operands; the rest is for the prologues and the epilogue
_SUMMED_STRIPS = 8  # that share a block of the right operand, where their sums have to be kept in SBUF


@attrs.frozen
class BlockPlan(GemmPlan):
    """The slots for strips of the left operand in SBUF, and for their sums in PSUM."""

    left_slots: int = ring_depth("left", SLOTS)
    sum_slots: int = ring_depth("sums", SLOTS)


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
        for share, narrowing in zip(_PANEL_SHARES * 2, (1, 1, 2, 4, 2, 4, 8, 16), strict=True):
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
        if any(highest(axis.extent) <= 0 for axis in (*region.batch, region.rows)):
            return
        products = [each for each in region.products if highest(each.columns.extent) > 0]
        if isinstance(plan, StagePlan):
            for each in products:
                _write_as_rows(core, region, each, plan)
            return
        dtype, columns = _dtype(region), min(plan.geometry.block_n, TILE_COLUMNS[0])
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
                with ExitStack() as stack:
                    stack.enter_context(unless_empty(core.builder, [region.rows, region.depth]))
                    point = {
                        axis: stack.enter_context(core.builder.loop("batch", axis.extent)) for axis in region.batch
                    }
                    own = substituted((lhs, attrs.evolve(each, rhs=rhs)), point)
                    _Blocks(core, region, *own, plan).write()


def _dtype(region: ContractionRegion) -> DType:
    return operand_dtype(multiplicands(region))


def _geometry(region: ContractionRegion, facts: CoreFacts, widest: int, room: int) -> GemmGeometry:
    """The widest block whose whole depth fits in `room` bytes of a partition; or else one of a bank's width."""
    count, strip = most_factors(region), facts.matmul_rows
    needed = max(max(highest(each.columns.extent) for each in region.products), 1)
    depth, rows = max(highest(region.depth.extent), 1), max(highest(region.rows.extent), 1)

    def deepest(width: int, room: int) -> int:
        return room // ((count * width + SLOTS * strip) * _dtype(region).bytes) * facts.matmul_depth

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
        with lowering.kernel([], 0) as (builder, _):
            core = Core(builder, lowering.target.as_facts(CoreFacts))
            write_map(core, axes, Assignment(buffer[offset], load), TILE_COLUMNS[0])

    key = "transposed", tuple(extents), strided(load.offset, axes), load.dtype
    return replaced(
        rhs, {load: lowering.prepared(key, load.source, load.dtype, highest(product(extents)), fill)[offset]}
    )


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


class _Blocks:
    """One product, at one point of the batch."""

    def __init__(self, core: Core, region: ContractionRegion, lhs: Scalar, output: Product, plan: BlockPlan) -> None:
        geometry = plan.geometry
        self.core, self.builder, self.lhs, self.output, self.geometry = core, core.builder, lhs, output, geometry
        self.rows, self.depth, self.columns = region.rows, region.depth, output.columns
        self.width = _in_whole_periods(min(geometry.block_n, highest(self.columns.extent)), output)
        self.is_deep = highest(self.depth.extent) > geometry.block_k
        strips = -(-min(highest(self.rows.extent), geometry.block_m) // geometry.strip_m)
        self.left_slots, self.sum_slots = min(plan.left_slots, strips), min(plan.sum_slots, strips)
        dtype, bank = _dtype(region), core.facts.matmul_columns
        self.is_tf32 = core.facts.tf32 and dtype is DType.f32
        self.padded_width = -(-self.width // bank) * bank
        self.left = Panel.of(
            core, "left", dtype, geometry.block_k, min(geometry.strip_m, highest(self.rows.extent)), self.left_slots
        )
        self.right = [Panel.of(core, "right", dtype, geometry.block_k, self.width) for _ in output.rhs]
        self.sums = [core.on_chip("sums", DType.f32, self.sum_slots * self.padded_width, PSUM) for _ in output.rhs]
        self.totals = [core.on_chip("totals", DType.f32, strips * self.width) for _ in output.rhs if self.is_deep]

    def write(self) -> None:
        builder, geometry = self.builder, self.geometry
        with builder.blocks("columns", Window(0, self.columns.extent), self.width) as columns:
            epilogue = self._with_rows_of_constants(columns)
            with (
                self.core.blocks("rows", Window(0, self.rows.extent), geometry.block_m) as rows,
                self.core.blocks("depth", Window(0, self.depth.extent), geometry.block_k) as depth,
            ):
                self._write_block(rows, columns, depth, epilogue)

    def _with_rows_of_constants(self, columns: Window) -> Scalar:
        """The epilogue, with what is the same for every row, such as a bias, loaded once for all the strips."""
        loads = plain_loads([self.output.epilogue], (self.rows, self.columns))
        rings = [
            Ring.of(self.core, each, {self.columns: self.width}, 1)
            for each in loads
            if self.rows not in atoms_of(each.offset)
        ]
        windows = {self.rows: Window(0, self.left.width), self.columns: columns}
        for ring in rings:
            ring.fill(self.core, windows, 0)
        return replaced(self.output.epilogue, {ring.load: ring.element(windows, 0) for ring in rings})

    def _write_block(self, rows: Window, columns: Window, depth: Window, epilogue: Scalar) -> None:
        builder, height, chunk = self.builder, self.geometry.strip_m, max(self.width, self.geometry.strip_m)

        def fetch(trip: Dim) -> None:
            strip = self.core.block(rows, trip, height)
            self.left.fill(self.lhs, (self.depth, depth), (self.rows, strip), chunk, trip % self.left_slots)
            with builder.when(-trip):
                for panel, rhs in zip(self.right, self.output.rhs, strict=True):
                    panel.fill(rhs, (self.depth, depth), (self.columns, columns), chunk)

        with fetching_ahead(self.core, ceildiv(rows.size, height), fetch, self.left_slots) as trip:
            strip, slot = self.core.block(rows, trip, height), builder.let("slot", trip % self.sum_slots)
            self._multiply(strip.size, columns.size, depth.size, trip % self.left_slots, slot)
            windows, column = {self.rows: strip, self.columns: columns}, self.columns - columns.start
            sums = [each[slot * self.padded_width + column] for each in self.sums]
            if self.is_deep:
                totals = [each[trip * self.width + column] for each in self.totals]
                for total, own in zip(totals, sums, strict=True):
                    with builder.when(-depth.start):
                        Frame(self.core, windows).assign(total, own)
                    with builder.when(depth.start - 1):
                        Frame(self.core, windows).assign(total, total + own)
                sums = totals
            with builder.when(depth.start + self.geometry.block_k - self.depth.extent):
                Frame(self.core, windows).assign(self.output.target, with_inputs(epilogue, sums))

    def _multiply(self, rows: Dim, columns: Dim, depth: Dim, left_slot: Dim, slot: Dim) -> None:
        """The banks are innermost, so that the stationary operand stays in the array for all of them."""
        builder, facts = self.builder, self.core.facts
        with builder.loop("slab", ceildiv(depth, facts.matmul_depth)) as slab:
            deep = self.core.block(Window(0, depth), slab, facts.matmul_depth).size
            stationary = self.left.tile(slab, deep, Window(0, rows), left_slot)
            with self.core.blocks("bank", Window(0, columns), facts.matmul_columns) as bank:
                for sums, right in zip(self.sums, self.right, strict=True):
                    dst = sums.tile(rows, bank.size, slot * self.padded_width + bank.start)
                    self.core.emit(
                        instructions.MATMUL, dst, stationary, right.tile(slab, deep, bank), slab - 1, tf32=self.is_tf32
                    )


def _in_whole_periods(width: int, output: Product) -> int:
    """A block of whole heads, say, splits into regular axes where the target keeps its heads apart."""
    quotients = (atom for atom in atoms_in((output.target, output.epilogue)) if isinstance(atom, FloorDiv))
    divisors = [atom.denominator for atom in quotients if atom.numerator is output.columns]
    if width == output.columns.extent:
        return width
    period = math.lcm(*(each for each in divisors if isinstance(each, int) and each <= width))
    whole = width // period * period or width
    longer = [each for each in divisors if isinstance(each, int) and each > whole]
    return next((each for each in range(whole, 0, -period) if all(other % each == 0 for other in longer)), whole)
