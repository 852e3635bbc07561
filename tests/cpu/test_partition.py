"""The partition schedule over ranks, replayed in one process, and over cores."""

import itertools
import json
import re

import attrs
import numpy as np
import pytest

import tilefoundry
from tests.support.partition_programs import NEW, PROGRAMS, ROOM, attention_layer, block, cached, convolutions
from tests.support.partition_suite import *  # noqa: F403
from tests.support.partition_suite import products, states
from tests.support.partitions import arbitrary, assert_right_under, kinds_of, over, partitioned, specs_of
from tests.support.programs import assert_matches, inputs_for, program
from tilefoundry import CompilerOptions, Dynamic, Partial, Split, TileFoundryError, Topology
from tilefoundry.dsl import tf
from tilefoundry.evaluator import evaluate
from tilefoundry.ir.core.module import as_module
from tilefoundry.runtime import DictResource, bytes_sent
from tilefoundry.schedule import PlanVerificationError, ScheduleError, schedule
from tilefoundry.schedule.partition import IMPOSSIBLE
from tilefoundry.schedule.partition.lifetimes import Lifetimes, peak_of
from tilefoundry.schedule.partition.plan import decided_by
from tilefoundry.testing import _loop_programs as loop_programs

RANKS = Topology("rank", 4)


@pytest.fixture
def target(described):
    return described


@pytest.fixture
def level():
    return "rank"


def space_of(plan):
    return decided_by(plan)[0]


def every_plan(space):
    """Each possible choice of tilings, with its picoseconds."""
    edges = list(space.edges())
    for choices in itertools.product(*(range(len(space.tilings(site))) for site in space.sites)):
        time = sum(table.crossing(choices[a.position], choices[b.position]).time for a, b, table in edges)
        if time < IMPOSSIBLE:
            yield choices, time + sum(space.times(site)[choices[site.position]] for site in space.sites)


@pytest.mark.parametrize("sizes", [(1, 512, 2048), (64, 512, 128), (4096, 64, 96), (256, 300, 4096)])
def test_the_plan_is_the_best_of_all_that_fit_at_every_limit(target, sizes):
    space = space_of(partitioned(block(*sizes), target, RANKS))
    plans = [(peak_of(space, Lifetimes(space.sites), choices), time) for choices, time in every_plan(space)]
    for limit in sorted({peak for peak, _ in plans})[:8]:
        plan = partitioned(block(*sizes), target, RANKS, memory_limit=limit)
        assert plan.proof.objective_ns == min(time for peak, time in plans if peak <= limit) / 1000
    with pytest.raises(ScheduleError, match="does not fit in memory"):
        partitioned(block(*sizes), target, RANKS, memory_limit=min(plans)[0] - 1)


def test_choosing_op_by_op_loses(target):
    """Alone, the first product is fastest split by its columns. The running sum after it then needs them gathered."""
    function = program(lambda x, w: tf.cumsum(x @ w, 1), (64, 8), (8, 1 << 16), weights=(1,))
    plan = partitioned(function, target, RANKS)
    space, (product,) = space_of(plan), products(plan)
    site = space.sites[product.position]
    fastest = int(np.argmin(space.times(site)))
    assert space.tilings(site)[fastest].states == (Split(1),)
    if_fastest = min(time for choices, time in every_plan(space) if choices[site.position] == fastest)
    assert states(product) != (Split(1),) and plan.proof.objective_ns * 1000 < if_fastest


def test_a_proven_plan_is_the_same_on_any_workers(target):
    plans = [
        partitioned(PROGRAMS["attention"], target, over(node=2, rank=2), workers=n, random_seed=n) for n in (1, 8, 3)
    ]
    assert plans[0].proof.proven_optimal and len({plan.to_json() for plan in plans}) == 1


def test_with_no_time_there_is_still_a_plan_that_runs(target):
    function = PROGRAMS["attention"]
    assert_right_under(partitioned(function, target, RANKS, timeout_seconds=0), function, tolerance=1e-3)


def test_convolutions_exchange_only_their_halos(target):
    function = convolutions(256, 200)
    plan = partitioned(function, target, RANKS)
    assert kinds_of(plan) == ["halo", "all_gather"] and plan.collectives[0].bytes == 6 * 8 * 200 * 4
    assert_right_under(plan, function, tolerance=1e-4)


def test_heads_that_do_not_divide_are_dealt_out_whole(target):
    plan = partitioned(attention_layer(1, 45, 15, 16), target, Topology("rank", 2))
    attention = next(each for each in plan.operations if each.op == "attention")
    assert [attention.region(unit).shape[1] for unit in range(2)] == [24, 21]
    assert attention.type.layout.attrs == (Dynamic(),) and kinds_of(plan)[-1] == "all_reduce"


def test_a_collective_is_priced_at_the_lowest_level_that_spans_it(target):
    slow, fast = (
        partitioned(block(1, 1024, 4096), target, each) for each in (over(node=2, rank=1), over(node=1, rank=2))
    )
    assert [each.level for plan in (slow, fast) for each in plan.collectives] == ["node", "rank"]
    for plan, name in ((slow, "node"), (fast, "rank")):
        seconds = target.system[f"{name}.latency"] + 4096 / target.system[f"{name}.bandwidth"]
        assert plan.collectives[0].time_ns == pytest.approx(seconds * 1e9)


def test_a_move_that_several_readers_need_is_made_once_and_is_marked(target):
    def body(x, w, a, b):
        y = x @ w
        return tf.cumsum(y, 1) @ a, tf.cumsum(-y, 1) @ b

    plan = partitioned(program(body, (1, 4096), (4096, 2048), *[(2048, 2)] * 2, weights=(1, 2, 3)), target, RANKS)
    (collective,), (move,) = plan.collectives, [each for each in plan.operations if each.is_synthesized]
    assert collective.destination == move.position and "move (synthesised)" in plan.render()
    intervals = [each.interval_ns for each in plan.operations]
    assert all(a[1] <= b[0] for a, b in itertools.pairwise(intervals)) and intervals[-1][1] == plan.proof.objective_ns


def test_repeated_layers_are_solved_once_and_shown_once(target, tmp_path):
    def stack(layers):
        def body(x, *weights):
            for up, down in zip(weights[::2], weights[1::2], strict=True):
                x = x + tf.relu(x @ up) @ down
            return x

        return program(body, (1, 1024), *[(1024, 4096), (4096, 1024)] * layers, weights=range(1, 2 * layers + 1))

    sizes = []
    for layers in (20, 60):
        plan = partitioned(stack(layers), target, RANKS, debug_dump_dir=tmp_path / str(layers))
        assert kinds_of(plan) == ["all_reduce"] * layers and len(plan.render().splitlines()) < 50
        dumped = json.loads((tmp_path / str(layers) / "mapping.problem.json").read_text())
        sizes.append(len(dumped["problem"]["nodes"]["costs"]))
    assert sizes[0] == sizes[1] < 100
    limit = plan.peak_bytes
    assert partitioned(stack(60), target, RANKS, memory_limit=limit).peak_bytes <= limit
    with pytest.raises(ScheduleError, match=r"the weight p\d+ and \d+ like it"):
        partitioned(stack(60), target, RANKS, memory_limit=limit // 2)


def test_aligned_ops_fuse_and_a_deferred_epilogue_joins_the_terms(target):
    function = program(
        lambda x, a, b: tf.tanh(tf.relu(x @ a) @ b) + x, (1, 512), (512, 4096), (4096, 512), weights=(1, 2)
    )
    plan = partitioned(function, target, RANKS)
    (edge,) = [each for each in plan.edges if not each.is_aligned]
    assert edge.cost.total_cycles > edge.cost.exchange_cycles > 0 and edge.cost.footprint.bytes == 12 * 512 * 4
    assert sum(each.is_fused for each in plan.edges) == 1
    kernel = assert_right_under(plan, function, tolerance=1e-3)
    assert [each.kind for each in kernel.kernels] == ["contraction", "contraction", "map"]


@pytest.mark.parametrize("seed", range(3))
def test_open_sizes_and_updates_in_place(target, seed):
    sizes = [{NEW: 3, ROOM: 9}, {NEW: 1, ROOM: 1}, {NEW: 40, ROOM: 2}]
    plan = arbitrary(cached, target, Topology("rank", 3), seed, typical=sizes[0])
    kernel = assert_right_under(plan, cached, sizes=sizes, tolerance=1e-4)
    x, cache, w = inputs_for(specs_of(cached), sizes[0])
    expected = evaluate(cached, x, cache, w)
    assert_matches(kernel(x, cache, out=(None, cache)), expected, 1e-4)
    assert_matches(cache, expected[1], 1e-4)


@pytest.mark.parametrize("function", loop_programs.LOOPS[::3], ids=lambda function: function.name)
def test_loops_run_whole_on_ranks_and_are_cut_on_cores(target, function):
    sizes = [{loop_programs.N: size} for size in (19, 0, 1)]
    typical = dict.fromkeys(function.dim_vars, 19)
    plans = [arbitrary(function, target, Topology(name, 2), typical=typical) for name in ("rank", "core")]
    assert_right_under(plans, function, sizes=sizes)


def test_a_unit_reads_only_its_own_part_of_the_weights(target):
    class Watched(DictResource):
        def read(self, name):
            raise AssertionError(f"{name} is read whole")

        def read_part(self, name, window):
            parts.append((name, window))
            return weights[name][window].copy()

        def describe(self, name):
            return weights[name].shape, weights[name].dtype

    function, parts = block(1, 512, 2048), []
    x, *arrays = inputs_for(specs_of(function))
    weights = dict(zip(("p1", "p2"), arrays, strict=True))
    kernel = tilefoundry.compile(
        as_module(function).load(Watched({})), plan=partitioned(function, target, RANKS), emulate=True
    )
    assert_matches(kernel(x), evaluate(function, x, *arrays), 1e-4)
    assert sorted(weights[name][window].shape for name, window in parts) == [(512, 512)] * 8


def with_operation(plan, position, **changes):
    own = tuple(attrs.evolve(each, **changes) if each.position == position else each for each in plan.operations)
    return attrs.evolve(plan, operations=own)


def test_a_corrupted_plan_is_rejected(target):
    function = block(1, 1024, 4096)
    plan, other = (partitioned(each, target, RANKS) for each in (function, block(1, 1024, 2048)))
    choices = decided_by(plan)[1]
    for spoilt, message in (
        (attrs.evolve(plan, choices=(*choices[:3], 0, *choices[4:])), "p1 cannot be moved"),
        (with_operation(plan, 3, tiling=other.operations[3].tiling), "does not follow from the tilings"),
        (with_operation(plan, 3, bytes=1), "does not follow from the tilings"),
        (attrs.evolve(plan, operations=plan.operations[1:]), "has 6 operations"),
        (attrs.evolve(plan, edges=(*plan.edges[:-1], attrs.evolve(plan.edges[-1], collectives=()))), "does not carry"),
        (attrs.evolve(plan, memory_limit=plan.peak_bytes - 1), "may hold"),
        (attrs.evolve(plan, proof=attrs.evolve(plan.proof, objective_ns=1.0)), "its proof says"),
    ):
        with pytest.raises(PlanVerificationError, match=message):
            tilefoundry.compile(function, plan=spoilt, emulate=True)


def test_mistakes_are_explained(target):
    function = PROGRAMS["rows"]
    rank, node = (partitioned(function, target, Topology(name, 2)) for name in ("rank", "node"))
    for attempt, message in (
        (lambda: tilefoundry.compile(function, plan=rank), "is for 2 ranks .* has 1\n.*mpiexec -n 2.*emulate=True"),
        (lambda: tilefoundry.compile(function, plan=[node, rank]), "one call of schedule"),
        (lambda: tilefoundry.compile(PROGRAMS["one row"], plan=rank), "not this program's"),
        (lambda: tilefoundry.compile(function, plan=rank, options=CompilerOptions(tune=True)), "leave out tune"),
        (lambda: bytes_sent(tilefoundry.compile(program(tf.exp, (1,)), target=target)), "no units that exchange"),
        (lambda: partitioned(cached, target, RANKS), "depends on new, room"),
        (lambda: partitioned(cached, target, RANKS, typical={"new": 1}), "depends on room"),
        (lambda: partitioned(function, target, Topology("rank", 5000)), "can have 4096"),
        (lambda: partitioned(function, target, RANKS, memory_limit=0), "memory_limit is 0"),
    ):
        with pytest.raises(TileFoundryError, match=message):
            attempt()


def test_one_rank_needs_no_mpi(target):
    function = PROGRAMS["statistics"]
    arrays = inputs_for(specs_of(function))
    kernel = tilefoundry.compile(function, plan=partitioned(function, target, Topology("rank", 1)))
    assert_matches(kernel(*arrays), evaluate(function, *arrays))


def cuts_in(function, plan):
    return re.findall(r"GridCut\(axis=(\w+), parts=(\d+)", tilefoundry.lower(function, plan=plan).regions)


def test_a_plan_for_cores_sets_the_grids(target):
    tall, flat = block(2048, 256, 1024), block(1, 1024, 4096)
    by_rows, by_features = (partitioned(each, target, "core") for each in (tall, flat))
    assert kinds_of(by_rows) == [] and cuts_in(tall, by_rows) == [("m", "4")] * 2
    assert kinds_of(by_features) == ["all_reduce"] and cuts_in(flat, by_features) == [("n", "4"), ("share", "4")]
    assert [states(each) for each in products(by_features)] == [(Split(1),), (Partial("sum"),)]
    for bind in (True, False):
        assert_right_under(by_rows, tall, bind=bind, tolerance=1e-4)
        kernel = assert_right_under(by_features, flat, bind=bind, tolerance=1e-4)
        assert [each.launches for each in kernel.kernels] == [1, 2]


@pytest.mark.parametrize("name", PROGRAMS)
def test_arbitrary_plans_for_cores_are_right(target, name):
    plan = arbitrary(PROGRAMS[name], target, Topology("core", 3 if len(name) % 2 else 18), seed=len(name))
    assert cuts_in(PROGRAMS[name], plan)
    assert_right_under(plan, PROGRAMS[name], tolerance=1e-3)


def test_plans_for_ranks_and_for_cores_combine(target):
    function = block(1024, 128, 512)
    result = schedule(function, topology=[*over(node=1, rank=2), "core"], target=target)
    assert [[level.name for level in plan.levels] for plan in result.plans] == [["node", "rank"], ["core"]]
    assert cuts_in(function, result.plans) == [("m", "4")] * 2
    assert "m < 512" in tilefoundry.lower(function, plan=result.plans).regions
    assert_right_under(result.plans, function, tolerance=1e-4)


def test_memory_that_cores_share_is_counted_whole(target):
    function = block(1, 1024, 4096)
    assert partitioned(function, target, "core").peak_bytes > 32 << 20
    with pytest.raises(ScheduleError, match=r"the device needs at least 32.0 MiB at once and has 16.0 MiB"):
        partitioned(function, target, "core", memory_limit=16 << 20)
