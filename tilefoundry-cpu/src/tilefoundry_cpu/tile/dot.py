"""Matrix products with vectors along the depth, for a right operand whose columns are contiguous."""

from __future__ import annotations

from typing import Any

from tilefoundry.ir.tile import DispatchContext, Instruction, Operand
from tilefoundry.ir.tir.builder import StmtBuilder
from tilefoundry.ir.tir.stmts import Stmt
from tilefoundry.ir.types.dim import Dim
from tilefoundry_cpu.facts import SimdFacts
from tilefoundry_cpu.tile.fma import check_fma
from tilefoundry_cpu.tile.nodes import ACCUMULATE, THREAD, RegisterDot, is_dense
from tilefoundry_cpu.tile.row_blocks import for_row_blocks

DOT_COLUMNS = 4  # whose sums are folded across their lanes together


def _check(view: Any) -> str | None:
    return check_fma(view) or (
        None if is_dense(view.lhs, 1) and is_dense(view.rhs, 0) else "the depth of lhs and rhs must be contiguous"
    )


def _lower(view: Any, context: DispatchContext) -> Stmt:
    builder = StmtBuilder(context.fresh_name)

    def row_block(first: Dim, rows: int) -> None:
        builder.emit(
            RegisterDot(view.acc.window(0, first, rows), view.lhs.window(0, first, rows), view.rhs, view.accumulate)
        )

    # Each row takes a register for its operand and one for each sum; one more holds the right operand.
    height = (context.target.as_facts(SimdFacts).registers - 1) // (DOT_COLUMNS + 1)
    for_row_blocks(builder, view.acc.shape[0], height, row_block)
    return builder.finish()


DOT = Instruction(
    "cpu.tile.dot",
    (Operand("acc", "update"), Operand("lhs", "read"), Operand("rhs", "read"), ACCUMULATE),
    (THREAD,),
    _lower,
    validator=_check,
    doc="`fma` for operands that are contiguous along the depth, as a transposed `rhs` is.",
)
