"""What holds for the partition schedule on every backend. Its tests give `target`, and the `level` of its devices."""

import json

import numpy as np
import pytest

import tilefoundry
from tests.support.partition_programs import PROGRAMS, block
from tests.support.partitions import arbitrary, assert_right_under, kinds_of, over, partitioned
from tests.support.programs import imported, inputs_for, program
from tests.support.random_programs import for_random_programs, sized
from tilefoundry import Broadcast, Partial, Split, Topology
from tilefoundry.dsl import tf
from tilefoundry.runtime import transfers_of
from tilefoundry.schedule import ScheduleError
from tilefoundry.utils.errors import IndexRangeError


def products(plan):
    return [each for each in plan.operations if each.op == "matmul"]


def states(operation):
    """Along the one axis of the mesh; a Split names the tensor's axis."""
    return operation.tiling.states


def test_a_large_batch_splits_by_rows_and_nothing_moves_between_the_products(target, level):
    plan = partitioned(block(16384, 1024, 4096), target, Topology(level, 4))
    first, second = products(plan)
    assert states(first) == states(second) == (Split(0),)
    assert all(edge.is_aligned for edge in plan.edges if edge.destination <= second.position)
    assert [(each.kind, each.bytes, each.level) for each in plan.collectives] == [
        ("all_gather", 3 * 16384 * 4096, level)
    ]
    assert [each.shape for each in map(first.region, range(4))] == [(4096, 4096)] * 4
    assert first.type.layout.mesh == plan.mesh and first.type.layout.attrs == (Split(0),)


def test_one_row_splits_by_features_with_one_all_reduce(target, level):
    plan = partitioned(block(1, 4096, 16384), target, Topology(level, 4))
    assert [states(each) for each in products(plan)] == [(Split(1),), (Partial("sum"),)]
    assert kinds_of(plan) == ["all_reduce"] and plan.proof.proven_optimal
    assert f"all_reduce 192 KiB at {level}" in plan.render() or f"all_reduce 96.0 KiB at {level}" in plan.render()
    data = json.loads(plan.to_json())
    assert data["collectives"][0]["bytes"] == plan.collectives[0].bytes == plan.cost.footprint.bytes
    assert data["system"] == {"id": target.system.id, "digest": target.system.digest}


def test_weights_too_big_to_replicate_split_by_features(target, level):
    function, weights = block(65536, 1024, 262144, "bf16"), 2 * 1024 * 262144 * 2
    free = partitioned(function, target, Topology(level, 4), memory_limit=1 << 40)
    assert states(products(free)[0]) == (Split(0),) and states(free.operations[1]) == (Broadcast(),)
    plan = partitioned(function, target, Topology(level, 4), memory_limit=free.peak_bytes - weights // 4)
    assert [states(each) for each in products(plan)] == [(Split(1),), (Partial("sum"),)]
    assert kinds_of(plan) == ["all_reduce"] and plan.peak_bytes <= plan.memory_limit


def test_what_does_not_fit_is_named_with_its_excess(target, level):
    with pytest.raises(ScheduleError, match=r"does not fit.*needs at least.*too little.*the weight p[12] \(1.00 TiB\)"):
        partitioned(block(1, 1 << 20, 1 << 20), target, Topology(level, 4))


@pytest.mark.parametrize("name", PROGRAMS)
def test_replay_gives_the_evaluators_results_and_sends_the_plans_bytes(target, level, name):
    plan = arbitrary(PROGRAMS[name], target, over(node=2, **{level: 2}), seed=len(name))
    kernel = assert_right_under(plan, PROGRAMS[name], tolerance=1e-3)
    remote = [each for each in transfers_of(kernel) if not each.is_local]
    assert remote and sum(span.length for each in remote for span in each.source.spans()) == plan.cost.footprint.bytes


def test_random_programs_are_right_under_arbitrary_plans(target, level, request):
    def check(example):
        function, seed = imported(example.text)["program"], len(example.text)
        mesh = [over(**{level: 2}), over(**{level: 3}), over(node=2, **{level: 2})][seed % 3]
        is_open = seed % 2 and not target.static_sizes
        sizes = {"typical" if is_open else "dims": sized(function, example.sizes[1])}
        plan = arbitrary(function, target, mesh, seed, **sizes)
        runs = example.sizes if is_open else example.sizes[1:]
        assert_right_under(plan, function, sizes=runs, bind=seed % 5 > 0, tolerance=1e-3)

    for_random_programs(request.config.getoption("--programs") or 4, 2, check)


def test_an_index_out_of_range_raises_whichever_unit_meets_it(target, level):
    specs = (6, 8), np.array([0, 1, 2, 3], np.int32)
    function = program(lambda table, rows: tf.gather(table, rows, 0) * 2.0, *specs)
    kernel = tilefoundry.compile(function, plan=arbitrary(function, target, Topology(level, 2)), emulate=True)
    table, rows = inputs_for(specs)
    with pytest.raises(IndexRangeError):
        kernel(table, rows + 3)
    np.testing.assert_array_equal(kernel(table, rows), table[:4] * 2)
