"""Timing the steps of a call, over and over, and laying their medians out in time."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from tilefoundry.ir.types.dim import evaluate_dim
from tilefoundry.package import TileProfilePlan
from tilefoundry.runtime.binary import Binary
from tilefoundry.runtime.executable import Clock, ClockKind
from tilefoundry.runtime.memory import Memory
from tilefoundry.runtime.profile import CycleSample, ProfileStep, ProfileStepKind
from tilefoundry.runtime.views import View, flat_part


@attrs.frozen
class _Prepared:
    """An entry's probes at the sizes that are being profiled."""

    invocations: Sequence[Any]
    temporaries: Sequence[View]
    predictions: Sequence[float | None]


class Recorder:
    """It times each kernel if `is_detailed`, and otherwise each entry whole. `wall` is the kind of the host's clock."""

    def __init__(self, is_detailed: bool, wall: ClockKind) -> None:
        self._is_detailed, self._wall = is_detailed, wall
        self._runs: list[list[ProfileStep]] = []
        self._prepared: dict[Binary, _Prepared] = {}
        self._invocations: dict[Binary, Any] = {}

    def record(self, call: Callable[[Recorder], None]) -> None:
        """One run. `call` must add the same steps each time."""
        self._runs.append([])
        call(self)

    def medians(self, repeats: int) -> tuple[ProfileStep, ...]:
        """Of the latest runs. Units work side by side, and an exchange waits for all of them."""
        runs = self._runs[-repeats:]
        ends: dict[int | None, float] = {None: 0.0}
        steps = []
        for own in zip(*runs, strict=True):
            step, taken = own[-1], statistics.median(each.measured_ns for each in own)
            start = max(ends.values()) if step.unit is None else max(ends[None], ends.get(step.unit, 0.0))
            ends[step.unit] = start + taken
            activities = (
                attrs.evolve(each, sample=each.sample and each.sample.shifted(start)) for each in step.activities
            )
            steps.append(attrs.evolve(step, sample=CycleSample(start, start + taken), activities=tuple(activities)))
        return tuple(steps)

    def add(self, step: ProfileStep) -> None:
        """Its samples count from its own start."""
        self._runs[-1].append(step)

    def run(
        self, binary: Binary, values: Mapping[Any, int], memory: Memory, views: Sequence[View], unit: int = 0
    ) -> None:
        """Do what `memory.run` does with the entry at these values."""
        entry = binary.entry
        assert entry is not None
        if not self._is_detailed or entry.profile is None:
            if binary not in self._invocations:
                self._invocations[binary] = binary.specialize(values)
            name, what = (entry.kernels[0].name, entry.kernels[0].kind) if entry.kernels else (entry.host.name, "")
            self.add(
                ProfileStep(
                    name,
                    ProfileStepKind.COMPUTE,
                    what,
                    unit,
                    *self._time(binary, self._invocations[binary], memory, views),
                )
            )
            return
        if binary not in self._prepared:
            self._prepared[binary] = _prepare(binary, entry.profile, values, memory)
        prepared = self._prepared[binary]
        held = [*views, *prepared.temporaries]
        for probe, invocation, predicted in zip(
            entry.profile.probes, prepared.invocations, prepared.predictions, strict=True
        ):
            (record,) = probe.entry.kernels
            timing = self._time(binary, invocation, memory, [held[at] for at in probe.buffers])
            self.add(
                ProfileStep(record.name, ProfileStepKind.COMPUTE, record.kind, unit, *timing, predicted, probe.sources)
            )

    def _time(
        self, binary: Binary, invocation: Any, memory: Memory, views: Sequence[View]
    ) -> tuple[CycleSample, ClockKind]:
        clock: Clock | None = getattr(binary.executable, "clock", None)
        if clock:
            return CycleSample(0, clock.time(memory, invocation, views)), clock.kind
        binary.executable.synchronize()
        start = time.perf_counter_ns()
        memory.run(invocation, views)
        binary.executable.synchronize()
        return CycleSample(0, time.perf_counter_ns() - start), self._wall


def _prepare(binary: Binary, plan: TileProfilePlan, values: Mapping[Any, int], memory: Memory) -> _Prepared:
    """Temporaries share memory by their lifetimes, as they do in the entry's arena, so the caches fill alike."""
    assert binary.entry is not None
    first = len(binary.entry.host.buffers) - binary.entry.host.constants
    last_use = {at: number for number, probe in enumerate(plan.probes) for at in probe.buffers}
    blocks: list[tuple[View, int]] = []  # each with the last probe that needs it
    views: dict[int, View] = {}
    for number, probe in enumerate(plan.probes):
        for at in (each for each in probe.buffers if each >= first and each not in views):
            tensor = plan.temporaries[at - first]
            size, dtype = evaluate_dim(tensor.shape[0], values), tensor.dtype.numpy
            free = [
                n
                for n, (block, end) in enumerate(blocks)
                if end < number and block.dtype == dtype and block.size >= size
            ]
            block = blocks.pop(min(free, key=lambda n: blocks[n][0].size))[0] if free else zeros(memory, size, dtype)
            blocks.append((block, last_use[at]))
            views[at] = flat_part(block, 0, size, dtype)
    return _Prepared(
        [each.specialize(values) for each in binary.probes()],
        [views[at] for at in sorted(views)],
        plan.predict(values) if plan.predict else [each.predicted_ns for each in plan.probes],
    )


def zeros(memory: Memory, size: int, dtype: np.dtype[Any]) -> View:
    """A probe takes even what it only writes as an input, and a backend may check what its inputs hold."""
    view = flat_part(memory.lasting(size * dtype.itemsize), 0, size, dtype)
    memory.copy(view, np.zeros(size, dtype))
    return view
