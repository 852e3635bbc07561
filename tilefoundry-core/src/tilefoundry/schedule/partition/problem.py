"""From the space of choices to a closed problem, and from its solution to a tiling for each site."""

from __future__ import annotations

import itertools
import time
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from tilefoundry.analysis.walk import op_name
from tilefoundry.schedule.errors import ScheduleError
from tilefoundry.schedule.options import ScheduleOptions
from tilefoundry.schedule.partition.lifetimes import Lifetimes, peak_of
from tilefoundry.schedule.partition.mapping import IMPOSSIBLE, MappingProblem, OverCapacityError, solve_mapping
from tilefoundry.schedule.partition.program import Role, Site
from tilefoundry.schedule.partition.repeats import classes_of, kernels_of
from tilefoundry.schedule.partition.space import EdgeTable, Space
from tilefoundry.schedule.plan import Proof
from tilefoundry.utils.errors import InternalError
from tilefoundry.utils.units import in_bytes

_FEWEST_FOLDED = 100  # sites; a smaller graph is solved with each one free
_MOST_NAMED = 5


class _Choice(NamedTuple):
    """A node of the problem: each strategy's time and bytes, and when those bytes are held."""

    costs: Any
    usages: Any
    interval: tuple[int, int]


class _Builder:
    """One node for each class of sites. With `buffers`, also one for the memory of each edge's move."""

    def __init__(self, space: Space, lifetimes: Lifetimes, classes: Sequence[Sequence[Site]], buffers: bool) -> None:
        self.node_of = {site: number for number, sites in enumerate(classes) for site in sites}
        self.names: list[str] = []
        self._nodes: list[_Choice] = []
        self._edges: list[tuple[tuple[int, int], Any]] = []
        for sites in classes:
            times, sizes = np.array(space.times(sites[0])) * len(sites), space.usages(sites[0])
            self._add(_named(space, sites[0]), times, sizes, [lifetimes.held[each] for each in sites])
        readers: dict[tuple[int, int, EdgeTable], list[Site]] = {}
        for source, reader, table in space.edges():
            readers.setdefault((self.node_of[source], self.node_of[reader], table), []).append(reader)
        for (source_node, reader_node, table), own in readers.items():
            costs = np.minimum(table.times, -(-IMPOSSIBLE // len(own))) * len(own)
            self._edges.append(((source_node, reader_node), costs))
            if buffers and table.buffers.any():
                self._add_buffers(source_node, reader_node, table, [lifetimes.of_buffers(each) for each in own])
        for members in kernels_of(space.sites):
            deciding = [each for each in members if each.grid is not None and not each.constraint]
            for first, second in itertools.pairwise(deciding):
                same = [[a.grid == b.grid for b in space.tilings(second)] for a in space.tilings(first)]
                self._require(self.node_of[first], self.node_of[second], same)

    def problem(self, limit: int | None) -> MappingProblem:
        costs, usages, intervals = zip(*self._nodes, strict=True)
        ends, tables = zip(*self._edges, strict=True)
        return MappingProblem(costs, usages, intervals, ends, tables, limit)

    def by_memory(self) -> MappingProblem:
        """The same choices, priced by the memory that they take and for how long."""
        costs = [sizes // 1024 * (stop - start) for _, sizes, (start, stop) in self._nodes]
        edges = [np.where(each >= IMPOSSIBLE, IMPOSSIBLE, 0) for _, each in self._edges]
        return MappingProblem(costs, costs, [(0, 0)] * len(costs), [ends for ends, _ in self._edges], edges, None)

    def least_usage(self, node: int) -> int:
        return int(min(self._nodes[node].usages))

    def _add(self, name: str, costs: Any, sizes: Any, intervals: Sequence[tuple[int, int]]) -> int:
        """Members that are never live together count as the first of them."""
        own = [each for each in intervals if each[0] < each[1]] or [(0, 0)]
        changes = sorted([(start, 1) for start, _ in own] + [(stop, -1) for _, stop in own])
        together = max(itertools.accumulate(change for _, change in changes))
        interval = own[0] if together < 2 else (min(start for start, _ in own), max(stop for _, stop in own))
        self._nodes.append(_Choice(costs, np.array(sizes, np.int64) * together, interval))
        self.names.append(name + f" and {together - 1} like it" * (together > 1))
        return len(self._nodes) - 1

    def _add_buffers(self, source: int, reader: int, table: EdgeTable, intervals: list[tuple[int, int]]) -> None:
        """Its strategies are what the reader may need, each with every size that the buffers may then have."""
        ways = [(column, size) for column, own in enumerate(table.buffers.T) for size in np.unique(own)]
        columns, sizes = np.array(ways).T
        node = self._add(f"a copy of {self.names[source]}", np.zeros_like(sizes), sizes, intervals)
        self._require(source, node, table.buffers[:, columns] == sizes)
        self._require(reader, node, np.array(table.column)[:, None] == columns)

    def _require(self, first: int, second: int, allowed: Any) -> None:
        self._edges.append(((first, second), np.where(allowed, 0, IMPOSSIBLE)))


def choose(space: Space, lifetimes: Lifetimes, limit: int | None, options: ScheduleOptions) -> tuple[list[int], Proof]:
    """The number of each site's tiling, and a proof in picoseconds.

    Memory seldom binds, so it is modelled roughly first, and more finely only if that plan does not fit.
    """
    deadline = time.monotonic() + options.timeout_seconds
    folds = len(space.sites) >= _FEWEST_FOLDED
    for is_folded, buffers in dict.fromkeys([(folds, False), (folds, True), (False, True)]):
        builder = _Builder(space, lifetimes, classes_of(space, is_folded), buffers)
        left = attrs.evolve(options, timeout_seconds=max(deadline - time.monotonic(), 0))
        try:
            solution = solve_mapping(builder.problem(limit), left)
        except OverCapacityError as error:
            raise _over_capacity(space, builder, error.nodes, error.usage, error.limit) from None
        except ScheduleError as error:
            raise _without_plan(space, lifetimes, limit, options, error) from None
        choices = _with_least_held(space, [solution.choices[builder.node_of[site]] for site in space.sites])
        if limit is None or peak_of(space, lifetimes, choices) <= limit:
            return choices, solution.proof
    raise InternalError("a plan that the solver holds to fit in memory does not")


def _with_least_held(space: Space, choices: list[int]) -> list[int]:
    """Constants cost no time, so the solver may have left a unit more of one than it reads."""
    for site in reversed(space.sites):
        if site.is_constant and not site.constraint:
            fits = np.ones(len(space.tilings(site)), bool)
            for reader in site.readers:
                fits &= space.table(reader, reader.inputs.index(site)).times[:, choices[reader.position]] == 0
            for number, source in enumerate(site.inputs):
                fits &= space.table(site, number).times[choices[source.position]] == 0
            choices[site.position] = int(min(np.flatnonzero(fits), key=space.sizes(site).__getitem__))
    return choices


def _named(space: Space, site: Site) -> str:
    if site.role in (Role.ARGUMENT, Role.WEIGHT):
        return f"the {site.role} {site.node}"
    origin = space.program.origins.get(site.node)
    where = f" at line {origin.call.span.line}" if origin and origin.call.span else ""
    what = "the result" if site.role is Role.RESULT else "the value"
    return f"{what} of {op_name(origin)}{where}" if origin else f"{what} of a loop" if site.role is Role.LOOP else what


def _over_capacity(space: Space, builder: _Builder, nodes: Sequence[int], usage: int, limit: int) -> ScheduleError:
    sizes = Counter({node: builder.least_usage(node) for node in nodes})
    named = [f"{builder.names[node]} ({in_bytes(size)})" for node, size in sizes.most_common(_MOST_NAMED) if size]
    holder = "the device" if space.program.share_memory else f"each {space.units.levels[-1].name}"
    return ScheduleError(
        f"{space.program.function.name} does not fit in memory: {holder} needs at least "
        f"{in_bytes(usage)} at once and has {in_bytes(limit)}, which is {in_bytes(usage - limit)} ({usage - limit:,} "
        f"bytes) too little. The most is taken by {', '.join(named)}",
        fix="use more units, smaller sizes or a narrower dtype, or give large arguments and results a split layout",
    )


def _without_plan(
    space: Space, lifetimes: Lifetimes, limit: int | None, options: ScheduleOptions, error: ScheduleError
) -> ScheduleError:
    """Tell memory from constraints, by looking for the plan that holds the least."""
    builder = _Builder(space, lifetimes, classes_of(space, len(space.sites) >= _FEWEST_FOLDED), False)
    try:
        solution = solve_mapping(builder.by_memory(), options)
    except ScheduleError:
        spans = [site.constraint.span for site in space.sites if site.constraint]
        return ScheduleError(
            f"no plan meets all the layouts and constraints of {space.program.function.name}",
            fix="drop one. A value that is made from weights alone, or whose storage is on the chip, cannot move",
            span=next(filter(None, spans), None),
        )
    choices = [solution.choices[builder.node_of[site]] for site in space.sites]
    peak = peak_of(space, lifetimes, choices)
    if limit is None or peak <= limit:
        return ScheduleError(error.message, fix="allow more time, with ScheduleOptions(timeout_seconds=...)")
    nodes = [builder.node_of[site] for site in space.sites]
    return _over_capacity(space, builder, nodes, peak, limit)
