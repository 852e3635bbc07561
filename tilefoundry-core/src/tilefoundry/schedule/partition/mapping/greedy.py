"""Plans that choose node by node, and never go back."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from tilefoundry.schedule.partition.mapping.problem import IMPOSSIBLE, MOST_USAGE, Array, MappingProblem, ranked_times


def simple_plans(problem: MappingProblem) -> Iterator[tuple[int, ...]]:
    """The greedy plan, and those in which each node takes its cheapest or its smallest. Any may be infeasible."""
    if (choices := greedy(problem)) is not None:
        yield choices
    yield tuple(int(costs.argmin()) for costs in problem.node_costs)
    if problem.usage_limit is not None:
        yield tuple(int(usages.argmin()) for usages in problem.node_usages)


def greedy(problem: MappingProblem) -> tuple[int, ...] | None:
    """Each node in turn takes what is cheapest beside those before it, and leaves room for the least of those after."""
    earlier: list[list[int]] = [[] for _ in problem.node_costs]
    for edge, pair in enumerate(problem.edges):
        earlier[max(pair)].append(edge)
    least = [min(each.tolist()) for each in problem.node_usages]
    choices: list[int] = []
    for node, left in enumerate(_room_while_live(problem, least)):
        usages = problem.node_usages[node].tolist()
        room = int(left.min()) + least[node] if len(left) else math.inf
        rows = [problem.node_costs[node], *(_costs_beside(problem, edge, choices) for edge in earlier[node])]
        allowed = {
            strategy: sum(terms)
            for strategy, terms in enumerate(zip(*(row.tolist() for row in rows), strict=True))
            if usages[strategy] <= room and IMPOSSIBLE not in terms
        }
        if not allowed:
            return None
        choices.append(min(allowed, key=allowed.__getitem__))
        left -= usages[choices[-1]] - least[node]
    return tuple(choices)


def _room_while_live(problem: MappingProblem, usages: Sequence[int]) -> list[Array]:
    """For each node, a view of one shared array: the room that these usages leave. It is empty if there is no limit."""
    if problem.usage_limit is None:
        return [np.zeros(0, np.int64)] * len(usages)
    times = ranked_times(problem)
    changes = np.zeros(len(times), np.int64)
    for (start, end), usage in zip(problem.intervals, usages, strict=True):
        changes[times[start]] += usage
        changes[times[end]] -= usage
    left = min(problem.usage_limit, MOST_USAGE) - changes.cumsum()
    return [left[times[start] : times[end]] for start, end in problem.intervals]


def _costs_beside(problem: MappingProblem, edge: int, choices: Sequence[int]) -> Array:
    """An edge's cost for each strategy of its later node, given the choice of its earlier one."""
    (a, b), table = problem.edges[edge], problem.edge_costs[edge]
    if a == b:
        return table.diagonal()
    return table[choices[a], :] if a < b else table[:, choices[b]]
