"""A matrix product's operand, on its way from global memory through a ring of swizzled tiles in shared memory."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import attrs

from tilefoundry.ir.structured import Scalar, convert, literal, looks_up
from tilefoundry.ir.structured.access import substituted
from tilefoundry.ir.structured.scalar import Checked, Load, Loaded, guard, loads_of, may_round_to
from tilefoundry.ir.tir.memory import Buffer, Tile
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import Axis, Dim, atoms_of, maximum, minimum, substitute, terms_of
from tilefoundry.planning.tiling import strided
from tilefoundry_cuda.facts import LINE_BYTES, VECTOR_BYTES
from tilefoundry_cuda.kernels.cta import Cta, run_of
from tilefoundry_cuda.kernels.vectors import assign_vector, plain, width_along
from tilefoundry_cuda.tile import COPY_ASYNC, LOAD, LOAD_MATRIX, TMA_LOAD
from tilefoundry_cuda.tile.contracts import SWIZZLES, factor_of
from tilefoundry_cuda.tile.mma import HALVES
from tilefoundry_cuda.tile.tma import why_no_tensor_map
from tilefoundry_cuda.tile.wgmma import WGMMA_K

_NARROWEST_COPY = 4  # bytes


def half_dtype(values: Sequence[Scalar]) -> DType | None:
    """The 16-bit float to which all of `values` may be rounded, if there is one. Either holds any fp8."""
    fits = (each for each in HALVES if all(may_round_to(x, each) or may_round_to(x, DType.fp8e4m3) for x in values))
    return next(fits, None)


@attrs.frozen
class Operand:
    """`value` over the axis that the product keeps and the one that it sums over, to be staged as `dtype`.

    It is `depth_major` if its rows in shared memory run along the depth. One read takes a `run` of
    elements, and an asynchronous copy takes `copied`; with 0, they have to be computed in registers.
    """

    value: Scalar
    free: Axis
    depth: Axis
    dtype: DType
    depth_major: bool
    run: int
    copied: int

    @classmethod
    def of(cls, value: Scalar, free: Axis, depth: Axis, dtype: DType) -> Operand:
        value, most = plain(value), VECTOR_BYTES // dtype.bytes
        loads = [load for load in loads_of(value) if {free, depth} <= atoms_of(load.offset)] or loads_of(value)
        widths = [max((width_along(load, axis, most) for load in loads[:1]), default=0) for axis in (depth, free)]
        is_copy = isinstance(value, Load) and value.dtype is dtype and not _gathers(value, (free, depth))
        copied = max(widths) if is_copy and max(widths) * dtype.bytes >= _NARROWEST_COPY else 0
        # An image's windows have no vectors, and still neighbours along the free axis lie close together.
        is_close = not any(widths) and any(_has_runs(load, free) for load in loads[:1])
        return cls(value, free, depth, dtype, widths[0] >= widths[1] and not is_close, max(*widths, 1), copied)

    def laid_out(self, depth_major: bool) -> Operand:
        """In that order. If global memory has the other, it goes through registers."""
        return self if self.depth_major == depth_major else attrs.evolve(self, depth_major=depth_major, run=1, copied=0)

    @property
    def axes(self) -> tuple[Axis, Axis]:
        """The axis down a tile in shared memory, and the one along its rows."""
        return (self.free, self.depth) if self.depth_major else (self.depth, self.free)

    def tensor(self, batch: Sequence[Axis]) -> tuple[Tile, list[Axis]] | str:
        """The tensor for TMA and the batch axes that it has; or why there is none."""
        if not isinstance(self.value, Load) or self.value.dtype is not self.dtype or looks_up(self.value.offset):
            return "an operand is computed or gathered"
        outer = [axis for axis in batch if axis in atoms_of(self.value.offset)]
        parts = strided(self.value.offset, [*outer, *self.axes])
        if parts is None:
            return "an operand has no fixed strides"
        tile = Tile(self.value.source, parts[0], tuple(axis.extent for axis in (*outer, *self.axes)), parts[1])
        return why_no_tensor_map(tile) or (tile, outer)


def _has_runs(load: Load, axis: Axis) -> bool:
    return any(monomial == (axis,) and abs(factor) <= 2 for monomial, factor in terms_of(load.offset))


def _gathers(load: Load, axes: Sequence[Axis]) -> bool:
    return any(isinstance(atom, Loaded | Checked) and not atom.atoms.isdisjoint(axes) for atom in atoms_of(load.offset))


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
        with self._chunks(count, self.cta.thread if thread is None else thread, threads or self.cta.threads) as (
            row,
            column,
        ):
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
