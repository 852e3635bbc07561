"""Online softmax on a warp's tensor-core fragments. A quad of lanes shares two rows of every 16."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import attrs

from tilefoundry.fusion.regions import AttentionRegion
from tilefoundry.ir.structured import BinaryKind, Combiner, Scalar, apply, literal
from tilefoundry.ir.structured.access import substituted
from tilefoundry.ir.structured.kinds import SpecialKind
from tilefoundry.ir.structured.scalar import Input, Load, position, select, with_inputs
from tilefoundry.ir.tir.memory import Buffer
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import Axis, Dim, maximum, minimum, substitute
from tilefoundry.planning.general.attention import safe_mass, scale_of, shift_of
from tilefoundry.planning.tiling import whole
from tilefoundry_cuda.facts import WARP
from tilefoundry_cuda.kernels.cta import Cta
from tilefoundry_cuda.kernels.fragments import FragmentWriter, Output
from tilefoundry_cuda.kernels.vectors import assign_vector
from tilefoundry_cuda.tile.mma import MMA_M, MMA_N

QUAD = 4  # the lanes that share a row


@attrs.frozen
class Partials:
    """Where one `part` of the keys leaves a row's weighted sums, its highest score and the sum of its weights."""

    part: Axis
    sums: Load
    peak: Load
    mass: Load


@attrs.frozen
class Block:
    """One CTA's work: its `batch`, from a `row` on, over `trips` blocks of keys from the `first` of `count`."""

    region: AttentionRegion
    rows: Axis
    batch: dict[Axis, Dim]
    row: Dim
    first: Dim
    trips: Dim
    count: Dim
    partials: Partials | None


def weight_of(region: AttentionRegion, score: Scalar, shift: Scalar) -> Scalar:
    """A score that is only scaled is kept unscaled. Subtracting first keeps the largest weight at exactly 1."""
    scale = scale_of(region.score)
    return apply(SpecialKind.DECAY, (score - shift) * (1.0 if scale is None else scale))


class OnlineSoftmax:
    """For `height` rows from `row` on. `scores` and `sums` are laid out as [16 rows][8 columns][4]."""

    def __init__(self, cta: Cta, block: Block, row: Dim, height: int, keys: int, width: int) -> None:
        self.cta, self.builder, self.block, self.region = cta, cta.builder, block, block.region
        self.row, self.height, self.keys, self.width = row, height, keys, width
        self.down, self.half, self.pair = Axis("down", height // MMA_M), Axis("half", 2), Axis("element", 2)
        self.count = 2 * height // MMA_M
        self.scores = cta.registers("scores", DType.f32, height * keys // WARP)
        self.sums = cta.registers("sums", DType.f32, height * width // WARP, 0)
        self.peak, self.mass = (self._per_row(*each) for each in (("peak", -math.inf), ("mass", 0)))

    def soften(self, key: Dim) -> Load:
        """Turn the scores of the keys from `key` on into weights. The sums so far must be scaled by what it gives."""
        builder, rows = self.builder, whole([self.down, self.half])
        across, score = self._elements(self.scores, self.keys)
        every = rows | whole([across, self.pair])
        if scale_of(self.region.score) is None:
            self._transform(key)
        self._hide(key)
        new_peak, shift, decay = (self._per_row(name) for name in ("new_peak", "shift", "decay"))
        builder.assign(new_peak, self.peak, rows)
        builder.assign(new_peak, score, every, combiner=Combiner.MAX)
        self.cta.all_reduce(new_peak.source, self.count, Combiner.MAX, QUAD)
        builder.assign(shift, shift_of(new_peak), rows)
        builder.assign(decay, weight_of(self.region, self.peak, shift), rows)
        builder.assign(self.peak, new_peak, rows)
        builder.assign(score, weight_of(self.region, score, shift), every)
        builder.assign(self.mass, self.mass * decay, rows)
        builder.assign(self.mass, score, every, combiner=Combiner.SUM)  # the lanes' shares are added only at the end
        return decay

    def scale(self, factor: Load) -> None:
        across, element = self._elements(self.sums, self.width)
        self.builder.assign(element, element * factor, whole([self.down, self.half, across, self.pair]))

    def finish(self, warps: int) -> None:
        """Write the rows out. So many of the CTA's first warps have rows."""
        cta, region, partials = self.cta, self.region, self.block.partials
        cta.all_reduce(self.mass.source, self.count, Combiner.SUM, QUAD)
        if partials:
            output = Output(partials.sums, Input(0, DType.f32), self.block.rows, region.width)
            with self.builder.when(-(cta.lane % QUAD)), self._each_row() as point, self._if_real(point):
                for pair in ((partials.peak, self.peak), (partials.mass, self.mass)):
                    self.builder.assign(*substituted(pair, point), {})
        else:
            output = Output(region.target, region.epilogue, self.block.rows, region.width)
            self.builder.assign(self.mass, 1 / safe_mass(region, self.mass), whole([self.down, self.half]))
            self.scale(self.mass)
        FragmentWriter(cta, warps, 1).write(self.sums, 1, self.height, self.width, output, self.row, 0)

    def _per_row(self, hint: str, value: float | None = None) -> Load:
        return self.cta.registers(hint, DType.f32, self.count, value)[self.down * 2 + self.half]

    def _elements(self, buffer: Buffer, columns: int) -> tuple[Axis, Load]:
        across = Axis("across", columns // MMA_N)
        return across, buffer[((self.down * across.extent + across) * 2 + self.half) * 2 + self.pair]

    @contextmanager
    def _each_row(self) -> Iterator[dict[Axis, Dim]]:
        with self.builder.loop("down", self.down.extent) as down, self.builder.loop("half", 2) as half:
            row = self.builder.let("row", self.row + down * MMA_M + half * 8 + self.cta.lane // QUAD)
            yield {self.down: down, self.half: half, self.block.rows: row}

    def _if_real(self, point: dict[Axis, Dim]) -> AbstractContextManager[None]:
        return self.builder.when(self.block.rows.extent - 1 - point[self.block.rows])

    def _transform(self, key: Dim) -> None:
        """Whatever stands between the product and the softmax, such as a mask."""
        region, (across, score) = self.region, self._elements(self.scores, self.keys)
        with self._each_row() as point, self.builder.loop("across", across.extent) as index:
            own = key + index * MMA_N + self.cta.lane % QUAD * 2 + self.pair
            target, body = substituted(
                (score, with_inputs(region.score, [score])), point | {across: index, region.keys: own}
            )
            with self._if_real(point):
                assign_vector(self.builder, target, body, self.pair, where=region.keys.extent - 1 - own)

    def _hide(self, key: Dim) -> None:
        """In a block that crosses the last key or the diagonal, what lies beyond gets -inf."""
        region, (across, score) = self.region, self._elements(self.scores, self.keys)
        last = region.keys.extent - 1
        if region.visible is not None:
            last = minimum(last, substitute(region.visible, {region.keys: 0}))
        hidden = key + self.keys - 2 - substitute(last, {self.block.rows: self.row})
        with self.builder.when(hidden), self._each_row() as point:
            room = minimum(substitute(last, point) - key - self.cta.lane % QUAD * 2, self.keys)
            room = self.builder.let("room", maximum(room, -1), (-1, self.keys))
            is_seen = apply(
                BinaryKind.CMP_GE, position(room - across * MMA_N - self.pair, DType.i32), literal(0, DType.i32)
            )
            own = substituted(score, point)
            self.builder.assign(own, select(is_seen, own, literal(-math.inf, DType.f32)), whole([across, self.pair]))
