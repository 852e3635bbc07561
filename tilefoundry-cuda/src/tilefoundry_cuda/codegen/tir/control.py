"""Control flow, names and memory."""

from __future__ import annotations

from tilefoundry.ir.structured.access import atoms_in
from tilefoundry.ir.structured.scalar import work_of
from tilefoundry.ir.tir.memory import Tile
from tilefoundry.ir.tir.procedure import IntrinsicCall, Parallel
from tilefoundry.ir.tir.stmts import Allocate, Barrier, CheckIndex, For, Let, Stmt, While
from tilefoundry.ir.tir.tile_stmts import Map, Reduce
from tilefoundry.ir.types.dim import Atom, highest, product
from tilefoundry.ir.types.storage import StorageKind
from tilefoundry.ir.visitor import tiles_of, walk_stmts
from tilefoundry.utils.errors import CompileError
from tilefoundry_cuda.codegen.loops import LONGEST_UNROLLED, loop
from tilefoundry_cuda.codegen.printer import CudaPrinter
from tilefoundry_cuda.codegen.scalars import element
from tilefoundry_cuda.facts import VECTOR_BYTES
from tilefoundry_cuda.tile.mbarriers import WAIT_FUNCTION
from tilefoundry_cuda.tile.nodes import THREAD_SCOPE, DeviceCall, TensorCopy, WarpgroupMma, WarpMma

_LARGEST_PRIVATE = 64 << 10  # bytes; the driver sets this aside for every thread that the chip can hold
_IN_FLIGHT = 8  # trips
_MOST_STREAMED_WORK = 64  # additions in one trip; with more, other warps have enough to do meanwhile


def emit_check_index(check: CheckIndex, printer: CudaPrinter) -> None:
    """A thread that fails ends; or, inside a loop of one trip that meets no other thread, it leaves that loop."""
    kernel, number = printer.kernel, printer.failures.setdefault(check.what, len(printer.failures))
    index, extent = printer.grouped(check.index), printer.grouped(check.extent)
    with printer.block(f"if ({index} < {f'-({extent})' if check.wraps else 0} || {index} >= {extent})"):
        printer.line(f"tf_fail(tf_failures, {number}, {index}, {extent});")
        if kernel.way_out:
            printer.line(f"goto {kernel.way_out};")
        else:  # a barrier stops counting a thread that has ended, and an mbarrier does not
            printer.line("__trap();" if kernel.alone and kernel.polls else "return;")
    value = f"{index} < 0 ? {index} + {extent} : {index}" if check.wraps else index
    printer.line(f"const {printer.integer_type(check.name)} {check.name} = {value};")


def _meets_others(stmt: Stmt) -> bool:
    if isinstance(stmt, DeviceCall):
        return stmt.scope != THREAD_SCOPE or "mbarrier" in stmt.function
    return isinstance(stmt, Barrier | WarpMma | WarpgroupMma | TensorCopy | IntrinsicCall)


def emit_for(stmt: For, printer: CudaPrinter) -> None:
    kernel = printer.kernel
    outer = kernel.way_out
    if kernel.alone and stmt.axis.extent == 1 and not any(map(_meets_others, walk_stmts(stmt))):
        kernel.way_out = printer.fresh_name("skip")
    with loop(printer, stmt.axis, unroll=_unrolling(stmt) if kernel.alone else 1):
        printer.emit(stmt.body)
    if kernel.way_out != outer:
        printer.line(f"{kernel.way_out}:;")
    kernel.way_out = outer


def _unrolling(stmt: For) -> int | None:
    """Registers have no addresses, so a loop that picks among them is unrolled whole. One that streams from global
    memory is unrolled a little, to have several loads in flight.
    """
    extent, inside = stmt.axis.extent, list(walk_stmts(stmt.body))
    if isinstance(extent, int) and extent <= LONGEST_UNROLLED and _picks_registers(stmt):
        return extent
    if any(isinstance(each, DeviceCall) and each.function == WAIT_FUNCTION for each in inside):
        return 1
    reads = sum(tile.buffer.storage == StorageKind.GMEM for each in inside for tile in tiles_of(each))
    bodies = (each for each in inside if isinstance(each, Map | Reduce))
    work = sum(work_of(each.body) * highest(product(each.dst.shape)) for each in bodies)
    is_plain = not any(_meets_others(each) or isinstance(each, For | While) for each in inside)
    return _IN_FLIGHT if is_plain and reads and work <= _MOST_STREAMED_WORK and highest(extent) > _IN_FLIGHT else None


def _picks_registers(stmt: For) -> bool:
    following: set[Atom] = {stmt.axis}
    for each in walk_stmts(stmt.body):
        if isinstance(each, Let) and not following.isdisjoint(atoms_in(each.value)):
            following.add(each.name)
        for tile in tiles_of(each):
            if tile.buffer.storage == StorageKind.RMEM and not following.isdisjoint(atoms_in(tile.offset)):
                return True
    return False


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
        printer.kernel.paired.update([buffer] * (buffer.dtype.bytes == 2 and size % 4 == 0))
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
