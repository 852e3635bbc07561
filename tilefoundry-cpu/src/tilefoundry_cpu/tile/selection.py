"""Chooses an instruction for a neutral statement: the first whose contract the operands meet."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping
from typing import Any

from tilefoundry.ir.tir.memory import Tile
from tilefoundry.ir.tir.stmts import Stmt
from tilefoundry.ir.tir.tile_stmts import Copy, Mma, TopK
from tilefoundry.ir.types.dim import highest
from tilefoundry_cpu.facts import SimdFacts
from tilefoundry_cpu.target import CpuTarget
from tilefoundry_cpu.tile.dot import DOT
from tilefoundry_cpu.tile.fma import FMA
from tilefoundry_cpu.tile.shuffle import INTERLEAVE, TRANSPOSE
from tilefoundry_cpu.tile.top_k import TOP_K


def _select_mma(stmt: Mma, target: CpuTarget, fresh_name: Callable[[str], str]) -> Stmt | None:
    operands = stmt.acc, stmt.lhs, stmt.rhs, stmt.accumulate
    # A single column would leave all but one lane of an FMA idle.
    order = (DOT, FMA) if stmt.acc.shape[1] == 1 else (FMA, DOT)
    return next((instruction(*operands) for instruction in order if instruction.accepts(*operands)), None)


def _select_copy(stmt: Copy, target: CpuTarget, fresh_name: Callable[[str], str]) -> Stmt | None:
    plain = stmt.dst, stmt.src
    words = tuple(Tile(tile.buffer, tile.offset, (*tile.shape, 1), (*tile.strides, 1)) for tile in plain)
    choices = {4: [(TRANSPOSE, 3, words)], 2: [(TRANSPOSE, 3, plain), (INTERLEAVE, 2, plain), (TRANSPOSE, 3, words)]}
    for instruction, rank, (dst, src) in choices.get(stmt.dst.dtype.bytes, [(TRANSPOSE, 3, plain)]):
        axes = range(len(dst.shape))
        near = [axis for axis in axes if {dst.strides[axis], src.strides[axis]} & {1, 2}]
        for last in itertools.permutations(near, rank):
            order = [*(axis for axis in axes if axis not in last), *last]
            tiles = dst.permuted(order), src.permuted(order)
            if instruction.accepts(*tiles) and _fills_a_square(tiles[0], target):
                return instruction(*tiles)
    return None


def _fills_a_square(dst: Tile, target: CpuTarget) -> bool:
    """Single 16-bit elements that do not are copied sooner by strided loads."""
    lanes = target.as_facts(SimdFacts).lanes
    is_halves = len(dst.shape) > 2 and dst.shape[-1] * dst.dtype.bytes == 2
    return not is_halves or (highest(dst.shape[-3]) >= lanes and highest(dst.shape[-2]) >= 2 * lanes)


def _select_top_k(stmt: TopK, target: CpuTarget, fresh_name: Callable[[str], str]) -> Stmt | None:
    return TOP_K(stmt.dst, stmt.src, largest=stmt.largest)


SELECTORS: Mapping[type, Callable[[Any, CpuTarget, Callable[[str], str]], Stmt | None]] = {
    Mma: _select_mma,
    Copy: _select_copy,
    TopK: _select_top_k,
}
