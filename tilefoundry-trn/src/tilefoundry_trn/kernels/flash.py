"""Flash attention.

A step is 128 rows of queries against one block of keys, and goes through three phases:

    score    q @ k on the tensor engine; the vector engine takes it to SBUF, and finds each row's maximum
    soften   the scalar engine's exponentials, with their sums
    gather   the tensor engine transposes the weights, and multiplies them by the values

Three steps are under way at once, one in each phase, and they take turns a chunk of keys at a time. So each engine
finds work whose operands are ready. Each operand is loaded a step before its first use, and the steps of all the
heads are one sequence, so the pipeline fills and drains once.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager

import attrs
import numpy as np

from tilefoundry.fusion.regions import AttentionRegion
from tilefoundry.ir.structured import Scalar, apply, literal, position, select
from tilefoundry.ir.structured.access import substituted
from tilefoundry.ir.structured.form import delinearize
from tilefoundry.ir.structured.scalar import with_inputs
from tilefoundry.ir.tir.memory import Tile
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import Axis, Dim, bounds_of, ceildiv, highest, maximum, minimum, product, substitute
from tilefoundry.planning import AttentionPlan
from tilefoundry.planning.general.attention import safe_mass, scale_of
from tilefoundry.planning.tiling import Window
from tilefoundry_trn import tile as instructions
from tilefoundry_trn.engines.core import SLOTS, Core, Resident
from tilefoundry_trn.engines.frame import Frame
from tilefoundry_trn.kernels.operands import Panel
from tilefoundry_trn.tile.memories import PARTITIONS, PSUM

_PHASES = 3
_LOWEST = float(np.finfo(np.float32).min)
_QUERY_TILES = 8  # that one DMA loads, since its start takes as long as a short step


@attrs.frozen
class FlashPlan(AttentionPlan):
    """The phases take turns every `key_chunk` keys. With `keeps_keys`, all of a head's keys and values stay in SBUF."""

    key_chunk: int = 512
    keeps_keys: bool = True


@attrs.frozen
class FlashDtypes:
    """What the two products multiply in: that of the queries and the `keys`, and that of the weights and `values`."""

    keys: DType
    values: DType


@attrs.frozen
class _Step:
    """`keys` has only those that some of its rows can see, and may be empty. `region` is at the step's head.

    `keys_number` counts the loads of keys. `opens_keys` is 0 at the first step to use one, and negative at the others.
    """

    number: Dim
    keys_number: Dim
    opens_keys: Dim
    tile: Dim
    block: Dim
    rows: Window
    keys: Window
    region: AttentionRegion


class Flash:
    """One block of the values' width, for every head. Each of the region's batch has keys for so many `heads`."""

    def __init__(
        self,
        core: Core,
        region: AttentionRegion,
        plan: FlashPlan,
        dtypes: FlashDtypes,
        width: Window,
        heads: Dim,
    ) -> None:
        self.core, self.builder, self.region, self.plan, self.width = core, core.builder, region, plan, width
        self.tiles = ceildiv(region.queries.extent, PARTITIONS)
        self.blocks = maximum(ceildiv(region.keys.extent, plan.key_block), 1)
        self.per_batch, batches = heads * self.tiles * self.blocks, product(axis.extent for axis in region.batch)
        self.count = batches * self.per_batch
        self.key_slots = min(highest(batches if plan.keeps_keys else self.count), SLOTS)
        self.query_tiles = min(highest(self.tiles), _QUERY_TILES if plan.keeps_keys else 1)
        self.chunks = -(-plan.key_block // plan.key_chunk)
        self.scale = scale_of(region.score)
        depth, wide, bank = max(highest(region.depth.extent), 1), highest(width.size), core.facts.matmul_columns
        held = highest(region.keys.extent) if plan.keeps_keys else plan.key_block
        self.query = Panel.of(core, "query", dtypes.keys, depth, self.query_tiles * PARTITIONS, SLOTS)
        self.key = Panel.of(core, "key", dtypes.keys, depth, held, self.key_slots)
        self.value = Panel.of(core, "value", dtypes.values, held, wide, self.key_slots)
        self.chunk_room = -(-plan.key_chunk // bank) * bank
        self.products = core.on_chip("products", DType.f32, SLOTS * self.chunk_room, PSUM)
        self.turned = core.on_chip("turned", dtypes.values, SLOTS * self.chunk_room, PSUM)
        self.sums = core.on_chip("sums", DType.f32, SLOTS * bank, PSUM)
        self.scores = core.on_chip("scores", DType.f32, SLOTS * plan.key_block)
        self.weights = core.on_chip("weights", dtypes.values, SLOTS * plan.key_block)
        self.stationary = core.on_chip("stationary", dtypes.values, SLOTS * self.chunk_room)
        # Where the mask's edge crosses a chunk, the keys beyond it get a maximum of their own.
        self.peaks = core.on_chip("peaks", DType.f32, SLOTS * self.chunks * (1 if region.visible is None else 2))
        self.masses = core.on_chip("masses", DType.f32, SLOTS * self.chunks)
        self.peak, self.bias, self.mass = (core.on_chip(name, DType.f32) for name in ("peak", "bias", "mass"))
        self.decay, self.result = core.on_chip("decay", DType.f32, SLOTS), core.on_chip("result", DType.f32, wide)

    def write(self) -> None:
        builder = self.builder
        with self.core.overlapped_loop(self.count + _PHASES) as step:
            with self._at(step) as own:
                self._load_queries(own)
                self._load_keys(own)
            with self._at(step - 1) as own:
                self._begin_scores(own)
            with self._at(step - 2) as own:
                self._load_values(own)
                self._begin_softening(own)
            with builder.loop("chunk", self.chunks) as chunk:
                phases = ((3, self._transpose), (1, self._score), (2, self._soften), (3, self._gather))
                for lag, phase in phases:
                    with self._at(step - lag) as own, builder.when(own.keys.size - chunk * self.plan.key_chunk - 1):
                        size = minimum(self.plan.key_chunk, own.keys.size - chunk * self.plan.key_chunk)
                        phase(own, chunk, self._size(size, self.plan.key_chunk))
            with self._at(step - 3) as own:
                self._finish(own)

    @contextmanager
    def _at(self, number: Dim) -> Iterator[_Step]:
        """The block runs if there is a step of this number."""
        builder, region, block_size = self.builder, self.region, self.plan.key_block
        with builder.when(number), builder.when(self.count - 1 - number):
            number = builder.let("number", number, (0, highest(self.count) - 1))
            block = builder.let("block", number % self.blocks, (0, highest(self.blocks) - 1))
            tile = builder.let("tile", number // self.blocks % self.tiles, (0, highest(self.tiles) - 1))
            batch, within = number // self.per_batch, number % self.per_batch
            point = dict(zip(region.batch, delinearize(batch, [axis.extent for axis in region.batch]), strict=True))
            point[region.group] = within // (self.blocks * self.tiles)
            region = substituted(attrs.evolve(region, batch=()), point)
            rows, seen = self.core.block(Window(0, region.queries.extent), tile, PARTITIONS), region.keys.extent
            if region.visible is not None:
                last = {region.queries: rows.start + rows.size - 1, region.keys: 0}
                seen = minimum(substitute(region.visible, last) + 1, seen)
            size = maximum(minimum(seen - block * block_size, block_size), 0)
            loads = (batch, -within) if self.plan.keeps_keys else (number, 0)
            yield _Step(
                number, *loads, tile, block, rows, Window(block * block_size, builder.let("seen", size)), region
            )

    def _size(self, size: Dim, most: int) -> Dim:
        low, high = bounds_of(size)
        return self.builder.let("size", size, (max(low, 1), max(min(high, most), 1)))

    def _held_at(self, step: _Step) -> Dim:
        return step.keys.start if self.plan.keeps_keys else 0

    def _key_slot(self, step: _Step) -> Dim:
        return step.keys_number % self.key_slots

    def _to_load(self, step: _Step) -> Window:
        """The keys that are held together with the step's."""
        return Window(0, step.region.keys.extent) if self.plan.keeps_keys else step.keys

    @contextmanager
    def _opening_keys(self, step: _Step) -> Iterator[tuple[Axis, Window]]:
        """The block runs if the step is the first to need some keys, which it is given."""
        keys = self._to_load(step)
        with self.builder.when(step.opens_keys), self.builder.when(keys.size - 1):
            yield step.region.keys, Window(keys.start, self._size(keys.size, highest(keys.size)))

    def _load_keys(self, step: _Step) -> None:
        depth = step.region.depth, Window(0, step.region.depth.extent)
        with self._opening_keys(step) as keys:
            self.key.fill(step.region.key, depth, keys, self.plan.key_chunk, self._key_slot(step))

    def _load_values(self, step: _Step) -> None:
        width = step.region.width, self.width
        with self._opening_keys(step) as keys:
            self.value.fill(step.region.value, keys, width, self.plan.key_chunk, self._key_slot(step))

    def _query_slot(self, step: _Step) -> Dim:
        head = step.number // (self.blocks * self.tiles)
        return (head * ceildiv(self.tiles, self.query_tiles) + step.tile // self.query_tiles) % SLOTS

    def _load_queries(self, step: _Step) -> None:
        region = step.region
        with self.builder.when(-step.block - step.tile % self.query_tiles):
            depth = region.depth, Window(0, region.depth.extent)
            rows = self.core.block(Window(0, region.queries.extent), step.tile // self.query_tiles, self.query.width)
            self.query.fill(region.query, depth, (region.queries, rows), self.plan.key_chunk, self._query_slot(step))

    def _per_chunk(self, columns: Resident, step: _Step) -> Tile:
        count = columns.width // SLOTS
        return columns.tile(step.rows.size, count, step.number % SLOTS * count)

    def _in_block(self, columns: Resident, step: _Step, chunk: Dim, size: Dim) -> Tile:
        return columns.tile(
            step.rows.size, size, step.number % SLOTS * self.plan.key_block + chunk * self.plan.key_chunk
        )

    def _chunk_start(self, step: _Step, chunk: Dim) -> Dim:
        """Where a chunk lies in the buffers that hold two."""
        return (chunk if self.chunks % SLOTS == 0 else step.number * self.chunks + chunk) % SLOTS * self.chunk_room

    def _rows(self, step: _Step, **windows: Window) -> Frame:
        own = {getattr(step.region, name): window for name, window in windows.items()}
        return Frame(self.core, {step.region.queries: step.rows, **own})

    def _may_skip_chunks(self, step: _Step) -> bool:
        return bounds_of(step.keys.size)[0] <= (self.chunks - 1) * self.plan.key_chunk

    def _begin_scores(self, step: _Step) -> None:
        if self._may_skip_chunks(step) or step.region.visible is not None:
            self.core.emit(instructions.MEMSET, self._per_chunk(self.peaks, step), -math.inf)

    def _score(self, step: _Step, chunk: Dim, size: Dim) -> None:
        builder, region, rows = self.builder, step.region, step.rows.size
        start, first = self._chunk_start(step, chunk), chunk * self.plan.key_chunk
        queries = Window(step.tile % self.query_tiles * PARTITIONS, rows)
        with self.core.blocks("bank", Window(0, size), self.core.facts.matmul_columns) as bank:
            dst = self.products.tile(rows, bank.size, start + bank.start)
            if highest(region.depth.extent) <= 0:
                self.core.emit(instructions.MEMSET, dst, 0)
            with builder.loop("slab", ceildiv(region.depth.extent, PARTITIONS)) as slab:
                deep = self.core.block(Window(0, region.depth.extent), slab, PARTITIONS).size
                query = self.query.tile(slab, deep, queries, self._query_slot(step))
                keys = Window(self._held_at(step) + first + bank.start, bank.size)
                key = self.key.tile(slab, deep, keys, self._key_slot(step))
                self._multiply(dst, query, key, slab - 1)
        self._take_scores(step, chunk, size)

    def _take_scores(self, step: _Step, chunk: Dim, size: Dim) -> None:
        """From PSUM to SBUF. One instruction does the keys that every row sees, if their scores are only scaled."""
        builder, region, rows = self.builder, step.region, step.rows.size
        start, first = self._chunk_start(step, chunk), step.keys.start + chunk * self.plan.key_chunk
        scores, peaks = self._in_block(self.scores, step, chunk, size), self._per_chunk(self.peaks, step)
        score, plain = with_inputs(region.score, [self.products[start + region.keys - first]]), size
        if region.visible is not None:
            seen_by_all = substitute(region.visible, {region.queries: step.rows.start, region.keys: first}) + 1
            plain = builder.let("plain", maximum(minimum(seen_by_all, size), 0))
            is_visible = apply("cmp_ge", position(region.visible, DType.i32), literal(0, DType.i32))
            score = select(is_visible, score, literal(-math.inf, score.dtype))
        plain = 0 if self.scale is None else plain
        with builder.when(plain - 1):
            own = self._size(plain, self.plan.key_chunk)
            operands = scores.window(1, 0, own), peaks.window(1, chunk, 1), self.products.tile(rows, own, start)
            self.core.emit(
                instructions.TENSOR_SCALAR_REDUCE, *operands, self.scale or 1.0, op0="multiply", reduce_op="maximum"
            )
        if highest(size - plain) > 0:
            with builder.when(size - plain - 1):
                own, peak = self._size(size - plain, self.plan.key_chunk), peaks.shape[1] - self.chunks + chunk
                element = self.scores[scores.offset + region.keys - first]
                self._rows(step, keys=Window(first + plain, own)).assign(element, score)
                rest = scores.window(1, plain, own)
                self.core.emit(instructions.TENSOR_REDUCE, peaks.window(1, peak, 1), rest, op="maximum")

    def _begin_softening(self, step: _Step) -> None:
        """Raise each row's maximum, and work out by how much that shrinks what the earlier blocks gave."""
        core, rows = self.core, step.rows.size
        highest_score = core.on_chip("highest", DType.f32)
        core.emit(instructions.TENSOR_REDUCE, highest_score.tile(rows), self._per_chunk(self.peaks, step), op="maximum")
        peak: Scalar = highest_score[0]
        if self.blocks != 1:
            with self.builder.when(-step.block):
                core.emit(instructions.MEMSET, self.peak.tile(rows), -math.inf)
            peak = apply("max", peak, self.peak[0])
        # A row that has seen only -inf must get weights of 0, not of NaN.
        self._rows(step).assign(self.bias[0], -apply("max", peak, literal(_LOWEST, DType.f32)))
        if self.blocks != 1:
            self._rows(step).assign(self.decay[step.number % SLOTS], apply("exp", self.peak[0] + self.bias[0]))
            self._rows(step).assign(self.peak[0], peak)
        if self._may_skip_chunks(step):
            core.emit(instructions.MEMSET, self._per_chunk(self.masses, step), 0)

    def _soften(self, step: _Step, chunk: Dim, size: Dim) -> None:
        weights, scores = (self._in_block(each, step, chunk, size) for each in (self.weights, self.scores))
        mass = self._per_chunk(self.masses, step).window(1, chunk, 1)
        self.core.emit(
            instructions.ACTIVATION_REDUCE, weights, mass, scores, None, self.bias.tile(step.rows.size), op="exp"
        )

    def _transpose(self, step: _Step, chunk: Dim, size: Dim) -> None:
        builder, core, rows, start = self.builder, self.core, step.rows.size, self._chunk_start(step, chunk)
        with self.core.blocks("slab", Window(0, size), PARTITIONS) as slab:
            weights = self._in_block(self.weights, step, chunk, size).window(1, slab.start, slab.size)
            core.emit(instructions.TRANSPOSE, self.turned.tile(slab.size, rows, start + slab.start), weights)
        whole = builder.let("slabs", size // PARTITIONS)
        shared = builder.let("shared", whole // 2)  # for the scalar engine to copy, which evens the two engines
        parts = ((0, shared, PARTITIONS), (shared, whole - shared, PARTITIONS), (whole, 1, size - whole * PARTITIONS))
        for number, (first, slabs, depth) in enumerate(parts):
            if highest(slabs) > 0 and highest(depth) > 0:
                with builder.when(slabs - 1), builder.when(depth - 1):
                    shape = self._size(depth, PARTITIONS), slabs, rows
                    dst, src = (
                        Tile(each.buffer, start + first * PARTITIONS, shape, (each.width, PARTITIONS, 1))
                        for each in (self.stationary, self.turned)
                    )
                    if number == 0:
                        core.emit(instructions.ACTIVATION, dst, src, op="copy")
                    else:
                        core.emit(instructions.TENSOR_COPY, dst, src)

    def _sums_start(self, step: _Step) -> Dim:
        return step.number % SLOTS * self.core.facts.matmul_columns

    def _gather(self, step: _Step, chunk: Dim, size: Dim) -> None:
        first = chunk * self.plan.key_chunk
        with self.builder.loop("slab", ceildiv(size, PARTITIONS)) as slab:
            deep, rows = self.core.block(Window(0, size), slab, PARTITIONS).size, step.rows.size
            weights = self.stationary.tile(deep, rows, self._chunk_start(step, chunk) + slab * PARTITIONS)
            values = self.value.tile(
                (self._held_at(step) + first) // PARTITIONS + slab,
                deep,
                Window(0, self.width.size),
                self._key_slot(step),
            )
            self._multiply(
                self.sums.tile(rows, self.width.size, self._sums_start(step)), weights, values, chunk + slab - 1
            )

    def _multiply(self, dst: Tile, stationary: Tile, moving: Tile, accumulate: Dim) -> None:
        is_tf32 = self.core.facts.tf32 and moving.dtype is DType.f32
        self.core.emit(instructions.MATMUL, dst, stationary, moving, accumulate, tf32=is_tf32)

    def _finish(self, step: _Step) -> None:
        """Join the block to those before it, and after the last one divide by the rows' masses."""
        builder, core, region, rows = self.builder, self.core, step.region, step.rows.size
        column, added = region.width - self.width.start, core.on_chip("added", DType.f32)
        with builder.when(-step.keys.size):
            core.emit(instructions.MEMSET, self.sums.tile(rows, self.width.size, self._sums_start(step)), 0)
        core.emit(instructions.TENSOR_REDUCE, added.tile(rows), self._per_chunk(self.masses, step), op="add")
        mass: Scalar = added[0]
        result = self.sums[self._sums_start(step) + column]
        if self.blocks != 1:
            decay = self.decay[step.number % SLOTS]
            for kept, new, windows in ((self.mass[0], mass, {}), (self.result[column], result, {"width": self.width})):
                with builder.when(-step.block):
                    self._rows(step, **windows).assign(kept, new)
                with builder.when(step.block - 1):
                    self._rows(step, **windows).assign(kept, kept * decay + new)
            mass, result = self.mass[0], self.result[column]
        with builder.when(step.block + 1 - self.blocks):
            # The greatest weight is 1, so a smaller mass is 0, as is the sum that it divides.
            mass = apply("max", mass, literal(0.5, DType.f32)) if region.empty_is_zero else safe_mass(region, mass)
            body = with_inputs(region.epilogue, [result / mass])
            self._rows(step, width=self.width).assign(region.target, body)
