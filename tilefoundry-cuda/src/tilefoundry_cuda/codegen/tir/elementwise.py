"""Statements in which each element stands alone."""

from __future__ import annotations

from tilefoundry.ir.tir.tile_stmts import Copy, Fill, Gather, Iota, Map, Wait
from tilefoundry_cuda.codegen.loops import shared_points
from tilefoundry_cuda.codegen.printer import CudaPrinter
from tilefoundry_cuda.codegen.scalars import element, read, write, write_body


def emit_map(stmt: Map, printer: CudaPrinter) -> None:
    with shared_points(printer, stmt.dst.shape) as point:
        (value,) = write_body(printer, [stmt.body], [read(printer, each, point) for each in stmt.operands])
        write(printer, stmt.dst, point, value)


def emit_as_map(stmt: Fill | Iota, printer: CudaPrinter) -> None:
    emit_map(stmt.as_map(), printer)


def emit_copy(stmt: Copy, printer: CudaPrinter) -> None:
    with shared_points(printer, stmt.dst.shape) as point:
        printer.line(f"{element(printer, stmt.dst, point)} = {element(printer, stmt.src, point)};")


def emit_wait(stmt: Wait, printer: CudaPrinter) -> None:
    """A neutral copy is done when its statement is."""


def emit_gather(stmt: Gather, printer: CudaPrinter) -> None:
    with shared_points(printer, stmt.dst.shape) as point:
        offset = element(printer, stmt.offsets, point)
        value = f"({printer.address(stmt.src)})[{offset}]"
        printer.line(f"{element(printer, stmt.dst, point)} = {offset} < 0 ? 0 : {value};")
