"""The mapping solver, against brute force and against problems whose optimum is known."""

import itertools
import json
import math
import pickle
import random
from types import SimpleNamespace

import attrs
import numpy as np
import pytest

from tilefoundry.schedule import Proof, ScheduleError, ScheduleOptions
from tilefoundry.schedule.partition.mapping import (
    IMPOSSIBLE,
    MappingProblem,
    OverCapacityError,
    beam,
    clock,
    reduce,
    search,
    solve,
    solve_mapping,
)
from tilefoundry.schedule.partition.mapping.buckets import order_of
from tilefoundry.schedule.partition.mapping.dual import Dual
from tilefoundry.schedule.partition.mapping.errors import NoPlan
from tilefoundry.schedule.partition.mapping.graph import graph_of
from tilefoundry.schedule.partition.mapping.greedy import greedy
from tilefoundry.schedule.partition.mapping.memory import Memory
from tilefoundry.schedule.partition.mapping.relaxation import Relaxation
from tilefoundry.utils.solver import Effort, Model

X = IMPOSSIBLE
NO_TIME = ScheduleOptions(timeout_seconds=0)


def untimed(work):
    """In place of the clock that a search reports its work to."""


def random_problem(seed, *, nodes=6, edges=9, low=0, high=30, impossible=0.0, is_limited=True):
    """It has parallel, reversed and self edges, one-to-one ties, and empty intervals."""
    rng = random.Random(seed)
    sizes = [rng.choice([1, 2, 3, 3, 4]) for _ in range(nodes)]

    def costs(count, share):
        return [X if rng.random() < share else rng.randint(low, high) for _ in range(count)]

    def table(a, b):
        if a != b and rng.random() < impossible:
            follows = [rng.randrange(sizes[b]) for _ in range(sizes[a])]
            return [cost if at % sizes[b] == follows[at // sizes[b]] else X for at, cost in enumerate(table(a, b))]
        return costs(sizes[a] * sizes[b], impossible)

    pairs = [(rng.randrange(nodes), rng.randrange(nodes)) for _ in range(edges)]
    usages = [[rng.randint(0, 20) for _ in range(size)] for size in sizes]
    intervals = [sorted((rng.randint(0, 4), rng.randint(1, 7))) for _ in sizes]
    node_costs = [costs(size, impossible / 3) for size in sizes]
    problem = MappingProblem(node_costs, usages, intervals, pairs, [table(*pair) for pair in pairs], None)
    least, most = (problem.peak([pick(each) for each in usages])[1] for pick in (min, max))
    return attrs.evolve(problem, usage_limit=rng.randint(least, (least + most) // 2)) if is_limited else problem


def brute_force(problem):
    """The cost of each feasible plan. It shares no code with the solver."""
    plans = np.array(list(itertools.product(*(range(len(each)) for each in problem.node_costs)))).T
    terms = [costs[own] for costs, own in zip(problem.node_costs, plans, strict=True)]
    terms += [table[plans[a], plans[b]] for (a, b), table in zip(problem.edges, problem.edge_costs, strict=True)]
    feasible = (np.array(terms) < X).all(0)
    for time, _ in problem.intervals if problem.usage_limit is not None else ():
        live = [node for node, (start, end) in enumerate(problem.intervals) if start <= time < end]
        feasible &= sum(problem.node_usages[node][plans[node]] for node in live) <= problem.usage_limit
    totals = np.array(terms)[:, feasible].astype(object).sum(0)
    return dict(zip(map(tuple, plans.T[feasible].tolist()), totals, strict=True))


def assert_solved(problem, options=None):
    plans = brute_force(problem)
    if not plans:
        with pytest.raises(ScheduleError, match=r"there is no plan|nothing fits"):
            solve_mapping(problem, options)
        return None
    solution, best = solve_mapping(problem, options), min(plans.values())
    assert plans[solution.choices] == best
    assert solution.proof == Proof("OPTIMAL", best, best, True)
    assert type(solution.proof.objective_ns) is int
    return solution.choices


def planted(seed, nodes, strategies):
    """A wide graph, and its only optimum, which just fits and is hidden by costs moved between edges and nodes.

    With memory at a price of 1 it has the cheapest entry of every node and edge, so no plan that fits is cheaper.
    """
    rng = np.random.default_rng(seed)
    best, usages = rng.integers(strategies, size=nodes), rng.integers(1000, size=(nodes, strategies))
    costs = rng.integers(1, 100, (nodes, strategies)) * (np.arange(strategies) != best[:, None]) - usages
    edges = [(node, int(other)) for node in range(1, nodes) for other in rng.integers(node, size=3)]
    tables = rng.integers(1, 100, (len(edges), strategies, strategies))
    for (a, b), table in zip(edges, tables, strict=True):
        table[best[a], best[b]] = 0
        rows, columns = rng.integers(1000, size=(2, strategies))
        table += rows[:, None] + columns
        costs[a] -= rows
        costs[b] -= columns
    limit = int(usages[np.arange(nodes), best].sum())
    return MappingProblem(costs, usages, [(0, 1)] * nodes, edges, tables, limit), tuple(best.tolist())


@pytest.fixture
def narrow(monkeypatch):
    """Searches so narrow that a small problem needs all that a large one does."""
    monkeypatch.setattr(search.Search, "_scaled", lambda *_: beam.Reach(1, 1))
    monkeypatch.setattr(beam, "_ALL_TIMES", 0)
    monkeypatch.setattr(beam, "_STRETCHES", 1)


@pytest.mark.parametrize("is_limited", [False, True])
@pytest.mark.parametrize("impossible", [0, 0.15])
@pytest.mark.parametrize(("low", "high"), [(0, 2), (-50, 50), (0, 10**14), (X - 9, X - 1), (1 - X, X - 1)])
def test_small_problems_equal_brute_force(low, high, impossible, is_limited):
    for seed in range(15):
        assert_solved(random_problem(seed, low=low, high=high, impossible=impossible, is_limited=is_limited))


@pytest.mark.parametrize("impossible", [0, 0.05])
@pytest.mark.parametrize("high", [4, 10**6])
def test_branching_equals_brute_force(narrow, high, impossible):
    for seed in range(10):
        assert_solved(random_problem(seed, nodes=8, edges=22, high=high, impossible=impossible))


@pytest.mark.parametrize(
    "rule", [reduce.propagate, reduce.drop_oversized, reduce.eliminate_chains, reduce.drop_dominated, reduce.reduce]
)
def test_each_reduction_keeps_the_optimum(rule):
    shrunk = 0
    for seed in range(60):
        problem = random_problem(seed, nodes=5, edges=6, high=9, impossible=0.15, is_limited=seed % 3 > 0)
        plans, (graph, base) = brute_force(problem), graph_of(problem, untimed)
        try:
            rule(graph, untimed)
        except NoPlan:
            assert not plans
            continue
        shrunk += sum(map(len, graph.costs.values())) < sum(map(len, problem.node_costs))
        memory, kept = Memory.of(graph), {}
        for choices in itertools.product(*(range(len(each)) for each in graph.costs.values())):
            plan = dict(zip(graph.costs, choices, strict=True))
            if graph.cost_of(plan) < math.inf and (memory.left_by(plan) >= 0).all():
                kept[tuple(choice for _, choice in sorted(graph.lift(plan).items()))] = graph.cost_of(plan) + base
        assert kept.items() <= plans.items()
        assert min(kept.values(), default=None) == min(plans.values(), default=None)
    assert shrunk >= 10


@pytest.mark.parametrize("seed", range(12))
def test_bounds_are_valid_at_every_temperature_and_width(seed):
    problem = random_problem(seed, nodes=7, edges=16, high=1000)
    plans, (graph, base) = brute_force(problem), graph_of(problem, untimed)
    choices = min(plans, key=plans.get)
    dual, best = Dual(Relaxation.plain(graph), untimed), plans[choices] - base
    for temperature in (100, 10, 1):
        dual.settle(temperature, 20)
        relaxation = dual.relaxation()
        assert relaxation.bound <= best
        assert all(choices[node] in kept for node, kept in relaxation.promising(best).items())
        for reach in (beam.Reach(1, 1), beam.Reach(3, 30)):
            found = beam.search(graph, relaxation, order_of(graph, untimed), math.inf, reach, set(), untimed)
            assert found.dropped <= best or graph.cost_of(found.plan) == best


@pytest.mark.parametrize("seed", range(4))
def test_problems_beyond_brute_force_equal_cp_sat(seed):
    problem, model = random_problem(seed, nodes=30, edges=55), Model()
    flags = [model.one_of(range(len(costs)))[1] for costs in problem.node_costs]

    def chosen(node, values):
        return sum(flag * int(values[strategy]) for strategy, flag in flags[node].items())

    cost = sum(chosen(node, costs) for node, costs in enumerate(problem.node_costs))
    for (a, b), table in zip(problem.edges, problem.edge_costs, strict=True):
        pairs = np.array(list(model.one_of(range(table.size))[1].values())).reshape(table.shape)
        for node, sums in ((a, pairs.sum(1)), (b, pairs.sum(0))):
            for flag, total in zip(flags[node].values(), sums, strict=True):
                model.equal(flag, total)
        cost += (pairs * table.astype(object)).sum()
    for time in range(7):
        live = [node for node, (start, end) in enumerate(problem.intervals) if start <= time < end]
        model.at_most(sum(chosen(node, problem.node_usages[node]) for node in live), problem.usage_limit)
    outcome = model.minimize(cost, Effort())
    assert outcome.is_optimal
    assert solve_mapping(problem).proof == Proof("OPTIMAL", outcome[cost], outcome[cost], True)


def test_a_large_problem_with_a_planted_optimum():
    problem, best = planted(0, nodes=400, strategies=6)
    solution = solve_mapping(problem)
    assert (solution.choices, solution.proof.proven_optimal) == (best, True)
    assert problem.cost_of(greedy(problem)) > solution.proof.objective_ns


def test_neighbourhoods_alone_reach_the_optimum(monkeypatch, narrow):
    for method in ("_relax", "_widen", "_branch"):
        monkeypatch.setattr(search.Search, method, lambda self: iter(()))
    monkeypatch.setattr(solve, "_LEAST_PATIENCE", 3e8)
    problem = random_problem(2, nodes=9, edges=30, high=1000)
    first = solve_mapping(problem, ScheduleOptions(stop_at_first_solution=True))
    best = min(brute_force(problem).values())
    solution = solve_mapping(problem)
    assert solution.proof.best_bound_ns < best == solution.proof.objective_ns < first.proof.objective_ns
    assert solution.proof.status == "FEASIBLE"
    assert solve_mapping(problem) == solution


def test_equal_layers_share_the_memory_as_a_knapsack_does():
    """Each weight may be halved, which its reader pays for. An exact table over the bytes saved gives the optimum."""
    weights, unit = [(6, 50), (4, 37), (10, 81)] * 25, 10**10
    costs, usages, intervals, edges, tables = [], [], [], [], []
    for layer, (size, price) in enumerate(weights):
        costs += [[0, 0], [0, price * unit]]
        usages += [[2 * size * unit, size * unit], [unit, unit]]
        intervals += [(0, len(weights)), (layer, layer + 1)]
        edges.append((2 * layer, 2 * layer + 1))
        tables.append([0, X, X, 0])
    saved = 317
    cheapest = [0] + [math.inf] * saved
    for size, price in weights:
        cheapest = [min(cost, cheapest[max(at - size, 0)] + price) for at, cost in enumerate(cheapest)]
    limit = (2 * sum(size for size, _ in weights) + 1 - saved) * unit
    proof = solve_mapping(MappingProblem(costs, usages, intervals, edges, tables, limit)).proof
    assert (proof.objective_ns, proof.proven_optimal) == (cheapest[saved] * unit, True)


def test_node_by_node_choice_loses():
    problem = MappingProblem([[0, 1], [9, 0]], [[0, 0]] * 2, [(0, 1)] * 2, [(0, 1)], [[[0, 20], [20, 0]]], None)
    assert greedy(problem) == (0, 0)
    assert solve_mapping(problem).choices == (1, 1)


def test_ties_do_not_depend_on_workers_seed_or_starts(narrow):
    for seed in range(5):
        problem = random_problem(seed, nodes=8, edges=20, high=1)
        plans, first = brute_force(problem), assert_solved(problem, ScheduleOptions(workers=1))
        optima = [plan for plan, cost in plans.items() if cost == plans[first]]
        for options, starts in [(ScheduleOptions(workers=8, random_seed=7), ()), (None, optima[::-1])]:
            assert solve_mapping(problem, options, starts=starts).choices == first


def test_ties_go_to_lower_strategies():
    edges = list(itertools.combinations(range(12), 2))
    table = [[5, 5, 5], [5, 0, 5], [5, 5, 0]]
    problem = MappingProblem([[0, 0, 0]] * 12, [[1, 2, 2]] * 12, [(0, 1)] * 12, edges, [table] * len(edges), 30)
    assert solve_mapping(problem).choices == (1,) * 12


def test_without_time_it_gives_the_best_plan_known():
    problem, best = planted(1, nodes=40, strategies=4)
    hasty = solve_mapping(problem, NO_TIME)
    assert problem.allows(hasty.choices)
    assert hasty.proof.best_bound_ns <= problem.cost_of(best) < hasty.proof.objective_ns
    assert hasty.proof.objective_ns <= problem.cost_of(greedy(problem))
    assert (hasty.proof.status, hasty.proof.proven_optimal) == ("FEASIBLE", False)
    too_large = [int(each.argmax()) for each in problem.node_usages]
    assert solve_mapping(problem, NO_TIME, starts=[too_large, np.array(best)]).choices == best


def test_it_may_run_out_of_time_at_any_point(monkeypatch, narrow):
    problem = random_problem(3, nodes=8, edges=22, high=1000)
    plans = brute_force(problem)
    for ticks in (2**power for power in range(13)):
        monkeypatch.setattr(clock, "time", SimpleNamespace(monotonic=itertools.count().__next__))
        monkeypatch.setattr(solve, "time", clock.time)
        solution = solve_mapping(problem, ScheduleOptions(ticks), starts=[max(plans, key=plans.get)])
        assert solution.proof.best_bound_ns <= min(plans.values()) <= plans[solution.choices]
        assert solution.proof.objective_ns == plans[solution.choices]


def test_a_first_plan_is_sought_even_without_time(monkeypatch):
    problem = MappingProblem([[0, 1], [0, 1]], [[0, 0]] * 2, [(0, 1)] * 2, [(0, 1)], [[X, X, X, 0]], None)
    monkeypatch.setattr(solve, "_GRACE_SECONDS", math.inf)
    assert solve_mapping(problem, NO_TIME).choices == (1, 1)
    monkeypatch.setattr(solve, "_GRACE_SECONDS", 0)
    with pytest.raises(ScheduleError, match="no plan was found in time"):
        solve_mapping(problem, NO_TIME)


def test_empty_problems_and_intervals():
    assert solve_mapping(MappingProblem([], [], [], [], [], 0)).proof == Proof("OPTIMAL", 0, 0, True)
    problem = MappingProblem([[2, 1], [2, 1], [2, 1]], [[0, 99], [0, 5], [0, 5]], [(1, 1), (0, 2), (2, 3)], [], [], 5)
    assert solve_mapping(problem).choices == (1, 1, 1)
    assert (problem.cost_of((1, 1, 1)), problem.peak_of((1, 1, 1))) == (3, 5)


def test_sums_are_exact_beyond_64_bits():
    problem = MappingProblem([[X - 1, 10**30, math.inf]] * 20, [[0] * 3] * 20, [(0, 1)] * 20, [], [], None)
    assert solve_mapping(problem).proof.objective_ns == 20 * (X - 1)
    assert not problem.allows([1] * 20)


def test_over_capacity_says_what_does_not_fit():
    costs, usages = [[0, 0], [0, X], [0]], [[7, 4], [9, 1], [50]]
    with pytest.raises(
        OverCapacityError, match=r"at time 2 the live nodes \(1, 0\) need at least 13, .* 3 over"
    ) as caught:
        solve_mapping(MappingProblem(costs, usages, [(0, 3), (2, 5), (4, 4)], [], [], 10))
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.time, error.nodes, error.usage, error.limit) == (2, (1, 0), 13, 10)


@pytest.mark.parametrize(
    ("tables", "limit", "message"),
    [
        ([[X, 0, 0, X]] * 3, 9, "every one makes an impossible choice"),
        ([[0] * 4, [X] * 4, [0] * 4], None, "every choice of edge 1 is impossible"),
        ([[X, 0, 0, 0]] * 3, 4, "each that makes no impossible choice uses more than 4"),
    ],
)
def test_a_problem_without_a_plan_says_why(tables, limit, message):
    problem = MappingProblem([[0, 0]] * 3, [[1, 2]] * 3, [(0, 1)] * 3, [(0, 1), (1, 2), (2, 0)], tables, limit)
    with pytest.raises(ScheduleError, match=f"there is no plan: {message}"):
        solve_mapping(problem)


FIELDS = {
    "node_costs": [[1, 2], [3, 4, 5]],
    "node_usages": [[1, 2], [3, 4, 5]],
    "intervals": [(0, 1), (0, 2)],
    "edges": [(0, 1)],
    "edge_costs": [[0, 1, 2, 3, 4, 5]],
    "usage_limit": 9,
}


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("node_costs", [[1, 2]], "node_costs has 1, node_usages has 2"),
        ("node_costs", [[1, 2], []], "the costs of node 1"),
        ("node_costs", [[1, 2], 3], "the costs of node 1"),
        ("node_costs", [[1, 2.5], [3, 4, 5]], "the costs of node 0"),
        ("node_costs", [[1, math.nan], [3, 4, 5]], "the costs of node 0"),
        ("node_costs", [[1, "2"], [3, 4, 5]], "the costs of node 0"),
        ("node_costs", [[1, -(10**30)], [3, 4, 5]], "the costs of node 0 go below"),
        ("node_usages", [[1, 2], [3, 4]], "node 1 has 3 costs"),
        ("node_usages", [[1, -2], [3, 4, 5]], "the usages of node 0 go below 0"),
        ("node_usages", [[1, 2**70], [3, 4, 5]], "the usages add up"),
        ("intervals", [(0, 1), (2, 0)], "the interval of node 1"),
        ("intervals", [(0, 1), 2], "the interval of node 1"),
        ("edges", None, "edges is None"),
        ("edges", [(0, 2)], "edge 0 joins"),
        ("edges", [(-1, 0)], "edge 0 joins"),
        ("edge_costs", [np.zeros((3, 2), int)], r"the costs of edge 0 have the shape \(3, 2\)"),
        ("edge_costs", [[[0, 1, 2], [3]]], "the costs of edge 0"),
        ("usage_limit", -1, "usage_limit is -1"),
    ],
)
def test_malformed_problems_name_the_fault(field, value, message):
    with pytest.raises(ScheduleError, match=message) as caught:
        MappingProblem(**FIELDS | {field: value})
    assert caught.value.fix


@pytest.mark.parametrize(("start", "message"), [([0], "not a whole plan"), ([0, 3], "node 1 has no strategy 3")])
def test_malformed_starts_are_refused(start, message):
    with pytest.raises(ScheduleError, match=message):
        solve_mapping(MappingProblem(**FIELDS), starts=[start])


def test_tables_may_be_flat_nested_or_arrays():
    for table in ([[0, 1, 2], [3, 4, 5]], np.arange(6, dtype=np.int8), np.arange(6.0).reshape(2, 3)):
        assert MappingProblem(**FIELDS | {"edge_costs": [table]}).cost_of((1, 0)) == 8


def test_the_problem_and_solution_are_dumped(tmp_path):
    solve_mapping(MappingProblem(**FIELDS), ScheduleOptions(debug_dump_dir=tmp_path))
    problem, solution = (
        json.loads((tmp_path / f"mapping.{name}.json").read_text()) for name in ("problem", "solution")
    )
    assert problem["problem"]["edges"] == {"nodes": [[0, 1]], "costs": FIELDS["edge_costs"]}
    assert solution["choices"] == [0, 0]
