"""One region alone, built under one plan after another and run on scratch data."""

from __future__ import annotations

import time
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

import attrs
import numpy as np

from tilefoundry.codegen import Linked
from tilefoundry.driver.entries import link, record
from tilefoundry.driver.units import LoweredUnit
from tilefoundry.evaluator.comparison import TOLERANCES, relative_error
from tilefoundry.fusion.regions import FusedFunction, Role, Slot, Step, Storage, written_operands
from tilefoundry.fusion.versions import Version
from tilefoundry.ir.structured.access import loads_in
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import Dim, evaluate_dim, highest, substitute
from tilefoundry.passes import PIPELINE, PassContext, run_passes
from tilefoundry.passes.transforms.plan_regions import PLAN_REGIONS
from tilefoundry.planning import Candidate
from tilefoundry.planning.decisions import Decisions
from tilefoundry.plugins import current_manager
from tilefoundry.runtime.binary import bind_binary
from tilefoundry.runtime.constants import ModuleState
from tilefoundry.runtime.memory import Memory, usable_copy
from tilefoundry.utils.arrays import Array

_PATTERN = 1_000_003  # random elements, which repeat in a larger tensor; a prime, so that no two rows are alike
_SHORTEST_TIMING = 0.004  # seconds


@attrs.frozen
class Trial:
    """`results` are those of its first run."""

    candidate: Candidate
    results: tuple[Array, ...]
    invocation: Any
    executable: Any


class Bench(ExitStack):
    """The scratch data of one step, at some sizes. None of the user's tensors is ever touched."""

    def __init__(self, step: Step, sizes: Mapping[Any, int], context: PassContext) -> None:
        super().__init__()
        self._region, self._sizes, self._context, self._shared = step.region, sizes, context, ModuleState()
        random, storages, arrays = np.random.default_rng(0), [], {}
        for buffer, slot in zip(step.region.operands, step.slots, strict=True):
            reach = max(
                (highest(substitute(each.offset, sizes)) for each in loads_in(step.region) if each.source is buffer),
                default=0,
            )
            array = _random(random, buffer.dtype, max(min(self._value(slot.storage.size), reach + 1), 1))
            if buffer in step.region.constants:
                storages.append(Storage(buffer.name, buffer.dtype, array.size, Role.TABLE, array))
            else:
                storages.append(Storage(buffer.name, buffer.dtype, array.size, Role.ARGUMENT))
                arrays[storages[-1]] = array
        self._arrays = list(arrays.values())
        self._written = [list(arrays).index(storages[number]) for number in written_operands(step.region)]
        self._tolerance = max(TOLERANCES.get(each.dtype, 0) for each in storages)
        steps, shapes = (Step(step.region, tuple(map(Slot, storages))),), tuple((each.size,) for each in arrays)
        self._fused = FusedFunction("trial", tuple(arrays), (), (), steps, {}, shapes)
        self._memory: Memory | None = None
        self._views: list[Any] = []

    def build(self, candidate: Candidate) -> Trial:
        target, manager = self._context.target, current_manager()
        context = attrs.evolve(self._context, decisions=Decisions({self._region: candidate}.get))
        lowered = run_passes(self._fused, context, PIPELINE[PIPELINE.index(PLAN_REGIONS) :])
        emitted = manager.registry("source generator")[type(target)](lowered.tir, target)
        code = link(record(LoweredUnit(Version(), lowered.tir, lowered, emitted), target), target)
        executable = manager.registry("loader")[type(target)](Linked(code.binaries), target, False)
        binary = bind_binary(Version(), code.entries[0], executable, None, self._shared)
        invocation = binary.specialize(
            {atom: self._value(atom) for atom in lowered.tir.hosts[0].scalars} | dict(self._sizes)
        )
        results = tuple(np.empty_like(self._arrays[number]) for number in self._written)
        with binary.open(self._arrays) as memory:
            views = self._copies(memory)
            memory.run(invocation, views)
            for number, result in zip(self._written, results, strict=True):
                memory.copy(memory.view(result, "a result"), views[number])
        executable.synchronize()
        if self._memory is None:
            self._memory = self.enter_context(binary.open(self._arrays))
            self._views = self._copies(self._memory)
        return Trial(candidate, results, invocation, executable)

    def agree(self, first: Trial, second: Trial) -> bool:
        return all(relative_error(a, b) <= self._tolerance for a, b in zip(first.results, second.results, strict=True))

    def seconds(self, trial: Trial) -> float:
        """Of one run, from as many as fill a few milliseconds."""
        assert self._memory is not None
        count = 1
        while True:
            start = time.perf_counter()
            for _ in range(count):
                self._memory.run(trial.invocation, self._views)
            trial.executable.synchronize()
            if (taken := time.perf_counter() - start) >= _SHORTEST_TIMING:
                return taken / count
            count *= 2

    def _copies(self, memory: Memory) -> list[Any]:
        return [usable_copy(memory, memory.view(array, "scratch data")) for array in self._arrays]

    def _value(self, dim: Dim) -> int:
        """The index of a loop around the step is at its first trip."""
        own = substitute(dim, self._sizes)
        return (
            own
            if isinstance(own, int)
            else evaluate_dim(own, {atom: max(atom.bounds[0], 0) for atom in own.atoms if not atom.operands})
        )


def _random(random: np.random.Generator, dtype: DType, size: int) -> Array:
    """Integers are 0 or 1, which most indices may be."""
    count = min(size, _PATTERN)
    values: Any = random.standard_normal(count, np.float32) if dtype.is_float else random.integers(0, 2, count)
    return np.resize((abs(values) if dtype is DType.f8e8m0 else values).astype(dtype.numpy), size)
