"""Runs the stages of a row: with a row to each partition, or with each row spread over all of them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import TypeAlias, TypeVar

import attrs

from tilefoundry.fusion.axes import flatten_axes
from tilefoundry.fusion.regions import Stage
from tilefoundry.ir.structured import Combiner, looks_up
from tilefoundry.ir.structured.access import loads_in, rewrite_loads, substituted
from tilefoundry.ir.structured.form import indices_of
from tilefoundry.ir.structured.scalar import Guard, Load, nodes_of, replaced
from tilefoundry.ir.tir.memory import Buffer
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import Axis, Dim, bounds_of, highest
from tilefoundry.planning import OperatorPlan, ring_depth
from tilefoundry.planning.tiling import Window, Windows, strided, whole
from tilefoundry.utils.graph import unique
from tilefoundry_trn import tile as instructions
from tilefoundry_trn.engines import joining
from tilefoundry_trn.engines.core import Core, Resident
from tilefoundry_trn.engines.frame import Frame
from tilefoundry_trn.kernels.map import Assignment, write_map
from tilefoundry_trn.kernels.regularity import involved
from tilefoundry_trn.kernels.streaming import LOADED, free_blocks, is_always_empty, plain_loads, streamed

_T = TypeVar("_T")
_MOST_SPREAD_ROWS = 32
_SPREAD_COLUMNS = 2048  # for each row; spreading a row costs about as many cycles in DMAs


@attrs.frozen
class StagePlan(OperatorPlan):
    """Stages compute so many `columns` at a time. Inputs and locals of up to `resident` columns stay in SBUF.

    If it `spreads`, the rows are few and long, and each takes all the partitions in turn.
    """

    columns: int
    resident: int
    spreads: bool = False
    slots: int = ring_depth(LOADED, 3)


@attrs.frozen
class Repeat:
    axis: Axis
    stages: tuple[Stage, ...]


Step: TypeAlias = Stage | Repeat


def spreads_well(rows: Sequence[Axis], length: int) -> bool:
    count = math.prod(highest(axis.extent) for axis in rows)
    return count <= _MOST_SPREAD_ROWS and length >= (count + 1) * _SPREAD_COLUMNS


def write_rows(
    core: Core, rows: Sequence[Axis], steps: tuple[Step, ...], locals_: Mapping[Buffer, Dim], plan: StagePlan
) -> None:
    if is_always_empty(rows):
        return
    if plan.spreads:
        homes = {buffer: _in_hbm(core, buffer, size, rows) for buffer, size in locals_.items()}
        _run_spread(core, rows, _moved(steps, homes), plan.columns)
        return
    blocks, steps = row_blocks(core, rows, steps)
    homes = {
        buffer: core.on_chip("local", buffer.dtype, highest(size))[0]
        if highest(size) <= plan.resident and _is_strided(buffer, steps, blocks)
        else _in_hbm(core, buffer, size, list(blocks))
        for buffer, size in locals_.items()
    }
    kept = {home.source for home in homes.values()}
    steps = _moved(steps, homes)
    stages = [step for step in steps if isinstance(step, Stage)]
    written = kept | {stage.target.source for stage in stages}
    inputs = [load for load in plain_loads([stage.body for stage in stages], ()) if load.source not in written]
    inner = unique(axis for stage in stages for axis in stage.axes)
    with streamed(core, blocks, inputs, inner, plan.resident) as (windows, loaded):
        own = [
            attrs.evolve(step, body=replaced(step.body, loaded)) if isinstance(step, Stage) else step for step in steps
        ]
        _run(core, windows, own, plan.columns)


def row_blocks(core: Core, rows: Sequence[Axis], record: _T) -> tuple[dict[Axis, int], _T]:
    """The longest axis lies across the partitions; or all of them do, flattened, if it would leave half idle."""
    longest = max(rows, key=lambda axis: highest(axis.extent), default=None)
    if longest is None or (len(rows) > 1 and highest(longest.extent) < core.facts.partitions // 2):
        longest, record = flatten_axes(rows, record, core.builder.fresh_name("row"))
        rows = [longest]
    return {longest: core.facts.partitions} | {axis: 1 for axis in rows if axis is not longest}, record


def _in_hbm(core: Core, buffer: Buffer, size: Dim, rows: Sequence[Axis]) -> Load:
    """The first element of a row's own copy of a local."""
    column = Axis("column", size)
    return substituted(core.in_hbm("spilled", buffer.dtype, [*rows, column]), {column: 0})


def _moved(steps: tuple[Step, ...], homes: Mapping[Buffer, Load]) -> tuple[Step, ...]:
    def move(load: Load) -> Load:
        home = homes.get(load.source)
        return load if home is None else Load(home.source, (home.offset + load.offset,))

    return rewrite_loads(steps, move)


def _is_strided(buffer: Buffer, steps: Sequence[Step], rows: Mapping[Axis, int]) -> bool:
    """Whether engines can read a local where it lies in SBUF: every partition alike, and never out of its range."""
    for stage in (each for step in steps for each in (step.stages if isinstance(step, Repeat) else [step])):
        guards = [node for node in nodes_of(stage.body) if isinstance(node, Guard)]
        if any(load.source is buffer for load in loads_in(tuple(guards))):
            return False
        for load in (each for each in loads_in(stage) if each.source is buffer):
            if looks_up(load.offset) or not strided(load.offset, stage.axes) or involved(load.offset, rows):
                return False
    return True


def _run(core: Core, rows: Windows, steps: Sequence[Step], columns: int) -> None:
    pending = list(steps)
    while pending:
        step = pending.pop(0)
        if isinstance(step, Repeat):
            with core.builder.loop("round", step.axis.extent) as index:
                _run(core, rows, substituted(step.stages, {step.axis: index}), columns)
        elif step.combiner is not None:
            is_whole = _is_one_tile(step.axes, columns)
            if not is_whole:
                Frame(core, rows).write(step.target, joining.identity(step.combiner, step.target.dtype))
            with _frames(core, rows, step.axes, columns) as frame:
                frame.reduce(step.target, step.body, step.combiner, onto=not is_whole)
        else:
            sums = pending and _sums(pending[0], step) and _is_one_tile(step.axes, columns)
            with _frames(core, rows, step.axes, columns) as frame:
                frame.assign(step.target, step.body, total=pending.pop(0).target if sums else None)  # type: ignore[union-attr]


def _sums(later: Step, stage: Stage) -> bool:
    """Whether `later` only adds up what `stage` keeps on the chip, which an activation does for free."""
    if not isinstance(later, Stage) or later.combiner is not Combiner.SUM:
        return False
    if (later.axes, later.body) != (stage.axes, stage.target):
        return False
    is_kept = isinstance(stage.target.source, Resident) and isinstance(later.target.source, Resident)
    return (
        is_kept
        and stage.target.dtype is later.target.dtype is DType.f32
        and len(involved(stage.target.offset, stage.axes)) == len(stage.axes)
    )


def _is_one_tile(axes: Sequence[Axis], columns: int) -> bool:
    return all(
        bounds_of(axis.extent)[0] > 0 and highest(axis.extent) <= size
        for axis, size in free_blocks(axes, columns).items()
    )


@contextmanager
def _frames(core: Core, rows: Windows, axes: Sequence[Axis], columns: int) -> Iterator[Frame]:
    with ExitStack() as stack:
        windows = {
            axis: stack.enter_context(core.builder.blocks("part", Window(0, axis.extent), size))
            for axis, size in free_blocks(axes, columns).items()
        }
        yield Frame(core, {**rows, **windows})


def _run_spread(core: Core, rows: Sequence[Axis], steps: Sequence[Step], columns: int) -> None:
    for step in steps:
        if isinstance(step, Repeat):
            with core.builder.loop("round", step.axis.extent) as index:
                _run_spread(core, rows, substituted(step.stages, {step.axis: index}), columns)
        elif step.combiner is None:
            write_map(core, [*rows, *step.axes], Assignment(step.target, step.body), columns)
        else:
            with core.points("row", rows) as point:
                _reduce_across(core, substituted(step, point), columns)


def _reduce_across(core: Core, stage: Stage, columns: int) -> None:
    """Each partition reduces a stretch of the longest axis, and then their results are joined."""
    combiner, dtype, name = stage.combiner, stage.target.dtype, core.builder.fresh_name
    assert combiner is not None
    longest = max(stage.axes, key=lambda axis: highest(axis.extent), default=None)
    alone = {Axis(name("only"), 1): Window(0, 1)}
    if longest is None or not isinstance(longest.extent, int) or longest.extent < core.facts.partitions:
        _run(core, alone, [stage], columns)
        return
    every, (stretch, rest) = Axis(name("part"), core.facts.partitions), divmod(longest.extent, core.facts.partitions)
    partial = core.on_chip("partial", dtype)
    Frame(core, whole([every])).write(partial[0], joining.identity(combiner, dtype))
    for start, count, size in ((0, core.facts.partitions, stretch), (longest.extent - rest, rest, 1)):
        part, within = Axis(name("part"), count), Axis(name("within"), size)
        body = substituted(stage.body, {longest: start + part * size + indices_of([within])[0]})
        blocks = {part: count} | free_blocks([within if axis is longest else axis for axis in stage.axes], columns)
        if count:
            with streamed(core, blocks, [body]) as (windows, loaded):
                Frame(core, windows).reduce(partial[0], replaced(body, loaded), combiner, onto=True)
    if dtype is DType.f32 and combiner in (Combiner.SUM, Combiner.MAX):
        joined = core.on_chip("joined", dtype)
        core.emit(
            instructions.PARTITION_REDUCE, joined.tile(1), partial.tile(every.extent), op=joining.OPERATORS[combiner]
        )
        Frame(core, alone).assign(stage.target, joined[0])
    else:
        turned = core.in_hbm("partials", dtype, [every])
        Frame(core, whole([every])).assign(turned, partial[0])
        _run(core, alone, [Stage((every,), stage.target, turned, combiner)], core.facts.partitions)
