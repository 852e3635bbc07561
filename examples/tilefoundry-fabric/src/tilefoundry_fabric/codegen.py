"""From TIR to the C that stands for a tile's program. It computes, and counts the cycles that the tile would take."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from tilefoundry.codegen import (
    C_TYPES,
    SCALAR_EMITTERS,
    SCALAR_FLAGS,
    CPrinter,
    Linkable,
    Linked,
    find_compiler,
    scalar_headers,
)
from tilefoundry.ir.tir import Allocate, CheckIndex, Launch, PrimFunction, Stmt, Tile, TirModule
from tilefoundry.target import Target

from .cycles import cycles_of
from .facts import FabricFacts
from .tile import BlockMove, MatrixPass

LIBRARY = "tiles.so"
Emitter: TypeAlias = Callable[[Any, CPrinter], None]


def _emit_matrix_pass(stmt: MatrixPass, printer: CPrinter) -> None:
    def matrix(tile: Tile) -> str:
        return f"(matrix){{AS_{tile.dtype}, {printer.address(tile)}, {', '.join(map(printer.index, tile.strides))}}}"

    sizes = map(printer.index, (*stmt.acc.shape, stmt.lhs.shape[1]))
    args = *map(matrix, (stmt.acc, stmt.lhs, stmt.rhs)), *sizes, printer.condition(stmt.accumulate)
    printer.line(f"matrix_pass({', '.join(args)});")


def _emit_block_move(stmt: BlockMove, printer: CPrinter) -> None:
    size = printer.index(stmt.dst.shape[-1] * stmt.dst.dtype.bytes)
    printer.line(f"block_move({printer.address(stmt.dst)}, {printer.address(stmt.src)}, {size});")


def _emit_allocate(stmt: Allocate, printer: CPrinter) -> None:
    assert stmt.offset is not None  # core has placed it in the arena of its storage
    place = f"tile->{stmt.buffer.storage} + {printer.grouped(stmt.offset)}"
    printer.line(f"{C_TYPES[stmt.buffer.dtype]} *const {stmt.buffer} = (void *)({place});")


def _emit_check_index(stmt: CheckIndex, printer: CPrinter) -> None:
    index, extent = printer.grouped(stmt.index), printer.grouped(stmt.extent)
    value = f"{index} < 0 ? {index} + {extent} : {index}" if stmt.wraps else index
    printer.line(f"const int64_t {stmt.name} = {value};")
    with printer.block(f"if ({stmt.name} < 0 || {stmt.name} >= {extent})"):
        printer.line(f"tile->failure = {json.dumps(stmt.what)}, tile->index = {index}, tile->extent = {extent};")
        printer.line("return;")


def _emit_launch(stmt: Launch, printer: CPrinter) -> None:
    task = printer.fresh_name("task")
    args = "tile", *map(printer.address, stmt.buffers), *map(printer.index, stmt.scalars), task
    with printer.block(f"for (int64_t {task} = 0; {task} < {printer.index(stmt.grid)}; {task}++)"):
        printer.line(f"{stmt.kernel}({', '.join(args)});")
        printer.line("if (tile->failure) return;")


def _counted(emit: Emitter) -> Emitter:
    def count_and_emit(stmt: Stmt, printer: CPrinter) -> None:
        if (cycles := cycles_of(stmt, printer.target.as_facts(FabricFacts))) != 0:
            printer.line(f"tile->cycles += {printer.index(cycles)};")
        emit(stmt, printer)

    return count_and_emit


_OWN_EMITTERS: Mapping[type, Emitter] = {
    MatrixPass: _emit_matrix_pass,
    BlockMove: _emit_block_move,
    Allocate: _emit_allocate,
    CheckIndex: _emit_check_index,
    Launch: _emit_launch,
}
EMITTERS = {kind: _counted(emit) for kind, emit in {**SCALAR_EMITTERS, **_OWN_EMITTERS}.items()}


def _kernel(kernel: PrimFunction, printer: CPrinter) -> str:
    buffers = (f"{C_TYPES[each.dtype]} *{each}" for each in kernel.buffers)
    scalars = (f"int64_t {printer.index(each)}" for each in kernel.scalars)
    params = "tile_state *tile", *buffers, *scalars, f"int64_t {kernel.task}"
    with printer.block(f"static void {kernel.name}({', '.join(params)})"):
        printer.emit(kernel.body)
    return printer.take_text()


def _host(host: PrimFunction, printer: CPrinter) -> str:
    """Under a plan, there is one for each stage of each tile."""
    with printer.block(f"void run_{host.name}(tile_state *tile, void **buffers, const int64_t *scalars)"):
        for number, buffer in enumerate(host.buffers):
            printer.line(f"{C_TYPES[buffer.dtype]} *const {buffer} = buffers[{number}];")
        for number, scalar in enumerate(host.scalars):
            printer.line(f"const int64_t {printer.index(scalar)} = scalars[{number}];")
        printer.emit(host.body)
    return printer.take_text()


def generate(module: TirModule, target: Target) -> Linkable:
    printer = CPrinter(target, C_TYPES)
    prelude = f'#define MATRIX_SIZE {target.as_facts(FabricFacts).matrix_size}\n#include "fabric.h"'
    functions = *(_kernel(each, printer) for each in module.kernels), *(_host(each, printer) for each in module.hosts)
    header = Path(__file__).with_name("fabric.h").read_text(encoding="utf-8")
    return Linkable("\n\n".join([prelude, *functions]) + "\n", {"fabric.h": header, **scalar_headers()})


def link(unit: Linkable, target: Target) -> Linked:
    """-O1, since a mesh has much code, and the host's speed is no part of the model."""
    return Linked({LIBRARY: find_compiler().shared_library(unit, ["-O1", *SCALAR_FLAGS])})
