"""The loops of an elementwise statement: plain ones outside, and one axis in vectors with a masked tail."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from tilefoundry.ir.tir.memory import Ramp, Tile
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import Axis, Dim, highest, known_factor
from tilefoundry_cpu.codegen.printer import CpuPrinter
from tilefoundry_cpu.codegen.vector import vector_type


class LaneLoops:
    """Walks tiles of one shape in step. `lane_axis` is None when they have no axes."""

    def __init__(
        self,
        printer: CpuPrinter,
        dst: Tile,
        operands: Sequence[Tile | Ramp],
        *,
        as_bits: bool = False,
        lane_axis: int | None = None,
    ) -> None:
        self._bits = 8 * dst.dtype.bytes if as_bits and dst.dtype.bytes < 4 and dst.dtype is not DType.i8 else None
        self.printer, self.dst, self.operands = printer, dst, operands
        self.lanes = printer.simd.lanes
        axes = range(len(dst.shape)) if lane_axis is None else [lane_axis]
        self.lane_axis = min(reversed(axes), key=self._cost, default=None)
        self.extent = 1 if self.lane_axis is None else dst.shape[self.lane_axis]
        self.outer_axes = [axis for axis in range(len(dst.shape)) if axis != self.lane_axis]
        self.copies = 1  # of the body, in the loop that `sweep` is writing
        self._indices: dict[int, Dim] = {}
        self._invariant: dict[int, str] = {}

    def _cost(self, axis: int) -> float:
        """For each element, if this axis were the one in vectors."""
        tiles = [each for each in (self.dst, *self.operands) if isinstance(each, Tile)]
        accesses = sum(1 if tile.strides[axis] in (0, 1) else self.lanes for tile in tiles)
        return (accesses + 2) / min(max(highest(self.dst.shape[axis]), 1), self.lanes)

    def stride(self, tile: Tile | Ramp) -> Dim:
        return 0 if self.lane_axis is None else tile.strides[self.lane_axis]

    @contextmanager
    def over(self, axes: Sequence[int], *, unrolled: bool = False) -> Iterator[None]:
        """Open a plain loop over each of `axes`."""
        with ExitStack() as stack:
            for axis in axes:
                index = self._indices[axis] = Axis(self.printer.fresh_name("i"), self.dst.shape[axis])
                if unrolled:
                    self.printer.line(f'_Pragma("GCC unroll {index.extent}")')
                stack.callback(self._indices.pop, axis)
                stack.enter_context(
                    self.printer.block(
                        f"for (int64_t {index} = 0; {index} < {self.printer.index(index.extent)}; {index}++)"
                    )
                )
            yield

    def sweep(self, write: Callable[[Dim, str | None, int], None], unroll: int = 1, *, hoists: bool = True) -> None:
        """Call `write(first element, count if partial, copy)` for each vector along the lane axis.

        If it `hoists`, operands that stand still along that axis are loaded first.
        """
        printer, lanes, extent = self.printer, self.lanes, self.extent
        self._invariant = {}
        self._invariant = self.inputs(0, None, only_invariant=True) if hoists else {}
        done: Dim = 0
        for copies in sorted({unroll, 1}, reverse=True):
            self.copies = copies
            end = extent // (copies * lanes) * (copies * lanes)
            if end != done:
                index = Axis(printer.fresh_name("l"), extent)
                start, stop = printer.index(done), printer.index(end)
                with printer.block(f"for (int64_t {index} = {start}; {index} < {stop}; {index} += {copies * lanes})"):
                    for copy in range(copies):
                        write(index + copy * lanes, None, copy)
            done = end
        if known_factor(extent, lanes) != lanes:
            with printer.block("" if isinstance(extent, int) else f"if ({printer.condition(extent - done - 1)})"):
                write(done, printer.index(extent - done), 0)

    def inputs(self, first: Dim, count: str | None, *, only_invariant: bool = False) -> dict[int, str]:
        """Load the operands' vectors, and return their names."""
        names = dict(self._invariant)
        for number, operand in enumerate(self.operands):
            if number not in names and not (only_invariant and self.stride(operand) != 0):
                names[number] = self.printer.fresh_name("x")
                held = f"vu{self._bits}" if self._bits else vector_type(operand.dtype)
                self.printer.line(f"const {held} {names[number]} = {self.load(operand, first, count)};")
        return names

    def load(self, tile: Tile | Ramp, first: Dim, count: str | None) -> str:
        stride = self.stride(tile)
        if isinstance(tile, Ramp):
            return f"tf_ramp_{tile.dtype}({self.printer.index(self.offset(tile, first))}, {self.printer.index(stride)})"
        if stride == 0:
            return f"tf_broadcast_{self._format(tile)}({self._address(tile, first)})"
        suffix, arguments = self._access(stride, count)
        return f"tf_load{suffix}_{self._format(tile)}({self._address(tile, first)}{arguments})"

    def store(self, value: str, first: Dim, count: str | None) -> None:
        suffix, arguments = self._access(self.stride(self.dst), count)
        self.printer.line(
            f"tf_store{suffix}_{self._format(self.dst)}({self._address(self.dst, first)}, {value}{arguments});"
        )

    def store_two(self, values: Sequence[str], first: Dim) -> None:
        self.printer.line(f"tf_store_two_{self.dst.dtype}({self._address(self.dst, first)}, {', '.join(values)});")

    def prefetch(self, tile: Tile, first: Dim, *, to_write: bool = False) -> None:
        self.printer.line(f"__builtin_prefetch({self._address(tile, first)}, {'1, 3' if to_write else '0, 2'});")

    def _format(self, tile: Tile) -> str:
        return f"bits{self._bits}" if self._bits else tile.dtype.name

    def _access(self, stride: Dim, count: str | None) -> tuple[str, str]:
        if stride != 1 or count == "1":
            return "_strided", f", {self.printer.index(stride)}, {count or self.lanes}"
        return ("_part", f", {count}") if count else ("", "")

    def offset(self, tile: Tile | Ramp, first: Dim) -> Dim:
        return sum(
            (index * tile.strides[axis] for axis, index in self._indices.items()),
            tile.offset + first * self.stride(tile),
        )

    def _address(self, tile: Tile, first: Dim) -> str:
        return self.printer.address(Tile(tile.buffer, self.offset(tile, first)))
