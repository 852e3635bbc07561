"""The packed layout of a right operand, and the loop nest that multiplies by it.

A panel is `panel_width` columns, stored row after row. bf16 rows are interleaved in pairs, as the dot-product
instructions take them; pairs also widen to f32 most cheaply without them. Ragged edges hold zeros.
"""

from __future__ import annotations

import math

from tilefoundry.fusion.regions import ContractionRegion, Product
from tilefoundry.ir.structured import Scalar, guard, literal
from tilefoundry.ir.structured.access import atoms_in, loads_in, substituted
from tilefoundry.ir.structured.form import linearize, row_major
from tilefoundry.ir.structured.scalar import Guard, Load, loads_of, nodes_of, unconverted
from tilefoundry.ir.tir.memory import Buffer, Tile
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import Axis, Dim, FloorDiv, ceildiv, highest, maximum, minimum
from tilefoundry.planning import GemmPlan
from tilefoundry.planning.general.blocking import is_contiguous
from tilefoundry.planning.general.contraction import BlockedGemm
from tilefoundry.planning.lowering import Lowering
from tilefoundry.planning.tiling import TileBuilder, Window, strided, whole
from tilefoundry_cpu.facts import SimdFacts
from tilefoundry_cpu.tile.fma import PANEL_FMA
from tilefoundry_cpu.tile.nodes import WIDENED

_TILES_PER_RUN = 2
_PANELS_PER_TASK = 4  # when packing at load
_LINE_BYTES = 64  # the most that one step can prefetch


def stored_load(value: Scalar) -> Load | None:
    """The load that `value` is, if it is no more than a widened float."""
    load = unconverted(value)
    return load if isinstance(load, Load) and load.dtype in WIDENED else None


def lies_in_rows(region: ContractionRegion) -> bool:
    """Whether the left operand can be multiplied where it is stored."""
    load = stored_load(region.lhs)
    return bool(load and is_contiguous(load, region.depth) and strided(load.offset, (region.rows, region.depth)))


def panel_dtype(rhs: Scalar) -> DType:
    """The dtype that `rhs` is stored in, looking through the zeros that pad it."""
    rhs = unconverted(rhs)
    while isinstance(rhs, Guard) and rhs.outside is literal(0, rhs.dtype):
        rhs = rhs.inside
    load = stored_load(rhs)
    return load.dtype if load else DType.f32


def can_prepack(region: ContractionRegion) -> bool:
    """Whether every right operand is a weight, read at positions that are known at load."""
    for output in region.products:
        axes = {region.depth, output.columns}
        for load in map(stored_load, output.rhs):
            if load is None or load.source not in region.constants:
                return False
            leaves = {atom for atom in atoms_in(load) if not atom.operands} | axes
            if not leaves <= axes.union(region.batch) or any(
                not isinstance(atom, Axis) or not isinstance(atom.extent, int) for atom in leaves
            ):
                return False
            if any(each.source is not load.source for each in loads_in(load)):
                return False
    return True


def is_quantized(region: ContractionRegion) -> bool:
    """Whether every right operand is made, element by element, from weights of which one has a byte an element."""
    if region.accumulator is not DType.f32 or not isinstance(region.depth.extent, int):
        return False
    for output in region.products:
        for rhs in output.rhs:
            loads, leaves = loads_of(rhs), {atom for atom in atoms_in(rhs) if not atom.operands}
            if not isinstance(output.columns.extent, int) or not leaves <= {region.depth, output.columns}:
                return False
            if any(isinstance(node, Guard) for node in nodes_of(rhs)) or len(loads_in(rhs)) != len(loads):
                return False
            if any(each.source not in region.constants for each in loads) or all(
                each.dtype.bytes > 1 for each in loads
            ):
                return False
    return True


class PanelGemm(BlockedGemm):
    def __init__(self, region: ContractionRegion, plan: GemmPlan, lowering: Lowering) -> None:
        super().__init__(region, plan, lowering)
        assert plan.kernel.panel_width
        self.width = self.column_padding = plan.kernel.panel_width

    def stage_lhs(self, builder: TileBuilder, rows: Window, depth: Window) -> Tile:
        region, dtype = self.region, self.plan.kernel.lhs_dtype or DType.f32
        lhs = self.at_batch(region.lhs)
        if depth.size % 2 != 0 and any(panel_dtype(rhs) is DType.bf16 for each in region.products for rhs in each.rhs):
            # The second half of the last pair meets a zero in the panel, and must not be NaN.
            padded = Axis("padded", ceildiv(region.depth.extent, 2) * 2)
            lhs = guard(
                region.depth.extent - 1 - padded, substituted(lhs, {region.depth: padded}), literal(0, lhs.dtype)
            )
            return builder.staged(
                lhs, {region.rows: rows, padded: Window(depth.start, ceildiv(depth.size, 2) * 2)}, dtype
            )
        windows = {region.rows: rows, region.depth: depth}
        if not ((load := stored_load(lhs)) and is_contiguous(load, region.depth)):
            return builder.staged(lhs, windows, dtype)
        return builder.operand(lhs, windows, [dtype])

    def stage_rhs(self, builder: TileBuilder, rhs: Scalar, axis: Axis, columns: Window, depth: Window) -> Tile:
        dtype = panel_dtype(rhs)
        group = _group(dtype)
        if self.plan.kernel.rhs == "prepacked":
            size = self._panel_size(highest(self.region.depth.extent), dtype)
            buffer, start = self._prepacked(rhs, axis, size)
            start += columns.start // self.width * size + depth.start * self.width
        else:
            size = self._panel_size(min(self.plan.geometry.block_k, highest(self.region.depth.extent)), dtype)
            buffer, start = builder.scratch("panels", dtype, self.plan.geometry.block_n // self.width * size), 0
            self._pack(builder, buffer[0], size, self.at_batch(rhs), axis, columns, depth)
        shape = (ceildiv(columns.size, self.width), ceildiv(depth.size, group), self.width * group)
        return Tile(buffer, start, shape, (size, self.width * group, 1))

    def multiply(self, builder: TileBuilder, sums: Tile, lhs: Tile, rhs: Tile, accumulate: Dim) -> None:
        ahead, rate = self._prefetch(builder, rhs) if self.plan.kernel.rhs == "prepacked" else (0, 0)
        builder.emit(PANEL_FMA(sums.window(1, 0, rhs.shape[0] * self.width), lhs, rhs, accumulate, ahead, rate=rate))

    def _run_width(self, output: Product) -> int | None:
        """A few register tiles at a time, so that their results drain to memory while the next are multiplied."""
        simd, geometry = self.lowering.target.as_facts(SimdFacts), self.plan.geometry
        is_tall = geometry.strip_m >= simd.tile_rows and is_contiguous(output.target, output.columns)
        width = _TILES_PER_RUN * simd.tile_width
        return width if is_tall and geometry.block_n > width else None

    def _run_of(self, rhs: Tile, first: Dim, count: Dim) -> Tile:
        return rhs.window(0, first // self.width, ceildiv(count, self.width))

    def _prefetch(self, builder: TileBuilder, rhs: Tile) -> tuple[Dim, int]:
        """Weights come from memory. So that no strip waits for them, each fetches a share of the next block.

        That is this task's next block of depth, or else the first of the task that the thread will most likely run.
        """
        assert self.place is not None
        place, geometry, simd = self.place, self.plan.geometry, self.lowering.target.as_facts(SimdFacts)
        panels, step = simd.tile_width // self.width, highest(rhs.strides[1])
        rounds = min(geometry.block_m, highest(self.region.rows.extent)) // geometry.strip_m // panels
        if geometry.strip_m != simd.tile_rows or rounds * _LINE_BYTES < step * rhs.dtype.bytes:
            return 0, 0
        strip, rate = (
            builder.let("strip", (place.strip.start - place.rows.start) // geometry.strip_m),
            -(-step // rounds),
        )
        is_last_trip = (place.trip + 1) // place.trips
        ends_rows = minimum(maximum(place.rows.start + geometry.block_m - self.region.rows.extent + 1, 0), 1)
        deeper, beside = geometry.block_k * self.width, geometry.block_n // self.width * rhs.strides[0]
        block = deeper + is_last_trip * (ends_rows * beside - place.trips * deeper)
        return block + strip % panels * rhs.strides[0] + strip // panels * rhs.shape[1] * rate, rate

    def _panel_size(self, depth: int, dtype: DType) -> int:
        return -(-depth // _group(dtype)) * _group(dtype) * self.width

    def _prepacked(self, rhs: Scalar, axis: Axis, size: int) -> tuple[Buffer, Dim]:
        """The weight's panels, and where those of the current batch start."""
        load, depth = stored_load(rhs), self.region.depth
        assert load is not None
        batch = [each for each in self.region.batch if each in atoms_in(load)]
        extents = [highest(each.extent) for each in batch]
        panels = -(-highest(axis.extent) // self.width)
        start = linearize(batch, row_major(extents)) * panels * size

        def fill(buffer: Buffer) -> None:
            grid = [*extents, -(-panels // _PANELS_PER_TASK)]
            with self.lowering.kernel(grid, math.prod(extents) * panels * size) as (builder, (*point, block)):
                columns = builder.window(Window(0, axis.extent), block, _PANELS_PER_TASK * self.width)
                own = substituted(
                    (buffer[start + block * _PANELS_PER_TASK * size], load), dict(zip(batch, point, strict=True))
                )
                self._pack(builder, own[0], size, own[1], axis, columns, Window(0, depth.extent))

        key = ("panels", self.width, load.dtype, load.offset, tuple(batch), axis, depth)
        return self.lowering.prepared(
            key, load.source, load.dtype, math.prod(extents) * panels * size, fill
        ), self.at_batch(start)

    def _pack(
        self, builder: TileBuilder, first: Load, size: int, rhs: Scalar, axis: Axis, columns: Window, depth: Window
    ) -> None:
        """Write a block of `rhs` as panels of `size` elements, from `first` on."""
        width, group = self.width, _group(first.dtype)
        if group > 1 and any(isinstance(atom, FloorDiv) for atom in atoms_in(rhs) if self.region.depth in atom.atoms):
            # Pairs of rows would cut across the divisions, so those are resolved by a plain copy first.
            plain = builder.staged(rhs, {self.region.depth: depth, axis: columns}, first.dtype)
            rhs = plain.buffer[linearize((self.region.depth - depth.start, axis - columns.start), plain.strides)]
        step, panel = Axis("step", ceildiv(depth.size, group)), Axis("panel", ceildiv(columns.size, width))
        lane, member = Axis("lane", width), Axis("member", group)
        target = first.source[first.offset + panel * size + (step * width + lane) * group + member]
        body = substituted(
            rhs, {self.region.depth: depth.start + step * group + member, axis: columns.start + panel * width + lane}
        )
        zero = literal(0, first.dtype)
        steps, panels = builder.let("steps", depth.size // group), builder.let("panels", columns.size // width)
        odd_row, odd_lanes = (
            builder.let("odd", part, (0, most - 1))
            for part, most in ((depth.size % group, group), (columns.size % width, width))
        )
        if odd_row != 0:
            with builder.when(odd_row - 1):
                builder.assign(target, zero, whole([step, panel, lane, member]) | {step: Window(steps, 1)})
        if odd_lanes != 0:
            with builder.when(odd_lanes - 1):
                builder.assign(target, zero, whole([step, panel, lane, member]) | {panel: Window(panels, 1)})
        for own_steps, members in ((Window(0, steps), group), (Window(steps, odd_row), 1)):
            for own_panels, lanes in ((Window(0, panels), width), (Window(panels, 1), odd_lanes)):
                windows = {step: own_steps, panel: own_panels, lane: Window(0, lanes), member: Window(0, members)}
                builder.assign(target, body, windows)


def _group(dtype: DType) -> int:
    return 2 if dtype is DType.bf16 else 1
