"""One unit's kernels, and the memory that they work in."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

import attrs
import numpy as np

from tilefoundry.ir.types.dim import DimVar, dim_vars
from tilefoundry.package.units import UnitProgram
from tilefoundry.runtime.binary import Binary
from tilefoundry.runtime.distributed.layout import Placed, Sizes, in_arena, shape_at
from tilefoundry.runtime.memory import HostMemory, Memory, usable_copy
from tilefoundry.runtime.recorder import Recorder
from tilefoundry.runtime.views import View
from tilefoundry.utils.arrays import Array, aligned_bytes

_MOST_INVOCATIONS = 64


@attrs.define
class _Kernels:
    """Those of one stage. They depend on the DimVars in `reads`, which are often fewer than the function's."""

    binary: Binary
    reads: Sequence[DimVar]
    invocations: dict[tuple[Any, ...], Any] = attrs.Factory(dict)

    def invocation(self, sizes: Sizes, in_place: tuple[int, ...]) -> Any:
        key = in_place, *(sizes[var] for var in self.reads)
        if key not in self.invocations:
            if len(self.invocations) >= _MOST_INVOCATIONS:
                self.invocations.clear()
            self.invocations[key] = self.binary.specialize({**sizes, **self.binary.flags(in_place)})
        return self.invocations[key]


class Unit:
    """A call's arrays are those of its parameters, and then those of its results. It has a binary for each stage."""

    def __init__(self, program: UnitProgram, number: int, stages: Sequence[Binary]) -> None:
        self.number, self._program = number, program
        self.entries = [each.entry for each in stages if each.entry]
        hosts = [each.host for each in self.entries]
        self._kernels = [
            _Kernels(binary, dim_vars([*host.scalars, *host.arenas.values()]))
            for binary, host in zip(stages, hosts, strict=True)
        ]
        self._in_arena = in_arena(program)
        passed = (each.tensor for each in program.parameters + program.results)
        order = {tensor: at for at, tensor in enumerate([*passed, *self._in_arena])}
        self._order = [order[tensor if tensor in order else owner] for tensor, owner in enumerate(program.owners)]
        self._shapes = [each.shape_on(number) for each in program.tensors]
        self._plans: dict[tuple[int, ...], list[tuple[list[int], tuple[int, ...], list[int]]]] = {}

    def memory(self, placed: Placed, sizes: Sizes) -> tuple[Array, list[Array]]:
        """A new arena, and each of its tensors."""
        arena, tensors = aligned_bytes(placed.bytes), self._program.tensors
        views = [
            np.ndarray(shape_at(self._shapes[each], sizes), tensors[each].dtype.numpy, arena, placed.addresses[each])
            for each in self._in_arena
        ]
        return arena, views

    def stages(
        self, sizes: Sizes, in_place: tuple[int, ...], recorder: Recorder | None = None
    ) -> list[Callable[[Sequence[Array]], None]]:
        """Each takes a call's arrays and then the arena's. The results at `in_place` are their arguments' memory."""
        if in_place not in self._plans:
            self._plans[in_place] = [self._plan(number, in_place) for number in range(len(self._kernels))]
        found: list[Callable[[Sequence[Array]], None]] = []
        for kernels, (picked, own, clashing) in zip(self._kernels, self._plans[in_place], strict=True):
            invocation, binary, stage = kernels.invocation(sizes, own), kernels.binary, self._program.stages[len(found)]
            if binary.open is HostMemory and not clashing and not recorder:
                found.append(partial(_run_on_host, invocation, picked))
                continue
            run: Callable[[Memory, Sequence[View]], None] = partial(_run_in, invocation)
            if recorder:
                run = partial(recorder.run, binary, {**sizes, **binary.flags(own)}, unit=self.number)
            shapes = [shape_at(self._shapes[each], sizes) for each in stage.inputs + stage.outputs]
            found.append(partial(_run, binary, run, picked, shapes, len(stage.inputs), clashing))
        return found

    def _plan(self, number: int, in_place: tuple[int, ...]) -> tuple[list[int], tuple[int, ...], list[int]]:
        """A stage's arrays; the outputs that it updates in place; and those that share an input's memory otherwise."""
        program, stage = self._program, self._program.stages[number]
        donated = {
            program.parameters[argument].tensor: program.results[result].tensor
            for result, argument in program.updates
            if result in in_place
        }
        owners = [donated.get(each, program.owners[each]) for each in stage.inputs]
        sharing = {
            at: owners.index(program.owners[each])
            for at, each in enumerate(stage.outputs)
            if program.owners[each] in owners
        }
        offered = self._kernels[number].binary.donations
        own = tuple(at for at, argument in sharing.items() if at in offered and offered[at].argument == argument)
        picked = [self._order[each] for each in stage.inputs + stage.outputs]
        return picked, own, [len(stage.inputs) + at for at in sharing if at not in own]


def _run_on_host(invocation: Any, picked: Sequence[int], arrays: Sequence[Array]) -> None:
    invocation([arrays[at] for at in picked])


def _run_in(invocation: Any, memory: Memory, views: Sequence[View]) -> None:
    memory.run(invocation, views)


def _run(
    binary: Binary,
    run: Callable[[Memory, Sequence[View]], None],
    picked: Sequence[int],
    shapes: Sequence[tuple[int, ...]],
    inputs: int,
    clashing: Collection[int],
    arrays: Sequence[Array],
) -> None:
    given = [arrays[at].reshape(shape) for at, shape in zip(picked, shapes, strict=True)]
    with binary.open(()) as memory:
        views = [
            each if memory.can_use(each) and at not in clashing else usable_copy(memory, each)
            for at, each in enumerate(given)
        ]
        run(memory, views)
        for array, view in zip(given[inputs:], views[inputs:], strict=True):
            if view is not array:
                memory.copy(array, view)
