"""The `timeline` family: each kernel's predicted time, its tasks in waves, and the best placement of those."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs

from tilefoundry.analysis.build import BuiltRegion
from tilefoundry.analysis.compute_cost import GMEM, traffic_of
from tilefoundry.analysis.facts import MemoryFacts, ParallelFacts, ThroughputFacts
from tilefoundry.analysis.metadata import TimelineMetadata, Wave
from tilefoundry.analysis.placement import Job, place
from tilefoundry.analysis.registry import Analysis, Context
from tilefoundry.analysis.roofline import compute_time, time_at
from tilefoundry.analysis.walk import Kernel, Program, bytes_of
from tilefoundry.analysis.work import region_work
from tilefoundry.fusion.regions import Role, Storage
from tilefoundry.ir.types import DType
from tilefoundry.planning.general import GENERAL_FAMILIES
from tilefoundry.planning.general.contraction import INSTRUCTIONS_PER_FMA
from tilefoundry.utils.graph import unique

_EXPOSED = 0.25  # of the shorter of computing and moving data, which the longer never quite hides
_WRITE_COST = 1.5  # of a byte, in bytes read: a cache often reads a line before it overwrites it
_STRIDED_COST = 1.5  # of a byte, in a kernel that goes across the rows of a tensor
_MISSING = (1 / 3, 2)  # how full a cache is when it starts to miss, and when it no longer hits
_SUSTAINED = 0.85  # of a peak, which was measured on a loop that does nothing else


class Predictor:
    """For kernels that run together, and so share the caches. `missing` is given each rate that is unavailable."""

    def __init__(self, facts: Callable[[type[Any]], Any], kernels: Sequence[Kernel]) -> None:
        self.rates: ThroughputFacts = facts(ThroughputFacts)
        self.parallel: ParallelFacts = facts(ParallelFacts)
        self.caches = [each for each in facts(MemoryFacts).caches if each.name in self.rates.bandwidth]
        self.traffic = {kernel: traffic_of(kernel) for kernel in kernels}
        reached: Counter[Storage] = Counter()
        for own in self.traffic.values():
            reached.update(own)
        self.working_set = sum(
            min(size, bytes_of(each)) for each, size in reached.items() if each.role is not Role.TEMPORARY
        )
        self.missing: list[str] = []

    def predict(self, kernel: Kernel, built: BuiltRegion) -> float:
        """Of one run, in nanoseconds."""
        if self.parallel.cycle_ns:  # the backend's own estimate is a time, which only the peaks may raise
            products = compute_time(region_work(kernel.region).work.products, {}, self.rates, self.missing)
            moving = self._moving({GMEM: sum(self.traffic[kernel].values())})
            return max(products, moving, built.chosen.metrics.cost.total_cycles * self.parallel.cycle_ns)
        shorter, longer = sorted((self._computing(kernel, built), self._moving(self._levels(kernel)) / _SUSTAINED))
        busy = built.tasks / (_waves(built.tasks, self.parallel.units) * self.parallel.units)
        return len(built.functions) * self.parallel.launch_ns + (longer + _EXPOSED * shorter) / busy

    def _computing(self, kernel: Kernel, built: BuiltRegion) -> float:
        work, operations = region_work(kernel.region).work, Counter[DType]()
        for dtype, count in work.operations.items():  # integers are priced as f32, and wide ones as two
            operations[dtype if dtype.is_float else DType.f32] += count * (1 + (dtype is DType.i64))
        is_untuned = bool(work.products) and built.chosen.family is GENERAL_FAMILIES[kernel.region.kind]
        peak = compute_time(work.products, operations, self.rates, self.missing)
        return peak * INSTRUCTIONS_PER_FMA if is_untuned else peak / _SUSTAINED

    def _moving(self, levels: Mapping[str, float]) -> float:
        return time_at(levels, self.rates.bandwidth, "the bandwidth of {}", self.missing)

    def _levels(self, kernel: Kernel) -> dict[str, float]:
        """The bytes that each level serves, with the caches as an earlier call has left them."""
        found = dict.fromkeys([*(each.name for each in self.caches), GMEM], 0.0)
        own, is_strided = sum(self.traffic[kernel].values()), region_work(kernel.region).is_strided
        for storage, size in self.traffic[kernel].items():
            left = size * (_WRITE_COST if storage in kernel.written else 1) * (_STRIDED_COST if is_strided else 1)
            between_uses = own if storage.role is Role.TEMPORARY else max(own, self.working_set)
            for cache in self.caches:
                served = left * _hit_rate(between_uses / (cache.capacity or 1))
                found[cache.name], left = found[cache.name] + served, left - served
            found[GMEM] += left
        return found


def _hit_rate(fullness: float) -> float:
    """A cache is shared, and evicts imperfectly. So it starts to miss before it is full, and hits for a while after."""
    first, last = _MISSING
    return min(max(math.log(last / max(fullness, first)) / math.log(last / first), 0), 1)


def _waves(tasks: int, units: int) -> int:
    return -(-tasks // units)


def _run(context: Context) -> None:
    program, predictor = context.program, Predictor(context.facts, context.program.kernels)
    units, built = predictor.parallel.units, {each: context.build.regions[each.region] for each in program.kernels}
    times = {kernel: kernel.trips * predictor.predict(kernel, own) for kernel, own in built.items()}
    is_known = not predictor.missing
    jobs, parts = _jobs(program, times, {kernel: own.tasks for kernel, own in built.items()}, units)
    starts, is_optimal = place(jobs, units) if is_known else ([], False)
    waves = [Wave(start, start + job.duration, job.units) for start, job in zip(starts, jobs, strict=False)]
    for kernel, own in built.items():
        record = TimelineMetadata(None, None, tasks=own.tasks, waves=_waves(own.tasks, units))
        if is_known:
            placement = tuple(waves[number] for number in parts[kernel])
            record = attrs.evolve(
                record, predicted_ns=times[kernel], placed_ns=placement[-1].end_ns, placement=placement
            )
        context.attach(kernel, record)
    record = TimelineMetadata(
        None, None, units=units, unit_name=predictor.parallel.unit_name, unavailable=unique(predictor.missing)
    )
    if is_known:
        end = max((each.end_ns for each in waves), default=0.0)
        record = attrs.evolve(record, predicted_ns=sum(times.values()), placed_ns=end, proven_optimal=is_optimal)
    context.attach(program, record)


def _jobs(
    program: Program, times: Mapping[Kernel, float], tasks: Mapping[Kernel, int], units: int
) -> tuple[list[Job], dict[Kernel, Sequence[int]]]:
    """A kernel's full waves are one job, and a last one that leaves units free is another.

    A loop's trips depend on each other, so its kernels stay in order, and between all that comes before and after.
    """
    jobs: list[Job] = []
    parts: dict[Kernel, Sequence[int]] = {}
    fence = 0
    for kernel in program.kernels:
        after = {parts[each][-1] for each in kernel.inputs}
        after |= set(range(max(fence - 1, 0), len(jobs) if kernel.loops else fence))
        first, (full, rest) = len(jobs), divmod(tasks[kernel], units)
        for count, width in ((full, units), (1, rest)):
            if count and width:
                jobs.append(Job(times[kernel] * count / _waves(tasks[kernel], units), width, tuple(sorted(after))))
                after = {len(jobs) - 1}
        parts[kernel], fence = range(first, len(jobs)), len(jobs) if kernel.loops else fence
    return jobs, parts


TIMELINE = Analysis("timeline", _run, requires=("compute-cost",), owns=(TimelineMetadata,))
