from __future__ import annotations

from typing import Any

import attrs

from tilefoundry.ir.structured import BinaryKind, Combiner, apply, convert, literal
from tilefoundry.ir.structured.scalar import Apply, Input, work_of
from tilefoundry.ir.tir.memory import Tile
from tilefoundry.ir.tir.stmts import If
from tilefoundry.ir.tir.tile_stmts import Fill, Mma, Reduce
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import Dim, highest
from tilefoundry_cpu.codegen.lanes import LaneLoops
from tilefoundry_cpu.codegen.printer import CpuPrinter
from tilefoundry_cpu.codegen.vector import combined, held_as, splat, vector_type, write_body

_ACCUMULATORS = 4  # hide the latency of the combiner
_MOST_HELD = 8  # vectors of results
_STREAMS = 8  # rows that are read side by side, when the results are too many to hold
_SHORT_BODY = 8  # a longer body hides it by itself


class _Accumulator:
    """A variable that a loop updates. gcc keeps one of two registers on the stack, unless it is a pair of halves."""

    def __init__(self, printer: CpuPrinter, dtype: DType, first: str) -> None:
        self._printer, self._name, self._held = printer, printer.fresh_name("acc"), held_as(dtype)
        self._is_pair = self._held.bytes == 8
        kind = f"tf_pair_{self._held}" if self._is_pair else vector_type(dtype)
        printer.line(f"{kind} {self._assignment(first)}")

    @property
    def value(self) -> str:
        return f"tf_whole_{self._held}({self._name})" if self._is_pair else self._name

    def set(self, value: str) -> None:
        self._printer.line(self._assignment(value))

    def _assignment(self, value: str) -> str:
        return f"{self._name} = tf_halved_{self._held}({value});" if self._is_pair else f"{self._name} = {value};"


def emit_reduce(stmt: Reduce, printer: CpuPrinter) -> None:
    loops = LaneLoops(printer, stmt.dst, stmt.operands)
    if loops.stride(stmt.dst) == 0:
        printer.reduced |= {each.buffer for each in stmt.operands if isinstance(each, Tile)} & {*printer.arguments}
        _across_lanes(stmt, loops, printer)
        return
    reduced = [axis for axis in loops.outer_axes if stmt.dst.strides[axis] == 0]
    if reduced and isinstance(loops.extent, int) and loops.extent <= _MOST_HELD * loops.lanes:
        _in_registers(stmt, loops, reduced, printer)
        return

    if not reduced or work_of(stmt.body) > _SHORT_BODY or highest(stmt.dst.shape[reduced[-1]]) < 2 * _STREAMS:
        _in_memory(stmt, loops, None, printer)
        return
    axis = reduced[-1]
    extent, lane_axis = stmt.dst.shape[axis], loops.lane_axis

    def grouped(tile: Any) -> Any:
        shape = (*tile.shape[:axis], extent // _STREAMS, *tile.shape[axis + 1 :], _STREAMS)
        step = tile.strides[axis]
        strides = (*tile.strides[:axis], step * _STREAMS, *tile.strides[axis + 1 :], step)
        return attrs.evolve(tile, shape=shape, strides=strides)

    def rest(tile: Any) -> Any:
        start = tile.offset + extent // _STREAMS * _STREAMS * tile.strides[axis]
        return attrs.evolve(tile, offset=start, shape=(*tile.shape[:axis], extent % _STREAMS, *tile.shape[axis + 1 :]))

    for part, inner in [(grouped, len(stmt.dst.shape))] + [(rest, None)] * (extent % _STREAMS != 0):
        own = LaneLoops(printer, part(stmt.dst), list(map(part, stmt.operands)), lane_axis=lane_axis)
        _in_memory(stmt, own, inner, printer)


def _in_memory(stmt: Reduce, loops: LaneLoops, inner: int | None, printer: CpuPrinter) -> None:
    """Each lane has a result of its own. That stays in a register along the axis `inner`."""

    def write(first: Dim, count: str | None, copy: int) -> None:
        total = printer.fresh_name("acc")
        printer.line(f"{vector_type(stmt.dst.dtype)} {total} = {loops.load(loops.dst, first, count)};")
        with loops.over([] if inner is None else [inner], unrolled=True):
            printer.line(f"{total} = {_joined(stmt, total, loops.inputs(first, count), printer)};")
        loops.store(total, first, count)

    with loops.over([axis for axis in loops.outer_axes if axis != inner]):
        loops.sweep(write, hoists=inner is None)


def emit_mma(stmt: Mma, printer: CpuPrinter) -> None:
    """A product that no instruction took, as a sum over a third axis."""
    acc, lhs, rhs = stmt.acc, stmt.lhs, stmt.rhs
    printer.emit(If(-1 - stmt.accumulate, Fill(acc, literal(0, acc.dtype))))
    shape = (acc.shape[0], lhs.shape[1], acc.shape[1])
    dst, *operands = (
        Tile(tile.buffer, tile.offset, shape, (*tile.strides[:absent], 0, *tile.strides[absent:]))
        for tile, absent in ((acc, 1), (lhs, 2), (rhs, 0))
    )
    factors = (convert(Input(number, tile.dtype), acc.dtype, rounds=False) for number, tile in enumerate(operands))
    printer.emit(If(shape[1] - 1, Reduce(dst, apply(BinaryKind.MUL, *factors), tuple(operands), Combiner.SUM)))


def _in_registers(stmt: Reduce, loops: LaneLoops, reduced: list[int], printer: CpuPrinter) -> None:
    """Each lane has a result of its own, and there are few enough to keep them all in registers."""
    extent = highest(loops.extent)
    parts = [
        (first, str(extent - first) if first + loops.lanes > extent else None)
        for first in range(0, extent, loops.lanes)
    ]
    with loops.over([axis for axis in loops.outer_axes if axis not in reduced]):
        sums = {part: _Accumulator(printer, stmt.dst.dtype, loops.load(stmt.dst, *part)) for part in parts}
        with loops.over(reduced):
            for part, own in sums.items():
                own.set(_joined(stmt, own.value, loops.inputs(*part), printer))
        for part, own in sums.items():
            loops.store(own.value, *part)


def _across_lanes(stmt: Reduce, loops: LaneLoops, printer: CpuPrinter) -> None:
    dtype, held = stmt.dst.dtype, held_as(stmt.dst.dtype)
    is_long = work_of(stmt.body) <= _SHORT_BODY and highest(loops.extent) >= 2 * _ACCUMULATORS * loops.lanes
    sums: list[_Accumulator] = []

    def write(first: Dim, count: str | None, copy: int) -> None:
        old = sums[copy].value
        joined = _joined(stmt, old, loops.inputs(first, count), printer)
        sums[copy].set(f"tf_select_{held}(tf_first_lanes({count}), {joined}, {old})" if count else joined)

    reduced = [axis for axis in loops.outer_axes if stmt.dst.strides[axis] == 0]
    with loops.over([axis for axis in loops.outer_axes if axis not in reduced]):
        identity = splat(stmt.combiner.identity(dtype))
        sums += (_Accumulator(printer, dtype, identity) for _ in range(_ACCUMULATORS if is_long else 1))
        with loops.over(reduced):
            loops.sweep(write, len(sums))
        total, *others = sums
        swaps = [f"tf_swap_{held}({total.value}, {loops.lanes >> step})" for step in range(1, loops.lanes.bit_length())]
        for other in (*(each.value for each in others), *swaps, loops.load(stmt.dst, 0, None)):
            total.set(combined(stmt.combiner, dtype, total.value, other))
        loops.store(total.value, 0, "1")


def _joined(stmt: Reduce, old: str, inputs: dict[int, str], printer: CpuPrinter) -> str:
    """`old` combined with the body."""
    body = stmt.body
    if (
        stmt.combiner is Combiner.SUM
        and isinstance(body, Apply)
        and body.kind is BinaryKind.MUL
        and held_as(body.dtype) is DType.f32
    ):
        return f"tf_fma({', '.join(write_body(printer, body.args, inputs))}, {old})"
    return combined(stmt.combiner, stmt.dst.dtype, old, write_body(printer, [body], inputs)[0])
