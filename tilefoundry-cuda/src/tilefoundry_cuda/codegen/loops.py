"""Loops over the points of a tile: all of them for a thread that is alone, or else each thread's share."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from tilefoundry.ir.types.dim import Axis, Dim, Symbol, highest, product
from tilefoundry_cuda.codegen.printer import CudaPrinter
from tilefoundry_cuda.facts import WARP

LONGEST_UNROLLED = 256  # trips; a thread has no more registers than that to pick among
_WIDEST_PADDED = 256  # an inner size that varies is run to its bound, which spares a division at run time


@contextmanager
def loop(
    printer: CudaPrinter, axis: Axis, *, unroll: int | None = None, first: str = "0", step: int = 1
) -> Iterator[None]:
    """With no word on `unroll`, the compiler decides."""
    if unroll is not None:
        printer.line("#pragma unroll" + f" {unroll}" * (unroll != axis.extent))
    kind, end = printer.integer_type(highest(axis.extent) + step), printer.index(axis.extent)
    with printer.block(f"for ({kind} {axis} = {first}; {axis} < {end}; {axis}{'++' if step == 1 else f' += {step}'})"):
        yield


@contextmanager
def every_point(printer: CudaPrinter, shape: Sequence[Dim]) -> Iterator[list[Dim]]:
    """A thread that is alone unrolls small tiles, since only then can they stay in registers."""
    unroll = printer.kernel.alone and highest(product(shape)) <= LONGEST_UNROLLED
    with ExitStack() as stack:
        point: list[Dim] = []
        for size in shape:
            point.append(0 if size == 1 else Axis(printer.fresh_name("i"), size))
            if isinstance(point[-1], Axis):
                stack.enter_context(loop(printer, point[-1], unroll=size if unroll and isinstance(size, int) else None))
        yield point


def team_size(printer: CudaPrinter) -> int:
    """The most threads that can share one point's work by shuffles."""
    return 1 if printer.kernel.alone or printer.kernel.threads % WARP else WARP


@contextmanager
def shared_points(printer: CudaPrinter, shape: Sequence[Dim], team: int = 1) -> Iterator[list[Dim]]:
    """One statement's points, each for one `team` of neighbouring threads. A barrier follows."""
    if printer.kernel.alone:
        with every_point(printer, shape) as point:
            yield point
        return
    padded = [*shape[:1], *(highest(size) if highest(size) <= _WIDEST_PADDED else size for size in shape[1:])]
    flat = Axis(printer.fresh_name("at"), product(padded))
    first = "TF_THREAD" if team == 1 else f"TF_THREAD / {team}"
    with loop(printer, flat, unroll=1, first=first, step=printer.kernel.threads // team):
        point, rest = [], flat + 0
        for size, room in zip(shape[:0:-1], padded[:0:-1], strict=True):
            point.insert(0, _named(printer, rest % room, room))
            if size != room:
                printer.line(f"if ({printer.condition(point[0] - size)}) continue;")
            rest //= room
        yield [_named(printer, rest, size) for size in shape[:1]] + point
    printer.line("__syncthreads();")


@contextmanager
def team_points(printer: CudaPrinter, shape: Sequence[Dim], team: int) -> Iterator[list[Dim]]:
    """The points of `shape`, with the last axis shared out among a team."""
    if team == 1:
        with every_point(printer, shape) as point:
            yield point
        return
    last = Axis(printer.fresh_name("i"), shape[-1])
    with every_point(printer, shape[:-1]) as outer, loop(printer, last, first=f"TF_THREAD % {team}", step=team):
        yield [*outer, last]


def _named(printer: CudaPrinter, index: Dim, extent: Dim) -> Dim:
    if extent == 1:
        return 0
    name = Symbol(printer.fresh_name("i"), 0, max(highest(extent) - 1, 0))
    printer.line(f"const {printer.integer_type(name)} {name} = {printer.index(index)};")
    return name
