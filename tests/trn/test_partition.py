"""The partition schedule over chips and cores, replayed on the simulator."""

import pytest

import tilefoundry
from tests.support.partition_programs import block, cached
from tests.support.partition_suite import *  # noqa: F403
from tests.support.partitions import arbitrary, assert_right_under, over, partitioned
from tilefoundry.schedule import ScheduleError, schedule
from tilefoundry.target import TrnTarget

SIZES = {"new": 3, "room": 9}  # of `cached`


@pytest.fixture
def target():
    return TrnTarget()


@pytest.fixture
def level():
    return "chip"


def test_each_core_runs_its_own_part_under_the_pipeline_plan(target):
    function = block(1024, 256, 512, "bf16")
    result = schedule(function, topology=["core", "engine"], target=target)
    assert result.plan.is_distributed and result.plan.topology.size == 8
    assert "m < 128" in tilefoundry.lower(function, plan=result.plans).regions
    assert_right_under(result.plans, function)


def test_updates_cross_stages(target):
    plan = arbitrary(cached, target, over(chip=2, core=2), dims=SIZES)
    assert_right_under(plan, cached, sizes=[{var: SIZES[var.name] for var in cached.dim_vars}], tolerance=1e-3)


def test_sizes_cannot_stay_open(target):
    with pytest.raises(ScheduleError, match="in dims, not in typical"):
        partitioned(cached, target, "chip", typical=SIZES)
