"""Statements whose elements depend on those before them. None uses an atomic, so each always gives the same bits."""

from __future__ import annotations

from tilefoundry.ir.tir.tile_stmts import Scan, Scatter, TopK
from tilefoundry.ir.types.dim import Axis, Symbol, highest
from tilefoundry_cuda.codegen.loops import loop, shared_points, team_size
from tilefoundry_cuda.codegen.printer import CudaPrinter
from tilefoundry_cuda.codegen.scalars import combined, constant, element, held_type, narrowed, read, widened, write


def emit_scan(stmt: Scan, printer: CudaPrinter) -> None:
    """A warp takes each row, and scans one element for each lane at a time."""
    dtype, (rows, length), team = stmt.carry.dtype, stmt.dst.shape, team_size(printer)
    kind, start = held_type(dtype), Axis(printer.fresh_name("start"), length)
    at = Symbol(printer.fresh_name("i"), 0, highest(length) + team)
    with shared_points(printer, [rows], team) as (row,), printer.block():
        printer.line(f"const int lane = TF_THREAD % {team};")
        printer.line(f"{kind} carry = {read(printer, stmt.carry, [row])};")
        with loop(printer, start, step=team):
            printer.line(f"const {printer.integer_type(at)} {at} = {start} + lane;")
            is_inside, nothing = printer.condition(length - 1 - at), constant(stmt.combiner.identity(dtype))
            printer.line(f"{kind} x = {is_inside} ? {read(printer, stmt.src, [row, at])} : {nothing};")
            with printer.block(f"for (int step = 1; step < {team}; step *= 2)"):
                printer.line(f"const {kind} before = __shfl_up_sync(TF_WHOLE_WARP, x, step);")
                printer.line(f"if (lane >= step) x = {combined(stmt.combiner, dtype, 'before', 'x')};")
            printer.line(f"x = {combined(stmt.combiner, dtype, 'carry', 'x')};")
            with printer.block(f"if ({is_inside})"):
                write(printer, stmt.dst, [row, at], "x")
            printer.line("carry = x;" if team == 1 else f"carry = __shfl_sync(TF_WHOLE_WARP, x, {team - 1});")
        if team > 1:
            printer.line("__syncwarp();")
        with printer.block("if (lane == 0)"):
            write(printer, stmt.carry, [row], "carry")


def emit_scatter(stmt: Scatter, printer: CudaPrinter) -> None:
    """The first element with an offset joins in all those that have it."""
    dtype, (count,) = stmt.dst.dtype, stmt.src.shape
    other = Axis(printer.fresh_name("i"), count)
    with shared_points(printer, [count]) as (own,), printer.block():
        printer.line(f"const int64_t offset = {element(printer, stmt.offsets, [own])};")
        printer.line(f"{printer.element_types[dtype]} *const place = {printer.address(stmt.dst)} + offset;")
        with loop(printer, other, unroll=1):
            printer.line(f"if ({element(printer, stmt.offsets, [other])} != offset) continue;")
            printer.line(f"if ({printer.condition(own - 1 - other)}) break;")
            joined = combined(stmt.combiner, dtype, widened("*place", dtype), read(printer, stmt.src, [other]))
            printer.line(f"*place = {narrowed(joined, dtype)};")


def emit_top_k(stmt: TopK, printer: CudaPrinter) -> None:
    team, dst, src = team_size(printer), stmt.dst, stmt.src
    with shared_points(printer, dst.shape[:1], team) as (row,):
        stride, places, count = map(printer.index, (dst.strides[1], dst.shape[1], src.shape[1]))
        args = f"&{element(printer, dst, [row])}, {stride}, {places}, &{element(printer, src, [row])}, {count}"
        printer.line(f"tf_top_k<{str(stmt.largest).lower()}, {team}>({args});")
