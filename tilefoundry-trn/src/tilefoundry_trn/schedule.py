"""The pipeline of one core: its instructions, and each family's plans as loops over its engines."""

from __future__ import annotations

import functools
import itertools
from collections import Counter
from collections.abc import Sequence

from tilefoundry.fusion.regions import AttentionRegion, ContractionRegion, Region
from tilefoundry.ir.tir.stmts import Allocate
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import highest
from tilefoundry.ir.types.storage import StorageKind
from tilefoundry.ir.visitor import walk_stmts
from tilefoundry.planning import GemmPlanConstraint, proposals
from tilefoundry.schedule import AtomFact
from tilefoundry.schedule.pipeline import Loop, Option, PipelineFacts, Ring, Store, Task
from tilefoundry.target import Target
from tilefoundry_trn.engines.core import SLOTS
from tilefoundry_trn.facts import CoreFacts, cycle_ns
from tilefoundry_trn.kernels.blocks import SUMS
from tilefoundry_trn.kernels.family import CoreFamily, Trial, capacities, shallowest
from tilefoundry_trn.kernels.operands import operand_dtype, product_dtype
from tilefoundry_trn.kernels.profile import LOAD, STORE, SteadyLoop
from tilefoundry_trn.spec import ENGINES
from tilefoundry_trn.target import TrnTarget

_MOST_PLANS = 4  # that fit; a family lists its plans from the fastest down
_MOST_SLOTS = 4  # of a ring


def pipeline_facts(target: TrnTarget) -> PipelineFacts:
    atoms = _atoms(target.as_facts(CoreFacts))
    return PipelineFacts(len(ENGINES) + 1, cycle_ns(target), tuple(atoms.values()), _options)


def _atoms(facts: CoreFacts) -> dict[DType, AtomFact]:
    shape = facts.matmul_rows, facts.matmul_columns, facts.matmul_depth
    factors = {DType.bf16: 1, DType.f16: 1, DType.f32: 1 if facts.tf32 else facts.f32_matmul_factor}
    return {
        dtype: AtomFact("trn.tile.matmul", "tensor", dtype, shape, shape[1] * factor)
        for dtype, factor in factors.items()
    }


@functools.lru_cache(maxsize=256)
def _options(region: Region, target: Target, constraint: GemmPlanConstraint | None) -> tuple[Option, ...]:
    facts, first = target.as_facts(CoreFacts), proposals(region, target)[0]
    if not isinstance(family := first.family, CoreFamily):
        return (Option.whole(first, "core"),)
    pinned = list(family.pinned(region, facts, constraint)) if constraint and constraint.pinned else []
    plans = dict.fromkeys(map(shallowest, pinned or [first.plan, *family.plans(region, facts)]))
    trials = (family.trial(region, plan, target) for plan in plans)
    fitting = list(itertools.islice((trial for trial in trials if trial.fits), _MOST_PLANS))
    return tuple(_option(region, trial) for trial in fitting or [family.trial(region, shallowest(first.plan), target)])


def _option(region: Region, trial: Trial) -> Option:
    steady, kernel, geometry = trial.profile.loop, trial.kernels[-1], getattr(trial.plan, "geometry", None)
    taken = {storage: highest(kernel.arenas.get(storage, 0)) for storage in capacities(trial.facts)}
    if steady is None:
        loop = Loop((Task("kernel", "core", trial.profile.cycles),), (), _stores(trial, taken))
    else:
        tasks, rings = _tasks(steady), []
        for (name, storage), size in _ring_bytes(trial).items():
            writer, reader = _users(name, tasks)
            if writer in steady.trip and steady.trips > 1:
                depths = range(SLOTS, max(min(_MOST_SLOTS, steady.trips), SLOTS) + 1)
                rings.append(Ring(name, storage.name, size // SLOTS, depths, writer, (reader,)))
                taken[storage] -= size
        runs = max(round(steady.runs), 1)
        loop = Loop(tasks, tuple(rings), _stores(trial, taken), steady.trips, runs, round(trial.profile.rest))
    return Option(trial.candidate, loop, _atom(region, trial), geometry)


def _users(ring: str, tasks: Sequence[Task]) -> tuple[str, str]:
    """The task that fills a slot of the ring, and the one that frees it."""
    if ring == SUMS:
        return "tensor", tasks[-2 if tasks[-1].name == STORE else -1].name
    # In program order a load follows the store of an earlier trip, so a slot is as good as held until then.
    return tasks[0].name, tasks[-1].name


def _stores(trial: Trial, taken: dict[StorageKind, int]) -> tuple[Store, ...]:
    return tuple(Store(storage.name, room, taken[storage]) for storage, room in capacities(trial.facts).items())


def _tasks(steady: SteadyLoop) -> tuple[Task, ...]:
    """Each engine's work in a trip is one task, and they follow each other from the load to the store."""
    order = sorted(
        (name for name, cycles in steady.trip.items() if cycles), key=lambda name: (name == STORE) - (name == LOAD)
    )
    return tuple(
        Task(name, "dma" if name in (LOAD, STORE) else name, steady.trip[name], tuple(order[number - 1 : number]))
        for number, name in enumerate(order)
    )


def _ring_bytes(trial: Trial) -> Counter[tuple[str, StorageKind]]:
    """A ring's buffers have its name."""
    found: Counter[tuple[str, StorageKind]] = Counter()
    for stmt in walk_stmts(trial.kernels[-1].body):
        if isinstance(stmt, Allocate) and (name := stmt.buffer.name.rstrip("0123456789")) in trial.plan.depths:
            found[name, stmt.buffer.storage] += highest(stmt.requirements.padded_bytes)
    return found


def _atom(region: Region, trial: Trial) -> AtomFact | None:
    if isinstance(region, AttentionRegion):
        return _atoms(trial.facts)[operand_dtype([region.query, region.key])]
    if isinstance(region, ContractionRegion) and region.accumulator.is_float:
        return _atoms(trial.facts)[product_dtype(region)]
    return None
