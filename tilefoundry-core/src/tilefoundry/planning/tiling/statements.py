"""The tile statement for an assignment whose offsets are all affine."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING

from tilefoundry.ir.structured import Combiner, Scalar
from tilefoundry.ir.structured.form import row_major
from tilefoundry.ir.structured.scalar import (
    Input,
    Load,
    Position,
    nodes_of,
    replaced,
    unconverted,
    without_idle_casts,
)
from tilefoundry.ir.tir.memory import Buffer, Ramp, Tile
from tilefoundry.ir.tir.stmts import Stmt
from tilefoundry.ir.tir.tile_stmts import Copy, Fill, Iota, Map, Reduce
from tilefoundry.ir.types.dim import (
    Axis,
    Dim,
    highest,
    product,
)
from tilefoundry.planning.facts import TileFacts
from tilefoundry.planning.tiling.windows import Window, localized, strided

if TYPE_CHECKING:
    from tilefoundry.planning.tiling.builder import TileBuilder


def emit_statement(
    builder: TileBuilder, axes: list[Axis], target: Load, body: Scalar, combiner: Combiner | None
) -> None:
    """On a machine that computes only in scratch, it is cut into blocks, and its operands are staged."""
    if not builder.facts.staged_tile:
        _emit_block(builder, axes, target, body, combiner)
        return
    limits = [*[1] * len(axes), *builder.facts.staged_tile][-len(axes) :] if axes else []
    with ExitStack() as stack:
        blocks = {
            axis: stack.enter_context(builder.blocks("tile", Window(0, axis.extent), limit))
            for axis, limit in zip(axes, limits, strict=True)
        }
        axes, (target, body) = localized(blocks, (target, body), builder.fresh_name)
        _emit_block(builder, axes, target, body, combiner)


def tile_at(load: Load, axes: Sequence[Axis]) -> Tile:
    return Tile(load.source, *_geometry(load.offset, axes))


def is_computable(buffer: Buffer, facts: TileFacts) -> bool:
    """Whether the machine can compute on it where it lies."""
    return not facts.staged_tile or buffer.storage == facts.scratch


def _emit_block(builder: TileBuilder, axes: list[Axis], target: Load, body: Scalar, combiner: Combiner | None) -> None:
    dst, body = tile_at(target, axes), unconverted(without_idle_casts(body, lambda buffer: True))
    if combiner is None and isinstance(body, Load) and body.dtype is dst.dtype:
        builder.emit(Copy(dst, tile_at(body, axes)))
        return
    leaves = [node for node in nodes_of(body) if isinstance(node, Load | Position)]
    body = replaced(body, {leaf: Input(number, leaf.dtype) for number, leaf in enumerate(leaves)})
    operands = tuple(
        _staged(builder, tile_at(leaf, axes), is_read=True)
        if isinstance(leaf, Load)
        else Ramp(leaf.dtype, *_geometry(leaf.index, axes))
        for leaf in leaves
    )
    result = _staged(builder, dst, is_read=combiner is not None)
    builder.emit(_statement(result, body, operands, combiner))
    if result is not dst:
        builder.emit(Copy(_unbroadcast(dst), _unbroadcast(result)))


def _geometry(offset: Dim, axes: Sequence[Axis]) -> tuple[Dim, tuple[Dim, ...], tuple[Dim, ...]]:
    """The start, the shape and the strides."""
    parts = strided(offset, axes)
    assert parts is not None
    start, strides = parts
    return start, tuple(axis.extent for axis in axes), strides


def _staged(builder: TileBuilder, tile: Tile, *, is_read: bool) -> Tile:
    if is_computable(tile.buffer, builder.facts):
        return tile
    room = [1 if stride == 0 else highest(size) for size, stride in zip(tile.shape, tile.strides, strict=True)]
    strides = tuple(0 if old == 0 else new for old, new in zip(tile.strides, row_major(room), strict=True))
    copy = Tile(builder.scratch("staged", tile.dtype, product(room)), 0, tile.shape, strides)
    if is_read:
        builder.emit(Copy(_unbroadcast(copy), _unbroadcast(tile)))
    return copy


def _statement(dst: Tile, body: Scalar, operands: tuple[Tile | Ramp, ...], combiner: Combiner | None) -> Stmt:
    if combiner:
        return Reduce(dst, body, operands, combiner)
    if not operands:
        return Fill(dst, body)
    if isinstance(body, Input) and isinstance(operands[0], Ramp):
        return Iota(dst, operands[0])
    return Map(dst, body, operands)


def _unbroadcast(tile: Tile) -> Tile:
    return tile.permuted([axis for axis, stride in enumerate(tile.strides) if stride != 0])
