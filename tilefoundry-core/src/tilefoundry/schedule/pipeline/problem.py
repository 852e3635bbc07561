"""The closed problem: loops of tasks on engines, in whole cycles. It knows no program and no machine.

A new trip starts every `interval` cycles, and each trip's tasks start at the same times within it.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import TypeVar

import attrs

from tilefoundry.utils.solver import Linear

_N = TypeVar("_N", int, Linear)


def _whole(cycles: float) -> int:
    return max(math.ceil(cycles), 1)


@attrs.frozen
class Task:
    """It keeps its engine for `cycles`, and is done `latency` later. It starts once the tasks `after` are done."""

    name: str
    engine: str
    cycles: int = attrs.field(converter=_whole)
    after: tuple[str, ...] = ()
    latency: int = 0

    @property
    def length(self) -> int:
        return self.cycles + self.latency


@attrs.frozen
class Ring:
    """A trip holds a slot from the start of its `writer` until its `readers` are done.

    The depth is one of `depths`. `spare` slots are out of use at any time. A unit that runs several `copies` of the
    loop side by side has a ring for each.
    """

    name: str
    store: str
    slot_bytes: int
    depths: range
    writer: str
    readers: tuple[str, ...]
    spare: int = 0
    copies: int = 1

    def trips_held(self, depth: int) -> int:
        return (depth - self.spare) * self.copies


@attrs.frozen
class Store:
    """Memory for one copy of the loop, of which `fixed_bytes` are taken by other things than rings."""

    name: str
    capacity: int
    fixed_bytes: int


@attrs.frozen
class Loop:
    """It runs `runs` times, for `trips` each. All else in its kernel takes `overhead`. Tasks follow those they need."""

    tasks: tuple[Task, ...]
    rings: tuple[Ring, ...] = ()
    stores: tuple[Store, ...] = ()
    trips: int = 1
    runs: int = 1
    overhead: int = 0

    def task(self, name: str) -> Task:
        return next(each for each in self.tasks if each.name == name)

    @property
    def busy(self) -> dict[str, int]:
        """The cycles of each engine in one trip."""
        engines = dict.fromkeys(task.engine for task in self.tasks)
        return {engine: sum(task.cycles for task in self.tasks if task.engine == engine) for engine in engines}

    @property
    def rivals(self) -> list[tuple[Task, Task]]:
        return [(a, b) for a, b in itertools.combinations(self.tasks, 2) if a.engine == b.engine]

    def cost(self, interval: _N) -> _N:
        """The last trip has the engines to itself, so its tasks wait only for their operands."""
        ends: dict[str, int] = {}
        for task in self.tasks:
            ends[task.name] = max((ends[each] for each in task.after), default=0) + task.length
        return interval * (self.runs * (self.trips - 1)) + self.runs * max(ends.values()) + self.overhead

    @property
    def least_cost(self) -> int:
        """With the busiest engine never idle."""
        return self.cost(max(self.busy.values()))

    def used_bytes(self, store: Store, depths: tuple[int, ...]) -> int:
        rings = zip(self.rings, depths, strict=True)
        return store.fixed_bytes + sum(ring.slot_bytes * depth for ring, depth in rings if ring.store == store.name)

    def fits(self, depths: tuple[int, ...]) -> bool:
        return all(self.used_bytes(store, depths) <= store.capacity for store in self.stores)

    @property
    def shallowest(self) -> tuple[int, ...]:
        return tuple(ring.depths[0] for ring in self.rings)


@attrs.frozen
class Timing:
    """A solution for one loop. `starts` and `depths` are in the order of its tasks and of its rings."""

    interval: int
    starts: tuple[int, ...]
    depths: tuple[int, ...]

    def cost(self, loop: Loop) -> int:
        return loop.cost(self.interval)


def are_apart(first: Task, second: Task, distance: int, interval: int) -> bool:
    """Whether two tasks can share an engine, if the second starts so long after the first in every trip."""
    return first.cycles <= distance % interval <= interval - second.cycles


def violations(loop: Loop, timing: Timing) -> Iterator[str]:
    """Why a timing is no solution. It is written apart from the solver's model, and so checks that too."""
    if (len(timing.starts), len(timing.depths)) != (len(loop.tasks), len(loop.rings)) or min(timing.starts) < 0:
        yield "it does not give each task a start, and each ring a depth"
        return
    interval, starts = timing.interval, {task.name: at for task, at in zip(loop.tasks, timing.starts, strict=True)}
    ends = {task.name: starts[task.name] + task.length for task in loop.tasks}
    for engine, cycles in loop.busy.items():
        if cycles > interval:
            yield f"a trip needs {cycles} cycles of the {engine} engine, and one starts every {interval}"
            return
    for task in loop.tasks:
        for each in task.after:
            if starts[task.name] < ends[each]:
                yield f"{task.name} starts before {each} is done"
    for a, b in loop.rivals:
        if not are_apart(a, b, starts[b.name] - starts[a.name], interval):
            yield f"{a.name} and {b.name} use the {a.engine} engine at once"
    for ring, depth in zip(loop.rings, timing.depths, strict=True):
        if depth not in ring.depths:
            yield f"the ring {ring.name} is {depth} deep, and may be from {ring.depths[0]} to {ring.depths[-1]}"
        elif max(ends[each] for each in ring.readers) - starts[ring.writer] > ring.trips_held(depth) * interval:
            yield f"with {depth} slots, the ring {ring.name} is written again before it has been read"
    for store in loop.stores:
        if (used := loop.used_bytes(store, timing.depths)) > store.capacity:
            yield f"it needs {used:,} bytes of {store.name}, and there are {store.capacity:,}"
