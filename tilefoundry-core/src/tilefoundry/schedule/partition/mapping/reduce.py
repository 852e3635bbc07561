"""Makes a graph smaller, and keeps its optimum."""

from __future__ import annotations

import math

import numpy as np

from tilefoundry.schedule.partition.mapping.errors import NoPlan
from tilefoundry.schedule.partition.mapping.graph import EDGE_WORK, Domains, Graph, Rule, Tick
from tilefoundry.schedule.partition.mapping.memory import tighten
from tilefoundry.schedule.partition.mapping.problem import Array

_ROUNDS = 6  # later rounds of all the rules remove next to nothing
_WORTHWHILE = 0.97  # a round that leaves more than this share of the strategies is the last
_CHAIN_ENTRIES = 2**16  # a link with more sums than this waits until bounds have removed strategies
_RIVAL_ENTRIES = 2**13  # how many differences to take, for each edge, in search of a dominating strategy


def reduce(graph: Graph, tick: Tick) -> None:
    """Apply every rule. It raises NoPlan if they show that there is none."""
    propagate(graph, tick)
    for _ in range(_ROUNDS):
        before = sum(map(len, graph.costs.values()))
        changed = drop_oversized(graph, tick) | eliminate_chains(graph, tick) | drop_dominated(graph, tick)
        propagate(graph, tick, changed)
        if sum(map(len, graph.costs.values())) >= before * _WORTHWHILE:
            break
    tighten(graph)


def propagate(graph: Graph, tick: Tick, nodes: set[int] | None = None) -> None:
    """Drop the strategies that no strategy of a neighbour allows, and merge each node that another decides.

    It starts from `nodes`, or from all. An edge's least costs move to its nodes, and it goes if no others are left.
    """
    first = [node for node in graph.costs if nodes is None or node in nodes]
    for node in first:
        if not (possible := graph.costs[node] < math.inf).all():
            graph.keep(node, np.flatnonzero(possible))
    pending = {_ordered(a, b): None for a in first for b in graph.tables[a]}
    while pending:
        edges, pending = pending, {}
        for a, b in list(edges):
            del edges[a, b]
            if a in graph.tables and b in graph.tables[a]:
                tick(4 * graph.tables[a][b].size + EDGE_WORK)
                for edge in _revise(graph, a, b):
                    if edge not in edges:
                        pending[edge] = None
    for node in [node for node, costs in graph.costs.items() if len(costs) == 1 and not graph.tables[node]]:
        if not graph.holds[node]:
            _eliminate(graph, node)


def _ordered(a: int, b: int) -> tuple[int, int]:
    return (a, b) if a < b else (b, a)


def _revise(graph: Graph, a: int, b: int) -> list[tuple[int, int]]:
    """Apply the rules of `propagate` to one edge. It returns the other edges that this has changed."""
    changed = []
    if graph.tables[a][b].max() == math.inf:
        for node, other in ((a, b), (b, a)):
            if not (supported := graph.tables[node][other].min(1) < math.inf).all():
                graph.keep(node, np.flatnonzero(supported))
                changed += [_ordered(node, each) for each in graph.tables[node] if each != other]
        # The node with more to move leads, so that nothing is moved more than a logarithmic number of times.
        if len(graph.tables[a]) + len(graph.holds[a]) < len(graph.tables[b]) + len(graph.holds[b]):
            a, b = b, a
        possible = np.count_nonzero(graph.tables[a][b] < math.inf)
        for leader, follower in ((a, b), (b, a)):
            if possible == len(graph.costs[leader]):
                return changed + _merge(graph, leader, follower)
    table = graph.tables[a][b]
    for node, axis in ((a, 1), (b, 0)):
        if np.count_nonzero(least := table.min(axis, keepdims=True)):
            table, graph.costs[node] = table - least, graph.costs[node] + least.ravel()
    if np.count_nonzero(table):
        graph.replace(a, b, table)
    else:
        del graph.tables[a][b], graph.tables[b][a]
    return changed


def _merge(graph: Graph, leader: int, follower: int) -> list[tuple[int, int]]:
    """Each strategy of the leader allows just one of the follower."""
    tie = graph.tables[leader][follower]
    follows = tie.argmin(1)
    graph.costs[leader] = graph.costs[leader] + tie.min(1) + graph.costs[follower][follows]
    others = [other for other in graph.tables[follower] if other != leader]
    for other in others:
        graph.join(leader, other, graph.tables[follower][other][follows])
    for span, usages in graph.holds[follower].items():
        graph.hold(leader, span, usages[follows])
    graph.remove(Rule(follower, (leader,), follows))
    return [_ordered(leader, other) for other in others]


def consistent(graph: Graph, domains: Domains, tick: Tick) -> dict[int, Array]:
    """Of these strategies, those that some strategy of each neighbour allows. It raises NoPlan if a node has none."""
    domains = dict(domains)
    pending = {node: None for node, own in domains.items() if len(own) < len(graph.costs[node])}
    while pending:
        node, _ = pending.popitem()
        if not len(domains[node]):
            raise NoPlan
        for other, table in graph.tables[node].items():
            tick(len(domains[node]) * table.shape[1] + EDGE_WORK)
            supported = table[domains[node]].min(0)[domains[other]] < math.inf
            if not supported.all():
                domains[other], pending[other] = domains[other][supported], None
    return domains


def drop_oversized(graph: Graph, tick: Tick) -> set[int]:
    """Drop the strategies that do not fit even when all other nodes use their least. It returns the changed nodes."""
    tick(2000 * sum(map(len, graph.holds.values())))
    fitting = tighten(graph)
    for node, strategies in fitting.items():
        graph.keep(node, strategies)
    return set(fitting)


def eliminate_chains(graph: Graph, tick: Tick) -> set[int]:
    """Fold each node that holds no memory into its neighbours, if it has at most two. It returns the changed nodes."""
    changed: set[int] = set()
    pending = list(graph.costs)
    while pending:
        node = pending.pop()
        if node not in graph.costs or graph.holds[node] or len(graph.tables[node]) > 2:
            continue
        others = list(graph.tables[node])
        entries = math.prod(len(graph.costs[each]) for each in (node, *others))
        if len(others) < 2 or entries <= _CHAIN_ENTRIES:
            tick(2 * entries + EDGE_WORK)
            _eliminate(graph, node)
            changed.update(others)
            pending += others
    return changed


def _eliminate(graph: Graph, node: int) -> None:
    others, total = tuple(graph.tables[node]), graph.costs[node]
    for other in others:
        total = total[..., None, :] + graph.tables[other][node]
    least = total.min(-1)
    if len(others) == 2:
        graph.join(others[0], others[1], least)
    elif others:
        graph.costs[others[0]] = graph.costs[others[0]] + least
    elif least < math.inf:
        graph.offset += least
    else:
        raise NoPlan
    graph.remove(Rule(node, others, np.asarray(total.argmin(-1))))


def drop_dominated(graph: Graph, tick: Tick) -> set[int]:
    """Drop each strategy that another beats whatever the neighbours do, in no more memory. It returns changed nodes."""
    changed = set()
    for node, costs in list(graph.costs.items()):
        if len(costs) > 1 and (dominated := _dominated(graph, node, tick)).any():
            graph.keep(node, np.flatnonzero(~dominated))
            changed.add(node)
    return changed


def _dominated(graph: Graph, node: int, tick: Tick) -> Array:
    costs, tables = graph.costs[node], list(graph.tables[node].values())
    sides = np.concatenate([costs[:, None], *tables], axis=1)
    count = max(_RIVAL_ENTRIES * (len(tables) + 1) // sides.size, 1)
    rivals = np.argsort(costs, kind="stable")[:count]
    tick(4 * len(rivals) * sides.size + 20000)
    # Where a strategy is impossible, any rival is as good.
    possible = sides < math.inf
    differences = np.where(possible, sides[rivals, None] - np.where(possible, sides, 0), -math.inf)
    columns = np.cumsum([0, 1, *(table.shape[1] for table in tables)])[:-1]
    worst = np.maximum.reduceat(differences, columns, axis=2)
    with np.errstate(invalid="ignore"):  # a strategy that is impossible throughout is left to `propagate`
        loss = worst.sum(2)
        beats = (loss < 0) | ((loss == 0) & (rivals[:, None] < np.arange(len(costs))))
    beats[np.arange(len(rivals)), rivals] = False
    if graph.holds[node] and beats.any():
        usages = np.array(list(graph.holds[node].values()))
        beats &= (usages[:, rivals, None] <= usages[:, None, :]).all(0)
    dominated: Array = beats.any(0)
    return dominated
