"""The timeline's model, applied to steps as they were compiled, at the sizes of one call."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import attrs

from tilefoundry.analysis.build import BuiltRegion, region_of
from tilefoundry.analysis.facts import MemoryFacts, ParallelFacts, ThroughputFacts
from tilefoundry.analysis.timeline import Predictor
from tilefoundry.analysis.walk import Kernel, counted
from tilefoundry.fusion.regions import Region, SequentialRegion, Step, written_storages
from tilefoundry.ir.structured.form import transform
from tilefoundry.ir.tir.prim_function import Launch
from tilefoundry.ir.tir.stmts import If, Stmt
from tilefoundry.ir.types.dim import Atom, Axis, Dim, highest, rewrite_dim
from tilefoundry.planning import RegionPlan
from tilefoundry.plugins import current_manager
from tilefoundry.target import Target


def predict_steps(
    steps: Sequence[tuple[Step, Stmt]],
    plans: Mapping[Region, RegionPlan],
    names: Mapping[Region, str],
    target: Target,
    sizes: Mapping[Any, int],
) -> list[float | None]:
    """In nanoseconds, for each step with its host's statements. It is None where a rate is unavailable."""
    projections = current_manager().registry("facts projection")
    if not all(projections.find((type(target), each)) for each in (ThroughputFacts, ParallelFacts, MemoryFacts)):
        return [None] * len(steps)
    call = _Call(plans, names, sizes)
    found = [list(call.kernels(step, list(call.launches(host)))) for step, host in steps]
    predictor = Predictor(target.as_facts, [kernel for own in found for kernel, _ in own])
    times: list[float | None] = []
    for own in found:
        predictor.missing.clear()
        time = sum(kernel.trips * predictor.predict(kernel, built) for kernel, built in own)
        times.append(None if predictor.missing else time)
    return times


@attrs.frozen
class _Call:
    """What compiled steps come to at one call's sizes."""

    plans: Mapping[Region, RegionPlan]
    names: Mapping[Region, str]
    sizes: Mapping[Any, int]

    def at(self, dim: Dim) -> Dim:
        def replace(atom: Atom) -> Dim | None:
            return Axis(atom.name, self.at(atom.extent)) if isinstance(atom, Axis) else self.sizes.get(atom)

        return rewrite_dim(dim, replace)

    def launches(self, stmt: Stmt) -> Iterator[Launch]:
        if isinstance(stmt, If) and isinstance(condition := self.at(stmt.condition), int):
            yield from self.launches(stmt.then if condition >= 0 else stmt.otherwise)
        elif isinstance(stmt, Launch):
            yield stmt
        else:
            yield from (each for child in stmt.children for each in self.launches(child))

    def kernels(self, step: Step, launched: list[Launch], trips: int = 1) -> Iterator[tuple[Kernel, BuiltRegion]]:
        region = step.region
        if isinstance(region, SequentialRegion):
            for inner in region.steps:
                yield from self.kernels(inner, launched, trips * counted(self.at(region.axis.extent)))
        elif own := {each.kernel: each for each in launched if region_of(each) == self.names[region]}:
            plan, heaviest = self.plans[region], max(own.values(), key=lambda each: counted(self.at(each.work)))
            served = (each for each in plan.ranges if highest(self.at(plan.size)) <= each.sizes.highest)
            tasks = max(counted(self.at(heaviest.grid)), 1)
            built = BuiltRegion(next(served, plan.ranges[-1]).chosen, tuple(own), tasks, {})
            sized = transform(step, on_dim=self.at)
            yield Kernel(0, self.names[region], sized, trips, (), (), (), written_storages(step)), built
