"""Writing a kernel from the point of view of one thread."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

from tilefoundry.ir.structured import Combiner, apply
from tilefoundry.ir.structured.form import delinearize
from tilefoundry.ir.structured.scalar import literal, position
from tilefoundry.ir.tir.memory import Buffer, Tile
from tilefoundry.ir.tir.stmts import Allocate, Barrier, Let
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import Axis, Dim, Symbol, minimum, product
from tilefoundry.ir.types.storage import StorageKind
from tilefoundry.planning.lowering import Lowering
from tilefoundry.planning.tiling import TileBuilder, requirements, whole
from tilefoundry_cuda.facts import WARP, WARPGROUP
from tilefoundry_cuda.tile import SHUFFLE


def run_of(buffer: Buffer, offset: Dim, count: Dim) -> Tile:
    """So many elements that follow each other."""
    return Tile(buffer, offset, (count,), (1,))


class Cta:
    """The threads of one task. `builder` takes the statements that each of them runs."""

    def __init__(self, builder: TileBuilder, threads: int) -> None:
        self.builder, self.threads = builder, threads
        self.thread = Axis("thread", threads)
        self.allocations: list[Allocate] = []

    @cached_property
    def lane(self) -> Axis:
        return Axis("lane", WARP)

    @cached_property
    def warp(self) -> Axis:
        return Axis("warp", self.threads // WARP)

    def shared(self, hint: str, dtype: DType, size: int) -> Buffer:
        buffer = Buffer(self.builder.fresh_name(hint), dtype, StorageKind.SMEM)
        self.allocations.append(Allocate(buffer, requirements(self.builder.facts, dtype, size)))
        return buffer

    def registers(self, hint: str, dtype: DType, size: int, value: float | None = None) -> Buffer:
        buffer = self.builder.scratch(hint, dtype, size)
        if value is not None:
            self.fill(buffer, size, value)
        return buffer

    def fill(self, buffer: Buffer, size: int, value: float) -> None:
        every = Axis("every", size)
        self.builder.assign(buffer[every], literal(value, buffer.dtype), whole([every]))

    def named(self, hint: str, value: Dim, extent: Dim) -> Dim:
        """A name for a value that is known to lie below `extent`, so that proofs can use that."""
        if extent == 1 or isinstance(value, int):
            return 0 if extent == 1 else value
        name = Axis(self.builder.fresh_name(hint), extent)
        self.builder.emit(Let(name, value))
        return name

    def split(self, hint: str, index: Dim, extents: Sequence[Dim]) -> list[Dim]:
        """The coordinates of a row-major index that is in range."""
        return [self.named(hint, *pair) for pair in zip(delinearize(index, extents), extents, strict=True)]

    def row_or_last(self, row: Dim, extents: Sequence[Dim]) -> list[Dim]:
        """The coordinates of a row. A team past the end gets the last, so that it can take part in the shuffles."""
        return self.split("i", self.named("row", minimum(row, product(extents) - 1), product(extents)), extents)

    @contextmanager
    def below(self, hint: str, value: Dim, extent: Dim) -> Iterator[Dim]:
        """The block runs where a value that is never negative is below `extent`."""
        with self.builder.when(extent - 1 - value):
            yield self.named(hint, value, extent)

    @contextmanager
    def equal(self, first: Dim, second: Dim) -> Iterator[None]:
        with self.builder.when(minimum(first - second, second - first)):
            yield

    def barrier(self) -> None:
        self.builder.emit(Barrier())

    def warpgroup(self) -> Dim:
        """The thread's warpgroup. It comes through a shuffle, which tells the compiler that a warp agrees on it."""
        held = self.registers("group", DType.i32, 1)
        self.builder.assign(held[0], position(self.thread // WARPGROUP, DType.i32), {})
        self.builder.emit(SHUFFLE(run_of(held, 0, 1), run_of(held, 0, 1), 0, mode="index"))
        name = Symbol(self.builder.fresh_name("warpgroup"), 0, (self.threads - 1) // WARPGROUP)
        self.builder.emit(Let(name, Tile(held, 0)))
        return name

    def all_reduce(self, values: Buffer, count: int, combiner: Combiner, team: int, stride: int = 1) -> None:
        """Join each of `values` over a `team` of threads that lie `stride` apart, and leave the result with them all.

        Both numbers are powers of two. A team that spans warps needs every thread of the CTA to get here, once.
        """
        builder, each = self.builder, Axis("each", count)
        other = self.registers("other", values.dtype, count)
        for step in range(team.bit_length() - 1):
            if stride << step < WARP:
                builder.emit(SHUFFLE(run_of(other, 0, count), run_of(values, 0, count), stride << step))
                builder.assign(values[each], apply(combiner.value, values[each], other[each]), whole([each]))
        if (warps := team * stride // WARP) <= 1:
            return
        partials, peer = (
            self.shared("partials", values.dtype, count * self.threads // WARP * stride),
            Axis("peer", warps),
        )
        with builder.when(stride - 1 - self.lane):
            builder.assign(partials[(self.warp * count + each) * stride + self.lane], values[each], whole([each]))
        self.barrier()
        theirs = partials[((self.warp // warps * warps + peer) * count + each) * stride + self.lane % stride]
        builder.assign(values[each], combiner.identity(values.dtype), whole([each]))
        builder.assign(values[each], theirs, whole([each, peer]), combiner=combiner)


@contextmanager
def thread_kernel(lowering: Lowering, grid: Sequence[Dim], threads: int) -> Iterator[tuple[Cta, list[Dim]]]:
    """A kernel with one CTA, of whole warps, for each point of `grid`."""
    with lowering.kernel(grid, 0) as (builder, point):
        cta = Cta(builder, threads)
        with builder.block() as body, builder.threads(cta.thread):
            builder.emit(Let(cta.warp, cta.thread // WARP))
            builder.emit(Let(cta.lane, cta.thread % WARP))
            yield cta, point
        for stmt in (*cta.allocations, *body):
            builder.emit(stmt)
