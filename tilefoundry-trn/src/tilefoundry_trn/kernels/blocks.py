"""The loops of a matrix product on the tensor engine.

    for each block of columns, and of depth: the right operands stay in SBUF
        for each strip of 128 rows, whose left operand is loaded a strip ahead:
            sum over the depth in PSUM, while the epilogue reads the previous strip's sums from its other half

If the depth takes several blocks, the sums of a block of rows are kept in SBUF between them.
"""

from __future__ import annotations

import math

import attrs

from tilefoundry.fusion.regions import ContractionRegion, Product
from tilefoundry.ir.structured import Scalar
from tilefoundry.ir.structured.access import atoms_in
from tilefoundry.ir.structured.scalar import replaced, with_inputs
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import Dim, FloorDiv, atoms_of, ceildiv, highest
from tilefoundry.planning import GemmPlan, ring_depth
from tilefoundry.planning.tiling import Window
from tilefoundry_trn import tile as instructions
from tilefoundry_trn.engines.core import SLOTS, Core
from tilefoundry_trn.engines.frame import Frame
from tilefoundry_trn.kernels.operands import Panel, product_dtype
from tilefoundry_trn.kernels.streaming import Ring, fetching_ahead, plain_loads
from tilefoundry_trn.tile.memories import PSUM

_LEFT, SUMS = "left", "sums"  # the names of the rings, which their buffers have too


@attrs.frozen
class BlockPlan(GemmPlan):
    """The slots for strips of the left operand in SBUF, and for their sums in PSUM."""

    left_slots: int = ring_depth(_LEFT, SLOTS)
    sum_slots: int = ring_depth(SUMS, SLOTS)


class BlockedProduct:
    """One product, at one point of the batch."""

    def __init__(self, core: Core, region: ContractionRegion, lhs: Scalar, output: Product, plan: BlockPlan) -> None:
        geometry = plan.geometry
        self.core, self.builder, self.lhs, self.output, self.geometry = core, core.builder, lhs, output, geometry
        self.rows, self.depth, self.columns = region.rows, region.depth, output.columns
        self.width = _in_whole_periods(min(geometry.block_n, highest(self.columns.extent)), output)
        self.is_deep = highest(self.depth.extent) > geometry.block_k
        strips = -(-min(highest(self.rows.extent), geometry.block_m) // geometry.strip_m)
        self.left_slots, self.sum_slots = min(plan.left_slots, strips), min(plan.sum_slots, strips)
        dtype, bank = product_dtype(region), core.facts.matmul_columns
        self.is_tf32 = core.facts.tf32 and dtype is DType.f32
        self.padded_width = -(-self.width // bank) * bank
        self.left = Panel.of(
            core, _LEFT, dtype, geometry.block_k, min(geometry.strip_m, highest(self.rows.extent)), self.left_slots
        )
        self.right = [Panel.of(core, "right", dtype, geometry.block_k, self.width) for _ in output.rhs]
        self.sums = [core.on_chip(SUMS, DType.f32, self.sum_slots * self.padded_width, PSUM) for _ in output.rhs]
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
