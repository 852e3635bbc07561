from __future__ import annotations

from tilefoundry.ir.tir.memory import Tile
from tilefoundry.ir.tir.tile_stmts import Scan
from tilefoundry.ir.types.dim import Dim
from tilefoundry_cpu.codegen.lanes import LaneLoops
from tilefoundry_cpu.codegen.printer import CpuPrinter
from tilefoundry_cpu.codegen.vector import combined, held_as, splat, vector_type


def emit_scan(stmt: Scan, printer: CpuPrinter) -> None:
    """Each vector is scanned on its own in log2(lanes) steps, so only one join waits for the vector before."""
    dtype, combiner = stmt.carry.dtype, stmt.combiner
    held, identity = held_as(dtype), splat(combiner.identity(dtype))
    loops = LaneLoops(printer, stmt.dst, [stmt.src], lane_axis=1)
    carry = printer.fresh_name("carry")

    def write(first: Dim, count: str | None, copy: int) -> None:
        x, own = printer.fresh_name("x"), loops.inputs(first, count)[0]
        own = f"tf_select_{held}(tf_first_lanes({count}), {own}, {identity})" if count else own
        printer.line(f"{vector_type(dtype)} {x} = {own};")
        for step in range(loops.lanes.bit_length() - 1):
            printer.line(f"{x} = {combined(combiner, dtype, x, f'tf_shift_{held}({x}, {identity}, {1 << step})')};")
        loops.store(combined(combiner, dtype, carry, x), first, count)
        printer.line(f"{carry} = {combined(combiner, dtype, carry, f'tf_splat_{held}({x}[TF_LANES - 1])')};")

    with loops.over([0]):
        cell = Tile(stmt.carry.buffer, stmt.carry.offset, stmt.dst.shape, (*stmt.carry.strides, 0))
        printer.line(f"{vector_type(dtype)} {carry} = {loops.load(cell, 0, None)};")
        loops.sweep(write)
        printer.line(f"{cell.buffer}[{printer.index(loops.offset(cell, 0))}] = {carry}[0];")
