"""What a family writes a plan's kernels into."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import attrs

from tilefoundry.fusion.regions import Step
from tilefoundry.ir.structured.access import dims_in
from tilefoundry.ir.structured.form import delinearize
from tilefoundry.ir.tir.builder import Names, StmtBuilder
from tilefoundry.ir.tir.memory import Buffer, Tile
from tilefoundry.ir.tir.prim_function import Launch, PrimFunction
from tilefoundry.ir.tir.procedure import Parallel
from tilefoundry.ir.tir.stmts import Allocate, CheckIndex, For, Let, Stmt
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import Atom, Axis, Dim, atoms_of, product
from tilefoundry.ir.types.storage import StorageKind
from tilefoundry.ir.visitor import buffers_of, walk_stmts
from tilefoundry.planning.facts import TileFacts
from tilefoundry.planning.tiling import TileBuilder, requirements
from tilefoundry.target import Target
from tilefoundry.utils.graph import unique


@attrs.frozen
class Preparation:
    """Launches that fill `buffer` from the constant operand `source`, once, at load."""

    key: Hashable
    source: Buffer
    buffer: Buffer
    size: int
    launches: Stmt


@attrs.frozen
class RunStep(Stmt):
    """Stands in the host statements for a step of a sequential region, which is planned and lowered on its own."""

    step: Step


class Lowering:
    """The kernels of one region, and in `host` the statements that launch them."""

    def __init__(self, target: Target, kernel_name: Callable[[], str]) -> None:
        self.target = target
        self.facts = target.as_facts(TileFacts)
        self.host = StmtBuilder(Names(suffix="_h"))  # its names reach the kernels, which have names of their own
        self.kernels: list[PrimFunction] = []
        self.preparations: dict[Hashable, Preparation] = {}
        self._kernel_name = kernel_name

    @contextmanager
    def kernel(self, grid: Sequence[Dim], cycles: Dim) -> Iterator[tuple[TileBuilder, list[Dim]]]:
        """Write a kernel with one task for each point of `grid`, and launch it. `cycles` is the rough cost of all."""
        builder = TileBuilder(self.facts, Names())
        task = Axis("task", product(grid))
        point: list[Dim] = []
        for index, extent in zip(delinearize(task, grid), grid, strict=True):
            point.append(0 if extent == 1 else Axis(builder.fresh_name("block"), extent))
            if isinstance(point[-1], Axis):
                builder.emit(Let(point[-1], index))
        yield builder, point
        body = builder.finish()
        local = {stmt.buffer for stmt in walk_stmts(body) if isinstance(stmt, Allocate)}
        buffers = unique(buffer for stmt in walk_stmts(body) for buffer in buffers_of(stmt) if buffer not in local)
        scalars = tuple(atom for atom in free_atoms(body) if atom is not task)
        self.kernels.append(PrimFunction(self._kernel_name(), buffers, scalars, body, task))
        self.host.emit(
            Launch(self.kernels[-1].name, task.extent, cycles, tuple(Tile(each, 0) for each in buffers), scalars)
        )

    def workspace(self, hint: str, dtype: DType, size: Dim) -> Buffer:
        """A buffer that all units see, for as long as the region runs."""
        buffer = Buffer(self.host.fresh_name(hint), dtype, StorageKind.GMEM)
        self.host.emit(Allocate(buffer, requirements(self.facts, dtype, size)))
        return buffer

    def prepared(
        self, key: Hashable, source: Buffer, dtype: DType, size: int, fill: Callable[[Buffer], None]
    ) -> Buffer:
        """A buffer that `fill` writes kernels to compute from `source`. Plans that give an equal `key` share it."""
        if (key, source) not in self.preparations:
            buffer = Buffer(self.host.fresh_name("prepared"), dtype, StorageKind.GMEM)
            outer, self.host = self.host, StmtBuilder(self.host.fresh_name)
            fill(buffer)
            self.preparations[key, source] = Preparation(key, source, buffer, size, self.host.finish())
            self.host = outer
        return self.preparations[key, source].buffer


def free_atoms(body: Stmt) -> list[Atom]:
    """The integers that `body` uses and does not define, by name."""
    bound: set[Any] = set()
    dims = dims_in(body)
    for stmt in walk_stmts(body):
        if isinstance(stmt, For | Parallel):
            bound.add(stmt.axis)
            dims.append(stmt.axis.extent)
        elif isinstance(stmt, Let | CheckIndex):
            bound.add(stmt.name)
    return sorted({atom for dim in dims for atom in atoms_of(dim) if not atom.operands} - bound, key=str)
