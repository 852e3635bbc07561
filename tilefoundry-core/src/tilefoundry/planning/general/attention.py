from __future__ import annotations

import math
from collections.abc import Sequence

import attrs

from tilefoundry.fusion.regions import AttentionRegion, RegionKind
from tilefoundry.ir.structured import BinaryKind, Combiner, Scalar, apply, literal, position, select
from tilefoundry.ir.structured.access import substituted
from tilefoundry.ir.structured.kinds import SpecialKind
from tilefoundry.ir.structured.scalar import (
    Apply,
    Guard,
    Input,
    Literal,
    Load,
    guard,
    loads_of,
    nodes_of,
    replaced,
    unconverted,
    with_inputs,
)
from tilefoundry.ir.tir.memory import Buffer, Tile
from tilefoundry.ir.tir.stmts import Barrier
from tilefoundry.ir.tir.tile_stmts import Mma
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import Axis, Dim, atoms_of, ceildiv, highest, maximum, minimum, product, substitute
from tilefoundry.planning.facts import TileFacts
from tilefoundry.planning.family import Candidate, KernelFamily, Refusal, SizeRange, typical
from tilefoundry.planning.general.blocking import is_contiguous
from tilefoundry.planning.general.contraction import INSTRUCTIONS_PER_FMA
from tilefoundry.planning.lowering import Lowering
from tilefoundry.planning.metrics import CostEstimate, MemoryUse, PlanMetrics, RegionMetrics, makespan
from tilefoundry.planning.plans import AttentionPlan
from tilefoundry.planning.tiling import TileBuilder, Window, requirements, whole
from tilefoundry.target import Target

_SOFTMAX_INSTRUCTIONS = 16  # for each score
_BLOCKS = (32, 128)  # queries and keys, where the machine sets no limit


class GeneralAttention(KernelFamily):
    name = "general"
    kind = RegionKind.ATTENTION

    def propose(self, region: AttentionRegion, target: Target, sizes: SizeRange) -> Sequence[Candidate] | Refusal:
        facts = target.as_facts(TileFacts)
        plan = AttentionPlan(*((facts.staged_tile[0],) * 2 if facts.staged_tile else _BLOCKS))
        return [Candidate(self, plan, attention_metrics(region, plan, facts, sizes, INSTRUCTIONS_PER_FMA))]

    def lower(self, region: AttentionRegion, plan: AttentionPlan, lowering: Lowering) -> None:
        """Flash attention: the running maximum and sum of each row stand in for the scores seen so far."""
        queries = region.queries.extent
        heads = [*region.batch, *[region.group] * (not plan.whole_group)]
        grid = [*(axis.extent for axis in heads), ceildiv(queries, plan.query_block)]
        scores = product(axis.extent for axis in (*region.batch, region.group, region.queries, region.keys))
        cycles = scores * (region.depth.extent + region.width.extent) // lowering.facts.lanes
        with lowering.kernel(grid, cycles, (*heads, region.queries)) as (builder, point):
            group = Window(0, region.group.extent) if plan.whole_group else Window(point[-2], 1)
            region = _at_batch(region, dict(zip(region.batch, point, strict=False)))
            self.task(
                region, plan, builder, builder.window(Window(0, queries), point[-1], plan.query_block), group
            ).run()

    def task(
        self, region: AttentionRegion, plan: AttentionPlan, builder: TileBuilder, queries: Window, group: Window
    ) -> AttentionTask:
        return AttentionTask(region, plan, builder, queries, group)


def attention_metrics(
    region: AttentionRegion, plan: AttentionPlan, facts: TileFacts, sizes: SizeRange, instructions_per_fma: float
) -> RegionMetrics:
    heads = math.prod(typical(axis.extent) for axis in (*region.batch, region.group))
    queries = -(-sizes.typical // plan.padding) * plan.padding
    depth = typical(region.depth.extent) + typical(region.width.extent)
    cycles = (
        heads
        * queries
        * typical(region.keys.extent)
        * (depth * instructions_per_fma + _SOFTMAX_INSTRUCTIONS)
        / facts.lanes
    )
    tasks = heads // (typical(region.group.extent) if plan.whole_group else 1) * -(-queries // plan.query_block)
    # Each task reads all the keys and values that it sees.
    cycles += tasks * typical(region.keys.extent) * depth / facts.lanes
    scratch = (
        requirements(facts, region.score.dtype.compute, size * _rows(region, plan))
        for size in _columns(region, plan).values()
    )
    return PlanMetrics(CostEstimate(makespan(cycles, tasks, facts.units)), MemoryUse.of(scratch))


def _rows(region: AttentionRegion, plan: AttentionPlan) -> int:
    """The rows of a task's scratch: one for each query of each of its heads."""
    return plan.query_block * (highest(region.group.extent) if plan.whole_group else 1)


def _columns(region: AttentionRegion, plan: AttentionPlan) -> dict[str, Dim]:
    """What a task keeps for each row."""
    wide = {"query": region.depth.extent, "scores": plan.key_block, "result": region.width.extent}
    return wide | dict.fromkeys(("peak", "new_peak", "shift", "decay", "mass"), 1)


def _at_batch(region: AttentionRegion, point: dict[Axis, Dim]) -> AttentionRegion:
    return substituted(attrs.evolve(region, batch=()), point)


def scale_of(score: Scalar) -> float | None:
    """The positive number that a score only multiplies by. That is cheaper to redo than to store, and keeps -inf."""
    score = unconverted(score)
    if not isinstance(score, Apply) or score.kind is not BinaryKind.MUL:
        return 1.0 if isinstance(score, Input) else None
    product, factor = map(unconverted, score.args)
    is_scaling = isinstance(product, Input) and isinstance(factor, Literal) and 0 < factor.value < math.inf
    return factor.value if is_scaling and isinstance(factor, Literal) else None


def shift_of(peak: Scalar) -> Scalar:
    """What to subtract from a row's scores. A row that has seen only -inf must get weights of 0, not of NaN."""
    return select(apply(BinaryKind.CMP_EQ, peak, literal(-math.inf, peak.dtype)), literal(0, peak.dtype), peak)


def safe_mass(region: AttentionRegion, mass: Scalar) -> Scalar:
    """What to divide a row's weighted sum by: 1 where it has no keys, or where it sees none and must give 0."""
    one = literal(1, mass.dtype)
    if region.empty_is_zero:
        return select(apply(BinaryKind.CMP_EQ, mass, literal(0, mass.dtype)), one, mass)
    return guard(region.keys.extent - 1, mass, one)


class AttentionTask:
    """One block of queries, against all the keys that it can see. A tuned family overrides how it multiplies."""

    def __init__(
        self, region: AttentionRegion, plan: AttentionPlan, builder: TileBuilder, queries: Window, group: Window
    ) -> None:
        self.region, self.plan, self.builder = region, plan, builder
        self.dtype = region.score.dtype.compute
        self.queries = queries
        self.rows = {region.queries: queries, region.group: group}
        self.row = (region.queries - queries.start) * group.size + region.group - group.start
        self.row_count = ceildiv(queries.size * group.size, plan.padding) * plan.padding
        self.room = _rows(region, plan)
        self.widths = _columns(region, plan)
        self.buffers: dict[str, Buffer] = {
            name: builder.scratch(name, self.dtype, size * self.room) for name, size in self.widths.items()
        }

    def run(self) -> None:
        region, builder = self.region, self.builder
        if self.plan.padding > 1:
            every = Axis("every", self.room * region.depth.extent)
            with builder.when(self.room - 1 - self.queries.size):
                builder.assign(self.buffers["query"][every], self._number(0), whole([every]))
        self._assign(self._at("query", region.depth), region.query, whole([region.depth]))
        self.stage_queries()
        self._assign(self._at("peak"), self._number(-math.inf))
        self._assign(self._at("mass"), self._number(0))
        self._assign(self._at("result", region.width), self._number(0), whole([region.width]))
        seen = region.keys.extent
        if region.visible is not None:
            last = {region.queries: self.queries.start + self.queries.size - 1, region.keys: 0}
            seen = builder.let("seen", minimum(maximum(substitute(region.visible, last) + 1, 0), seen))
        with builder.blocks("keys", Window(0, seen), self.plan.key_block) as keys:
            self._soften(keys, self._score(keys))
            self.add_values(keys)
        self._finish()

    def stage_queries(self) -> None:
        """Called once, when the scratch `query` has been filled."""

    def multiply_keys(self, keys: Window) -> None:
        """Fill the scratch `scores`."""
        key = self._operand(self.region.key, keys, self.region.depth).permuted((1, 0))
        self._multiply(self.tile("scores", keys.size), self.tile("query", self.region.depth.extent), key, -1)

    def add_values(self, keys: Window) -> None:
        """Add to the scratch `result` the values, under the weights that `scores` now has."""
        values = self._operand(self.region.value, keys, self.region.width)
        self._multiply(self.tile("result", self.region.width.extent), self.tile("scores", keys.size), values, 0)

    def tile(self, name: str, columns: Dim) -> Tile:
        """Of a scratch, with a row for each query."""
        return Tile(self.buffers[name], 0, (self.row_count, columns), self._strides(name))

    def _score(self, keys: Window) -> Scalar:
        """Multiply, and raise `new_peak` to the block's maximum. The result is how to read a score after that."""
        region, builder, over_keys = self.region, self.builder, {self.region.keys: keys}
        self.multiply_keys(keys)
        element = self._at("scores", region.keys - keys.start)
        score = with_inputs(self._with_masks_transposed(keys), [element])
        if scale_of(region.score) is None:
            self._assign(element, score, over_keys)
            score = element
        if region.visible is not None:
            is_visible = apply(BinaryKind.CMP_GE, position(region.visible, DType.i32), literal(0, DType.i32))
            corner = {region.queries: self.queries.start, region.keys: keys.start + keys.size - 1}
            with builder.when(-1 - substitute(region.visible, corner)):
                self._assign(element, select(is_visible, element, self._number(-math.inf)), over_keys)
        self._assign(self._at("new_peak"), self._at("peak"))
        self._assign(self._at("new_peak"), score, over_keys, Combiner.MAX)
        return score

    def _with_masks_transposed(self, keys: Window) -> Scalar:
        """The score, with each mask that runs along the keys read from a copy that runs the way the block does."""
        region = self.region
        if not self.plan.queries_innermost or any(isinstance(node, Guard) for node in nodes_of(region.score)):
            return region.score
        copies: dict[Scalar, Scalar] = {}
        for load in loads_of(region.score):
            if is_contiguous(load, region.keys) and region.queries in atoms_of(load.offset):
                buffer = self.builder.scratch("mask", load.dtype, self.plan.key_block * self.room)
                copy = copies[load] = buffer[(region.keys - keys.start) * self.room + self.row]
                self._assign(copy, load, {region.keys: keys})
        return replaced(region.score, copies)

    def _soften(self, keys: Window, score: Scalar) -> None:
        """Turn the block's scores into weights, and scale what came before to the new maximum."""
        region, over_keys = self.region, {self.region.keys: keys}
        weight = self._at("scores", region.keys - keys.start)
        peak, new_peak, shift, decay, mass = map(self._at, ("peak", "new_peak", "shift", "decay", "mass"))
        self._assign(shift, shift_of(new_peak))
        self._assign(decay, apply(SpecialKind.DECAY, apply(BinaryKind.SUB, peak, shift)))
        self._assign(peak, new_peak)
        self._assign(weight, apply(SpecialKind.DECAY, apply(BinaryKind.SUB, score, shift)), over_keys)
        self._assign(mass, apply(BinaryKind.MUL, mass, decay))
        self._assign(mass, weight, over_keys, Combiner.SUM)
        result = self._at("result", region.width)
        self._assign(result, apply(BinaryKind.MUL, result, decay), whole([region.width]))

    def _finish(self) -> None:
        region, mass = self.region, self._at("mass")
        self._assign(mass, safe_mass(region, mass))
        result = self._at("result", region.width)
        self._assign(result, apply(BinaryKind.DIV, result, mass), whole([region.width]))
        self.builder.assign(region.target, with_inputs(region.epilogue, [result]), self.rows | whole([region.width]))

    def _number(self, value: float) -> Scalar:
        return literal(value, self.dtype)

    def _strides(self, name: str) -> tuple[Dim, Dim]:
        return (1, self.room) if self.plan.queries_innermost else (self.widths[name], 1)

    def _at(self, name: str, column: Dim = 0) -> Load:
        row_stride, column_stride = self._strides(name)
        return self.buffers[name][self.row * row_stride + column * column_stride]

    def _assign(
        self, target: Load, body: Scalar, columns: dict[Axis, Window] | None = None, combiner: Combiner | None = None
    ) -> None:
        columns = columns or {}
        self.builder.assign(
            target, body, columns | self.rows if self.plan.queries_innermost else self.rows | columns, combiner=combiner
        )
        self.builder.emit(Barrier())

    def _operand(self, value: Scalar, keys: Window, axis: Axis) -> Tile:
        # Only the multiplier's right operand may be narrower than its sums.
        narrower = [] if self.plan.queries_innermost else [each for each in DType if each.compute is self.dtype]
        return self.builder.operand(value, {self.region.keys: keys} | whole([axis]), [self.dtype, *narrower])

    def _multiply(self, sums: Tile, lhs: Tile, rhs: Tile, accumulate: Dim) -> None:
        if self.plan.queries_innermost:
            sums, lhs, rhs = (tile.permuted((1, 0)) for tile in (sums, rhs, lhs))
        self.builder.emit(Mma(sums, lhs, rhs, accumulate))
        self.builder.emit(Barrier())
