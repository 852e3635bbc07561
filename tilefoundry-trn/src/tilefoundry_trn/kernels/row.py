"""Reductions with the maps around them, running totals, and rankings."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import attrs

from tilefoundry.fusion.regions import RegionKind, RowRegion, ScanRegion, Stage, TopKRegion
from tilefoundry.ir.structured import Combiner, Scalar, apply, convert, literal, position, select, unguarded
from tilefoundry.ir.structured.access import loads_in
from tilefoundry.ir.structured.form import indices_of
from tilefoundry.ir.structured.scalar import Guard, Load, replaced
from tilefoundry.ir.tir.memory import Buffer
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import Axis, Dim, highest
from tilefoundry.ir.types.storage import StorageKind
from tilefoundry.planning.tiling import Window
from tilefoundry_trn.engines import joining
from tilefoundry_trn.engines.core import Core
from tilefoundry_trn.engines.frame import Frame
from tilefoundry_trn.facts import CoreFacts
from tilefoundry_trn.kernels.family import TILE_COLUMNS, CoreFamily, StreamPlan
from tilefoundry_trn.kernels.map import stored
from tilefoundry_trn.kernels.regularity import stays_irregular
from tilefoundry_trn.kernels.stages import Repeat, StagePlan, row_blocks, spreads_well, write_rows
from tilefoundry_trn.kernels.streaming import is_always_empty, streamed

_WIDEST_RESIDENT = 16384  # columns; an engine's strides reach twice that


def _stage_plans(rows: Sequence[Axis], length: int) -> Iterator[StagePlan]:
    """A whole row at once if it fits, then in tiles while it stays in SBUF, and then by way of HBM."""
    if spreads_well(rows, length):
        yield from (StagePlan(columns, 0, spreads=True) for columns in TILE_COLUMNS)
    if TILE_COLUMNS[0] < length <= _WIDEST_RESIDENT:
        yield from (StagePlan(columns, length) for columns in (length, *TILE_COLUMNS[:2]))
    yield from (StagePlan(columns, columns) for columns in TILE_COLUMNS)


def _with_plain_operands(
    core: Core, rows: Sequence[Axis], axes: Sequence[Axis], body: Scalar, operands: Sequence[Buffer], columns: int
) -> Scalar:
    """Operands that are irregular along the free `axes` are first gathered into HBM, where a map has a free hand."""
    reads = (node for node in unguarded(body) if isinstance(node, Load | Guard))
    own = (node for node in reads if all(load.source in operands for load in loads_in(node)))
    copies = {
        node: stored(core, [*rows, *axes], node, node.dtype if isinstance(node, Load) else node.dtype.compute, columns)
        for node in own
        if stays_irregular(node, axes)
    }
    return replaced(body, copies)


class RowFamily(CoreFamily):
    kind = RegionKind.ROW

    def plans(self, region: RowRegion, facts: CoreFacts) -> Iterator[StagePlan]:
        lengths = (math.prod(highest(axis.extent) for axis in stage.axes) for stage in region.stages)
        return _stage_plans(region.rows, max(lengths))

    def write(self, core: Core, region: RowRegion, plan: StagePlan) -> None:
        written = {stage.target.source for stage in region.stages}
        inputs = [each for each in region.operands if each not in written]
        stages = tuple(
            attrs.evolve(each, body=_with_plain_operands(core, region.rows, each.axes, each.body, inputs, plan.columns))
            for each in region.stages
        )
        write_rows(core, region.rows, stages, dict(region.locals), plan)


class ScanFamily(CoreFamily):
    kind = RegionKind.SCAN

    def write(self, core: Core, region: ScanRegion, plan: StreamPlan) -> None:
        along, dtype = region.along, region.target.dtype.compute
        if is_always_empty((*region.rows, along)):
            return
        body = _with_plain_operands(core, region.rows, [along], region.body, region.operands, plan.columns)
        blocks, (target, body) = row_blocks(core, region.rows, (region.target, body))
        with streamed(core, blocks, [body], [along], plan.columns) as (rows, loaded):
            carry = core.on_chip("carry", dtype if dtype.is_float else DType.i32)[0]
            Frame(core, rows).write(carry, joining.identity(region.combiner, dtype))
            with core.builder.blocks("part", Window(0, along.extent), plan.columns) as part:
                frame = Frame(core, {**rows, along: part})
                value = frame.term(replaced(body, loaded))
                frame.write(target, joining.running(frame.evaluation, value, frame.tile(carry), region.combiner, dtype))


class TopKFamily(CoreFamily):
    """Each round finds the best candidate that is left.

    One f32 cannot rank NaN, tell a taken candidate from -inf, or hold every i32. So a key has a major and a minor part.
    """

    kind = RegionKind.TOP_K

    def plans(self, region: TopKRegion, facts: CoreFacts) -> Iterator[StagePlan]:
        return _stage_plans(region.rows, highest(region.candidates.extent))

    def write(self, core: Core, region: TopKRegion, plan: StagePlan) -> None:
        candidates, places = region.candidates, region.places
        if highest(places.extent) <= 0:
            return
        sizes: dict[Buffer, Dim] = {}

        def local(name: str, dtype: DType, *axes: Axis) -> Load:
            buffer = Buffer(name, dtype, StorageKind.RMEM)
            sizes[buffer] = axes[0].extent if axes else 1
            return buffer[sum(indices_of(axes))]

        major, minor = local("major", DType.f32, candidates), local("minor", DType.f32, candidates)
        top, best, winner = local("top", DType.f32), local("best", DType.f32), local("winner", DType.i32)
        body = _with_plain_operands(core, region.rows, [candidates], region.body, region.operands, plan.columns)
        own, taken = position(indices_of([candidates])[0], DType.i32), literal(-math.inf, DType.f32)
        leads = apply("cmp_eq", major, top)
        wins = apply("logical_and", leads, apply("cmp_eq", minor, best))
        a_round = (
            Stage((candidates,), top, major, Combiner.MAX),
            Stage((candidates,), best, select(leads, minor, taken), Combiner.MAX),
            Stage((candidates,), winner, select(wins, own, position(candidates.extent, DType.i32)), Combiner.MIN),
            Stage((candidates,), major, select(apply("cmp_eq", own, winner), taken, major)),
            Stage((), region.target, convert(winner, DType.i64)),
        )
        keys = (
            Stage((candidates,), part, key)
            for part, key in zip((major, minor), _key(body, region.largest), strict=True)
        )
        write_rows(core, region.rows, (*keys, Repeat(places, a_round)), sizes, plan)


def _key(x: Scalar, largest: bool) -> tuple[Scalar, Scalar]:
    """Two floats, the first finite, by which the best candidate is the greatest."""
    if x.dtype.is_float:
        is_nan = apply("isnan", x)
        parts = convert(is_nan, DType.f32), select(is_nan, literal(0, DType.f32), convert(x, DType.f32))
    else:
        x = convert(x, DType.i32)
        rough = convert(x, DType.f32)
        parts = rough, convert(x - convert(rough, DType.i32), DType.f32)
    return parts if largest else (-parts[0], -parts[1])
