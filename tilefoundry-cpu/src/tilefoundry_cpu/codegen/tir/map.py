from __future__ import annotations

from tilefoundry.ir.tir.memory import Tile
from tilefoundry.ir.tir.tile_stmts import Copy, Fill, Iota, Map
from tilefoundry.ir.types.dim import Dim, atoms_of, highest
from tilefoundry_cpu.codegen.lanes import LaneLoops
from tilefoundry_cpu.codegen.printer import CpuPrinter
from tilefoundry_cpu.codegen.vector import write_body

_STORE_AHEAD_BYTES = 2048
_SHORTEST_ROW_BYTES = 1024  # the hardware's own prefetcher stays ahead of shorter ones


def emit_map(stmt: Map, printer: CpuPrinter) -> None:
    loops = LaneLoops(printer, stmt.dst, stmt.operands)
    reread = [each for each in stmt.operands if isinstance(each, Tile) and _is_reread_row(each, loops)]
    printer.reduced -= {each.buffer for each in reread}

    def write(first: Dim, count: str | None, copy: int) -> None:
        if stmt.dst.buffer not in printer.arguments:
            for each in reread:
                loops.prefetch(each, first + loops.extent)
        elif reread and loops.stride(stmt.dst) == 1:
            loops.prefetch(stmt.dst, first + _STORE_AHEAD_BYTES // stmt.dst.dtype.bytes, to_write=True)
        loops.store(write_body(printer, [stmt.body], loops.inputs(first, count))[0], first, count)

    with loops.over(loops.outer_axes):
        loops.sweep(write)


def _is_reread_row(tile: Tile, loops: LaneLoops) -> bool:
    """A pass over a row that was just reduced would leave memory idle.

    One that writes to scratch can fetch the next row, and one that writes the result can fetch where that goes.
    """
    is_one_of_many = bool(atoms_of(tile.offset)) or any(tile.strides[axis] != 0 for axis in loops.outer_axes)
    is_long = highest(loops.extent) * tile.dtype.bytes >= _SHORTEST_ROW_BYTES
    return tile.buffer in loops.printer.reduced and loops.stride(tile) == 1 and is_one_of_many and is_long


def emit_as_map(stmt: Fill | Iota, printer: CpuPrinter) -> None:
    emit_map(stmt.as_map(), printer)


def emit_copy(stmt: Copy, printer: CpuPrinter) -> None:
    """Elements move as bits, so narrow floats are not converted on the way."""
    loops = LaneLoops(printer, stmt.dst, [stmt.src], as_bits=True)
    with loops.over(loops.outer_axes):
        loops.sweep(lambda first, count, copy: loops.store(loops.inputs(first, count)[0], first, count))
