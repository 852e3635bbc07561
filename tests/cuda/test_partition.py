"""The partition schedule over GPUs, replayed on the emulator, and over CTAs."""

import re

import pytest

import tilefoundry
from tests.support.partition_programs import PROGRAMS, attention_layer, block
from tests.support.partition_suite import *  # noqa: F403
from tests.support.partitions import arbitrary, assert_right_under, over, partitioned, specs_of
from tests.support.programs import inputs_for, program
from tilefoundry import TileFoundryError, Topology
from tilefoundry.dsl import tf
from tilefoundry.schedule import GemmPlanConstraint, ScheduleError, ScheduleOptions, schedule
from tilefoundry.target import CudaTarget


@pytest.fixture
def target():
    return CudaTarget()


@pytest.fixture
def level():
    return "gpu"


def test_real_gpus_are_refused_at_the_call(target):
    function = PROGRAMS["rows"]
    kernel = tilefoundry.compile(function, plan=arbitrary(function, target, Topology("gpu", 2)))
    assert "__global__" in kernel.source
    with pytest.raises(TileFoundryError, match=r"across 2 gpus of real hardware\n.*emulate=True"):
        kernel(*inputs_for(specs_of(function)))


def test_more_gpus_than_a_node_has_need_the_level_above(target):
    with pytest.raises(ScheduleError, match=r"has 8 at the level 'gpu'.*\n.*Topology\('node', 8\)"):
        partitioned(PROGRAMS["rows"], target, Topology("gpu", 64))
    assert partitioned(PROGRAMS["rows"], target, "gpu").topology == Topology("gpu", 8)


def test_the_frequent_collective_stays_inside_the_nodes(target):
    plan = partitioned(block(8192, 8192, 1 << 20, "bf16"), target, over(node=2, gpu=8), memory_limit=8 << 30)
    assert [each.level for each in plan.collectives if "reduce" in each.kind] == ["gpu"]


def test_a_plan_for_ctas_sets_blocks_and_splits(target):
    heads = ((1, 2, 1, 64), "bf16"), *[((1, 2, 4096, 64), "bf16")] * 2
    for function, split in (
        (program(lambda x, w: x @ w, (1, 65536), (65536, 8)), r"GridCut\(axis=share, parts=\d+"),
        (program(tf.attention, *heads), r"ParallelReductionPlan\(parts=\d+, partial=FlashPlan"),
    ):
        plan = partitioned(function, target, "cta")
        assert plan.topology.size == 132 and [each.kind for each in plan.collectives] == ["all_reduce"]
        assert re.search(split, tilefoundry.lower(function, plan=plan).regions)
        assert_right_under(plan, function, tolerance=3e-2)


def test_an_arbitrary_plan_for_ctas_is_right(target):
    function = attention_layer(40, 4, 2, 32)
    assert_right_under(arbitrary(function, target, "cta", 1), function, tolerance=1e-3)


def test_gpus_ctas_and_threads_each_refine_one_operator_plan(target):
    function = program(lambda a, b: a @ b, ((1024, 256), "bf16"), ((256, 256), "bf16"))
    options = ScheduleOptions(constraints=GemmPlanConstraint(block_n=64))
    threads = schedule(function, topology="thread", target=target, options=options).plan
    plans = [arbitrary(function, target, Topology("gpu", 2)), partitioned(function, target, "cta"), threads]
    assert re.search(r"GridPlan\(cuts=.*StagedGemmPlan\(.*block_n=64", tilefoundry.lower(function, plan=plans).regions)
    assert_right_under(plans, function)
