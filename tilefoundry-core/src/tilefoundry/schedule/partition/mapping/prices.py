"""A price on memory at each of a few times, which stands in for the limit."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from tilefoundry.schedule.partition.mapping.memory import Memory, peaks
from tilefoundry.schedule.partition.mapping.problem import Array

_PRICED_ENTRIES = 2**22  # times by strategies: a step of Newton's method reads them all, for each time
_MOST_TIMES = 128  # plans peak at far fewer times, even where no two layers are tied
_STRETCHES = 8  # of the time range; the fullest time of each may be priced in one step
_DAMPING = 0.02  # keeps a step finite where every node is sure of its strategy
_FRESH_ENTRIES = 2**16  # with more times by strategies, the curvature is found anew only when the times are chosen
_UNLIKELY = 1e-5  # a strategy with a lower chance hardly bends the bound
_IDLE = 0.2  # with this share of the priced room unused, the prices are far too high
_SLIDE = 1.2  # the momentum with which they then fall: a step is of the order of the temperature, however far to go
_BACKTRACKS = 6  # each takes a quarter of the step before it
_MOST_ENERGY = 200  # so that no weight is so small that the processor takes its slow path


class Prices:
    """A plan that fits pays no more in `rents` than all the room is worth, so any prices give a bound."""

    def __init__(self, memory: Memory, known: Mapping[int, float]) -> None:
        self.memory = memory
        self.times, self.values = np.array(list(known), np.int64), np.array(list(known.values()), float)
        self._usages = memory.at(list(known)).astype(float)
        self._is_idle = False
        self._curvature: Array | None = None
        self.rents: Array = self._rents_at(self.values)

    @property
    def known(self) -> dict[int, float]:
        return {time: value for time, value in zip(self.times.tolist(), self.values.tolist(), strict=True) if value}

    def watch(self, beliefs: Array, temperature: float) -> None:
        """Forget the times that have no price, and take up those that overflow most."""
        memory = self.memory
        if not len(memory.room):
            return
        excess = memory.expected(self._soften(beliefs, temperature)[1]) - memory.room
        kept = (self.values > 0) | (excess[self.times] > 0)
        times = self.times[kept]
        floor = excess[times].max(initial=0)
        most = min(_MOST_TIMES, max(_PRICED_ENTRIES // len(beliefs), _STRETCHES))
        added = [time for time in peaks(excess, _STRETCHES) if excess[time] > floor][: max(most - len(times), 0)]
        self._curvature = None
        self.times = np.concatenate([times, np.array(added, np.int64)])
        self.values = np.concatenate([self.values[kept], np.zeros(len(added))])
        self._usages = np.vstack([self._usages[kept], memory.at(added)]) if added else self._usages[kept]

    def adjust(self, beliefs: Array, temperature: float) -> float:
        """A step of Newton's method towards prices at which the mean plan just fits. `beliefs` include the rents.

        It returns by what share of the room the mean plan missed that.
        """
        if not len(self.times):
            return 0
        usages, room = self._usages, self.memory.room[self.times]
        before, chances = self._soften(beliefs, temperature)
        slope = np.einsum("ts,s->t", usages, chances) - room
        self._is_idle = self.values @ slope < -_IDLE * (self.values @ room)
        miss = float((np.where(self.values > 0, np.abs(slope), slope) / (room + 1)).max())
        if self._curvature is None or usages.size < _FRESH_ENTRIES:
            self._curvature = self._covariance(chances) / temperature
            self._scales = usages.max(1) + 1
        damping = _DAMPING * (np.abs(slope) + 1) * self._scales / temperature + 1e-9 * self._curvature.diagonal()
        step = _bounded_step(self._curvature + np.diag(damping), slope, -self.values)
        change = self._rents_at(step)
        for _ in range(_BACKTRACKS):
            if self._soften(beliefs + change, temperature)[0] - step @ room >= before:
                self.values = np.maximum(self.values + step, 0)
                self.rents = self._rents_at(self.values)
                break
            step, change = step / 4, change / 4
        return miss

    def coast(self, earlier: Mapping[int, float], momentum: float) -> None:
        """Go on the way that the prices have come from `earlier`."""
        before = np.array([earlier.get(time, 0) for time in self.times.tolist()], float)
        if self._is_idle and self.values.sum() < before.sum():
            momentum = _SLIDE
        self.values = np.maximum(self.values + momentum * (self.values - before), 0)
        self.rents = self._rents_at(self.values)

    def _rents_at(self, values: Array) -> Array:
        # BLAS would share a long sum between threads, and so round it differently from one process to another.
        return np.asarray(np.einsum("t,ts->s", values, self._usages))

    def _covariance(self, chances: Array) -> Array:
        """Of the use at the priced times. Most nodes are sure of their strategy, and add nothing."""
        doubtful = np.flatnonzero((chances > _UNLIKELY) & (chances < 1 - _UNLIKELY))
        owners = np.searchsorted(self.memory.firsts, doubtful, "right")
        _, starts, sizes = np.unique(owners, return_index=True, return_counts=True)
        usages, own = self._usages[:, doubtful], chances[doubtful]
        means = np.add.reduceat(usages * own, starts, axis=1) / np.add.reduceat(own, starts)
        spread = (usages - np.repeat(means, sizes, axis=1)) * np.sqrt(own)
        return np.asarray(spread @ spread.T)

    def _soften(self, beliefs: Array, temperature: float) -> tuple[float, Array]:
        """The sum of the nodes' soft minima, and the chance of each strategy."""
        firsts, sizes = self.memory.firsts, self.memory.sizes
        least = np.minimum.reduceat(beliefs, firsts)
        weights = weights_of((beliefs - np.repeat(least, sizes)) / temperature)
        totals = np.add.reduceat(weights, firsts)
        return float((least - temperature * np.log(totals)).sum()), weights / np.repeat(totals, sizes)


def weights_of(energies: Array) -> Array:
    """exp(-energies), but with a floor."""
    weights: Array = np.exp(-np.minimum(energies, _MOST_ENERGY))
    return weights


def _bounded_step(curvature: Array, slope: Array, lowest: Array) -> Array:
    """Near the top of a quadratic, with no part of the step below `lowest`."""
    step, free = np.zeros(len(slope)), (lowest < 0) | (slope > 0)
    while free.any():
        aim = step.copy()
        aim[free] += np.linalg.solve(curvature[free][:, free], (slope - curvature @ step)[free])
        blocked = np.flatnonzero(free & (aim < lowest))
        if not len(blocked):
            return aim
        shares = (step - lowest)[blocked] / (step - aim)[blocked]
        step = np.maximum(step + shares.min() * (aim - step), lowest)
        free[blocked[shares.argmin()]] = False
    return step
