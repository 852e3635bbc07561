"""Improves a plan a part at a time. A part is small enough for its search to be all but exact."""

from __future__ import annotations

import itertools
import random

import attrs
import numpy as np

from tilefoundry.schedule.partition.mapping import beam
from tilefoundry.schedule.partition.mapping.buckets import order_of
from tilefoundry.schedule.partition.mapping.graph import Domains, Graph, Plan, Tick
from tilefoundry.schedule.partition.mapping.memory import Memory
from tilefoundry.schedule.partition.mapping.problem import Array
from tilefoundry.schedule.partition.mapping.relaxation import Relaxation

# Nodes, and strategies for each: a few nodes may take almost any, and many only their most promising.
_SHAPES = ((12, 100), (30, 30), (80, 16), (200, 8), (400, 5))
_MOST_CENTRES = 3  # one region can only take the memory that another gives up if both are free
_REACH = beam.Reach(48, 2**14)  # up to here a step's time is mostly the overhead of its calls


class Neighbourhoods:
    """`plan` is a copy of the one given, and only ever gets better. Its new strategies come from `domains`."""

    def __init__(self, graph: Graph, relaxation: Relaxation, domains: Domains, plan: Plan, tick: Tick) -> None:
        self.plan = dict(plan)
        self._graph, self._relaxation, self._domains, self._tick = graph, relaxation, domains, tick
        tick(graph.work // 2)
        self._left = relaxation.memory.left_by(plan)
        self._open = [node for node, own in domains.items() if len(own) > 1] or list(domains)
        # The plan can only be improved where it pays more than the bound does.
        losses = relaxation.losses(plan)
        self._weights = list(itertools.accumulate(losses[node] ** 0.5 + 1 for node in self._open))

    def improve(self, rng: random.Random) -> None:
        """Search one part."""
        domains, plan = self._choose(rng), self.plan
        part, guide = (each.part(domains, plan, self._left) for each in (self._graph, self._relaxation.guide))
        self._tick(2 * part.work + sum(3000 * len(self._graph.tables[node]) for node in domains))
        own = {node: int(np.searchsorted(strategies, plan[node])) for node, strategies in domains.items()}
        cost = part.cost_of(own)
        guide.offset = cost - guide.cost_of(own)
        relaxation, order = attrs.evolve(self._relaxation, guide=guide), order_of(part, self._tick)
        found = beam.search(part, relaxation, order, cost, _REACH, set(), self._tick).plan
        if found is not None and part.cost_of(found) <= cost:
            plan |= part.lift(found)
            self._left = Memory.of(part).left_by(found)

    def _choose(self, rng: random.Random) -> dict[int, Array]:
        """Some nodes around a few centres, each with its strategy in the plan and its most promising others."""
        count, strategies = rng.choice(_SHAPES)
        rim = rng.choices(self._open, cum_weights=self._weights)
        rim += rng.choices(self._open, k=rng.randrange(_MOST_CENTRES))
        noise = np.random.default_rng(rng.getrandbits(32))
        chosen: dict[int, Array] = {}
        while len(chosen) < min(count, len(self._open)):
            node = rim.pop(rng.randrange(len(rim))) if rim else rng.choice(self._open)
            if node not in chosen:
                own = self._domains[node]
                doubts = (self._relaxation.regrets[node][own] + 1) * noise.uniform(1, 2, len(own))
                chosen[node] = np.union1d(own[np.argsort(doubts, kind="stable")[:strategies]], [self.plan[node]])
                undecided = (other for other in self._graph.tables[node] if len(self._domains[other]) > 1)
                near = [other for other in undecided if other not in chosen]
                rim += rng.sample(near, min(len(near), count // 4))  # or one hub's neighbours would fill the part
        return chosen
