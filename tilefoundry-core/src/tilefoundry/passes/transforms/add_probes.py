"""For a profile: each step again, as a function of its own. It shares the kernels of the unchanged entry."""

from __future__ import annotations

import attrs

from tilefoundry.fusion.regions import FusedFunction, Role, Step, Storage, walk_steps, written_storages
from tilefoundry.passes.pass_base import Pass, PassContext
from tilefoundry.passes.products import PlannedFunction
from tilefoundry.passes.transforms.plan_regions import show_plans
from tilefoundry.utils.graph import unique


def add_probes(planned: PlannedFunction, context: PassContext) -> PlannedFunction:
    probes = tuple(tuple(_probe(entry, step) for step in entry.steps) for entry in planned.entries)
    return attrs.evolve(planned, probes=probes)


def _probe(entry: FusedFunction, step: Step) -> FusedFunction:
    """It is passed all that it reads or writes, temporaries too."""
    used = unique(slot.storage for each in walk_steps((step,)) for slot in each.slots)
    passed = tuple(each for each in used if not each.is_constant)
    shapes = tuple((each.size,) for each in passed)
    return FusedFunction(entry.name, passed, (), _preparation_of(used, entry.preparation), (step,), {}, shapes)


def _preparation_of(storages: tuple[Storage, ...], preparation: tuple[Step, ...]) -> tuple[Step, ...]:
    wanted, steps = {each for each in storages if each.role is Role.PREPARED}, []
    for step in reversed(preparation):
        if not wanted.isdisjoint(written_storages(step)):
            wanted.update(slot.storage for slot in step.slots)
            steps.append(step)
    return tuple(reversed(steps))


ADD_PROBES = Pass("add_probes", add_probes, show_plans)
