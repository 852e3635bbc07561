"""The problem as the solver works on it, and the way back from a smaller graph to the one that it came from."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

import attrs
import numpy as np

from tilefoundry.schedule.partition.mapping.errors import NoPlan
from tilefoundry.schedule.partition.mapping.problem import IMPOSSIBLE, MOST_USAGE, Array, MappingProblem, ranked_times

Plan: TypeAlias = dict[int, int]  # each node's strategy
Domains: TypeAlias = Mapping[int, Array]  # the strategies that each node may still take
Span: TypeAlias = tuple[int, int]  # a half-open range of times
# A Clock's `tick`. The numbers in a call of it are rough nanoseconds: so many for each entry, and some for overhead.
Tick: TypeAlias = Callable[[float], None]
EDGE_WORK = 8000  # the overhead of the few NumPy calls that visit one edge


@attrs.frozen
class Rule:
    """Gives a node its earlier strategy number: `table`, indexed by the later choices of `scope`."""

    node: int
    scope: tuple[int, ...]
    table: Array


@attrs.define(eq=False)
class Graph:
    """Nodes keep their numbers as others go. Arrays are shared between graphs, so they are replaced and never written.

    No cost is negative, and an impossible one is infinite. A plan costs `offset` more than its nodes and edges.
    `tables[a][b]` has a row for each strategy of `a`, and `tables[b][a]` is its transpose. A node that stands for
    several `holds` memory over several spans, which index `room`.
    """

    costs: dict[int, Array]
    tables: dict[int, dict[int, Array]]
    holds: dict[int, dict[Span, Array]]
    room: Array
    offset: Any = 0
    trail: list[Rule] = attrs.Factory(list)

    def edges(self) -> Iterator[tuple[int, int, Array]]:
        return ((a, b, table) for a, row in self.tables.items() for b, table in row.items() if a < b)

    @property
    def entries(self) -> int:
        return sum(table.size for _, _, table in self.edges())

    @property
    def work(self) -> int:
        """Of one pass over it."""
        overhead = sum(5000 * (len(self.tables[node]) + 1) + 900 * len(self.holds[node]) for node in self.costs)
        return 3 * self.entries + overhead

    def cost_of(self, plan: Plan) -> Any:
        nodes = sum(costs.item(plan[node]) for node, costs in self.costs.items())
        return self.offset + nodes + sum(table.item(plan[a], plan[b]) for a, b, table in self.edges())

    def copy(self) -> Graph:
        """Its plans lift to plans of this one."""
        tables = {node: dict(own) for node, own in self.tables.items()}
        holds = {node: dict(own) for node, own in self.holds.items()}
        return Graph(dict(self.costs), tables, holds, self.room, self.offset)

    def lift(self, plan: Plan) -> Plan:
        """The same plan, for the graph as it was before any change."""
        plan = dict(plan)
        for rule in reversed(self.trail):
            plan[rule.node] = rule.table.item(*(plan[each] for each in rule.scope))
        return plan

    def join(self, a: int, b: int, table: Array) -> None:
        """Add to the costs between two nodes."""
        self.replace(a, b, table + self.tables[a][b] if b in self.tables[a] else table)

    def replace(self, a: int, b: int, table: Array) -> None:
        self.tables[a][b], self.tables[b][a] = table, table.T

    def hold(self, node: int, span: Span, usages: Array) -> None:
        own = self.holds[node]
        own[span] = own[span] + usages if span in own else usages

    def keep(self, node: int, strategies: Array) -> None:
        """Drop the node's other strategies."""
        if not len(strategies):
            raise NoPlan
        self.costs[node] = self.costs[node][strategies]
        self.holds[node] = {span: usages[strategies] for span, usages in self.holds[node].items()}
        for other, table in self.tables[node].items():
            self.replace(node, other, table[strategies])
        self.trail.append(Rule(node, (node,), strategies))

    def remove(self, rule: Rule) -> None:
        """Drop a node whose costs and memory have been moved elsewhere."""
        for other in self.tables.pop(rule.node):
            del self.tables[other][rule.node]
        del self.costs[rule.node], self.holds[rule.node]
        self.trail.append(rule)

    def narrowed(self, domains: Domains) -> Graph:
        """A copy with only these strategies. A node that is left with one gives its edges to its neighbours."""
        graph = self.copy()
        for node, strategies in sorted(domains.items(), key=lambda each: len(each[1])):
            if len(strategies) < len(graph.costs[node]):
                graph.keep(node, strategies)
            if len(strategies) == 1:
                for other, table in graph.tables[node].items():
                    graph.costs[other] = graph.costs[other] + table[0]
                    del graph.tables[other][node]
                graph.tables[node] = {}
        return graph

    def part(self, domains: Domains, plan: Plan, room: Array) -> Graph:
        """Some strategies of some nodes, with the rest as in `plan`. `room` is what all of `plan` leaves."""
        part = Graph({}, {node: {} for node in domains}, {}, room)
        freed = np.zeros(len(room) + 1, np.int64)
        for node, strategies in domains.items():
            costs = self.costs[node]
            for other, table in self.tables[node].items():
                if other not in domains:
                    costs = costs + table[:, plan[other]]
                elif node < other:
                    part.replace(node, other, table[strategies][:, domains[other]])
            part.costs[node] = costs[strategies]
            part.holds[node] = {span: usages[strategies] for span, usages in self.holds[node].items()}
            for (start, end), usages in self.holds[node].items():
                freed[start] += usages[plan[node]]
                freed[end] -= usages[plan[node]]
            part.trail.append(Rule(node, (node,), strategies))
        part.room = room + freed.cumsum()[:-1]
        return part


def graph_of(problem: MappingProblem, tick: Tick, dtype: type = float) -> tuple[Graph, int]:
    """A graph, and how much more each plan costs in the problem. With `object` for `dtype` no sum is ever rounded."""
    nodes, base = range(len(problem.node_costs)), 0
    graph = Graph({}, {node: {} for node in nodes}, {node: {} for node in nodes}, np.zeros(0, np.int64))

    def lowered(costs: Array) -> Array:
        nonlocal base
        tick(costs.size)
        least = int(costs.min())
        base += least
        return np.where(costs < IMPOSSIBLE, (costs - least).astype(dtype), math.inf)

    graph.costs = {node: lowered(costs) for node, costs in enumerate(problem.node_costs)}
    for (a, b), table in zip(problem.edges, problem.edge_costs, strict=True):
        if a == b:
            graph.costs[a] = graph.costs[a] + lowered(table.diagonal())
        else:
            graph.join(a, b, lowered(table))
    if problem.usage_limit is not None:
        times = ranked_times(problem)
        graph.room = np.full(len(times), min(problem.usage_limit, MOST_USAGE), np.int64)
        for node, (start, end) in enumerate(problem.intervals):
            if start < end:
                graph.hold(node, (times[start], times[end]), problem.node_usages[node])
    return graph, base
