"""What a graph's nodes hold, as flat arrays, so that a whole plan is weighed or priced at once."""

from __future__ import annotations

from collections.abc import Sequence

import attrs
import numpy as np

from tilefoundry.schedule.partition.mapping.errors import NoPlan
from tilefoundry.schedule.partition.mapping.graph import Graph, Plan
from tilefoundry.schedule.partition.mapping.problem import Array


def starts_of(sizes: Array) -> Array:
    """Where each of some runs begins, when they are laid end to end."""
    return np.asarray(np.cumsum(sizes) - sizes)


def runs(starts: Array, sizes: Array) -> Array:
    """The numbers in each of some ranges, end to end."""
    return np.asarray(np.repeat(starts - starts_of(sizes), sizes) + np.arange(sizes.sum()))


@attrs.frozen(eq=False)
class Memory:
    """The strategies of all nodes are numbered end to end, and so are the usages of all holds."""

    # By node: its number, how many strategies it has, and the first of those.
    nodes: list[int]
    sizes: Array
    firsts: Array
    # By hold: its node's place in `nodes`, its span, and its first usage.
    owners: Array
    starts: Array
    ends: Array
    offsets: Array
    # By usage: its amount, its hold and its strategy.
    usages: Array
    holds: Array
    strategies: Array
    # By time.
    room: Array

    @classmethod
    def of(cls, graph: Graph) -> Memory:
        sizes = np.array([len(costs) for costs in graph.costs.values()], np.int64)
        spans = [(at, *span) for at, node in enumerate(graph.costs) for span in graph.holds[node]]
        owners, starts, ends = np.array(spans, np.int64).reshape(-1, 3).T
        usages = np.concatenate([graph.room[:0], *(u for node in graph.costs for u in graph.holds[node].values())])
        firsts, counts = starts_of(sizes), sizes[owners]
        return cls(
            nodes=list(graph.costs),
            sizes=sizes,
            firsts=firsts,
            owners=owners,
            starts=starts,
            ends=ends,
            offsets=starts_of(counts),
            usages=usages,
            holds=np.repeat(np.arange(len(owners)), counts),
            strategies=runs(firsts[owners], counts),
            room=graph.room,
        )

    def profile(self, amounts: Array) -> Array:
        """What is in use at each time, given an amount for each hold."""
        changes = np.zeros(len(self.room) + 1, amounts.dtype)
        np.add.at(changes, self.starts, amounts)
        np.subtract.at(changes, self.ends, amounts)
        return changes.cumsum()[:-1]

    def left_by(self, plan: Plan) -> Array:
        """The room that a plan leaves at each time."""
        choices = np.array([plan[node] for node in self.nodes], np.int64)
        left: Array = self.room - self.profile(self.usages[self.offsets + choices[self.owners]])
        return left

    def expected(self, chances: Array) -> Array:
        """The mean use at each time, given the chance of each strategy."""
        return self.profile(np.add.reduceat(self.usages * chances[self.strategies], self.offsets))

    def at(self, times: Sequence[int]) -> Array:
        """What each strategy uses, with a row for each of some times."""
        ordered, count = np.sort(np.array(times, np.int64)), self.sizes.sum()
        starts, ends = np.searchsorted(ordered, self.starts), np.searchsorted(ordered, self.ends)
        changes = np.zeros((len(times) + 1) * count, np.int64)
        np.add.at(changes, (starts * count)[self.holds] + self.strategies, self.usages)
        np.subtract.at(changes, (ends * count)[self.holds] + self.strategies, self.usages)
        return changes.reshape(len(times) + 1, count).cumsum(0)[np.searchsorted(ordered, times)]

    def worst_excess(self) -> Array:
        """By time, if each hold took its most."""
        excess: Array = self.profile(np.maximum.reduceat(self.usages, self.offsets)) - self.room
        return excess

    def by_node(self, values: Array) -> dict[int, Array]:
        ranges = zip(self.nodes, self.firsts.tolist(), self.sizes.tolist(), strict=True)
        return {node: values[first : first + size] for node, first, size in ranges}


def peaks(excess: Array, stretches: int) -> list[int]:
    """The worst time in each of some equal stretches of the times that overflow, the worst first."""
    times = np.flatnonzero(excess > 0)
    parts = np.array_split(times, min(stretches, len(times))) if len(times) else []
    return sorted((int(each[excess[each].argmax()]) for each in parts), key=lambda time: -excess[time])


def tighten(graph: Graph) -> dict[int, Array]:
    """Leave the graph only the usages above each hold's least, at the times at which they can decide anything.

    It returns the strategies that can fit, of the nodes that have others.
    """
    memory = Memory.of(graph)
    least = np.minimum.reduceat(memory.usages, memory.offsets)
    excess, room = memory.usages - least[memory.holds], graph.room - memory.profile(least)
    if (room < 0).any():
        raise NoPlan
    most = np.maximum.reduceat(excess, memory.offsets)
    varies = most > 0
    times = _deciding(np.flatnonzero(memory.profile(most) > room), room, memory.starts[varies], memory.ends[varies])
    graph.room, graph.holds = room[times], {node: {} for node in graph.costs}
    starts, ends = np.searchsorted(times, memory.starts), np.searchsorted(times, memory.ends)
    kept = np.flatnonzero(varies & (starts < ends))
    for owner, start, end, first in np.stack([memory.owners, starts, ends, memory.offsets], 1)[kept].tolist():
        node = memory.nodes[owner]
        graph.hold(node, (start, end), excess[first : first + len(graph.costs[node])])
    tightest = most.copy()
    tightest[kept] = _least_within(graph.room, starts[kept], ends[kept])
    is_over = excess > tightest[memory.holds]
    fits = np.ones(memory.sizes.sum(), bool)
    fits[memory.strategies[is_over]] = False
    owners = np.unique(memory.owners[memory.holds[is_over]]).tolist()
    return {memory.nodes[at]: np.flatnonzero(fits[memory.firsts[at] :][: memory.sizes[at]]) for at in owners}


def _deciding(times: Array, room: Array, starts: Array, ends: Array) -> Array:
    """A time decides nothing if a neighbour has all of its holds, and no more room."""
    starts, ends = np.sort(starts), np.sort(ends)
    while len(times) > 1:
        begun, ended = (np.diff(np.searchsorted(each, times, "right")) > 0 for each in (starts, ends))
        rise = np.diff(room[times])
        later_yields = ~begun & (rise >= 0)
        earlier_yields = ~ended & (rise <= 0) & ~later_yields
        yields = np.append(earlier_yields, False) | np.append(False, later_yields)
        if not yields.any():
            break
        times = times[~yields]
    return times


def _least_within(values: Array, starts: Array, ends: Array) -> Array:
    """The least value in each range, from two overlapping windows whose width is a power of two."""
    least, width = np.zeros(len(starts), values.dtype), 1
    while len(values):
        own = (width <= ends - starts) & (ends - starts < 2 * width)
        least[own] = np.minimum(values[starts[own]], values[ends[own] - width])
        values, width = np.minimum(values[:-width], values[width:]), 2 * width
    return least
