"""The best few of each row, kept in a heap that most vectors of the row never touch."""

from __future__ import annotations

from typing import Any

from tilefoundry.ir.tile import DispatchContext, Instruction, Operand
from tilefoundry.ir.tir.builder import StmtBuilder
from tilefoundry.ir.tir.memory import Buffer, Tile
from tilefoundry.ir.tir.stmts import Allocate, Stmt
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import highest, is_nonnegative
from tilefoundry.planning import TileFacts
from tilefoundry.planning.tiling import requirements
from tilefoundry_cpu.tile.nodes import THREAD, RuntimeCall, is_dense

_FEWEST_SORTED, _SORTED_SHARE = 32, 16  # for so many places, and one in so many, sorting the whole row beats the heap


def _check(view: Any) -> str | None:
    dst, src = view.dst, view.src
    if len(dst.shape) != 2 or len(src.shape) != 2 or dst.shape[0] != src.shape[0]:
        return "it takes dst[m, k] and src[m, n]"
    if dst.dtype is not DType.i64 or src.dtype.bytes < 4:
        return "dst must be i64, and src f32, f64, i32 or i64"
    if is_nonnegative(dst.shape[1] - src.shape[1] - 1):
        return "dst has more places than src has elements"
    return None if is_dense(dst, 1) and is_dense(src, 1) else "the rows of dst and src must be contiguous"


def _lower(view: Any, context: DispatchContext) -> Stmt:
    dst, src, facts = view.dst, view.src, context.target.as_facts(TileFacts)
    builder = StmtBuilder(context.fresh_name)
    heap = Buffer(builder.fresh_name("heap"), DType.i64, facts.scratch)
    places, candidates = dst.shape[1], src.shape[1]
    sorts = highest(places) >= _FEWEST_SORTED and highest(candidates) <= _SORTED_SHARE * highest(places)
    entries = 2 * candidates + 1 if sorts else places + 1
    builder.emit(Allocate(heap, requirements(facts, heap.dtype, 2 * entries)))
    with builder.loop("row", dst.shape[0]) as row:
        args = (dst.window(0, row, 1), dst.shape[1], src.window(0, row, 1), src.shape[1], int(view.largest))
        builder.emit(RuntimeCall(f"tf_top_k_{src.dtype}", (*args, Tile(heap, 0), entries)))
    return builder.finish()


TOP_K = Instruction(
    "cpu.tile.top_k",
    (Operand("dst", "write"), Operand("src", "read")),
    (THREAD,),
    _lower,
    {"largest": bool},
    _check,
    doc="`dst[m, k]` is the position of the k-th largest, or smallest, element of `src[m, :]`.",
)
