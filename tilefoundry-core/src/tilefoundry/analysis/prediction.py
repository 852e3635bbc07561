"""The timeline's model, applied to steps as they were compiled, at the sizes of one call."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tilefoundry.analysis.build import BuiltRegion
from tilefoundry.analysis.facts import MemoryFacts, ParallelFacts, ThroughputFacts
from tilefoundry.analysis.timeline import Predictor
from tilefoundry.analysis.walk import Kernel, counted
from tilefoundry.fusion.regions import Region, SequentialRegion, Step, written_operands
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

    def at(dim: Dim) -> Dim:
        return rewrite_dim(dim, replace)

    def replace(atom: Atom) -> Dim | None:
        return Axis(atom.name, at(atom.extent)) if isinstance(atom, Axis) else sizes.get(atom)

    def launches(stmt: Stmt) -> Iterator[Launch]:
        if isinstance(stmt, If) and isinstance(condition := at(stmt.condition), int):
            yield from launches(stmt.then if condition >= 0 else stmt.otherwise)
        elif isinstance(stmt, Launch):
            yield stmt
        else:
            yield from (each for child in stmt.children for each in launches(child))

    def kernels(step: Step, launched: list[Launch], trips: int) -> Iterator[tuple[Kernel, BuiltRegion]]:
        if isinstance(step.region, SequentialRegion):
            for inner in step.region.steps:
                yield from kernels(inner, launched, trips * counted(at(step.region.axis.extent)))
        elif own := {each.kernel: each for each in launched if each.kernel.rpartition("_")[0] == names[step.region]}:
            plan, heaviest = plans[step.region], max(own.values(), key=lambda each: counted(at(each.work)))
            served = (each for each in plan.ranges if highest(at(plan.size)) <= each.sizes.highest)
            built = BuiltRegion(
                next(served, plan.ranges[-1]).chosen, tuple(own), max(counted(at(heaviest.grid)), 1), {}
            )
            written = frozenset(step.slots[number].storage for number in written_operands(step.region))
            yield Kernel(0, names[step.region], transform(step, on_dim=at), trips, (), (), (), written), built

    found = [list(kernels(step, list(launches(host)), 1)) for step, host in steps]
    predictor = Predictor(target.as_facts, [kernel for own in found for kernel, _ in own])
    times: list[float | None] = []
    for own in found:
        predictor.missing.clear()
        time = sum(kernel.trips * predictor.predict(kernel, built) for kernel, built in own)
        times.append(None if predictor.missing else time)
    return times
