"""The pipeline schedule at the level of threads."""

import re

import attrs
import pytest

import tilefoundry
from tests.support.programs import program
from tests.support.schedule_suite import *  # noqa: F403
from tests.support.schedule_suite import PLANNED, PRODUCT, assert_runs_under, half, planned, retimed, with_kernel
from tilefoundry import Topology
from tilefoundry.dsl import T
from tilefoundry.schedule import GemmPlanConstraint, PlanVerificationError, ScheduleError
from tilefoundry.schedule.pipeline import PipelineFacts
from tilefoundry.target import CudaTarget


@pytest.fixture
def target():
    return CudaTarget("nvidia.h100_sxm")


@pytest.fixture
def level():
    return "thread"


def test_the_instruction_is_the_chips_best_and_is_one_that_users_have():
    function = program(lambda a, b: a @ b, half(4096, 4096), half(4096, 4096))
    for device, start in (
        ("a100_sxm", "cuda.mma.m16n8k16"),
        ("h100_sxm", "cuda.mma.m64n"),
        ("b200_sxm", "cuda.mma.m16n8k16"),
    ):
        target = CudaTarget(f"nvidia.{device}", tf32=True)
        assert planned(function, target, "thread").report()["kernels"][0]["instruction"].startswith(start)
        names = [atom.name for atom in target.as_facts(PipelineFacts).atoms if atom.engine == "tensor cores"]
        assert names and all(hasattr(T.cuda.mma, name.rpartition(".")[2]) for name in names)


def test_the_plans_depth_is_that_of_the_emitted_ring():
    """On sm_80 a ring of n stages waits until n - 2 groups of copies are pending."""
    target, found = CudaTarget("nvidia.a100_sxm"), set()
    for pin in (GemmPlanConstraint(block_m=16, block_n=64), GemmPlanConstraint(block_m=128, block_n=256)):
        plan = planned(PRODUCT, target, "thread", pin)
        (kernel,) = plan.kernels
        source = assert_runs_under(plan, PRODUCT, [half(640, 1024), half(1024, 512)]).source
        depth = kernel.depths["operands"]
        assert set(re.findall(r"tf_copy_wait<(\d+)>", source)) == {str(depth - 2)}
        found.add((depth, kernel.option.candidate.plan.depths["operands"]))
    assert len(found) == 2 and any(own != usual for own, usual in found)


def test_the_plans_depths_are_those_of_the_emitted_barriers(target):
    """On sm_90a each ring sets up two barriers for each of its stages."""
    for function in (PRODUCT, program(PLANNED["attention"][0], *[half(8, 8, 2048, 64)] * 3)):
        plan = planned(function, target, "thread")
        source = tilefoundry.lower(function, plan=plan).source
        emitted = [int(each) for each in re.findall(r"stage\d+ < (\d+); stage", source)]
        assert emitted == list(plan.kernels[0].depths.values())


def test_deeper_rings_of_keys_and_values_are_right(target):
    body, *specs = PLANNED["attention"]
    function = program(body, *specs)
    plan = planned(function, target, "thread")
    options = target.as_facts(PipelineFacts).options(plan.kernels[0].region, target, None)
    option = next(each for each in options if "m64" in each.atom.name)
    kernel = attrs.evolve(
        plan.kernels[0], option=option, plan=option.candidate.plan.with_depths({"keys": 3, "values": 4})
    )
    assert_runs_under(retimed(plan, kernel), function, specs)


def test_rings_that_overflow_shared_memory_are_rejected(target):
    plan = planned(PRODUCT, target, "thread", GemmPlanConstraint(block_m=128, block_n=256))
    with pytest.raises(PlanVerificationError, match="bytes of smem"):
        with_kernel(plan, plan=plan.kernels[0].plan.with_depths({"operands": 5})).verify()


def test_the_topologys_size_limits_the_threads_that_multiply(target):
    assert planned(PRODUCT, target, Topology("thread", 64)).kernels[0].option.units == 64
    with pytest.raises(ScheduleError, match="takes at least 64 at the level 'thread', and the topology has 32"):
        planned(PRODUCT, target, Topology("thread", 32))


def test_tuning_needs_the_gpu(target):
    if target.why_not_runnable() is None:
        pytest.skip("there is one")
    with pytest.raises(tilefoundry.TileFoundryError, match="tuning runs the kernels"):
        tilefoundry.compile(PRODUCT, target=target, emulate=True, options=tilefoundry.CompilerOptions(tune=True))
