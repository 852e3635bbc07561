"""The tile-level IR: control flow around statements over whole tiles."""

from tilefoundry.ir.tir.builder import StmtBuilder
from tilefoundry.ir.tir.memory import Buffer, Ramp, Tile
from tilefoundry.ir.tir.prim_function import Launch, PrimFunction, TirModule
from tilefoundry.ir.tir.stmts import (
    Allocate,
    AllocationRequirements,
    Barrier,
    Break,
    CheckIndex,
    Continue,
    For,
    If,
    Let,
    Sequential,
    Stmt,
    While,
)
from tilefoundry.ir.tir.tile_stmts import Copy, Fill, Gather, Iota, Map, Mma, Reduce, Scan, Scatter, TopK, Wait

__all__ = [
    "Allocate",
    "AllocationRequirements",
    "Barrier",
    "Break",
    "Buffer",
    "CheckIndex",
    "Continue",
    "Copy",
    "Fill",
    "For",
    "Gather",
    "If",
    "Iota",
    "Launch",
    "Let",
    "Map",
    "Mma",
    "PrimFunction",
    "Ramp",
    "Reduce",
    "Scan",
    "Scatter",
    "Sequential",
    "Stmt",
    "StmtBuilder",
    "Tile",
    "TirModule",
    "TopK",
    "Wait",
    "While",
]
