"""A tile's two instructions, `T.fabric.tile.matmul` and `T.fabric.tile.move`, and when the compiler picks them.

Each takes operands of any size, and lowers to loops around the one step that its hardware unit can take.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import attrs

from tilefoundry.ir.tile import DispatchContext, Instruction, Operand, ThreadScope
from tilefoundry.ir.tir import Copy, Mma, Stmt, StmtBuilder, Tile
from tilefoundry.ir.types import Dim, DType, ceildiv, minimum
from tilefoundry.target import Target

from .facts import MATRIX_DTYPES, FabricFacts

WORKER = ThreadScope("fabric", "worker")  # a tile has one thread


@attrs.frozen
class MatrixPass(Stmt):
    """An `Mma` whose `acc` fits in the matrix unit's sums."""

    acc: Tile
    lhs: Tile
    rhs: Tile
    accumulate: Dim


@attrs.frozen
class BlockMove(Stmt):
    """A `Copy` of one contiguous row."""

    dst: Tile
    src: Tile


def _validate_matmul(call: Any) -> str | None:
    acc, lhs, rhs = call.acc, call.lhs, call.rhs
    if acc.dtype is not DType.f32 or lhs.dtype not in MATRIX_DTYPES or rhs.dtype not in MATRIX_DTYPES:
        return f"it sums in f32, and multiplies {', '.join(map(str, MATRIX_DTYPES))}"
    is_matrix = all(len(each.shape) == 2 for each in (acc, lhs, rhs))
    if not is_matrix or lhs.shape[1] != rhs.shape[0] or acc.shape != (lhs.shape[0], rhs.shape[1]):
        return "it takes acc[m, n], lhs[m, k] and rhs[k, n]"
    return None


def _lower_matmul(call: Any, context: DispatchContext) -> Stmt:
    builder, side = StmtBuilder(context.fresh_name), context.target.as_facts(FabricFacts).matrix_size
    height, width = call.acc.shape
    with _blocks(builder, "row", height, side) as rows, _blocks(builder, "column", width, side) as columns:
        acc = call.acc.window(0, *rows).window(1, *columns)
        builder.emit(MatrixPass(acc, call.lhs.window(0, *rows), call.rhs.window(1, *columns), call.accumulate))
    return builder.finish()


@contextmanager
def _blocks(builder: StmtBuilder, name: str, extent: Dim, size: int) -> Iterator[tuple[Dim, Dim]]:
    """A loop that gives each block's start and size. The last may be short."""
    with builder.loop(name, ceildiv(extent, size)) as block:
        yield block * size, minimum(size, extent - block * size)


def _validate_move(call: Any) -> str | None:
    dst, src = call.dst, call.src
    if (dst.dtype, dst.shape) != (src.dtype, src.shape):
        return "dst and src must have one dtype and one shape"
    return None if dst.strides[-1:] == src.strides[-1:] == (1,) else "the rows of dst and src must be contiguous"


def _lower_move(call: Any, context: DispatchContext) -> Stmt:
    builder, dst, src = StmtBuilder(context.fresh_name), call.dst, call.src
    with ExitStack() as loops:
        for axis, extent in enumerate(dst.shape[:-1]):
            row = loops.enter_context(builder.loop("row", extent))
            dst, src = dst.window(axis, row, 1), src.window(axis, row, 1)
        builder.emit(BlockMove(dst, src))
    return builder.finish()


MATMUL = Instruction(
    "fabric.tile.matmul",
    (
        Operand("acc", "update"),
        Operand("lhs", "read"),
        Operand("rhs", "read"),
        Operand("accumulate", "scalar", is_condition=True),
    ),
    (WORKER,),
    _lower_matmul,
    validator=_validate_matmul,
    doc="acc = lhs @ rhs, plus the old acc if accumulate, on the matrix unit.",
)
MOVE = Instruction(
    "fabric.tile.move",
    (Operand("dst", "write"), Operand("src", "read")),
    (WORKER,),
    _lower_move,
    validator=_validate_move,
    doc="dst = src, a contiguous row at a time, on the block mover.",
)
INSTRUCTIONS = MATMUL, MOVE


def _select_mma(stmt: Mma, target: Target, fresh_name: Callable[[str], str]) -> Stmt | None:
    operands = stmt.acc, stmt.lhs, stmt.rhs, stmt.accumulate
    return MATMUL(*operands) if MATMUL.accepts(*operands) else None


def _select_copy(stmt: Copy, target: Target, fresh_name: Callable[[str], str]) -> Stmt | None:
    """A copy with a token stays, since its `Wait` refers to it."""
    return MOVE(stmt.dst, stmt.src) if stmt.token is None and MOVE.accepts(stmt.dst, stmt.src) else None


# What they leave runs on the vector unit.
SELECTORS: Mapping[type, Callable[..., Stmt | None]] = {Mma: _select_mma, Copy: _select_copy}
