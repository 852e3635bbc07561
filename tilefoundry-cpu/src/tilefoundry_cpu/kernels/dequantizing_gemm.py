"""Products with quantised weights, which stay narrow in memory and are widened on their way to the multiplier.

The right operand may be any elementwise function of loaded weights. Each of those is packed at load into slabs:
runs of columns, stored row after row. One that is constant over groups of rows, as a scale is, has a row per group.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

import attrs

from tilefoundry.fusion.regions import ContractionRegion, Product, RegionKind
from tilefoundry.ir.structured import BinaryKind, Combiner, Scalar, apply, literal
from tilefoundry.ir.structured.access import substituted
from tilefoundry.ir.structured.scalar import Load, loads_of, replaced
from tilefoundry.ir.tir.memory import Buffer, Tile
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import Axis, Dim, FloorDiv, atoms_of, highest, substitute
from tilefoundry.planning import (
    Candidate,
    GemmGeometry,
    GemmKernelFamily,
    GemmPlan,
    KernelFamily,
    Refusal,
    SizeRange,
    TileFacts,
)
from tilefoundry.planning.general.contraction import BlockedGemm
from tilefoundry.planning.lowering import Lowering
from tilefoundry.planning.tiling import TileBuilder, Window, whole
from tilefoundry.target import Target
from tilefoundry_cpu.facts import SimdFacts
from tilefoundry_cpu.kernels.gemm_cost import gemm_metrics
from tilefoundry_cpu.kernels.packed_gemm import MANY_ROWS, geometries
from tilefoundry_cpu.kernels.panels import PanelGemm, is_quantized

_LINE_BYTES = 64
_MOST_VECTORS = 8  # of sums, which must stay in registers


class DequantizingGemm(KernelFamily):
    name = "dequantizing_gemm"
    kind = RegionKind.CONTRACTION

    def size_breaks(self, target: Target) -> Iterable[int]:
        return 2, MANY_ROWS

    def propose(self, region: ContractionRegion, target: Target, sizes: SizeRange) -> Sequence[Candidate] | Refusal:
        if not is_quantized(region):
            return Refusal("it sums in f32, against weights of a byte or less that are loaded")
        simd, facts = target.as_facts(SimdFacts), target.as_facts(TileFacts)
        width = _slab_width(simd)
        if sizes.highest == 1:
            kernel = GemmKernelFamily("prepacked", width)
            choices = [GemmGeometry(1, width, highest(region.depth.extent), 1)]
        else:
            kernel = GemmKernelFamily("packed", simd.panel_width)
            own = geometries(region, kernel, sizes, simd, facts.units)
            choices = list({attrs.evolve(each, block_n=-(-each.block_n // width) * width): 0 for each in own})
        plans = (GemmPlan(geometry, kernel) for geometry in choices)
        return [Candidate(self, plan, gemm_metrics(region, plan, sizes.typical, simd, facts)) for plan in plans]

    def lower(self, region: ContractionRegion, plan: GemmPlan, lowering: Lowering) -> None:
        width = _slab_width(lowering.target.as_facts(SimdFacts))

        def from_slabs(each: Product) -> Product:
            slabs = {load: _packed(load, region.depth, each.columns, width, lowering) for load in loads_of(*each.rhs)}
            return attrs.evolve(each, rhs=tuple(replaced(rhs, slabs) for rhs in each.rhs))

        packed = attrs.evolve(region, products=tuple(map(from_slabs, region.products)))
        (_RowGemm if plan.kernel.rhs == "prepacked" else PanelGemm)(packed, plan, lowering).lower()


def _slab_width(simd: SimdFacts) -> int:
    return min(_LINE_BYTES, _MOST_VECTORS * simd.lanes)


def _group_of(load: Load, depth: Axis) -> int:
    """How many neighbouring rows have the same elements."""
    divisors = [
        atom.denominator for atom in atoms_of(load.offset) if isinstance(atom, FloorDiv) and atom.numerator is depth
    ]
    group = math.gcd(*map(highest, divisors)) or highest(depth.extent)
    within = Axis("within", group)
    return (
        1
        if within in atoms_of(substitute(load.offset, {depth: Axis("group", depth.extent) * group + within}))
        else group
    )


def _packed(load: Load, depth: Axis, columns: Axis, width: int, lowering: Lowering) -> Load:
    """The same element, from the weight's slabs. The last one's spare columns are never read."""
    group = _group_of(load, depth)
    rows, slabs = -(-highest(depth.extent) // group), -(-highest(columns.extent) // width)

    def fill(buffer: Buffer) -> None:
        with lowering.kernel([slabs], slabs * rows * width) as (builder, (slab,)):
            row, own = Axis("row", rows), builder.window(Window(0, columns.extent), slab, width)
            target = buffer[(slab * rows + row) * width + columns - own.start]
            builder.assign(target, substituted(load, {depth: row * group}), whole([row]) | {columns: own})

    key = ("slabs", width, load.dtype, load.offset, columns, depth)
    buffer = lowering.prepared(key, load.source, load.dtype, slabs * rows * width, fill)
    return buffer[(columns // width * rows + depth // group) * width + columns % width]


class _RowGemm(BlockedGemm):
    """One row uses each weight once, so that is widened in a register, and never stored."""

    def stage_rhs(self, builder: TileBuilder, rhs: Scalar, axis: Axis, columns: Window, depth: Window) -> Any:
        return rhs, axis, columns, depth

    def multiply(self, builder: TileBuilder, sums: Tile, lhs: Tile, rhs: Any, accumulate: Dim) -> None:
        (body, axis, columns, depth), k = rhs, self.region.depth
        target = sums.buffer[sums.offset + (axis - columns.start) * sums.strides[1]]
        factor = lhs.buffer[lhs.offset + (k - depth.start) * lhs.strides[1]]
        product, width = apply(BinaryKind.MUL, factor, body), self.plan.geometry.block_n

        def add_up(own: Window) -> None:
            with builder.when(-1 - accumulate):
                builder.assign(target, literal(0, DType.f32), {axis: own})
            builder.assign(target, product, {k: depth, axis: own}, combiner=Combiner.SUM)

        # Sums stay in registers only if their number is a constant.
        rest = highest(axis.extent) % width
        if highest(axis.extent) >= width:
            with builder.when(columns.size - width):
                add_up(Window(columns.start, width))
        if rest:
            with builder.when(rest - columns.size):
                add_up(Window(columns.start, rest))
