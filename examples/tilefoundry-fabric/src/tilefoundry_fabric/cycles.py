"""The model of a tile's time. It does one thing at a time, and its SRAM never makes it wait."""

from __future__ import annotations

from tilefoundry.ir.structured import work_of
from tilefoundry.ir.tir import Copy, Fill, Gather, Iota, Launch, Map, Mma, Reduce, Scan, Scatter, Stmt, Tile, TopK
from tilefoundry.ir.types import Dim, ceildiv, product

from .facts import FabricFacts
from .tile import BlockMove, MatrixPass


def cycles_of(stmt: Stmt, tile: FabricFacts) -> Dim:
    """Those of one run of the statement itself. Loops, branches and addresses are free."""

    def vectors(operand: Tile) -> Dim:
        return ceildiv(product(operand.shape), tile.lanes)

    match stmt:
        case MatrixPass():
            return tile.matrix_start + stmt.lhs.shape[1]
        case BlockMove():
            return tile.mover_start + ceildiv(stmt.dst.shape[-1] * stmt.dst.dtype.bytes, tile.mover_width)
        case Launch():
            return tile.task_start * stmt.grid
        case Copy() | Fill() | Iota():
            return vectors(stmt.dst)
        case Map() | Reduce():
            return vectors(stmt.dst) * (work_of(stmt.body) + 1)
        case Mma():
            return vectors(stmt.acc) * (2 * stmt.lhs.shape[1] + 1)
        case Gather():  # this and the rest take an element at a time
            return product(stmt.dst.shape)
        case Scatter() | Scan():
            return product(stmt.src.shape)
        case TopK():
            return product(stmt.src.shape) * stmt.dst.shape[1]
    return 0
