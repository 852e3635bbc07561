"""Searches a reduced graph until its best plan is proven, or progress stalls."""

from __future__ import annotations

import heapq
import math
import random
from collections.abc import Callable, Iterator, Mapping

import attrs
import numpy as np

from tilefoundry.schedule.partition.mapping import beam
from tilefoundry.schedule.partition.mapping.beam import Reach
from tilefoundry.schedule.partition.mapping.buckets import order_of
from tilefoundry.schedule.partition.mapping.clock import Clock
from tilefoundry.schedule.partition.mapping.dual import Dual, typical_cost
from tilefoundry.schedule.partition.mapping.errors import NoPlan
from tilefoundry.schedule.partition.mapping.graph import Domains, Graph, Plan
from tilefoundry.schedule.partition.mapping.neighbourhood import Neighbourhoods
from tilefoundry.schedule.partition.mapping.reduce import consistent
from tilefoundry.schedule.partition.mapping.relaxation import Relaxation
from tilefoundry.schedule.partition.mapping.rounding import rounded

_FEW_NODES = 24  # so few may well be searched exactly before there is any bound
_MANY_NODES = 2500  # with more, even a narrow search of the whole takes seconds, so parts come first
_STEP_WORK = 5e5  # of a narrow search, for each node
_COOLING = 0.4  # faster than this, the messages fall behind and never catch up
_SWEEPS = 120  # at one temperature; ordinary problems settle in a third of that
_COLDEST = 0.01  # costs are whole numbers, so a lower temperature tells nothing new
_PRECISION = 2e-4  # cooling ends when a step adds less than this share to the bound
_PRECISE_WORK = 5e8  # past this, that share grows with the work: the rest is better spent on plans
_BRANCH_PRECISION = 0.03  # or, in a branch, less than this share of what it lacks to close
_REHEAT = 0.1  # of the gap: the temperature at which a branch starts
_PEEK_WORK = 1.5e9  # a long cooling looks for a plan this often, in case time runs out
_PROGRESS = 0.1  # of the gap: closing so much of it renews the search's patience
_SLIGHT, _SLIGHT_PATIENCE = 1e-4, 5e9  # a gap below this share of the cost is not worth a long wait
_NARROW_STATES, _NARROW_ENTRIES = 2**13, 2**21  # over all nodes: a search of about a tenth of a second
_MOST_STATES, _MOST_ENTRIES = 2**23, 2**26  # over all nodes: a few hundred megabytes
_WIDEST = Reach(2**15, 2**21)  # for one node, likewise
_NARROWEST = Reach(8, 2**8)  # for one node, however many there are
_WIDENING = 4  # so that all narrower searches together cost a third of the last


@attrs.frozen(order=True)
class _Branch:
    """The plans with these strategies, none of which costs less than `bound`."""

    bound: float
    domains: Domains = attrs.field(order=False)
    prices: Mapping[int, float] = attrs.field(order=False)


@attrs.frozen
class _Cooled:
    """A relaxation that has settled at `temperature`, and how far that moved its bound."""

    relaxation: Relaxation
    temperature: float
    gain: float


class Search:
    """Its `plan`, `cost` and `bound` hold whenever it ends, even by OutOfTime. It calls `found` at each new plan."""

    def __init__(self, graph: Graph, clock: Clock, found: Callable[[], None]) -> None:
        self.plan: Plan | None = None
        self.cost, self.bound = math.inf, graph.offset
        self._graph, self._clock, self._found = graph, clock, found
        self._watched: set[int] = set()
        self._is_seeded = False
        clock.tick(3 * graph.work)
        self._ceiling = _dearest(graph)
        self._order = order_of(graph, clock.tick)
        self._root = Relaxation.plain(graph)
        self._domains = {node: np.arange(len(costs)) for node, costs in graph.costs.items()}
        self._reach = self._scaled(_NARROW_STATES, _NARROW_ENTRIES)
        self._hottest = self._relaxing = 0.0  # the first temperature of the root, and the work of cooling it

    @property
    def is_done(self) -> bool:
        """With no plan, there is none. Once the seed has had a say, equal plans must be ruled out too."""
        return bool(self.bound > self._ceiling or (self.bound > self.cost - 1 and not self._is_seeded))

    def run(self, patience: float, seed: int) -> None:
        """`patience` is how much work may pass without progress. If there is no plan, it may raise NoPlan."""
        graph = self._graph
        if not graph.costs:
            self.plan, self.cost, self.bound = {}, graph.offset, math.inf
            return
        if len(graph.costs) <= (_FEW_NODES if len(graph.room) else _MANY_NODES):
            self._search_all(self._reach)
        if not self.is_done:
            self._round(self._root)
            self._relax()
        if not self.is_done:
            self._alternate([self._widen(), self._branch(), self._improve(random.Random(seed))], patience)

    def _alternate(self, methods: list[Iterator[float]], patience: float) -> None:
        """Each method suits another kind of problem, so they share the work. Each yields what its next step takes."""
        clock, spent = self._clock, dict.fromkeys(methods, 0.0)
        asked = {method: next(method, math.inf) for method in methods}
        gap, since = self.cost - self.bound, clock.work
        while not self.is_done:
            is_slight = self.cost - self.bound < _SLIGHT * self.cost
            left = (min(patience, _SLIGHT_PATIENCE) if is_slight else patience) - (clock.work - since)
            ready = [each for each in methods if asked[each] < (math.inf if self.plan is None else left)]
            if not ready:
                break
            method, before = min(ready, key=lambda each: spent[each] + asked[each]), clock.work
            asked[method] = next(method, math.inf)
            spent[method] += clock.work - before
            if self.cost - self.bound < gap * (1 - _PROGRESS):
                gap, since, spent[method] = self.cost - self.bound, clock.work, spent[method] / 2

    def _scaled(self, states: int, entries: int) -> Reach:
        nodes = len(self._order) or 1
        return Reach(
            width=min(max(states // nodes, _NARROWEST.width), _WIDEST.width),
            entries=min(max(entries // nodes, _NARROWEST.entries), _WIDEST.entries),
        )

    def _offer(self, plan: Plan) -> None:
        """Of equal plans it keeps the first in the order of choosing."""
        cost, best = self._graph.cost_of(plan), self.plan
        is_first = best is None or [plan[node] for node in self._order] < [best[node] for node in self._order]
        if cost < self.cost or (cost == self.cost and is_first):
            self.plan, self.cost, self._ceiling = plan, cost, cost
            self._found()

    def _search(self, domains: Domains, relaxation: Relaxation, reach: Reach) -> float:
        """Offer the best plan with these strategies. No better one that it has missed costs less than the result."""
        graph = self._graph.narrowed(domains)
        found = beam.search(graph, relaxation, self._order, self._ceiling, reach, self._watched, self._clock.tick)
        if found.plan is not None:
            self._offer(graph.lift(found.plan))
        return found.dropped

    def _search_all(self, reach: Reach) -> None:
        self._clock.tick(2 * self._graph.work)
        self.bound = max(self.bound, self._search(self._domains, self._root.narrowed(self._domains), reach))

    def _round(self, relaxation: Relaxation) -> None:
        if (plan := rounded(relaxation, self._order, self._clock.tick)) is not None:
            self._offer(plan)

    def _prune(self) -> None:
        self._clock.tick(self._graph.work)
        self._domains = consistent(self._graph, self._root.promising(self._ceiling), self._clock.tick)

    def _cooled(self, start: Relaxation, temperature: float) -> Iterator[_Cooled]:
        """Each step of cooling, of which there is at least one."""
        dual, bound = Dual(start, self._clock.tick), -math.inf
        while True:
            dual.settle(temperature, _SWEEPS)
            relaxation = dual.relaxation()
            yield _Cooled(relaxation, temperature, abs(relaxation.bound - bound))
            if temperature < _COLDEST + relaxation.error:
                return
            bound, temperature = relaxation.bound, temperature * _COOLING

    def _relax(self) -> None:
        began = peeked = self._clock.work
        self._hottest = typical_cost(self._graph) * _COOLING
        for step in self._cooled(self._root, self._hottest):
            self._root, self.bound = step.relaxation, max(self.bound, step.relaxation.bound)
            precision = _PRECISION * max((self._clock.work - began) / _PRECISE_WORK, 1)
            if self.is_done or step.gain < precision * (self._root.bound - self._graph.offset):
                break
            if self._clock.work - peeked > _PEEK_WORK + 15 * self._graph.work:
                self._round(self._root)
                peeked = self._clock.work
        self._relaxing = self._clock.work - began
        self._round(self._root)
        if not self.is_done and len(self._order) <= _MANY_NODES:
            self._prune()
            self._search_all(self._reach)

    def _widen(self) -> Iterator[float]:
        """Ever wider searches of the whole. They prove plans whose doubt is spread over many small choices."""
        states, entries = _NARROW_STATES, _NARROW_ENTRIES
        work = _STEP_WORK * len(self._order) if len(self._order) > _MANY_NODES else 0
        while states < _MOST_STATES:
            yield work
            states, entries, began = states * _WIDENING, min(entries * _WIDENING, _MOST_ENTRIES), self._clock.work
            self._prune()
            self._search_all(self._scaled(states, entries))
            work = (self._clock.work - began) * _WIDENING / 2

    def _branch(self) -> Iterator[float]:
        """Branch and bound, lowest bound first. It proves plans whose doubt lies in a few large choices."""
        branches = [_Branch(self.bound, self._domains, self._root.prices)]
        while branches:
            yield self._relaxing / 2
            for each in self._explore(heapq.heappop(branches)):
                heapq.heappush(branches, each)
            self.bound = max(self.bound, branches[0].bound if branches else math.inf)

    def _explore(self, branch: _Branch) -> list[_Branch]:
        self._clock.tick(4 * self._graph.work)
        promising = self._root.promising(self._ceiling)
        try:
            shared = {node: np.intersect1d(own, promising[node], True) for node, own in branch.domains.items()}
            domains = consistent(self._graph, shared, self._clock.tick)
        except NoPlan:
            return []
        start = attrs.evolve(self._root.narrowed(domains), prices=branch.prices)
        temperature = min(max(_REHEAT * (self._ceiling - self._root.bound), _COLDEST), self._hottest)
        for step in self._cooled(start, temperature):
            relaxation = step.relaxation
            if relaxation.bound > self._ceiling:
                return []
            lacking, reached = self._ceiling - relaxation.bound, relaxation.bound - self._graph.offset
            if step.gain < _BRANCH_PRECISION * min(lacking, reached):
                break
        bound = max(branch.bound, relaxation.bound, self._search(domains, relaxation, self._reach))
        kept = relaxation.promising(self._ceiling)
        if bound > self._ceiling or not all(map(len, kept.values())):
            return []
        domains = {node: own[kept[node]] for node, own in domains.items()}
        split = relaxation.split(kept, step.temperature, self._ceiling - relaxation.bound)
        if split is None:
            return [_Branch(bound, domains, relaxation.prices)]
        node, side = split
        return [_Branch(bound, domains | {node: domains[node][each]}, relaxation.prices) for each in (side, ~side)]

    def _improve(self, rng: random.Random) -> Iterator[float]:
        """Searches of parts of the best plan. They mend one that is too large to search well as a whole."""
        clock, batch = self._clock, 5 * self._graph.work
        while True:
            yield batch
            if self.plan is None:
                clock.tick(batch + _STEP_WORK)
                continue
            self._is_seeded, until = True, clock.work + batch
            parts = Neighbourhoods(self._graph, self._root, self._domains, self.plan, clock.tick)
            try:
                while clock.work < until:
                    parts.improve(rng)
            finally:
                self._offer(parts.plan)


def _dearest(graph: Graph) -> float:
    """No possible plan costs more."""
    arrays = (*graph.costs.values(), *(table for _, _, table in graph.edges()))
    return float(graph.offset + sum(each.max(initial=0, where=each < math.inf) for each in arrays))
