"""Reductions, and products without tensor cores."""

from __future__ import annotations

from tilefoundry.ir.structured import BinaryKind, Combiner
from tilefoundry.ir.structured.scalar import Apply, unconverted
from tilefoundry.ir.tir.memory import Tile
from tilefoundry.ir.tir.tile_stmts import Mma, Reduce
from tilefoundry.ir.types.dim import Dim, highest
from tilefoundry_cuda.codegen.loops import every_point, shared_points, team_points, team_size
from tilefoundry_cuda.codegen.printer import CudaPrinter
from tilefoundry_cuda.codegen.scalars import (
    combined,
    constant,
    converted,
    held_type,
    multiply_added,
    read,
    write,
    write_body,
)

_SHORTEST_SHARED = 16  # elements of a row; below that, a warp's shuffles cost more than they save


def emit_reduce(stmt: Reduce, printer: CudaPrinter) -> None:
    """A warp takes each result if the last axis is reduced, and else a thread does."""
    dst, dtype, axes = stmt.dst, stmt.dst.dtype, range(len(stmt.dst.shape))
    kept, reduced = ([axis for axis in axes if (dst.strides[axis] == 0) == flag] for flag in (False, True))
    team = team_size(printer) if dst.strides[-1:] == (0,) and highest(dst.shape[-1]) >= _SHORTEST_SHARED else 1
    result, total = dst.permuted(kept), printer.fresh_name("total")
    with shared_points(printer, result.shape, team) as outer:
        first = read(printer, result, outer) if team == 1 else constant(stmt.combiner.identity(dtype.compute))
        printer.line(f"{held_type(dtype)} {total} = {first};")
        with team_points(printer, dst.permuted(reduced).shape, team) as inner:
            indices = dict(zip(kept + reduced, outer + inner, strict=True))
            inputs = [read(printer, each, [indices[axis] for axis in axes]) for each in stmt.operands]
            printer.line(f"{total} = {_joined(stmt, printer, inputs, total)};")
        if team == 1:
            write(printer, result, outer, total)
            return
        with printer.block(f"for (int step = 1; step < {team}; step *= 2)"):
            printer.line(f"const {held_type(dtype)} other = __shfl_xor_sync(TF_WHOLE_WARP, +{total}, step);")
            printer.line(f"{total} = {combined(stmt.combiner, dtype, total, 'other')};")
        with printer.block(f"if (TF_THREAD % {team} == 0)"):
            write(printer, result, outer, combined(stmt.combiner, dtype, read(printer, result, outer), total))


def _joined(stmt: Reduce, printer: CudaPrinter, inputs: list[str], total: str) -> str:
    body = unconverted(stmt.body)
    if stmt.combiner is Combiner.SUM and isinstance(body, Apply) and body.kind is BinaryKind.MUL:
        first, second = write_body(printer, body.args, inputs)
        return multiply_added(stmt.dst.dtype, first, second, total)
    return combined(stmt.combiner, stmt.dst.dtype, total, write_body(printer, [body], inputs)[0])


def emit_mma(stmt: Mma, printer: CudaPrinter) -> None:
    dtype, total = stmt.acc.dtype, printer.fresh_name("total")

    def factor(tile: Tile, *point: Dim) -> str:
        return converted(read(printer, tile, point), tile.dtype, dtype, rounds=False)

    with shared_points(printer, stmt.acc.shape) as (row, column):
        old = read(printer, stmt.acc, (row, column))
        first = old if stmt.accumulate == 0 else f"{printer.condition(stmt.accumulate)} ? {old} : 0"
        printer.line(f"{held_type(dtype)} {total} = {first};")
        with every_point(printer, stmt.lhs.shape[1:]) as (depth,):
            factors = factor(stmt.lhs, row, depth), factor(stmt.rhs, depth, column)
            printer.line(f"{total} = {multiply_added(dtype, *factors, total)};")
        write(printer, stmt.acc, (row, column), total)
