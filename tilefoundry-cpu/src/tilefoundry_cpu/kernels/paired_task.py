"""Attention's two products on the bf16 dot product, which takes neighbours along the summed axis as one word."""

from __future__ import annotations

from tilefoundry.fusion.regions import AttentionRegion
from tilefoundry.ir.structured import literal
from tilefoundry.ir.structured.access import substituted
from tilefoundry.ir.structured.scalar import may_round_to
from tilefoundry.ir.tir.memory import Tile
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import Axis, Dim, ceildiv
from tilefoundry.planning import AttentionTask, Window, whole
from tilefoundry_cpu.tile.fma import PANEL_FMA
from tilefoundry_cpu.tile.shuffle import ROUND_PAIRS


def can_pair(region: AttentionRegion) -> bool:
    depth, operands = region.depth.extent, (region.query, region.key, region.value)
    is_even = isinstance(depth, int) and depth > 0 and depth % 2 == 0
    return is_even and all(may_round_to(each, DType.bf16) for each in operands)


class PairedTask(AttentionTask):
    """The queries, and then the weights, are the panels. Keys are read where they lie, and values are paired up."""

    def stage_queries(self) -> None:
        depth = self.region.depth.extent
        self._queries = self._panels("query", depth // 2, depth // 2)

    def multiply_keys(self, keys: Window) -> None:
        windows = {self.region.keys: keys} | whole([self.region.depth])
        key = self.builder.operand(self.region.key, windows, [DType.bf16], dense=True)
        self.builder.emit(PANEL_FMA(self.tile("scores", keys.size).permuted((1, 0)), key, self._queries, -1))

    def add_values(self, keys: Window) -> None:
        region, builder, most = self.region, self.builder, self.plan.key_block // 2
        width, step, member = region.width.extent, Axis("step", most), Axis("member", 2)
        buffer = builder.scratch("values", DType.bf16, most * width * 2)
        target = buffer[(step * width + region.width) * 2 + member]
        value = substituted(region.value, {region.keys: keys.start + 2 * step + member})
        steps, odd = builder.let("steps", keys.size // 2), builder.let("odd", keys.size % 2, (0, 1))
        builder.assign(target, value, {step: Window(0, steps)} | whole([region.width, member]))
        if odd != 0:
            with builder.when(odd - 1):  # the last key's partner has no weight, and must not be NaN
                last, row = {step: Window(steps, 1)} | whole([region.width]), Axis("row", self.room)
                builder.assign(target, value, last | {member: Window(0, 1)})
                builder.assign(target, literal(0, DType.bf16), last | {member: Window(1, 1)})
                builder.assign(
                    self.buffers["scores"][keys.size * self.room + row], literal(0, self.dtype), whole([row])
                )
        weights = self._panels("scores", ceildiv(keys.size, 2), most)
        values = Tile(buffer, 0, (width, weights.shape[1], 2), (2, 2 * width, 1))
        builder.emit(PANEL_FMA(self.tile("result", width).permuted((1, 0)), values, weights, 0))

    def _panels(self, name: str, steps: Dim, most: Dim) -> Tile:
        """A scratch's first columns, rounded and paired up."""
        room, width = self.room, self.plan.padding
        buffer, shape = self.builder.scratch(f"{name}_pairs", DType.bf16, most * room * 2), (steps, self.row_count, 2)
        source = Tile(self.buffers[name], 0, shape, (2 * room, 1, room))
        self.builder.emit(ROUND_PAIRS(Tile(buffer, 0, shape, (2 * room, 2, 1)), source))
        return Tile(buffer, 0, (self.row_count // width, steps, 2 * width), (2 * width, 2 * room, 1))
