"""Copies that rearrange elements in registers. Leading axes beyond those described are looped over."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

from tilefoundry.ir.tile import DispatchContext, Instruction, Operand
from tilefoundry.ir.tir.builder import StmtBuilder
from tilefoundry.ir.tir.memory import Tile
from tilefoundry.ir.tir.stmts import Stmt
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import Dim
from tilefoundry_cpu.tile.nodes import THREAD, RuntimeCall

_TRANSPOSERS: dict[Dim, str] = {4: "tf_transpose_words", 2: "tf_transpose_halves"}  # by the bytes of a word


def check_transpose(view: Any) -> str | None:
    """[..., row, column, element]: the last axis makes one word, and words run a different way on each side."""
    dst, src = view.dst, view.src
    if len(dst.shape) < 3 or (dst.shape, dst.dtype) != (src.shape, src.dtype):
        return "dst and src must both be [..., row, column, element], of one dtype"
    word = dst.shape[-1]
    if word * dst.dtype.bytes not in _TRANSPOSERS or (dst.strides[-1], src.strides[-1]) != (1, 1):
        return "the last axis must be one contiguous word, of 32 or 16 bits"
    return (
        None
        if (dst.strides[-2], src.strides[-3]) == (word, word)
        else "words must run along the rows of dst and the columns of src"
    )


def check_interleave(view: Any) -> str | None:
    """[..., column, 2]: two rows of 16-bit elements become one row of pairs."""
    dst, src = view.dst, view.src
    if (
        len(dst.shape) < 2
        or (dst.shape, dst.dtype) != (src.shape, src.dtype)
        or (dst.shape[-1], dst.dtype.bytes) != (2, 2)
    ):
        return "dst and src must both be [..., column, 2], of one 16-bit dtype"
    return _unless_dense_pairs(dst, src)


def check_round_pairs(view: Any) -> str | None:
    dst, src = view.dst, view.src
    if (
        len(dst.shape) < 2
        or dst.shape != src.shape
        or (dst.shape[-1], dst.dtype, src.dtype) != (2, DType.bf16, DType.f32)
    ):
        return "dst and src must both be [..., column, 2], in bf16 and f32"
    return _unless_dense_pairs(dst, src)


def _unless_dense_pairs(dst: Tile, src: Tile) -> str | None:
    is_dense = (*dst.strides[-2:], src.strides[-2]) == (2, 1, 1)
    return None if is_dense else "dst must be dense pairs, and the rows of src contiguous"


def _looped(view: Any, context: DispatchContext, rank: int, call: Callable[[Tile, Tile], Stmt]) -> Stmt:
    builder = StmtBuilder(context.fresh_name)
    dst, src = view.dst, view.src
    with ExitStack() as stack:
        for axis, extent in enumerate(dst.shape[:-rank]):
            index = stack.enter_context(builder.loop("outer", extent))
            dst, src = dst.window(axis, index, 1), src.window(axis, index, 1)
        builder.emit(call(dst, src))
    return builder.finish()


def _lower_transpose(view: Any, context: DispatchContext) -> Stmt:
    def call(dst: Tile, src: Tile) -> Stmt:
        size = dst.dtype.bytes
        return RuntimeCall(
            _TRANSPOSERS[dst.shape[-1] * size],
            (dst, dst.strides[-3] * size, src, src.strides[-2] * size, *dst.shape[-3:-1]),
        )

    return _looped(view, context, 3, call)


def _lower_pairs(function: str, view: Any, context: DispatchContext) -> Stmt:
    return _looped(view, context, 2, lambda dst, src: RuntimeCall(function, (dst, src, src.strides[-1], dst.shape[-2])))


_OPERANDS = (Operand("dst", "write"), Operand("src", "read"))
TRANSPOSE = Instruction(
    "cpu.tile.transpose",
    _OPERANDS,
    (THREAD,),
    _lower_transpose,
    validator=check_transpose,
    doc="A copy of [..., row, column, word] whose words, of 32 or 16 bits, run along the other axis in `src`.",
)
INTERLEAVE = Instruction(
    "cpu.tile.interleave",
    _OPERANDS,
    (THREAD,),
    partial(_lower_pairs, "tf_interleave"),
    validator=check_interleave,
    doc="A copy of [..., column, 2] that makes two rows of 16-bit elements into one row of pairs.",
)
ROUND_PAIRS = Instruction(
    "cpu.tile.round_pairs",
    _OPERANDS,
    (THREAD,),
    partial(_lower_pairs, "tf_round_pairs"),
    validator=check_round_pairs,
    doc="`interleave` from f32 to bf16, for the dot product. As that does, it may take a subnormal for zero.",
)
