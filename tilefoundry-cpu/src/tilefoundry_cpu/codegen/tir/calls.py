from __future__ import annotations

from tilefoundry.ir.tir.memory import Tile
from tilefoundry.ir.tir.prim_function import Launch
from tilefoundry_cpu.codegen.printer import CpuPrinter
from tilefoundry_cpu.tile.nodes import RuntimeCall


def emit_launch(stmt: Launch, printer: CpuPrinter) -> None:
    words = [f"{{.address = {printer.address(tile)}}}" for tile in stmt.buffers]
    words += [f"{{.number = {printer.index(scalar)}}}" for scalar in stmt.scalars]
    tasks, cycles = printer.index(stmt.grid), printer.index(stmt.work)
    printer.line(f"TF_LAUNCH({stmt.kernel}, {tasks}, {cycles}, {', '.join(words) or '{0}'});")


def emit_runtime_call(stmt: RuntimeCall, printer: CpuPrinter) -> None:
    args = (printer.address(arg) if isinstance(arg, Tile) else printer.index(arg) for arg in stmt.args)
    printer.line(f"{stmt.function}({', '.join(args)});")
