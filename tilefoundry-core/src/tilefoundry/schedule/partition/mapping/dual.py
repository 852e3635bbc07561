"""Raises a relaxation's bound towards that of the linear programme.

Messages move cost between edges and their nodes, which changes no plan's total, until their cheapest entries agree.
With plain minima that stalls far from the best bound, so the minima are soft, and harden as a temperature falls.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping

import numpy as np

from tilefoundry.schedule.partition.mapping.graph import Graph, Tick
from tilefoundry.schedule.partition.mapping.memory import runs, starts_of
from tilefoundry.schedule.partition.mapping.prices import Prices, weights_of
from tilefoundry.schedule.partition.mapping.problem import Array
from tilefoundry.schedule.partition.mapping.relaxation import ROUNDING, Relaxation

_MOMENTUM = 0.95  # without it a change crosses n nodes in n * n sweeps
_SETTLED = 0.02  # messages that move by less than this many temperatures, on average, have converged
_MISS = 0.01  # and so have prices, once the mean plan is within this share of the room
_WATCH_EVERY = 4  # sweeps; a look at all times costs more than a step of the prices
_DRIFT = 80  # temperatures that a message may move before the floor of `weights_of` would show in a sum
_BATCH_ENTRIES = 2**18  # so that a batch stays in the cache while it is rebuilt
_MOST_WORK = 15 * 10**8  # at one temperature: on a huge graph, a rough bound in time beats a fine one too late
_SAMPLE = 64  # costs of each node and edge are enough to tell their scale


def typical_cost(graph: Graph) -> float:
    """A temperature at which messages settle in a few sweeps."""
    arrays = (*graph.costs.values(), *(table for _, _, table in graph.edges()))
    sample = np.concatenate([each.flat[:: each.size // _SAMPLE + 1] for each in arrays])
    sample = sample[(sample > 0) & (sample < math.inf)]
    return float(np.median(sample)) if len(sample) else 1.0


class _Colour:
    """The ends of edges at some nodes, no two of which are neighbours, so that all their messages are sent at once.

    A soft minimum is a sum of exponentials. Those of the tables are kept, so that a sweep only multiplies matrices.
    """

    def __init__(
        self, graph: Graph, ends: list[tuple[int, int]], slots: Mapping[tuple[int, int], int], firsts: Mapping[int, int]
    ) -> None:
        tables = [graph.tables[node][other] for node, other in ends]
        self.sizes, widths = np.array([table.shape for table in tables]).T
        self.starts = starts_of(self.sizes)
        self.messages = slice(slots[ends[0]], slots[ends[0]] + self.sizes.sum())
        self.strategies = runs(np.array([firsts[node] for node, _ in ends]), self.sizes)
        self._sources = runs(np.array([slots[other, node] for node, other in ends]), widths)
        self._batches = []
        for (height, width), alike in itertools.groupby(tables, np.shape):
            while batch := list(itertools.islice(alike, max(_BATCH_ENTRIES // (height * width), 1))):
                self._batches.append(batch)
        self._rows = np.cumsum([0, *(len(batch) * batch[0].shape[0] for batch in self._batches)])
        self._columns = np.cumsum([0, *(len(batch) * batch[0].shape[1] for batch in self._batches)])
        self._anchors, self._factors = np.full(self._columns[-1], math.inf), np.zeros(self._columns[-1])
        self._minima, self._sums = np.zeros(self._rows[-1]), np.zeros(self._rows[-1])
        self._products: dict[int, tuple[Array, Array, Array]] = {}
        self._temperature = math.nan
        self.work = sum(table.size for table in tables) + 1500 * len(self._batches) + 60 * len(self._sums) + 60000

    def offers(self, messages: Array, temperature: float, tick: Tick) -> Array:
        """The soft minimum of each row of each table, less the messages to the far end."""
        tick(self.work)
        incoming = messages[self._sources]
        drifts = np.maximum.reduceat(np.abs(incoming - self._anchors), self._columns[:-1])
        for batch in np.flatnonzero((drifts > _DRIFT * temperature) | (temperature != self._temperature)).tolist():
            self._rebuild(batch, incoming, temperature)
            tick(7 * self._products[batch][0].size + 20000)
        self._temperature = temperature
        np.exp((incoming - self._anchors) / temperature, out=self._factors)
        for kernels, factors, sums in self._products.values():
            np.matmul(kernels, factors, sums)
        offers: Array = self._minima - temperature * np.log(self._sums)
        return offers

    def _rebuild(self, batch: int, incoming: Array, temperature: float) -> None:
        rows, columns = (slice(each[batch], each[batch + 1]) for each in (self._rows, self._columns))
        energies = np.array(self._batches[batch], order="C")
        energies -= incoming[columns].reshape(len(energies), 1, -1)
        minima = energies.min(2, keepdims=True)
        energies -= minima
        energies *= 1 / temperature
        self._anchors[columns], self._minima[rows] = incoming[columns], minima.ravel()
        factors, sums = (each.reshape(len(energies), -1, 1) for each in (self._factors[columns], self._sums[rows]))
        self._products[batch] = weights_of(energies), factors, sums


class Dual:
    """It has a message for each strategy of each end of each edge. Each strategy must be possible on all its edges."""

    def __init__(self, start: Relaxation, tick: Tick) -> None:
        graph = start.guide
        tick(2 * graph.work)
        self._start, self._tick, self._memory = start, tick, start.memory
        self._prices = Prices(self._memory, start.prices)
        self._costs = np.concatenate(list(graph.costs.values()))
        self._shares = 1 / np.repeat([len(graph.tables[node]) + 1 for node in graph.costs], self._memory.sizes)
        ends = _ends_by_colour(graph)
        sizes = np.array([len(graph.costs[node]) for each in ends for node, _ in each], np.int64)
        self._slots = dict(zip(itertools.chain(*ends), starts_of(sizes).tolist(), strict=True))
        self._messages = np.zeros(sizes.sum())
        firsts = dict(zip(graph.costs, self._memory.firsts.tolist(), strict=True))
        self._colours = [_Colour(graph, each, self._slots, firsts) for each in ends]
        self._strategies = np.concatenate([sizes[:0], *(each.strategies for each in self._colours)])

    def settle(self, temperature: float, sweeps: int) -> None:
        """Sweep until messages and prices have converged at this temperature, at most so many times."""
        prices, earlier, earlier_prices, streak = self._prices, self._messages.copy(), self._prices.known, 0
        sweeps = min(sweeps, max(_MOST_WORK // (sum(each.work for each in self._colours) + 1), sweeps // 4))
        for sweep in range(sweeps):
            beliefs = self._moved_costs() + prices.rents
            if sweep % _WATCH_EVERY == 0:
                self._tick(12 * len(self._memory.usages))
                prices.watch(beliefs, temperature)
            priced = len(prices.times)
            self._tick(len(beliefs) * (priced + 8) * 4 + 150000 if priced else 0)
            miss = prices.adjust(beliefs, temperature)
            moves = np.concatenate([earlier[:0], *(self._send(each, temperature) for each in self._colours)])
            unrest = (moves * moves).sum() / (len(self._slots) or 1)
            if sweep == sweeps - 1 or (sweep and miss < _MISS and unrest < (_SETTLED * temperature) ** 2):
                break
            stride = self._messages - earlier
            streak = streak + 1 if (moves * stride).sum() >= 0 else 0
            momentum, known = min(_MOMENTUM, streak / (streak + 3)), prices.known
            earlier, self._messages = self._messages, self._messages + momentum * stride
            prices.coast(earlier_prices, momentum)
            earlier_prices = known

    def _send(self, colour: _Colour, temperature: float) -> Array:
        """Give each node and each of its edges an equal share of their costs. It returns the moves, weighted."""
        offers = colour.offers(self._messages, temperature, self._tick)
        totals = self._costs + self._prices.rents + np.bincount(colour.strategies, offers, len(self._costs))
        totals -= np.repeat(np.minimum.reduceat(totals, self._memory.firsts), self._memory.sizes)
        shares = (totals * self._shares)[colour.strategies]
        # A move that all of an edge's messages share changes nothing, and momentum would make it grow.
        moves, weights = offers - shares - self._messages[colour.messages], weights_of(shares / temperature)
        means = np.add.reduceat(moves * weights, colour.starts) / np.add.reduceat(weights, colour.starts)
        moves -= np.repeat(means, colour.sizes)
        self._messages[colour.messages] += moves
        weighted: Array = moves * np.sqrt(weights)
        return weighted

    def _moved_costs(self) -> Array:
        costs: Array = self._costs + np.bincount(self._strategies, self._messages, len(self._costs))
        return costs

    def relaxation(self) -> Relaxation:
        guide, messages = self._start.guide.copy(), self._messages
        self._tick(guide.work)
        guide.costs = self._memory.by_node(self._moved_costs())
        for a, b, table in self._start.guide.edges():
            rows, columns = messages[self._slots[a, b] :][: len(table)], messages[self._slots[b, a] :][: table.shape[1]]
            guide.replace(a, b, table - rows[:, None] - columns)
        largest = np.maximum.reduceat(np.abs(messages), np.array(list(self._slots.values()), np.int64)).sum()
        return Relaxation(guide, self._prices.known, self._start.error + ROUNDING * float(largest))


def _ends_by_colour(graph: Graph) -> list[list[tuple[int, int]]]:
    """The two ends of an edge have different colours. Within a colour, tables of one shape are together."""
    colours: dict[int, int] = {}
    ends: dict[int, list[tuple[int, int]]] = {}
    for node in sorted(graph.costs, key=lambda node: -len(graph.tables[node])):
        taken = {colours.get(other) for other in graph.tables[node]}
        colours[node] = next(colour for colour in itertools.count() if colour not in taken)
        ends.setdefault(colours[node], []).extend((node, other) for other in graph.tables[node])
    return [sorted(each, key=lambda end: graph.tables[end[0]][end[1]].shape) for each in ends.values() if each]
