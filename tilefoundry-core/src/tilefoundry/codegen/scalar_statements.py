"""The neutral statements as plain C loops, an element at a time, for a unit that is one thread.

A new backend starts with these, and replaces those that its machine does better.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from importlib import resources
from typing import Any

from tilefoundry.codegen.c_family import CONTROL_FLOW_EMITTERS, CPrinter
from tilefoundry.codegen.scalar_values import combined, held_type, loaded, named, stored, write_body
from tilefoundry.ir.structured import Combiner, linearize
from tilefoundry.ir.tir.memory import Ramp, Tile
from tilefoundry.ir.tir.stmts import Barrier, Stmt
from tilefoundry.ir.tir.tile_stmts import Copy, Fill, Gather, Iota, Map, Mma, Reduce, Scan, Scatter, TopK, Wait
from tilefoundry.ir.types.dim import Axis, Dim

# What the emitted code relies on: integers wrap, an arena holds every dtype in turn, and no multiply-add is fused.
SCALAR_FLAGS = ("-std=c11", "-fwrapv", "-fno-strict-aliasing", "-ffp-contract=off", "-fno-math-errno", "-lm")


def scalar_headers() -> dict[str, str]:
    """The text of `tf_scalar.h`, by its name. Code from SCALAR_EMITTERS must include it."""
    return {"tf_scalar.h": resources.files("tilefoundry.codegen").joinpath("tf_scalar.h").read_text(encoding="utf-8")}


@contextmanager
def _loops(printer: CPrinter, shape: Sequence[Dim]) -> Iterator[list[Dim]]:
    point: list[Dim] = []
    with ExitStack() as stack:
        for size in shape:
            point.append(0 if size == 1 else Axis(printer.fresh_name("i"), size))
            if size != 1:
                i = point[-1]
                stack.enter_context(printer.block(f"for (int64_t {i} = 0; {i} < {printer.index(size)}; {i}++)"))
        yield point


def _offset(tile: Tile | Ramp, point: Sequence[Dim]) -> Dim:
    return tile.offset + linearize(point, tile.strides)


def _element(printer: CPrinter, tile: Tile, point: Sequence[Dim]) -> str:
    return f"{tile.buffer}[{printer.index(_offset(tile, point))}]"


def _read(printer: CPrinter, tile: Tile | Ramp, point: Sequence[Dim]) -> str:
    if isinstance(tile, Ramp):
        return printer.index(_offset(tile, point))
    return loaded(_element(printer, tile, point), tile.dtype)


def _join(printer: CPrinter, tile: Tile, element: str, combiner: Combiner, value: str) -> None:
    joined = combined(combiner, tile.dtype, loaded(element, tile.dtype), value)
    printer.line(f"{element} = {stored(joined, tile.dtype)};")


def _emit_map(stmt: Map, printer: CPrinter) -> None:
    with _loops(printer, stmt.dst.shape) as point:
        value = write_body(printer, stmt.body, [_read(printer, each, point) for each in stmt.operands])
        printer.line(f"{_element(printer, stmt.dst, point)} = {stored(value, stmt.dst.dtype)};")


def _emit_reduce(stmt: Reduce, printer: CPrinter) -> None:
    """Floats are summed as doubles, since one running f32 would stop growing long before a long row ends."""
    dst, result = stmt.dst, printer.fresh_name("joined")
    kept = [1 if stride == 0 else size for size, stride in zip(dst.shape, dst.strides, strict=True)]
    reduced = [size if stride == 0 else 1 for size, stride in zip(dst.shape, dst.strides, strict=True)]
    held = "double" if stmt.combiner is Combiner.SUM and dst.dtype.is_float else held_type(dst.dtype)
    with _loops(printer, kept) as outer:
        printer.line(f"{held} {result} = {_read(printer, dst, outer)};")
        with _loops(printer, reduced) as inner:
            point = [a + b for a, b in zip(outer, inner, strict=True)]
            value = write_body(printer, stmt.body, [_read(printer, each, point) for each in stmt.operands])
            printer.line(f"{result} = {combined(stmt.combiner, dst.dtype, result, value)};")
        printer.line(f"{_element(printer, dst, outer)} = {stored(result, dst.dtype)};")


def _emit_as_map(stmt: Fill | Iota, printer: CPrinter) -> None:
    _emit_map(stmt.as_map(), printer)


def _emit_copy(stmt: Copy, printer: CPrinter) -> None:
    with _loops(printer, stmt.dst.shape) as point:
        printer.line(f"{_element(printer, stmt.dst, point)} = {_element(printer, stmt.src, point)};")


def _emit_mma(stmt: Mma, printer: CPrinter) -> None:
    dtype, result = stmt.acc.dtype, printer.fresh_name("sum")
    with _loops(printer, stmt.acc.shape) as (m, n):
        printer.line(f"{held_type(dtype)} {result} = 0;")
        with _loops(printer, stmt.lhs.shape[1:]) as (k,):
            lhs, rhs = _read(printer, stmt.lhs, (m, k)), _read(printer, stmt.rhs, (k, n))
            printer.line(f"{result} += ({held_type(dtype)}){lhs} * ({held_type(dtype)}){rhs};")
        printer.line(f"if ({printer.condition(stmt.accumulate)}) {result} += {_read(printer, stmt.acc, (m, n))};")
        printer.line(f"{_element(printer, stmt.acc, (m, n))} = {stored(result, dtype)};")


def _emit_gather(stmt: Gather, printer: CPrinter) -> None:
    with _loops(printer, stmt.dst.shape) as point:
        dst, offset = _element(printer, stmt.dst, point), _read(printer, stmt.offsets, point)
        printer.line(f"{dst} = {offset} < 0 ? 0 : ({printer.address(stmt.src)})[{offset}];")


def _emit_scatter(stmt: Scatter, printer: CPrinter) -> None:
    with _loops(printer, stmt.src.shape) as point:
        element = f"({printer.address(stmt.dst)})[{_read(printer, stmt.offsets, point)}]"
        _join(printer, stmt.dst, element, stmt.combiner, _read(printer, stmt.src, point))


def _emit_scan(stmt: Scan, printer: CPrinter) -> None:
    with _loops(printer, stmt.dst.shape) as point:
        carry = _element(printer, stmt.carry, point[:1])
        _join(printer, stmt.carry, carry, stmt.combiner, _read(printer, stmt.src, point))
        value = loaded(carry, stmt.carry.dtype)
        printer.line(f"{_element(printer, stmt.dst, point)} = {stored(value, stmt.dst.dtype)};")


def _emit_top_k(stmt: TopK, printer: CPrinter) -> None:
    """Each element is inserted among the best so far, which `dst` keeps in order."""
    dst, src, at = stmt.dst, stmt.src, printer.fresh_name("at")
    places, step = printer.grouped(dst.shape[1]), printer.grouped(dst.strides[1])
    with _loops(printer, src.shape) as (m, n):
        best, row = (f"({printer.address(tile.window(0, m, 1))})" for tile in (dst, src))
        new = named(printer, src.dtype, _read(printer, src, (m, n)))
        printer.line(f"int64_t {at} = tf_min({printer.index(n)}, {places});")
        with printer.block(f"for (; {at} > 0; {at}--)"):
            old = named(printer, src.dtype, loaded(f"{row}[{best}[({at} - 1) * {step}]]", src.dtype))
            high, low = (new, old) if stmt.largest else (old, new)
            printer.line(f"if ({high} <= {low} || {low} != {low}) break;")
            printer.line(f"if ({at} < {places}) {best}[{at} * {step}] = {best}[({at} - 1) * {step}];")
        printer.line(f"if ({at} < {places}) {best}[{at} * {step}] = {printer.index(n)};")


def _emit_nothing(stmt: Stmt, printer: CPrinter) -> None:
    """One thread has nobody to wait for, and its copies finish at once."""


# All but Allocate, CheckIndex and Launch, which depend on how a machine is called.
SCALAR_EMITTERS: Mapping[type, Callable[[Any, CPrinter], None]] = {
    **CONTROL_FLOW_EMITTERS,
    Barrier: _emit_nothing,
    Copy: _emit_copy,
    Fill: _emit_as_map,
    Gather: _emit_gather,
    Iota: _emit_as_map,
    Map: _emit_map,
    Mma: _emit_mma,
    Reduce: _emit_reduce,
    Scan: _emit_scan,
    Scatter: _emit_scatter,
    TopK: _emit_top_k,
    Wait: _emit_nothing,
}
