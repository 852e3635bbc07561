"""What a rank learns from its launcher's variables, and how ranks share a node's cores."""

import json
import sys
import textwrap

import pytest

from tests.cpu.machines import small_rack
from tests.support.programs import on_ranks
from tilefoundry.schedule.partition import PartitionFacts
from tilefoundry.target import CpuTarget
from tilefoundry_cpu import host, launcher
from tilefoundry_cpu.target import node_cores

SLURM = {"SLURM_STEP_NUM_TASKS": 7, "SLURM_STEP_TASKS_PER_NODE": "2(x3),1"}


@pytest.fixture
def launch(monkeypatch):
    def launched(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))

    return launched


@pytest.mark.parametrize(
    "variables, expected",
    [
        ({}, (1, 0, 1)),
        ({"PMI_SIZE": 8, "PMI_RANK": 5, "MPI_LOCALNRANKS": 4}, (8, 5, 4)),
        ({"PMI_SIZE": 3, "PMI_RANK": 1}, (3, 1, 3)),
        ({"OMPI_COMM_WORLD_SIZE": 6, "OMPI_COMM_WORLD_RANK": 2, "OMPI_COMM_WORLD_LOCAL_SIZE": 3}, (6, 2, 3)),
        (SLURM | {"SLURM_PROCID": 5, "SLURM_NODEID": 2}, (7, 5, 2)),
        (SLURM | {"SLURM_PROCID": 6, "SLURM_NODEID": 3}, (7, 6, 1)),
        (SLURM | {"SLURM_PROCID": 1, "PMI_SIZE": 16, "PMI_RANK": 0, "MPI_LOCALNRANKS": 4}, (16, 0, 4)),
        ({"SLURM_NTASKS": 8, "SLURM_TASKS_PER_NODE": 8, "SLURM_PROCID": 0}, (1, 0, 1)),
        ({"PMI_SIZE": "many", "PMI_RANK": 3, "MPI_LOCALNRANKS": 2}, (1, 0, 1)),
    ],
)
def test_each_launchers_variables_give_the_ranks_this_rank_and_the_nodes_ranks(launch, variables, expected):
    launch(**variables)
    assert (launcher.ranks(), launcher.rank(), launcher.local_ranks()) == expected


@pytest.mark.parametrize(
    "ranks, given, threads, scale", [(1, None, 8, 1), (2, None, 4, 2), (3, None, 2, 3), (16, None, 1, 8), (2, 8, 8, 1)]
)
def test_ranks_share_out_the_cores(tmp_path, launch, ranks, given, threads, scale):
    launch(PMI_SIZE=2 * ranks, MPI_LOCALNRANKS=ranks)
    target = small_rack(tmp_path, threads=given)
    facts = target.as_facts(PartitionFacts)
    assert (target.threads, facts.device_scale) == (threads, scale)
    assert [level.size for level in facts.levels] == [1, ranks, threads]
    launch(TILEFOUNDRY_NUM_THREADS=5)
    assert small_rack(tmp_path).threads == 5


@pytest.mark.parametrize("own, launchers, threads", [(16, 16, 4), (4, 16, 4), (1, 16, 1), (8, 16, 4), (8, 8, 2)])
def test_a_bound_rank_does_not_divide_its_cores_again(monkeypatch, launch, own, launchers, threads):
    launch(PMI_SIZE=4)
    monkeypatch.setattr(launcher, "process_id", lambda: 77)
    monkeypatch.setattr(host, "usable_cores", lambda process=0: launchers if process == 77 else own)
    assert (CpuTarget().threads, node_cores(CpuTarget())) == (threads, 4 * threads)


def test_ranks_that_start_on_an_empty_cache_get_the_same_facts(tmp_path, monkeypatch):
    script = f"""
        import attrs, json, pathlib
        from tilefoundry.schedule.partition import PartitionFacts
        from tilefoundry.target import CpuTarget
        from tilefoundry_cpu import launcher
        found = [launcher.process_id(), attrs.asdict(CpuTarget().as_facts(PartitionFacts))]
        pathlib.Path({str(tmp_path)!r}, str(launcher.rank())).write_text(json.dumps(found))
    """
    monkeypatch.setenv("TILEFOUNDRY_CACHE_DIR", str(tmp_path / "cache"))
    done = on_ranks(2, "-c", textwrap.dedent(script))
    assert done.returncode == 0, done.stderr
    first, second = (json.loads((tmp_path / rank).read_text()) for rank in "01")
    assert first == second and (first[0] or sys.platform != "linux")
    assert [level["size"] for level in first[1]["levels"]] == [1, 2, max(host.usable_cores() // 2, 1)]
