"""Making a function's constants at load: reading weights, and running the work that depends on nothing else."""

from __future__ import annotations

import itertools
import threading
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import attrs
import numpy as np

from tilefoundry.ir.core.services import Resource
from tilefoundry.package import Constant, ConstantKind, Entry
from tilefoundry.runtime.executable import DeviceExecutable
from tilefoundry.runtime.memory import Memory, usable_copy
from tilefoundry.runtime.views import View, flat_part
from tilefoundry.utils import progress
from tilefoundry.utils.arrays import Array
from tilefoundry.utils.errors import ResourceError

_ALIGNMENT = 128


class ModuleState:
    """What a module's functions have in common: constants, by how each is made and then by device; and errors."""

    def __init__(self) -> None:
        self.made: dict[Hashable, dict[Hashable, View]] = {}
        self.executables: dict[type, list[DeviceExecutable]] = {}  # its functions may have different backends
        self.lock = threading.RLock()

    def apart(self) -> ModuleState:
        """The same constants, for code that may be dropped before the module is."""
        own = ModuleState()
        own.made, own.lock = self.made, self.lock
        return own


class PerDevice:
    """Views that `make` is asked for once on each device."""

    def __init__(self, make: Callable[[Memory], list[View]], lock: AbstractContextManager[Any]) -> None:
        self._make, self._lock = make, lock
        self._made: dict[Hashable, list[View]] = {}

    def __call__(self, memory: Memory) -> list[View]:
        if memory.place not in self._made:
            with self._lock:
                if memory.place not in self._made:
                    self._made[memory.place] = self._make(memory)
        return self._made[memory.place]


@attrs.frozen
class _Step:
    """A load call, with each operand's constant and first element."""

    host: str
    operands: Sequence[tuple[Constant, int]]


def make_constants(
    entry: Entry, beside: Memory, hosts: Mapping[str, Any], weights: tuple[Resource, str] | None, shared: ModuleState
) -> list[View]:
    """The entry's constants on one device. `hosts` has the invocation of each load call.

    Those that the module has on this device are not made again, and those that it has on another are copied.
    """
    taken, place = entry.constants[: entry.host.constants], beside.place
    made = {
        each: shared.made.setdefault(key, {})
        for each, key in zip(taken, entry.recipes(weights[1] if weights else ""), strict=False)
    }
    if missing := [constant for constant in taken if place not in made[constant]]:
        with beside.for_loading() as memory:
            kept = _one_allocation(missing, memory)
            for constant in missing:
                if made[constant]:
                    memory.copy(kept[constant], next(iter(made[constant].values())))
                elif constant.kind is not ConstantKind.PREPARED:
                    memory.copy(kept[constant], _fetch(constant, weights))
            steps = _steps_for([constant for constant in missing if not made[constant]], entry)
            _prepare(steps, dict(kept), memory, hosts, weights)
        for constant, view in kept.items():
            made[constant][place] = view
    return [made[constant][place] for constant in taken]


def _steps_for(constants: Sequence[Constant], entry: Entry) -> list[_Step]:
    wanted, steps = set(constants), []
    for call in reversed(entry.load_calls):
        step = _Step(call.host, [(entry.constants[at], start) for at, start in call.operands])
        if any(each in wanted and each.kind is ConstantKind.PREPARED for each, _ in step.operands):
            wanted.update(each for each, _ in step.operands)
            steps.append(step)
    return steps[::-1]


def _prepare(
    steps: Sequence[_Step],
    live: dict[Constant, View],
    memory: Memory,
    hosts: Mapping[str, Any],
    weights: tuple[Resource, str] | None,
) -> None:
    """Weights are read a step at a time and dropped after their last use, so the peak is little above what is kept."""
    uses = Counter(each for step in steps for each, _ in step.operands)
    for number, step in enumerate(steps, 1):
        progress.report(f"packing weights ({number} of {len(steps)})")
        for each, _ in step.operands:
            if each not in live:
                live[each] = _passing(each, memory, weights)
        memory.run(hosts[step.host], [_rest(live[each], start) for each, start in step.operands])
        uses.subtract(each for each, _ in step.operands)
        live = {each: view for each, view in live.items() if uses[each]}


def _passing(constant: Constant, memory: Memory, weights: tuple[Resource, str] | None) -> View:
    """One that only load calls use."""
    if constant.kind is ConstantKind.PREPARED:
        return memory.temporary((constant.size,), constant.dtype.numpy)
    array = _fetch(constant, weights)
    return array if memory.can_use(array) else usable_copy(memory, array)


def _rest(view: View, start: int) -> View:
    return flat_part(view, start * view.dtype.itemsize, max(view.size - start, 0), view.dtype)


def _one_allocation(constants: Sequence[Constant], memory: Memory) -> dict[Constant, View]:
    """Flat views of one block, which the system can back with huge pages."""
    sizes = [each.size * each.dtype.bytes for each in constants]
    starts = list(itertools.accumulate((-(-size // _ALIGNMENT) * _ALIGNMENT for size in sizes), initial=0))
    block = memory.lasting(starts[-1])
    return {
        each: flat_part(block, start, each.size, each.dtype.numpy)
        for each, start in zip(constants, starts, strict=False)
    }


def _fetch(constant: Constant, weights: tuple[Resource, str] | None) -> Array:
    if constant.table is not None:
        return constant.table.data.reshape(-1).view(constant.dtype.numpy)
    assert weights is not None
    array = weights[0].read(weights[1] + constant.name)
    if (array.size, array.dtype) != (constant.size, constant.dtype.numpy):
        raise ResourceError(f"the weight {weights[1] + constant.name!r} changed its shape or dtype after load")
    return np.require(array, requirements=["C", "A"]).reshape(-1)
