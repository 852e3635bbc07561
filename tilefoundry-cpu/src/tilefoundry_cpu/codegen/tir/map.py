from __future__ import annotations

from tilefoundry.ir.tir.tile_stmts import Copy, Fill, Iota, Map
from tilefoundry.ir.types.dim import Dim
from tilefoundry_cpu.codegen.lanes import LaneLoops
from tilefoundry_cpu.codegen.printer import CpuPrinter
from tilefoundry_cpu.codegen.vector import write_body


def emit_map(stmt: Map, printer: CpuPrinter) -> None:
    loops = LaneLoops(printer, stmt.dst, stmt.operands)

    def write(first: Dim, count: str | None, copy: int) -> None:
        loops.store(write_body(printer, [stmt.body], loops.inputs(first, count))[0], first, count)

    with loops.over(loops.outer_axes):
        loops.sweep(write)


def emit_as_map(stmt: Fill | Iota, printer: CpuPrinter) -> None:
    emit_map(stmt.as_map(), printer)


def emit_copy(stmt: Copy, printer: CpuPrinter) -> None:
    """Elements move as bits, so narrow floats are not converted on the way."""
    loops = LaneLoops(printer, stmt.dst, [stmt.src], as_bits=True)
    with loops.over(loops.outer_axes):
        loops.sweep(lambda first, count, copy: loops.store(loops.inputs(first, count)[0], first, count))
