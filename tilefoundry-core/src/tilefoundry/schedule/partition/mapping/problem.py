"""The problem as the caller states it."""

from __future__ import annotations

import json
import numbers
from collections.abc import Sequence
from typing import Any, TypeAlias

import attrs
import numpy as np
from numpy.typing import NDArray

from tilefoundry.schedule.errors import ScheduleError

IMPOSSIBLE = 10**18
MOST_USAGE = 2**62  # sums of usages are kept in 64 bits
Array: TypeAlias = NDArray[Any]


@attrs.frozen(init=False, eq=False, repr=False)
class MappingProblem:
    """Choose a strategy for each node, so that the costs of the nodes and edges add up to the least.

    A node has a cost and a usage for each strategy, and is live in a half-open interval. At no time may the live nodes
    use more than `usage_limit`. An edge's costs are flat or nested, with a row for each strategy of its first node.
    Costs may be negative. Those of `IMPOSSIBLE` or more forbid a choice, and are all kept as `IMPOSSIBLE`.
    """

    node_costs: tuple[Array, ...]
    node_usages: tuple[Array, ...]
    intervals: tuple[tuple[int, int], ...]
    edges: tuple[tuple[int, int], ...]
    edge_costs: tuple[Array, ...]
    usage_limit: int | None

    def __init__(
        self,
        node_costs: Any,
        node_usages: Any,
        intervals: Any,
        edges: Any,
        edge_costs: Any,
        usage_limit: int | None = None,
    ) -> None:
        nodes = _count("node", node_costs=node_costs, node_usages=node_usages, intervals=intervals)
        _count("edge", edges=edges, edge_costs=edge_costs)
        costs = tuple(_node_costs(node, each) for node, each in enumerate(node_costs))
        usages = tuple(_usages(node, each, len(costs[node])) for node, each in enumerate(node_usages))
        spans = tuple(_interval(node, each) for node, each in enumerate(intervals))
        pairs = tuple(_edge(edge, each, nodes) for edge, each in enumerate(edges))
        shapes = [(len(costs[first]), len(costs[second])) for first, second in pairs]
        tables = tuple(_table(edge, each, shapes[edge]) for edge, each in enumerate(edge_costs))
        if usage_limit is not None:
            if not isinstance(usage_limit, numbers.Integral) or usage_limit < 0:
                fix = "give a whole number that is not negative, or None for no limit"
                raise ScheduleError(f"usage_limit is {usage_limit!r}", fix=fix)
            if sum(max(each.tolist()) for each in usages) >= MOST_USAGE:
                raise ScheduleError("the usages add up to 2**62 or more", fix="count them in a larger unit")
        self.__attrs_init__(costs, usages, spans, pairs, tables, None if usage_limit is None else int(usage_limit))

    def __repr__(self) -> str:
        return f"<MappingProblem of {len(self.node_costs)} nodes and {len(self.edges)} edges>"

    def cost_of(self, choices: Sequence[int]) -> int:
        return sum(self._terms(choices))

    def peak_of(self, choices: Sequence[int]) -> int:
        """The most that is in use at one time."""
        usages = [each.item(choice) for each, choice in zip(self.node_usages, self._checked(choices), strict=True)]
        return self.peak(usages)[1]

    def allows(self, choices: Sequence[int]) -> bool:
        """Whether the plan fits in memory and makes no impossible choice."""
        is_possible = IMPOSSIBLE not in self._terms(choices)
        return is_possible and (self.usage_limit is None or self.peak_of(choices) <= self.usage_limit)

    def peak(self, usages: Sequence[int]) -> tuple[int, int]:
        """The first time at which the most is in use, and how much, given a usage for each node."""
        changes: dict[int, int] = {}
        for (start, end), usage in zip(self.intervals, usages, strict=True):
            changes[start] = changes.get(start, 0) + usage
            changes[end] = changes.get(end, 0) - usage
        when = most = level = 0
        for time in sorted(changes):
            level += changes[time]
            if level > most:
                when, most = time, level
        return when, most

    def to_json(self) -> str:
        """In the format of the ASPLOS 2025 / EuroSys 2025 contest on intra-operator parallelism."""
        nodes = {"costs": self.node_costs, "usages": self.node_usages, "intervals": self.intervals}
        edges = {"nodes": self.edges, "costs": self.edge_costs}
        problem = {"nodes": nodes, "edges": edges, "usage_limit": self.usage_limit}
        return json.dumps({"problem": problem}, default=lambda array: array.ravel().tolist())

    def _terms(self, choices: Sequence[int]) -> list[int]:
        own = self._checked(choices)
        terms = [costs.item(choice) for costs, choice in zip(self.node_costs, own, strict=True)]
        return terms + [table.item(own[a], own[b]) for (a, b), table in zip(self.edges, self.edge_costs, strict=True)]

    def _checked(self, choices: Sequence[int]) -> list[int]:
        if not hasattr(choices, "__len__") or len(choices) != len(self.node_costs):
            fix = f"give a strategy for each of the {len(self.node_costs)} nodes"
            raise ScheduleError(f"{choices!r:.60} is not a whole plan", fix=fix)
        for node, (choice, costs) in enumerate(zip(choices, self.node_costs, strict=True)):
            if not isinstance(choice, int | np.integer) or not 0 <= choice < len(costs):
                raise ScheduleError(f"node {node} has no strategy {choice!r}", fix=f"choose from 0 to {len(costs) - 1}")
        return [int(choice) for choice in choices]


def ranked_times(problem: MappingProblem) -> dict[int, int]:
    """Each time at which an interval starts or ends, and its rank among those."""
    times = sorted({time for interval in problem.intervals for time in interval})
    return {time: rank for rank, time in enumerate(times)}


def _count(kind: str, **fields: Any) -> int:
    """The length that the fields share."""
    for name, value in fields.items():
        if not hasattr(value, "__len__"):
            raise ScheduleError(f"{name} is {value!r:.60}", fix=f"give a list with an entry for each {kind}")
    if len({len(value) for value in fields.values()}) > 1:
        lengths = ", ".join(f"{name} has {len(value)}" for name, value in fields.items())
        raise ScheduleError(f"the lists of {kind}s differ in length: {lengths}", fix=f"give one entry for each {kind}")
    return len(next(iter(fields.values())))


def _integers(values: Any, what: str, low: int, cap: int) -> Array:
    """A copy that cannot be written, in which nothing is above `cap`."""
    try:
        array = np.asarray(values)
        if array.dtype.kind != "i":  # NumPy turns a list that has a huge integer into floats, which round the others
            array = np.asarray(values, dtype=object)
            capped = [min(each, cap) for each in array.flat]
            if any(each != int(each) for each in capped):
                raise ValueError
            array = np.array([max(int(each), low - 1) for each in capped], np.int64).reshape(array.shape)
    except (TypeError, ValueError, OverflowError):
        raise ScheduleError(f"{what} are {values!r:.60}", fix="give a list of whole numbers") from None
    if array.size and array.min() < low:
        raise ScheduleError(f"{what} go below {low}", fix=f"give numbers of at least {low}")
    own: Array = np.asarray(np.minimum(array, cap, dtype=np.int64))
    own.flags.writeable = False
    return own


def _node_costs(node: int, values: Any) -> Array:
    costs = _integers(values, f"the costs of node {node}", -IMPOSSIBLE, IMPOSSIBLE)
    if costs.ndim != 1 or not costs.size:
        raise ScheduleError(f"the costs of node {node} are {values!r:.60}", fix="give a flat list of one or more")
    return costs


def _usages(node: int, values: Any, strategies: int) -> Array:
    usages = _integers(values, f"the usages of node {node}", 0, MOST_USAGE)
    if usages.shape != (strategies,):
        message = f"node {node} has {strategies} costs, and its usages are {values!r:.60}"
        raise ScheduleError(message, fix="give one of each for each strategy")
    return usages


def _table(edge: int, values: Any, shape: tuple[int, int]) -> Array:
    table = _integers(values, f"the costs of edge {edge}", -IMPOSSIBLE, IMPOSSIBLE)
    if table.shape not in (shape, (shape[0] * shape[1],)):
        fix = f"give {shape[0]} rows of {shape[1]}, flat or nested: a row for each strategy of its first node"
        raise ScheduleError(f"the costs of edge {edge} have the shape {table.shape}", fix=fix)
    return table.reshape(shape)


def _pair(values: Any) -> tuple[int, int] | None:
    if hasattr(values, "__len__") and len(values) == 2 and all(isinstance(each, int | np.integer) for each in values):
        first, second = values
        return int(first), int(second)
    return None


def _interval(node: int, values: Any) -> tuple[int, int]:
    pair = _pair(values)
    if pair is None or pair[0] > pair[1]:
        fix = "give two whole numbers, a start and an end that is not before it"
        raise ScheduleError(f"the interval of node {node} is {values!r:.60}", fix=fix)
    return pair


def _edge(edge: int, values: Any, nodes: int) -> tuple[int, int]:
    pair = _pair(values)
    if pair is None or min(pair) < 0 or max(pair) >= nodes:
        raise ScheduleError(f"edge {edge} joins {values!r:.60}", fix=f"give two of the {nodes} nodes, counting from 0")
    return pair
