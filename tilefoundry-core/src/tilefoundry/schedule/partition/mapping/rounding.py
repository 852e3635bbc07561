"""Turns a relaxation into a plan in one pass, which is far cheaper than a search and heeds the limit at all times."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from tilefoundry.schedule.partition.mapping.graph import EDGE_WORK, Graph, Plan, Tick
from tilefoundry.schedule.partition.mapping.memory import Memory
from tilefoundry.schedule.partition.mapping.problem import Array
from tilefoundry.schedule.partition.mapping.relaxation import Relaxation

_MARKUP = 0.05  # on rents: to leave a little memory unused costs less than to run out of it before the last nodes


def rounded(relaxation: Relaxation, order: Sequence[int], tick: Tick) -> Plan | None:
    """Each node takes the best strategy that fits, while those after it hold the least. None is a dead end."""
    guide, memory = relaxation.guide, relaxation.memory
    lean = _leanest(memory)
    left, rents = memory.left_by(lean), relaxation.rents
    plan: Plan = {}
    for node in order:
        scores = relaxation.beliefs[node] + _MARKUP * rents[node]
        for other, table in guide.tables[node].items():
            tick(3000 if other in plan else 2 * table.size + EDGE_WORK)
            scores += table[:, plan[other]] if other in plan else (table + relaxation.beliefs[other]).min(1)
        for strategy in np.argsort(scores, kind="stable").tolist():
            tick(5000 + 6000 * len(guide.holds[node]))
            if scores[strategy] == math.inf:
                return None
            if _switch(guide, node, lean[node], strategy, left):
                plan[node] = strategy
                break
    return plan if (left >= 0).all() else None


def _leanest(memory: Memory) -> Plan:
    """Each node's strategy with the least usage over time."""
    lengths = (memory.ends - memory.starts).astype(float)
    volumes = np.bincount(memory.strategies, memory.usages * lengths[memory.holds], int(memory.sizes.sum()))
    return {node: int(own.argmin()) for node, own in memory.by_node(volumes).items()}


def _switch(graph: Graph, node: int, old: int, new: int, left: Array) -> bool:
    """Move the node's memory in `left` from one strategy to another, if there is room."""
    changes = [
        (left[start:end], usages[new] - usages[old])
        for (start, end), usages in graph.holds[node].items()
        if usages[new] != usages[old]
    ]
    for room, change in changes:
        room -= change
    if all(change < 0 or room.min() >= 0 for room, change in changes):
        return True
    for room, change in changes:
        room += change
    return False
