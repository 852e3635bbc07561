"""Writing out a warp's tensor-core sums, which lie two to a row in each lane, as whole sectors."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import attrs

from tilefoundry.ir.structured import Scalar
from tilefoundry.ir.structured.access import substituted
from tilefoundry.ir.structured.scalar import Load, with_inputs, work_of
from tilefoundry.ir.tir.memory import Buffer
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import Axis, Dim
from tilefoundry_cuda.facts import WARP
from tilefoundry_cuda.kernels.cta import Cta, run_of
from tilefoundry_cuda.kernels.vectors import assign_vector, width_along
from tilefoundry_cuda.tile import STORE, SYNC
from tilefoundry_cuda.tile.contracts import factor_of
from tilefoundry_cuda.tile.mma import MMA_M, MMA_N

_ROWS, _WIDEST = 8, 32  # of the strip that a warp turns over at a time
_PADDING = 8  # so that the pairs of four rows fall in different banks
_VECTOR = 4
_MOST_UNROLLED_WORK = 4  # additions; a longer epilogue is written once, in a loop


@attrs.frozen
class Output:
    """`target = epilogue` over `rows` and `columns`. `Input(n)` in it is the n-th sum."""

    target: Load
    epilogue: Scalar
    rows: Axis
    columns: Axis

    def assign(self, cta: Cta, row: Dim, column: Dim, lane: Axis, sums: Sequence[Scalar]) -> None:
        """The elements from (row, column) on that exist."""
        point = {self.rows: row, self.columns: column + lane}
        target, epilogue = substituted((self.target, self.epilogue), point)
        with cta.builder.when(self.rows.extent - 1 - row):
            where = self.columns.extent - 1 - column - lane
            assign_vector(cta.builder, target, with_inputs(epilogue, sums), lane, where=where)


def staging_bytes(warps: int, factors: int) -> int:
    return warps * factors * _ROWS * (_WIDEST + _PADDING) * DType.f32.bytes


class FragmentWriter:
    """Each of a CTA's first `warps` has `factors` sums of `height` by `width`, as [factor][16 rows][8 columns][4]."""

    def __init__(self, cta: Cta, warps: int, factors: int) -> None:
        self.cta, self.warps, self._room = cta, warps, factors * _ROWS * (_WIDEST + _PADDING)
        self._staging = cta.shared("staging", DType.f32, warps * self._room)

    def write(self, sums: Buffer, factors: int, height: int, width: int, output: Output, row: Dim, column: Dim) -> None:
        """`row` and `column` are those of the warp's first sum."""
        cta, builder, span = self.cta, self.cta.builder, factor_of(width, _WIDEST)
        pitch, counts = span + _PADDING, [height // _ROWS, width // span]
        start = cta.named("warp", cta.warp, self.warps) * self._room
        is_light = (
            work_of(output.epilogue) <= _MOST_UNROLLED_WORK and factor_of(output.columns.extent, _VECTOR) == _VECTOR
        )
        is_light &= width_along(output.target, output.columns, _VECTOR) > 1
        with builder.loop("strip", counts[0] * counts[1]) as strip:
            builder.emit(SYNC(scope="warp"))
            with (
                self._chosen(strip, counts[0] * counts[1], is_light) as own,
                builder.loop("factor", factors) as factor,
                builder.loop("tile", span // MMA_N) as tile,
            ):
                half, across = own // counts[1], own % counts[1] * (span // MMA_N) + tile
                pair = (((factor * (height // MMA_M) + half // 2) * (width // MMA_N) + across) * 2 + half % 2) * 2
                place = start + (factor * _ROWS + cta.lane // 4) * pitch + tile * MMA_N + cta.lane % 4 * 2
                builder.emit(STORE(run_of(self._staging, place, 2), run_of(sums, pair, 2)))
            builder.emit(SYNC(scope="warp"))
            step, lane = WARP * _VECTOR // span, Axis("element", _VECTOR)
            top, left = cta.split("strip", strip, counts)
            first, run = cta.split("place", cta.lane, [step, span // _VECTOR])
            with builder.loop("part", _ROWS // step) as part:
                place = start + (part * step + first) * pitch + run * _VECTOR + lane
                staged = [self._staging[place + number * _ROWS * pitch] for number in range(factors)]
                output.assign(
                    cta, row + top * _ROWS + part * step + first, column + left * span + run * _VECTOR, lane, staged
                )

    @contextmanager
    def _chosen(self, strip: Dim, count: int, is_unrolled: bool) -> Iterator[Dim]:
        """The strip's number, in a form that can pick registers: its loop is unrolled, or it is matched by cases."""
        if is_unrolled or count == 1:
            yield strip
            return
        with self.cta.builder.loop("case", count) as case, self.cta.equal(case, strip):
            yield case
