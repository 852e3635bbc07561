"""The mbarriers through which a producer hands the stages of a ring to warpgroups, and gets them back."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from tilefoundry.ir.tir.memory import Tile
from tilefoundry.ir.tir.stmts import Sequential, Stmt
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import Dim
from tilefoundry_cuda.facts import WARP, WARPGROUP
from tilefoundry_cuda.kernels.cta import Cta
from tilefoundry_cuda.tile import FENCE_ASYNC, MBARRIER_ARRIVE, MBARRIER_INIT, MBARRIER_WAIT, SET_REGISTERS

BARRIER_BYTES = 1024  # of a ring, with the padding that aligns what follows them
# With two consumers, each thread starts with 168 registers. The producer needs few, and gives the rest away.
_PRODUCER_REGISTERS, _CONSUMER_REGISTERS = 40, 232


class Ring:
    """Uses are numbered from 0, and use `n` is of the stage `n % stages`. A barrier must follow construction."""

    def __init__(self, cta: Cta, stages: int) -> None:
        self.cta, self.builder, self.stages = cta, cta.builder, stages
        self._barriers = cta.shared("barriers", DType.i64, 2 * stages)
        with self.builder.when(-cta.thread):
            with self.builder.loop("stage", stages) as stage:
                self.builder.emit(MBARRIER_INIT(self._full(stage), count=1))
                self.builder.emit(MBARRIER_INIT(self._empty(stage), count=(cta.threads - WARPGROUP) // WARP))
            self.builder.emit(FENCE_ASYNC())

    def claim(self, use: Dim, size: int) -> tuple[Dim, Tile]:
        """For the producer: wait for a free stage. It gives the stage, and a barrier that expects `size` bytes."""
        stage = self._stage(use)
        self.builder.emit(MBARRIER_WAIT(self._empty(stage), use // self.stages - 1))
        self.builder.emit(MBARRIER_ARRIVE(self._full(stage), size))
        return stage, self._full(stage)

    def wait(self, use: Dim) -> Dim:
        """For a consumer: wait for the data, and give its stage."""
        stage = self._stage(use)
        self.builder.emit(MBARRIER_WAIT(self._full(stage), use // self.stages))
        return stage

    def release(self, use: Dim) -> None:
        """For a consumer whose wgmmas on the stage are done. One lane speaks for each warp."""
        with self.builder.when(-self.cta.lane):
            self.builder.emit(MBARRIER_ARRIVE(self._empty(self._stage(use))))

    def _stage(self, use: Dim) -> Dim:
        return self.cta.named("stage", use % self.stages, self.stages)

    def _full(self, stage: Dim) -> Tile:
        return Tile(self._barriers, stage)

    def _empty(self, stage: Dim) -> Tile:
        return Tile(self._barriers, self.stages + stage)


class Turns:
    """Two consumers run a block by turns, the first one first. A barrier must follow construction."""

    def __init__(self, cta: Cta) -> None:
        self.cta, self.builder, self._barriers = cta, cta.builder, cta.shared("turns", DType.i64, 2)
        with self.builder.when(-cta.thread), self.builder.loop("consumer", 2) as consumer:
            self.builder.emit(MBARRIER_INIT(Tile(self._barriers, consumer), count=WARPGROUP // WARP))

    @contextmanager
    def take(self, consumer: Dim, number: Dim) -> Iterator[None]:
        """The consumer's turn of that number, from 0."""
        self.builder.emit(MBARRIER_WAIT(Tile(self._barriers, consumer), number + consumer - 1))
        yield
        with self.builder.when(-self.cta.lane):
            self.builder.emit(MBARRIER_ARRIVE(Tile(self._barriers, 1 - consumer)))


class Roles:
    """The last warpgroup of a CTA is the producer, and the others are consumers."""

    def __init__(self, cta: Cta) -> None:
        self.cta, self.consumers, self._own = cta, cta.threads // WARPGROUP - 1, cta.warpgroup()
        self._producing: list[Stmt] = []

    @contextmanager
    def producer(self) -> Iterator[None]:
        """The block runs on one thread. It must be followed by `consumer`."""
        builder = self.cta.builder
        with builder.block() as self._producing:
            if self.consumers > 1:
                builder.emit(SET_REGISTERS(count=_PRODUCER_REGISTERS, more=False))
            with builder.when(self.consumers * WARPGROUP - self.cta.thread):
                yield

    @contextmanager
    def consumer(self) -> Iterator[Dim]:
        """It gives the consumer's number."""
        builder = self.cta.builder
        with builder.block() as consuming:
            if self.consumers > 1:
                builder.emit(SET_REGISTERS(count=_CONSUMER_REGISTERS, more=True))
            yield self.cta.named("consumer", self._own, self.consumers)
        builder.branch(self._own - self.consumers, Sequential.of(self._producing), Sequential.of(consuming))
