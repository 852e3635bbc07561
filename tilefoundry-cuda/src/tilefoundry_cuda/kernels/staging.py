"""A matrix product's operand, on its way from global memory through a ring of swizzled tiles in shared memory."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import attrs

from tilefoundry.ir.structured import convert, literal
from tilefoundry.ir.structured.access import substituted
from tilefoundry.ir.structured.scalar import Load, guard
from tilefoundry.ir.tir.memory import Buffer, Tile
from tilefoundry.ir.types.dim import Axis, Dim, maximum, minimum, substitute
from tilefoundry_cuda.facts import LINE_BYTES, VECTOR_BYTES
from tilefoundry_cuda.kernels.cta import Cta, run_of
from tilefoundry_cuda.kernels.operands import Operand
from tilefoundry_cuda.kernels.vectors import assign_vector
from tilefoundry_cuda.tile import COPY_ASYNC, LOAD, LOAD_MATRIX, TMA_LOAD
from tilefoundry_cuda.tile.contracts import SWIZZLES, factor_of
from tilefoundry_cuda.tile.mma import HALVES
from tilefoundry_cuda.tile.wgmma import WGMMA_K


class Staged:
    """So many `stages` of a block of an operand, each cut into panels whose rows are at most a cache line."""

    def __init__(
        self, cta: Cta, operand: Operand, free: int, depth: int, stages: int, memory: Buffer | None = None
    ) -> None:
        self.cta, self.operand, self.dtype = cta, operand, operand.dtype
        self.height, self.width = (free, depth) if operand.depth_major else (depth, free)
        self.panel = factor_of(self.width, LINE_BYTES // self.dtype.bytes)
        self.swizzle = self.panel * self.dtype.bytes if self.panel * self.dtype.bytes in SWIZZLES else 0
        self.bytes = free * depth * self.dtype.bytes
        self.memory = memory or cta.shared("stages", self.dtype, stages * free * depth)

    def offset(self, stage: Dim, free: Dim, depth: Dim) -> Dim:
        row, column = (free, depth) if self.operand.depth_major else (depth, free)
        return (
            (stage * self.width + column // self.panel * self.panel) * self.height
            + row * self.panel
            + column % self.panel
        )

    def at(self, point: Mapping[Axis, Dim]) -> None:
        """Fix the batch. Indices that choose the whole matrix, as an expert's does, are read once and for all."""
        value, axes = substituted(self.operand.value, point), self.operand.axes
        if self.operand.copied:
            value = self.cta.builder.read_indices(value, value, axes)
        self.operand = attrs.evolve(self.operand, value=value)

    def fetch(self, stage: Dim, free: Dim, depth: Dim, thread: Dim | None = None, threads: int | None = None) -> None:
        """Start bringing in the block at (free, depth), with zeros past the edges. The CTA's threads share the work."""
        operand, builder = self.operand, self.cta.builder
        (down, along), corner = operand.axes, {operand.free: free, operand.depth: depth}
        count = operand.copied or VECTOR_BYTES // self.dtype.bytes
        thread, threads = self.cta.thread if thread is None else thread, threads or self.cta.threads
        with self._chunks(count, thread, threads) as (row, column):
            place = self.offset(stage, *((row, column) if operand.depth_major else (column, row)))
            rows_left, left = down.extent - corner[down] - row, along.extent - corner[along] - column
            if operand.copied:
                assert isinstance(operand.value, Load)
                start = substitute(operand.value.offset, {down: corner[down] + row, along: corner[along] + column})
                present = maximum(minimum(minimum(count, left), minimum(1, rows_left) * count), 0)
                source = run_of(
                    operand.value.source,
                    start,
                    builder.let("present", present, None if present == count else (0, count)),
                )
                builder.emit(COPY_ASYNC(run_of(self.memory, place, count), source, swizzle=self.swizzle))
                return
            lane, zero = Axis("element", count), literal(0, self.dtype)
            value = substituted(operand.value, {down: corner[down] + row, along: corner[along] + column + lane})
            value = guard(rows_left - 1, guard(left - 1 - lane, convert(value, self.dtype, rounds=False), zero), zero)
            assign_vector(builder, self.memory[place + lane], value, lane, swizzle=self.swizzle)

    @contextmanager
    def _chunks(self, count: int, thread: Dim, threads: int) -> Iterator[tuple[Dim, Dim]]:
        """The (row, column) of each chunk of `count` elements that falls to a thread."""
        builder, across = self.cta.builder, self.panel // count
        step = threads // across
        first, chunk = self.cta.split("chunk", thread, [step, across])
        with (
            builder.loop("panel", self.width // self.panel) as panel,
            builder.loop("strip", -(-self.height // step)) as strip,
            builder.when(self.height - 1 - strip * step - first),
        ):
            yield strip * step + first, panel * self.panel + chunk * count

    def fetch_by_tma(self, stage: Dim, free: Dim, depth: Dim, batch: Mapping[Axis, Dim], barrier: Tile) -> None:
        """One thread's `fetch`, whose `bytes` the barrier counts."""
        found = self.operand.tensor(list(batch))
        assert not isinstance(found, str)
        row, column = (free, depth) if self.operand.depth_major else (depth, free)
        with self.cta.builder.loop("panel", self.width // self.panel) as panel:
            offset = (stage * self.width + panel * self.panel) * self.height
            box = Tile(self.memory, offset, (self.height, self.panel), (self.panel, 1))
            start = (*(batch[axis] for axis in found[1]), row, column + panel * self.panel)
            self.cta.builder.emit(TMA_LOAD(box, found[0], barrier, *start, swizzle=self.swizzle))

    def load_fragment(self, dst: Buffer, at: Dim, stage: Dim, free: Dim, depth: Dim, *, is_lhs: bool) -> None:
        """Four registers from `at` on: 16 points of the free axis by one mma.sync's depth, in that operand's order."""
        lane, half = self.cta.lane, VECTOR_BYTES // self.dtype.bytes

        def corner(matrix: Dim) -> tuple[Dim, Dim]:
            across, deep = (matrix % 2, matrix // 2) if is_lhs else (matrix // 2, matrix % 2)
            return free + across * 8, depth + deep * half

        if self.operand.depth_major or self.dtype in HALVES:
            across, deep = corner(lane // 8)
            place = self.offset(
                stage, *((across + lane % 8, deep) if self.operand.depth_major else (across, deep + lane % 8))
            )
            tiles = run_of(dst, at, 4 * 4 // self.dtype.bytes), run_of(self.memory, place, half)
            self.cta.builder.emit(LOAD_MATRIX(*tiles, transpose=not self.operand.depth_major, swizzle=self.swizzle))
            return
        with self.cta.builder.loop("word", 4) as word:  # ldmatrix can only transpose 16-bit elements
            across, deep = corner(word)
            place = self.offset(stage, across + lane // 4, deep + lane % 4)
            self.cta.builder.emit(LOAD(run_of(dst, at + word, 1), run_of(self.memory, place, 1), swizzle=self.swizzle))

    def matrix(self, stage: Dim, free: Dim, size: int, depth: Dim, *, is_lhs: bool) -> Tile:
        """`size` points of the free axis by one wgmma's depth, as that instruction takes them."""
        shape, strides = [size, WGMMA_K], [self.panel, 1] if self.operand.depth_major else [1, self.panel]
        if not self.operand.depth_major and size > self.panel:
            shape, strides = [size // self.panel, self.panel, WGMMA_K], [self.height * self.panel, *strides]
        tile = Tile(self.memory, self.offset(stage, free, depth), tuple(shape), tuple(strides))
        return tile if is_lhs else tile.permuted([len(shape) - 1, *range(len(shape) - 1)])


@contextmanager
def wgmma_depths(cta: Cta, depth: int) -> Iterator[Dim]:
    """Loop over a block's depth, a wgmma at a time, in a form that shows each step to lie within one panel."""
    panel = factor_of(depth, LINE_BYTES // 2)
    with cta.builder.loop("panel", depth // panel) as outer, cta.builder.loop("step", panel // WGMMA_K) as inner:
        yield outer * panel + inner * WGMMA_K
