"""Calls of the runtime's functions, TMA copies, and users' own text."""

from __future__ import annotations

from tilefoundry.codegen import c_family
from tilefoundry.ir.tile import ThreadScope
from tilefoundry.ir.tir.memory import Tile
from tilefoundry.ir.tir.procedure import IntrinsicCall
from tilefoundry.ir.types.dim import Dim, highest
from tilefoundry.ir.types.storage import StorageKind
from tilefoundry.utils.errors import CompileError
from tilefoundry_cuda.codegen.interface import TensorMapSpec
from tilefoundry_cuda.codegen.printer import CudaPrinter
from tilefoundry_cuda.facts import WARP, WARPGROUP
from tilefoundry_cuda.tile.nodes import THREAD_SCOPE, WARP_SCOPE, WARPGROUP_SCOPE, DeviceCall, TensorCopy


def require_threads(printer: CudaPrinter, scope: ThreadScope) -> None:
    """An instruction is for threads that know who they are, in whole groups of its scope."""
    if not printer.kernel.alone:
        raise CompileError(
            "an instruction of T.cuda is outside any mesh of threads", fix='put it under `with Mesh("thread", ...)`'
        )
    size = {WARP_SCOPE: WARP, WARPGROUP_SCOPE: WARPGROUP}.get(scope, 1)
    if printer.kernel.threads % size:
        message = f"an instruction runs in a {scope.name}, and the mesh has {printer.kernel.threads} threads"
        raise CompileError(message, fix=f"make that a multiple of {size}")


def emit_device_call(stmt: DeviceCall, printer: CudaPrinter) -> None:
    def spelled(arg: Tile | Dim) -> str:
        if not isinstance(arg, Tile):
            return printer.index(arg)
        is_shared = arg.buffer.storage == StorageKind.SMEM
        return f"(int)({printer.shared_offset(arg, stmt.swizzle)})" if is_shared else printer.address(arg)

    require_threads(printer, stmt.scope)
    args = stmt.args if stmt.dst is None else (stmt.dst, *stmt.args)
    printer.line(f"{stmt.function}({', '.join(map(spelled, args))});")


def emit_tensor_copy(stmt: TensorCopy, printer: CudaPrinter) -> None:
    require_threads(printer, THREAD_SCOPE)
    box, tensor = (stmt.dst, stmt.src) if stmt.barrier else (stmt.src, stmt.dst)
    rank, maps = len(tensor.shape), printer.kernel.tensor_maps
    sizes = (1,) * (rank - len(box.shape)) + tuple(map(highest, box.shape))
    name = maps.setdefault(TensorMapSpec(tensor, sizes, stmt.swizzle), f"tf_map{len(maps)}")
    printer.require_period(box, stmt.swizzle)
    is_load = stmt.barrier is not None
    function = printer.wrapper((rank, is_load), "tma", lambda name: _tensor_copy(name, rank, is_load))
    places = [printer.shared_offset(each) for each in (box, stmt.barrier) if each]
    printer.line(f"{function}({', '.join([f'&{name}', *places, *map(printer.index, stmt.start)])});")


def _tensor_copy(name: str, rank: int, is_load: bool) -> str:
    """The instruction lists its coordinates from the last axis to the first."""
    places = ["box", "barrier"] if is_load else ["box"]
    tensor = f"[%0, {{{', '.join(f'%{len(places) + rank - axis}' for axis in range(rank))}}}]"
    operands = (
        f"shared::cluster.global.mbarrier::complete_tx::bytes [%1], {tensor}, [%2]"
        if is_load
        else f"global.shared::cta.bulk_group {tensor}, [%1]"
    )
    indices = [f"i{axis}" for axis in range(rank)]
    inputs = ['"l"(map)', *(f'"r"(tf_address({each}))' for each in places), *(f'"r"({each})' for each in indices)]
    return (
        f"TF_INLINE void {name}(const tf_tensor_map *map, {', '.join(f'int {each}' for each in places + indices)}) {{\n"
        f'  asm volatile("cp.async.bulk.tensor.{rank}d.{operands};"\n'
        f'               :: {", ".join(inputs)} : "memory");\n}}'
    )


def emit_intrinsic(stmt: IntrinsicCall, printer: CudaPrinter) -> None:
    """Outside a mesh of threads, the text is one unit's, so one thread runs it."""
    if printer.kernel.alone:
        c_family.emit_intrinsic(stmt, printer)
        return
    with printer.block("if (TF_THREAD == 0)"):
        c_family.emit_intrinsic(stmt, printer)
    printer.line("__syncthreads();")
