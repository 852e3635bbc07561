"""Control flow, names and memory."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack

from tilefoundry.codegen import c_family
from tilefoundry.ir.structured.access import atoms_in
from tilefoundry.ir.tir.memory import Tile
from tilefoundry.ir.tir.procedure import IntrinsicCall, Parallel
from tilefoundry.ir.tir.stmts import Allocate, Barrier, CheckIndex, For, Let, Sequential, Stmt, While
from tilefoundry.ir.tir.verify import names_in
from tilefoundry.ir.types.dim import Atom, highest
from tilefoundry.ir.types.storage import StorageKind
from tilefoundry.ir.visitor import tiles_of, walk_stmts
from tilefoundry.utils.errors import CompileError
from tilefoundry_cuda.codegen.loops import loop
from tilefoundry_cuda.codegen.printer import CudaPrinter
from tilefoundry_cuda.codegen.scalars import element
from tilefoundry_cuda.facts import VECTOR_BYTES
from tilefoundry_cuda.tile.nodes import THREAD_SCOPE, DeviceCall, WarpgroupMma, WarpMma

_LARGEST_PRIVATE = 64 << 10  # bytes; the driver sets this aside for every thread that the chip can hold
_LONGEST_UNROLLED = 256


def emit_sequential(stmt: Sequential, printer: CudaPrinter) -> None:
    with ExitStack() as blocks:
        for number, child in enumerate(stmt.body):
            if isinstance(child, CheckIndex):
                _emit_check(child, stmt.body[number + 1 :], printer, blocks)
            else:
                printer.emit(child)


def _emit_check(check: CheckIndex, rest: Sequence[Stmt], printer: CudaPrinter, blocks: ExitStack) -> None:
    """A thread that fails skips the `rest` of its block. Where that would keep others waiting, it ends instead."""
    kernel, number = printer.kernel, printer.failures.setdefault(check.what, len(printer.failures))
    index, extent = printer.grouped(check.index), printer.grouped(check.extent)
    with printer.block(f"if ({index} < {f'-({extent})' if check.wraps else 0} || {index} >= {extent})"):
        printer.line(f"tf_fail(tf_failures, {number}, {index}, {extent});")
        skips = (
            kernel.alone and not kernel.in_while and not any(map(_meets_others, walk_stmts(Sequential(tuple(rest)))))
        )
        if not skips:  # a barrier stops counting a thread that has ended, and an mbarrier does not
            printer.line("__trap();" if kernel.alone and kernel.polls else "return;")
    if skips:
        blocks.enter_context(printer.block("else"))
    if any(check.name in names_in(each) for each in walk_stmts(Sequential(tuple(rest)))):
        value = f"{index} < 0 ? {index} + {extent} : {index}" if check.wraps else index
        printer.line(f"const {printer.integer_type(check.name)} {check.name} = {value};")


def _meets_others(stmt: Stmt) -> bool:
    if isinstance(stmt, DeviceCall):
        return stmt.scope != THREAD_SCOPE or "mbarrier" in stmt.function
    return isinstance(stmt, Barrier | WarpMma | WarpgroupMma | IntrinsicCall) or hasattr(stmt, "barrier")


def emit_for(stmt: For, printer: CudaPrinter) -> None:
    """Registers have no addresses, so a loop that picks among them is unrolled."""
    is_short = isinstance(stmt.axis.extent, int) and stmt.axis.extent <= _LONGEST_UNROLLED
    unroll = (is_short and _picks_registers(stmt)) or None if printer.kernel.alone else False
    with loop(printer, stmt.axis, unroll=unroll):
        printer.emit(stmt.body)


def _picks_registers(stmt: For) -> bool:
    following: set[Atom] = {stmt.axis}
    for each in walk_stmts(stmt.body):
        if isinstance(each, Let) and not following.isdisjoint(atoms_in(each.value)):
            following.add(each.name)
        for tile in tiles_of(each):
            if tile.buffer.storage == StorageKind.RMEM and not following.isdisjoint(atoms_in(tile.offset)):
                return True
    return False


def emit_while(stmt: While, printer: CudaPrinter) -> None:
    outer, printer.kernel.in_while = printer.kernel.in_while, True
    c_family.emit_while(stmt, printer)
    printer.kernel.in_while = outer


def emit_let(stmt: Let, printer: CudaPrinter) -> None:
    value = element(printer, stmt.value) if isinstance(stmt.value, Tile) else printer.index(stmt.value)
    printer.line(f"const {printer.integer_type(stmt.name)} {stmt.name} = {value};")
    if isinstance(stmt.value, Tile) and not printer.kernel.alone:
        printer.line("__syncthreads();")


def emit_allocate(stmt: Allocate, printer: CudaPrinter) -> None:
    buffer, size = stmt.buffer, highest(stmt.requirements.bytes)
    kind = printer.element_types[buffer.dtype]
    if buffer.storage == StorageKind.RMEM:
        if size > _LARGEST_PRIVATE:
            message = f"a tensor of one thread may need {size:,} bytes, and the most is {_LARGEST_PRIVATE:,}"
            raise CompileError(message, fix="allocate it before the mesh of threads, and give each a slice")
        printer.line(f"__align__({VECTOR_BYTES}) {kind} {buffer}[{max(size // buffer.dtype.bytes, 1)}];")
        return
    assert stmt.offset is not None
    printer.kernel.offsets[buffer] = stmt.offset
    arena = "tf_shared" if printer.kernel.scratch_is_shared else "tf_scratch"
    printer.line(f"{kind} *const {buffer} = ({kind} *)({arena} + {printer.grouped(stmt.offset)});")


def emit_barrier(stmt: Barrier, printer: CudaPrinter) -> None:
    """A statement that the threads run together already ends in one."""
    if printer.kernel.alone:
        printer.line("__syncthreads();")


def emit_threads(stmt: Parallel, printer: CudaPrinter) -> None:
    printer.kernel.alone = True
    with printer.block():
        printer.line(f"const int32_t {stmt.axis} = TF_THREAD;")
        printer.emit(stmt.body)
    printer.kernel.alone = False
    if stmt is not printer.kernel.last:
        printer.line("__syncthreads();")
