"""Grows many partial plans a node at a time, within the memory limit, and keeps those with the lowest bounds.

A plan is dropped for good when its bound passes the ceiling, or when another that agrees with it on all that will still
matter costs no more and has no less room. If no other has to be dropped, the search is exact.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import attrs
import numpy as np

from tilefoundry.schedule.partition.mapping.buckets import Bucket, eliminate
from tilefoundry.schedule.partition.mapping.graph import Graph, Plan, Tick
from tilefoundry.schedule.partition.mapping.memory import Memory, peaks
from tilefoundry.schedule.partition.mapping.problem import Array
from tilefoundry.schedule.partition.mapping.relaxation import ROUNDING, Relaxation

# The prices suit a plan that spends its memory evenly. Other multiples of them bound one that is ahead or behind.
_PRICINGS = np.array([1, 0.85, 1.2, 0.3, 3])
_SPARE = 3  # times the width are built at each step, since many prove to be dominated
_ALL_TIMES = 48  # so many can all be heeded from the start, which is cheaper than to search again
_STRETCHES = 16  # of the times; the worst of each is heeded when there are more
_RETRIES = 8  # a plan that still overflows is left to later searches, which heed more
_MIXER = np.int64(0x2545F4914F6CDD1D)  # any large odd number; a collision only misses a dominated plan


@attrs.frozen
class Reach:
    """How many partial plans to keep, and how many entries a table of bounds may have."""

    width: int
    entries: int


@attrs.frozen
class Found:
    """No plan that the search dropped for want of width costs less than `dropped`."""

    plan: Plan | None
    dropped: float


@attrs.frozen(eq=False)
class _Step:
    """Times at which all later nodes use the same are one column of room: only the fullest of them matters."""

    usages: Array  # by strategy and column, before this node
    prices: Array  # by that column
    becomes: Array  # the column after this node, in rising order
    starts: Array  # of the runs in that
    most: Array  # that the later nodes can use, by column after this node


@attrs.frozen(eq=False)
class _Plans:
    """Partial plans, in order of their choices. `chosen` has only the nodes with neighbours still to come."""

    chosen: dict[int, Array]
    costs: Array
    bounds: Array  # by pricing, then by plan
    left: Array  # the room, by plan and column

    def __getitem__(self, kept: Array) -> _Plans:
        chosen = {node: choices[kept] for node, choices in self.chosen.items()}
        return _Plans(chosen, self.costs[kept], self.bounds[:, kept], self.left[kept])


def search(
    graph: Graph,
    relaxation: Relaxation,
    order: Sequence[int],
    ceiling: float,
    reach: Reach,
    watched: set[int],
    tick: Tick,
) -> Found:
    """The best plan that it finds at or below the ceiling. Of equals, that is the first in the order of choosing.

    It heeds the limit at a few times only, and adds to `watched` any other at which its plan turns out to overflow.
    """
    tick(graph.work)
    memory = Memory.of(graph)
    excess = memory.worst_excess()
    fullest = np.flatnonzero(excess > 0).tolist()
    fullest = fullest if len(fullest) <= _ALL_TIMES else peaks(excess, _STRETCHES)
    for _ in range(_RETRIES):
        times = sorted({*relaxation.prices, *fullest, *(time for time in watched if excess[time] > 0)})
        found = _Beam(graph, relaxation, order, memory, times, tick).search(ceiling, reach)
        if found.plan is None or not (overflowing := peaks(-memory.left_by(found.plan), _STRETCHES)):
            return found
        watched.update(overflowing)
    return Found(None, -math.inf)


class _Beam:
    def __init__(
        self, graph: Graph, relaxation: Relaxation, order: Sequence[int], memory: Memory, times: list[int], tick: Tick
    ) -> None:
        self._graph, self._relaxation, self._tick = graph, relaxation, tick
        self._order = [node for node in order if len(graph.costs[node]) > 1 or graph.tables[node]] or order[:1]
        tick(30 * len(memory.usages) + 40 * len(times) * memory.sizes.sum())
        table = memory.at(times).T
        least, most = np.minimum.reduceat(table, memory.firsts), np.maximum.reduceat(table, memory.firsts)
        room, prices = graph.room[times], np.array([relaxation.prices.get(time, 0.0) for time in times])
        matters = (most.sum(0) > room) | (prices > 0)
        self._room, self._prices = (room - least.sum(0))[matters], prices[matters]
        self._usages = memory.by_node((table - np.repeat(least, memory.sizes, axis=0))[:, matters])
        self._pricings = _PRICINGS if self._prices.any() else _PRICINGS[:1]
        turns = {node: turn for turn, node in enumerate(self._order)}
        # The turn of each node's last neighbour, after which its choice no longer matters.
        self._lasts = {node: max(map(turns.__getitem__, graph.tables[node]), default=0) for node in turns}

    def search(self, ceiling: float, reach: Reach) -> Found:
        guide = self._relaxation.guide
        rents = {node: np.outer(self._pricings, self._usages[node] @ self._prices) for node in self._order}
        bounds, buckets = eliminate(guide, rents, self._order, reach.entries, self._tick)
        bounds = bounds + math.fsum([guide.offset, *(own[0] for node, own in guide.costs.items() if node not in rents)])
        worth = float(self._prices @ self._room)
        steps, left = self._steps()
        dtype = self._graph.costs[self._order[0]].dtype
        bounds = bounds - self._pricings * float(steps[self._order[0]].prices @ left)
        error = self._relaxation.error + ROUNDING * 16 * (abs(worth) + abs(bounds[0]))
        if (left < 0).any() or bounds[0] == math.inf:
            return Found(None, math.inf)
        plans = _Plans({}, np.zeros(1, dtype), bounds[:, None], left[None])
        highest = min(ceiling * (1 + ROUNDING) + error, np.finfo(float).max)
        history, dropped = [], math.inf
        for turn, node in enumerate(self._order):
            plans, origins, lost = self._extend(plans, turn, buckets.pop(node), steps[node], highest, reach.width)
            history.append(origins)
            dropped = min(dropped, lost * (1 - ROUNDING) - error)
            if not len(origins):
                return Found(None, dropped)
        plan, at = dict.fromkeys(self._graph.costs, 0), 0
        for node, origins in zip(reversed(self._order), reversed(history), strict=True):
            at, plan[node] = divmod(int(origins[at]), len(self._graph.costs[node]))
        return Found(plan, dropped)

    def _steps(self) -> tuple[dict[int, _Step], Array]:
        """Each node's step, and the room in each column before the first."""
        steps, count = {}, len(self._room)
        labels, most = np.zeros(count, np.int64), np.zeros(min(count, 1), np.int64)
        for node in reversed(self._order):
            usages = self._usages[node]
            self._tick(50000 + 3 * usages.size)
            # Adjacent times at which it uses the same are of one kind, and so are all at which it uses nothing.
            kinds = np.ones(count, np.int64)
            kinds[1:] = (usages[:, 1:] != usages[:, :-1]).any(0)
            keys = labels * (count + 1) + kinds.cumsum() * usages.any(0)
            _, times, finer = np.unique(keys, return_index=True, return_inverse=True)
            becomes = labels[times]
            starts = np.searchsorted(becomes, np.arange(len(most)))
            steps[node] = _Step(usages[:, times], np.bincount(finer, self._prices), becomes, starts, most)
            labels, most = finer, most[becomes] + usages.max(0)[times]
        left = most.copy()
        np.minimum.at(left, labels, self._room)
        return steps, left

    def _extend(
        self, plans: _Plans, turn: int, bucket: Bucket, step: _Step, highest: float, width: int
    ) -> tuple[_Plans, Array, float]:
        """The next plans, where each came from, and the lowest bound of those for which there was no place."""
        node, graph = self._order[turn], self._graph
        bounds = (plans.bounds[..., None] + bucket.regrets(plans.chosen)).reshape(len(plans.bounds), -1)
        scores = bounds.max(0)
        for column in np.flatnonzero(step.usages.max(0) > plans.left.min(0)):
            scores[(plans.left[:, column, None] < step.usages[:, column]).ravel()] = math.inf
        origins, dropped = _lowest(scores, highest, _SPARE * width)
        self._tick(3 * bounds.size * len(bucket.terms) + len(origins) * (300 + 20 * len(step.prices)) + 120000)
        parents, choices = np.divmod(origins, len(graph.costs[node]))
        chosen = {other: each[parents] for other, each in plans.chosen.items()}
        costs = plans.costs[parents] + graph.costs[node][choices]
        for other, table in graph.tables[node].items():
            if other in chosen:
                costs += table[choices, chosen[other]]
        chosen = {other: each for other, each in (chosen | {node: choices}).items() if self._lasts[other] > turn}
        bounds, left = bounds[:, origins], plans.left[parents] - step.usages[choices]
        if left.size:
            # Room that the later nodes cannot use was paid for, and will bring nothing.
            usable = np.minimum(np.minimum.reduceat(left, step.starts, axis=1), step.most)
            bounds += np.outer(self._pricings, (left - usable[:, step.becomes]) @ step.prices)
            left = usable
        grown = _Plans(chosen, costs, bounds, left)
        kept, lost = _lowest(np.where(_are_dominated(grown), math.inf, bounds.max(0)), highest, width)
        return grown[kept], origins[kept], min(dropped, lost)


def _lowest(scores: Array, highest: float, count: int) -> tuple[Array, float]:
    """Where at most so many scores up to `highest` are, in order; and the lowest for which there was no place."""
    places = np.flatnonzero(scores <= highest)
    if len(places) <= count:
        return places, math.inf
    scores = scores[places]
    cut = np.partition(scores, count)[count]
    kept = scores < cut
    kept[np.flatnonzero(scores == cut)[: count - np.count_nonzero(kept)]] = True
    return places[kept], float(cut)


def _are_dominated(plans: _Plans) -> Array:
    """Each plan is compared with just one rival: of the cheaper plans in its group, the one with the most room."""
    count, columns = plans.left.shape
    dominated = np.zeros(count, bool)
    if count < 2:
        return dominated
    by_cost = np.argsort(plans.costs, kind="stable")
    traits = np.array([np.zeros(count, np.int64), *plans.chosen.values()]).T
    roominess = np.unique(plans.left.sum(1), return_inverse=True)[1] if columns else np.zeros(count, np.int64)
    groupings = [traits, np.hstack([traits, plans.left - plans.left[:, :1]])] if columns > 1 else [traits]
    for grouping in groupings:
        keys = grouping @ np.cumprod(np.full(grouping.shape[1], _MIXER))
        ranked = by_cost[np.argsort(keys[by_cost], kind="stable")]
        merits = np.cumsum(np.diff(keys[ranked], prepend=0) != 0) * count + roominess[ranked]
        is_record = np.append(True, merits[1:] > np.maximum.accumulate(merits)[:-1])
        rivals = ranked[np.maximum.accumulate(np.arange(len(ranked)) * is_record)][~is_record]
        own = ranked[~is_record]
        dominated[own[(plans.left[rivals] >= plans.left[own]).all(1) & (traits[rivals] == traits[own]).all(1)]] = True
        by_cost = by_cost[~dominated[by_cost]]
    return dominated
