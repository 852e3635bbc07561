"""mma.sync and wgmma. Each names every register, so a function is written for each shape and order of fragments."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence

from tilefoundry.ir.tir.memory import Tile
from tilefoundry.ir.types import DType
from tilefoundry_cuda.codegen.printer import CudaPrinter
from tilefoundry_cuda.codegen.tir.calls import require_threads
from tilefoundry_cuda.facts import VECTOR_BYTES
from tilefoundry_cuda.tile.contracts import SWIZZLE_ROWS, element_offsets
from tilefoundry_cuda.tile.nodes import WARP_SCOPE, WARPGROUP_SCOPE, SharedMatrix, WarpgroupMma, WarpMma

_SWIZZLE_FIELD = {128: 1, 64: 2, 32: 3}


def emit_warp_mma(stmt: WarpMma, printer: CudaPrinter) -> None:
    require_threads(printer, WARP_SCOPE)
    shape, dtype = ("m16n8k8", "tf32") if stmt.lhs.dtype is DType.f32 else ("m16n8k16", stmt.lhs.dtype.name)
    sums, inputs = _sums(stmt.acc), (*_words("a", stmt.lhs), *_words("b", stmt.rhs))
    registers = ", ".join((_list(0, 4), _list(4, 4), _list(8, 2), _list(0, 4)))
    text = f"mma.sync.aligned.{shape}.row.col.f32.{dtype}.{dtype}.f32 {registers};"
    parameters = "float *d, const void *a, const void *b"
    function = printer.wrapper(
        (text, sums, inputs), "mma", lambda name: _function(name, parameters, text, sums, inputs)
    )
    printer.line(f"{function}({', '.join(map(printer.address, (stmt.acc, stmt.lhs, stmt.rhs)))});")


def emit_warpgroup_mma(stmt: WarpgroupMma, printer: CudaPrinter) -> None:
    require_threads(printer, WARPGROUP_SCOPE)
    sums, left, right, dtype = _sums(stmt.acc), stmt.lhs_layout, stmt.rhs_layout, stmt.lhs.dtype
    inputs = (*(('"l"(a)',) if left else _words("a", stmt.lhs)), '"l"(b)', '"r"(accumulate)')
    last = len(sums) + len(inputs) - 1
    transposes = ", ".join(str(int(each.transposed)) for each in (left, right) if each)
    text = (
        f"{{ .reg .pred keep; setp.ne.b32 keep, %{last}, 0; "
        f"wgmma.mma_async.sync.aligned.m64n{2 * len(sums)}k16.f32.{dtype}.{dtype} {_list(0, len(sums))}, "
        f"{f'%{len(sums)}' if left else _list(len(sums), 4)}, %{last - 1}, keep, 1, 1, {transposes}; }}"
    )
    parameters = f"float *d, {'uint64_t a' if left else 'const void *a'}, uint64_t b, int accumulate"
    function = printer.wrapper(
        (text, sums, inputs), "wgmma", lambda name: _function(name, parameters, text, sums, inputs)
    )
    lhs = _descriptor(printer, stmt.lhs, left) if left else printer.address(stmt.lhs)
    args = printer.address(stmt.acc), lhs, _descriptor(printer, stmt.rhs, right), printer.condition(stmt.accumulate)
    printer.line(f"{function}({', '.join(args)});")


def _descriptor(printer: CudaPrinter, tile: Tile, layout: SharedMatrix) -> str:
    printer.require_period(tile, layout.swizzle)
    stride = layout.swizzle * SWIZZLE_ROWS
    fields = layout.leading >> 4 << 16 | stride >> 4 << 32 | _SWIZZLE_FIELD[layout.swizzle] << 62
    return f"tf_descriptor({printer.index(printer.shared_bytes(tile) // VECTOR_BYTES)}, {fields:#x}ull)"


def _sums(tile: Tile) -> tuple[str, ...]:
    return tuple(f'"+f"(d[{offset}])' for offset in element_offsets(tile))


def _words(name: str, tile: Tile) -> tuple[str, ...]:
    count = 4 // tile.dtype.bytes
    return tuple(f'"r"(((const uint32_t *){name})[{offset // count}])' for offset in element_offsets(tile)[::count])


def _list(first: int, count: int) -> str:
    return f"{{{', '.join(f'%{number}' for number in range(first, first + count))}}}"


def _function(name: str, parameters: str, text: str, outputs: Sequence[str], inputs: Sequence[str]) -> str:
    lines = [f'"{line} "' for line in textwrap.wrap(text, 108, break_long_words=False)]
    lines += (line for part in (outputs, inputs) for line in textwrap.wrap(f": {', '.join(part)}", 110))
    body = textwrap.indent("\n".join(lines), "    ")
    return f"TF_INLINE void {name}({parameters}) {{\n  asm volatile(\n{body});\n}}"
