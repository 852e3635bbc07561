from __future__ import annotations

from tilefoundry.ir.structured.scalar import work_of
from tilefoundry.ir.tir.memory import Tile
from tilefoundry.ir.tir.tile_stmts import Copy, Fill, Iota, Map
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import Dim, atoms_of, highest
from tilefoundry_cpu.codegen.lanes import LaneLoops
from tilefoundry_cpu.codegen.printer import CpuPrinter
from tilefoundry_cpu.codegen.vector import write_body

_SHORT_BODY = 8
_STORE_AHEAD_BYTES = 2048
_SHORTEST_ROW_BYTES = 1024  # the hardware's own prefetcher stays ahead of shorter ones


def emit_map(stmt: Map, printer: CpuPrinter) -> None:
    loops = LaneLoops(printer, stmt.dst, stmt.operands)
    reread = [each for each in stmt.operands if isinstance(each, Tile) and _is_reread_row(each, loops)]
    printer.reduced -= {each.buffer for each in reread}
    values: list[str] = []

    def write(first: Dim, count: str | None, copy: int) -> None:
        if stmt.dst.buffer not in printer.arguments:
            for each in reread:
                loops.prefetch(each, first + loops.extent)
        elif reread and loops.stride(stmt.dst) == 1:
            loops.prefetch(stmt.dst, first + _STORE_AHEAD_BYTES // stmt.dst.dtype.bytes, to_write=True)
        values[copy:] = write_body(printer, [stmt.body], loops.inputs(first, count))
        if loops.copies == 1:
            loops.store(values[0], first, count)
        elif copy:
            loops.store_two(values, first - loops.lanes)

    with loops.over(loops.outer_axes):
        loops.sweep(write, 2 if _rounds_in_twos(stmt, loops) else 1)


def _rounds_in_twos(stmt: Map, loops: LaneLoops) -> bool:
    """The ISAs with a bf16 dot product round two vectors in one instruction, which tells in a short body."""
    is_dense_bf16 = stmt.dst.dtype is DType.bf16 and loops.stride(stmt.dst) == 1
    is_long = highest(loops.extent) >= 2 * loops.lanes
    return is_dense_bf16 and is_long and loops.printer.simd.bf16_dot and work_of(stmt.body) <= _SHORT_BODY


def _is_reread_row(tile: Tile, loops: LaneLoops) -> bool:
    """A pass over a row that was just reduced would leave memory idle.

    One that writes to scratch can fetch the next row, and one that writes the result can fetch where that goes.
    """
    is_one_of_many = bool(atoms_of(tile.offset)) or any(tile.strides[axis] != 0 for axis in loops.outer_axes)
    is_long = highest(loops.extent) * tile.dtype.bytes >= _SHORTEST_ROW_BYTES
    return tile.buffer in loops.printer.reduced and loops.stride(tile) == 1 and is_one_of_many and is_long


def emit_as_map(stmt: Fill | Iota, printer: CpuPrinter) -> None:
    if isinstance(stmt, Iota) and not stmt.dst.shape and stmt.dst.dtype is stmt.ramp.dtype:
        printer.line(f"*({printer.address(stmt.dst)}) = {printer.index(stmt.ramp.offset)};")
    else:
        emit_map(stmt.as_map(), printer)


def emit_copy(stmt: Copy, printer: CpuPrinter) -> None:
    """Elements move as bits, so narrow floats are not converted on the way."""
    if not stmt.dst.shape:
        printer.line(f"*({printer.address(stmt.dst)}) = *({printer.address(stmt.src)});")
        return
    loops = LaneLoops(printer, stmt.dst, [stmt.src], as_bits=True)
    with loops.over(loops.outer_axes):
        loops.sweep(lambda first, count, copy: loops.store(loops.inputs(first, count)[0], first, count))
