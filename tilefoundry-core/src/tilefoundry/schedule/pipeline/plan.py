"""The pipeline family's result."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import attrs

from tilefoundry.fusion.regions import AttentionRegion, ContractionRegion, Region
from tilefoundry.planning import Candidate, GemmPlanConstraint, OperatorPlan
from tilefoundry.printer import print_part
from tilefoundry.schedule.errors import PlanVerificationError
from tilefoundry.schedule.pipeline.facts import Option, PipelineFacts
from tilefoundry.schedule.pipeline.options import meets, usable_options
from tilefoundry.schedule.pipeline.problem import Timing, violations
from tilefoundry.schedule.pipeline.solve import solve
from tilefoundry.schedule.pipeline.text import rendered
from tilefoundry.schedule.plan import SchedulePlan
from tilefoundry.utils.solver import Effort

_STEPS_AGAIN = 10.0  # of the solver's own count, so that compiling gives the same kernel every time


@attrs.frozen
class KernelPipeline:
    """The decision for one region, which a call runs `runs` times. The rings' depths are in `plan`, and only there."""

    name: str
    region: Region = attrs.field(repr=False)
    runs: int
    constraint: GemmPlanConstraint | None
    option: Option = attrs.field(repr=False)
    plan: OperatorPlan
    interval: int
    starts: tuple[int, ...]

    @classmethod
    def of(
        cls, name: str, region: Region, runs: int, constraint: GemmPlanConstraint | None, option: Option, timing: Timing
    ) -> KernelPipeline:
        depths = {ring.name: depth for ring, depth in zip(option.loop.rings, timing.depths, strict=True)}
        plan = option.candidate.plan.with_depths(depths)
        return cls(name, region, runs, constraint, option, plan, timing.interval, timing.starts)

    @property
    def depths(self) -> dict[str, int]:
        return {ring.name: self.plan.depths.get(ring.name, ring.depths[0]) for ring in self.option.loop.rings}

    @property
    def timing(self) -> Timing:
        return Timing(self.interval, self.starts, tuple(self.depths.values()))

    @property
    def cycles(self) -> int:
        return self.timing.cost(self.option.loop)


@attrs.frozen(repr=False)
class PipelineSchedulePlan(SchedulePlan):
    """Those of the `kernels` that have no runs serve the function when its weights are passed at each call.

    `constraint` is the one that was put on every product.
    """

    kernels: tuple[KernelPipeline, ...]
    constraint: GemmPlanConstraint | None = None

    def verify(self) -> None:
        facts = self.target.as_facts(PipelineFacts)
        for kernel in self.kernels:
            for problem in self._problems(kernel, facts):
                raise PlanVerificationError(f"the plan of {kernel.name} is wrong: {problem}", fix="schedule again")
        self.verify_proof(sum(each.runs * each.cycles for each in self.kernels) * facts.cycle_ns)

    def _problems(self, kernel: KernelPipeline, facts: PipelineFacts) -> Iterator[str]:
        option, constraint = kernel.option, kernel.constraint
        if option not in facts.options(kernel.region, self.target, constraint):
            yield f"{self.target} does not offer it"
        if option.atom not in (None, *facts.atoms):
            yield f"{self.target} has no such instruction"
        if option.candidate.plan.with_depths(kernel.depths) != kernel.plan:
            yield "its operator plan is not the one that was timed"
        if constraint and constraint.pinned and not meets(option, constraint):
            yield f"it does not have {constraint}"
        if (option.units or 0) > self.topology.size:
            yield f"it takes {option.units} at the level {self.topology.name!r}, which has {self.topology.size}"
        yield from violations(option.loop, kernel.timing)

    def candidate_for(self, region: Region) -> Candidate | None:
        """An outer level may leave a product or an attention with another shape. The same model then decides that."""
        kernel = next((each for each in self.kernels if each.region == region), None)
        if kernel is None and isinstance(region, ContractionRegion | AttentionRegion):
            name = f"a unit's {region.kind}"
            constraint = self.constraint if isinstance(region, ContractionRegion) else None
            options = self.target.as_facts(PipelineFacts).options(region, self.target, constraint)
            usable = usable_options(options, name, constraint, self.topology.size, self.topology.name)
            found = solve([each.loop for each in usable], Effort(steps=_STEPS_AGAIN))
            kernel = KernelPipeline.of(name, region, 0, constraint, usable[found.choice], found.timing)
        return None if kernel is None else attrs.evolve(kernel.option.candidate, plan=kernel.plan)

    def render(self) -> str:
        return rendered(self.report())

    def report(self) -> dict[str, Any]:
        cycle_ns = self.target.as_facts(PipelineFacts).cycle_ns
        return super().report() | {"kernels": [_report(each, cycle_ns) for each in self.kernels if each.runs]}


def _report(kernel: KernelPipeline, cycle_ns: float) -> dict[str, Any]:
    option, loop, timing = kernel.option, kernel.option.loop, kernel.timing
    tasks = [
        {
            "name": task.name,
            "engine": task.engine,
            "start_ns": start * cycle_ns,
            "end_ns": (start + task.cycles) * cycle_ns,
            "done_ns": (start + task.length) * cycle_ns,
        }
        for task, start in zip(loop.tasks, kernel.starts, strict=True)
    ]
    rings = [
        {"name": ring.name, "store": ring.store, "depth": depth, "slot_bytes": ring.slot_bytes}
        for ring, depth in zip(loop.rings, timing.depths, strict=True)
    ]
    stores = [
        {"name": store.name, "used_bytes": loop.used_bytes(store, timing.depths), "capacity_bytes": store.capacity}
        for store in loop.stores
    ]
    return {
        "name": kernel.name,
        "runs": kernel.runs,
        "family": option.candidate.family.name,
        "plan": print_part(kernel.plan),
        "instruction": option.atom and option.atom.name,
        "geometry": option.geometry and attrs.asdict(option.geometry),
        "time_ns": kernel.cycles * cycle_ns,
        "trips": loop.trips * loop.runs,
        "interval_ns": kernel.interval * cycle_ns,
        "busy": {engine: cycles / kernel.interval for engine, cycles in loop.busy.items()},
        "tasks": tasks,
        "rings": rings,
        "stores": stores,
    }
