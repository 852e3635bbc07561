"""Solves a mapping problem: reduces it, searches what is left, and says how good the plan is."""

from __future__ import annotations

import json
import math
import time
from collections.abc import Iterable, Sequence

import attrs

from tilefoundry.schedule.errors import ScheduleError
from tilefoundry.schedule.options import ScheduleOptions
from tilefoundry.schedule.partition.mapping.clock import Clock
from tilefoundry.schedule.partition.mapping.errors import NoPlan, OutOfTime, OverCapacityError
from tilefoundry.schedule.partition.mapping.graph import graph_of
from tilefoundry.schedule.partition.mapping.greedy import simple_plans
from tilefoundry.schedule.partition.mapping.problem import IMPOSSIBLE, MappingProblem
from tilefoundry.schedule.partition.mapping.reduce import reduce
from tilefoundry.schedule.partition.mapping.relaxation import ROUNDING
from tilefoundry.schedule.partition.mapping.search import Search
from tilefoundry.schedule.plan import Proof
from tilefoundry.utils.errors import InternalError

_GRACE_SECONDS = 2.0  # however short the timeout, a solve that has no plan yet may look for one this long
_LEAST_PATIENCE = 1.5e9  # of work: a compiler's problem is left after a second or two without progress
_COMPILER_NODES = 300  # patience grows with the cube of the size past this: a whole model is worth its timeout
_EXACT_BELOW = 2**52  # floats add whole numbers exactly up to twice this


@attrs.frozen
class MappingSolution:
    """A strategy for each node. The proof's times are in the unit of the problem's costs."""

    choices: tuple[int, ...]
    proof: Proof


@attrs.frozen
class _Outcome:
    """With no `choices`, a search that `is_done` has shown that there are none."""

    choices: tuple[int, ...] | None = None
    bound: int | None = None
    is_done: bool = False


def solve_mapping(
    problem: MappingProblem, options: ScheduleOptions | None = None, *, starts: Iterable[Sequence[int]] = ()
) -> MappingSolution:
    """The best plan that it finds, which is never worse than a feasible one of `starts`, nor than the greedy plan.

    It runs on one core, and ends once the plan is proven, progress stalls or time is up. Unless time is up, the same
    problem and seed give the same plan; and a proven plan depends on neither seed nor starts.
    """
    began, options = time.monotonic(), options or ScheduleOptions()
    given = [tuple(map(int, each)) for each in starts if problem.allows(each)]
    if options.debug_dump_dir is not None:
        options.dump("mapping.problem.json", problem.to_json())
    _require_room(problem)
    known = {each: problem.cost_of(each) for each in (*given, *filter(problem.allows, simple_plans(problem)))}
    reserve = time.monotonic() - began  # to check the plan at the end takes up to as long as all of that
    outcome = _search(problem, options, began - reserve, has_plan=bool(known))
    if outcome.choices is not None:
        known = {outcome.choices: problem.cost_of(outcome.choices)} | known
    if not known:
        raise _no_plan(problem, options, outcome.is_done)
    choices, cost = min(known.items(), key=lambda each: each[1])
    if not problem.allows(choices) or (outcome.is_done and choices != outcome.choices):
        raise InternalError(f"the search of {problem!r} contradicts the problem's own costs or usages")
    if outcome.is_done:
        proof = Proof("OPTIMAL", cost, cost, True)
    else:
        bound = _least_terms(problem) if outcome.bound is None else outcome.bound
        proof = Proof("FEASIBLE", cost, min(cost, bound), False)
    solution = MappingSolution(choices, proof)
    options.dump("mapping.solution.json", json.dumps(attrs.asdict(solution)))
    return solution


def _search(
    problem: MappingProblem, options: ScheduleOptions, began: float, has_plan: bool, dtype: type = float
) -> _Outcome:
    deadline = began + (0 if options.stop_at_first_solution else options.timeout_seconds)
    clock = Clock(deadline if has_plan else began + max(options.timeout_seconds, _GRACE_SECONDS))

    def found() -> None:
        clock.deadline = deadline

    try:
        graph, base = graph_of(problem, clock.tick, dtype)
        reduce(graph, clock.tick)
        search = Search(graph, clock, found)
    except (NoPlan, OutOfTime) as error:
        return _Outcome(is_done=isinstance(error, NoPlan))
    try:
        search.run(_LEAST_PATIENCE * max(len(problem.node_costs) / _COMPILER_NODES, 1) ** 3, options.random_seed)
        is_done = search.is_done
    except (NoPlan, OutOfTime) as error:
        is_done = isinstance(error, NoPlan)
    if search.plan is None:
        return _Outcome(is_done=is_done)
    plan = graph.lift(search.plan)
    choices, bound = tuple(plan[node] for node in range(len(plan))), min(search.bound, search.cost)
    if dtype is not float or search.cost < _EXACT_BELOW:
        return _Outcome(choices, base + math.ceil(bound), is_done)
    # Floats may have rounded such sums, so only a search in Python's integers can prove the plan.
    exact = _search(problem, options, began, True, object) if is_done else _Outcome()
    return exact if exact.is_done else _Outcome(choices, base + math.floor(bound * (1 - ROUNDING * len(plan))))


def _least_terms(problem: MappingProblem) -> int:
    return sum(int(each.min()) for each in (*problem.node_costs, *problem.edge_costs))


def _require_room(problem: MappingProblem) -> None:
    if problem.usage_limit is None:
        return
    least = []
    for costs, usages in zip(problem.node_costs, problem.node_usages, strict=True):
        pairs = zip(costs.tolist(), usages.tolist(), strict=True)
        least.append(min((usage for cost, usage in pairs if cost < IMPOSSIBLE), default=0))
    when, usage = problem.peak(least)
    if usage > problem.usage_limit:
        live = [node for node, (start, end) in enumerate(problem.intervals) if start <= when < end]
        raise OverCapacityError(when, tuple(sorted(live, key=lambda node: -least[node])), usage, problem.usage_limit)


def _no_plan(problem: MappingProblem, options: ScheduleOptions, is_proven: bool) -> ScheduleError:
    if not is_proven:
        message = "no plan was found in time that fits in memory and makes no impossible choice; there may be one"
        return ScheduleError(message, fix="raise timeout_seconds, or pass a feasible plan in starts")
    for kind, tables in (("node", problem.node_costs), ("edge", problem.edge_costs)):
        for number, costs in enumerate(tables):
            if costs.min() >= IMPOSSIBLE:
                message = f"there is no plan: every choice of {kind} {number} is impossible"
                return ScheduleError(message, fix=f"give that {kind} a cost below IMPOSSIBLE")
    if problem.usage_limit is not None:
        hasty = attrs.evolve(options, timeout_seconds=0)
        unlimited = _search(attrs.evolve(problem, usage_limit=None), hasty, time.monotonic(), has_plan=False)
        if unlimited.choices is not None or not unlimited.is_done:
            message = f"there is no plan: each that makes no impossible choice uses more than {problem.usage_limit:,}"
            return ScheduleError(message, fix="raise the limit, or allow the smaller strategies of neighbours together")
    return ScheduleError("there is no plan: every one makes an impossible choice", fix="allow more pairs on the edges")
