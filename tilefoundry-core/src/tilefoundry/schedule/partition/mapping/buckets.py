"""Dynamic programming over a graph: the least that the nodes which are not yet chosen can cost.

Nodes are eliminated from last to first. That is exact until a table would be too large. Then the node's terms are split
into groups that each choose for themselves, which gives a lower bound.
"""

from __future__ import annotations

import heapq
import math
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from tilefoundry.schedule.partition.mapping.graph import Graph, Tick
from tilefoundry.schedule.partition.mapping.problem import Array

_WIDEST = 24  # neighbours; no table over more could be built, so the order need not follow what joins them


def order_of(graph: Graph, tick: Tick) -> list[int]:
    """An order to choose in, such that each node depends on few before it, and is soon followed by its dependents."""
    parents = _elimination_tree(graph, tick)
    children: dict[int | None, list[int]] = {node: [] for node in (None, *parents)}
    sizes = dict.fromkeys(children, 1)
    for node, parent in parents.items():
        children[parent].append(node)
        sizes[parent] += sizes[node]
    for siblings in children.values():  # the smallest subtree comes last, and so is taken first
        siblings.sort(key=lambda node: (-sizes[node], -node))
    order, pending = [], children[None]
    while pending:
        order.append(pending.pop())
        pending += children[order[-1]]
    return order


def _elimination_tree(graph: Graph, tick: Tick) -> dict[int, int | None]:
    """Each node's parent, children first. The node whose neighbours lack the fewest edges between them goes next."""
    near = {node: set(tables) for node, tables in graph.tables.items()}

    def score(node: int) -> tuple[int, int, int]:
        own = near[node]
        tick(2000 + 300 * min(len(own), _WIDEST))
        lacking = sum(len(own) - 1 - len(own & near[each]) for each in own) if len(own) <= _WIDEST else len(own) ** 2
        return lacking, len(own), -node

    scores = {node: score(node) for node in near}
    heap = sorted(scores.values())
    later: dict[int, set[int]] = {}
    while heap:
        best = heapq.heappop(heap)
        if (node := -best[-1]) in later or scores[node] != best:
            continue
        own = later[node] = near.pop(node)
        for each in own:
            near[each] |= own if len(own) <= _WIDEST else set()
            near[each] -= {each, node}
        for each in own:
            scores[each] = score(each)
            heapq.heappush(heap, scores[each])
    turns = {node: turn for turn, node in enumerate(later)}
    return {node: min(own, key=turns.__getitem__, default=None) for node, own in later.items()}


@attrs.frozen(eq=False)
class Term:
    """A table with an axis for the pricings, which may be shared by all, and then one for each node of `scope`."""

    scope: tuple[int, ...]
    table: Array

    def at(self, chosen: Mapping[int, Array], scope: Sequence[int]) -> Array:
        """By pricing, then by partial plan, then by the strategies of what `scope` leaves open."""
        index: tuple[Any, ...] = tuple(chosen[node] for node in scope) or (None,)
        return self.table[:, *index]


@attrs.frozen(eq=False)
class Bucket:
    """The `terms` whose last node this is, and the `floors` that stand for them until it is chosen."""

    terms: list[Term]
    floors: list[Term]

    def regrets(self, chosen: Mapping[int, Array]) -> Array:
        """How much each strategy raises the bound: by pricing, partial plan and strategy."""
        terms = sum(term.at(chosen, term.scope[:-1]) for term in self.terms)
        return np.asarray(terms - sum(floor.at(chosen, floor.scope)[..., None] for floor in self.floors))


def eliminate(
    graph: Graph, rents: Mapping[int, Array], order: Sequence[int], entries: int, tick: Tick
) -> tuple[Array, dict[int, Bucket]]:
    """The least that the nodes of `order` cost at each pricing, and their buckets. `rents` have a row for each pricing.

    It builds no table of more than so many `entries`, unless an edge's own is larger.
    """
    turns = {node: turn for turn, node in enumerate(order)}
    sizes = {node: len(graph.costs[node]) for node in order}
    buckets = {node: Bucket([], []) for node in order}
    bound = np.zeros(1)
    for node in reversed(order):
        terms = buckets[node].terms
        terms.append(Term((node,), graph.costs[node] + rents[node]))
        earlier = [other for other in graph.tables[node] if turns[other] < turns[node]]
        terms += [Term((other, node), graph.tables[other][node][None]) for other in earlier]
        sums = []
        for members, group in _groups(terms, sizes, entries):
            scope = tuple(sorted(members, key=turns.__getitem__))
            tick(len(rents[node]) * math.prod(sizes[each] for each in scope) * 4 + 10000 * len(group))
            sums.append(Term(scope, _total(group, scope, sizes)))
        for floor in _floors(sums):
            buckets[node].floors.append(floor)
            if floor.scope:
                buckets[floor.scope[-1]].terms.append(floor)
            else:
                bound = bound + floor.table
    return bound, buckets


def _groups(terms: list[Term], sizes: Mapping[int, int], entries: int) -> list[tuple[set[int], list[Term]]]:
    groups: list[tuple[set[int], list[Term]]] = []
    for term in sorted(terms, key=lambda term: -term.table[0].size):
        for members, group in sorted(groups, key=lambda each: len(set(term.scope) - each[0])):
            joined = members.union(term.scope)
            if joined == members or (len(joined) <= _WIDEST and math.prod(sizes[n] for n in joined) <= entries):
                members |= joined
                group.append(term)
                break
        else:
            groups.append((set(term.scope), [term]))
    return groups


def _total(terms: list[Term], scope: tuple[int, ...], sizes: Mapping[int, int]) -> Array:
    """The last node's axis comes second, because NumPy is slow to reduce over a short last axis."""
    total, axes = np.zeros(()), (0, len(scope), *range(1, len(scope)))
    for term in reversed(terms):
        shape = [sizes[node] if node in term.scope else 1 for node in scope]
        total = np.add(total, term.table.reshape(-1, *shape).transpose(axes), order="C")
    return total


def _floors(sums: list[Term]) -> list[Term]:
    """Groups first share out what each strategy costs them at best, so that they tend to choose alike."""
    tables = [each.table for each in sums]
    if len(sums) > 1:
        bests = [table.reshape(*table.shape[:2], -1).min(2) for table in tables]
        mean = sum(bests) / len(bests)
        shifts = [mean - np.where(best < math.inf, best, 0) for best in bests]
        tables = [(table.T + shift.T).T for table, shift in zip(tables, shifts, strict=True)]
    return [Term(each.scope[:-1], table.min(1)) for each, table in zip(sums, tables, strict=True)]
