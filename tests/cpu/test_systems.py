"""The CPU's System, the launcher's variables, and measuring links."""

import json
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import attrs
import pytest

from tests.cpu.test_targets import DOCUMENT, load
from tilefoundry.schedule.partition import LevelFacts, Link, PartitionFacts
from tilefoundry.target import CpuTarget, System
from tilefoundry.utils.errors import TargetError
from tilefoundry_cpu import host, launcher, links
from tilefoundry_cpu.target import node_cores

SYSTEM = """schema = "cpu.system/1"
kind = "system"
id = "acme.rack"
compatible = ["acme.small"]

[facts]
rank.per_node = { value = 4, unit = "count", origin = "vendor", source = "data sheet" }
rank.bandwidth = { value = 8e9, unit = "byte/s", origin = "estimated", conditions = "a guess" }
rank.latency = { value = 2e-5, unit = "second", origin = "estimated", conditions = "a guess" }
node.bandwidth = { value = 1e9, unit = "byte/s", origin = "estimated", conditions = "a guess" }
node.latency = { value = 1e-4, unit = "second", origin = "estimated", conditions = "a guess" }
"""
RATED = DOCUMENT.replace("value = 3,", "value = 8,").replace(
    'status = "unavailable"', 'value = 4e10, unit = "byte/s", origin = "vendor", source = "data sheet"'
)
MPIEXEC = shutil.which("mpiexec", path=Path(sys.executable).parent) or "mpiexec"
needs_mpi = pytest.mark.skipif(not shutil.which(MPIEXEC), reason="needs tilefoundry-cpu's extra, mpi")


@pytest.fixture
def launch(monkeypatch):
    def launched(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))

    return launched


def described(tmp_path, system=SYSTEM, **options):
    (tmp_path / "cpu.toml").write_text(RATED, encoding="utf-8")
    (tmp_path / "system.toml").write_text(system)
    return CpuTarget(device=tmp_path / "cpu.toml", system=tmp_path / "system.toml", **options)


def run(*command, **variables):
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=False, env=os.environ | variables)


def test_the_installed_system_serves_any_cpu(tmp_path):
    system = CpuTarget().system
    assert isinstance(system, System) and load(tmp_path).system == system
    assert system["rank.latency"] > links.EXCHANGE_SECONDS < system["node.latency"]
    assert len({CpuTarget(), CpuTarget(system=system), CpuTarget(system="cpu.cluster")}) == 1


def test_a_system_is_part_of_a_targets_value(tmp_path):
    target = described(tmp_path)
    assert target.system.id == "acme.rack" and target != CpuTarget(device=tmp_path / "cpu.toml")
    assert len({target, described(tmp_path), pickle.loads(pickle.dumps(target))}) == 1


def test_the_levels(tmp_path):
    node = LevelFacts("node", 1, Link(1e9, 1e5))
    rank = LevelFacts("rank", 4, Link(8e9, 2e4), device_parts=1)
    core = LevelFacts("core", 8, Link(5e9, 1500), device_parts=8, share_memory=True)
    assert described(tmp_path).as_facts(PartitionFacts) == PartitionFacts((node, rank, core))
    assert load(tmp_path).as_facts(PartitionFacts).levels[-1].link is None


@pytest.mark.parametrize(
    "old, new, message",
    [
        ('"acme.small"', '"acme.large"', "acme.rack is for acme.large, and not for acme.small"),
        ('"acme.small"', "", "needs at least one device"),
        ("rank.latency", "rank.latenzy", "did you mean 'rank.latency'"),
        ("node.latency", "# node.latency", "node.latency is required"),
        ('2e-5, unit = "second"', '20, unit = "us"', "give it in 'second'"),
        ('kind = "system"', 'kind = "device"', "cpu.system/1 is for 'system'"),
    ],
)
def test_a_wrong_document_is_refused(tmp_path, old, new, message):
    with pytest.raises(TargetError, match=message):
        described(tmp_path, SYSTEM.replace(old, new))


@pytest.mark.parametrize(
    "system, message",
    [
        ("cpu.clustre", "did you mean 'cpu.cluster'"),
        ("cpu.avx2", "is of the kind 'architecture', and 'system' is needed"),
        ("absent.toml", "cannot read"),
        (2, "an ID, a path or a System, not 2"),
        (System("other.system/1", "other", ("*",), {}), "not a system of the cpu backend"),
    ],
)
def test_a_wrong_system_is_explained(system, message):
    with pytest.raises(TargetError, match=message):
        CpuTarget(system=system)


SLURM = {"SLURM_STEP_NUM_TASKS": 7, "SLURM_STEP_TASKS_PER_NODE": "2(x3),1"}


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
def test_each_launchers_variables(launch, variables, expected):
    launch(**variables)
    assert (launcher.ranks(), launcher.rank(), launcher.local_ranks()) == expected


@pytest.mark.parametrize(
    "ranks, given, threads, scale", [(1, None, 8, 1), (2, None, 4, 2), (3, None, 2, 3), (16, None, 1, 8), (2, 8, 8, 1)]
)
def test_ranks_share_out_the_cores(tmp_path, launch, ranks, given, threads, scale):
    launch(PMI_SIZE=2 * ranks, MPI_LOCALNRANKS=ranks)
    target = described(tmp_path, threads=given)
    facts = target.as_facts(PartitionFacts)
    assert (target.threads, facts.device_scale) == (threads, scale)
    assert [level.size for level in facts.levels] == [1, ranks, threads]
    launch(TILEFOUNDRY_NUM_THREADS=5)
    assert described(tmp_path).threads == 5


@pytest.mark.parametrize("own, launchers, threads", [(16, 16, 4), (4, 16, 4), (1, 16, 1), (8, 16, 4), (8, 8, 2)])
def test_a_bound_rank_does_not_divide_its_cores_again(monkeypatch, launch, own, launchers, threads):
    launch(PMI_SIZE=4)
    monkeypatch.setattr(launcher, "process_id", lambda: 77)
    monkeypatch.setattr(host, "usable_cores", lambda process=0: launchers if process == 77 else own)
    assert (CpuTarget().threads, node_cores(CpuTarget())) == (threads, 4 * threads)


@needs_mpi
def test_ranks_that_start_on_an_empty_cache_get_the_same_facts(tmp_path):
    script = f"""if True:
        import attrs, json, pathlib
        from tilefoundry.schedule.partition import PartitionFacts
        from tilefoundry.target import CpuTarget
        from tilefoundry_cpu import launcher
        found = [launcher.process_id(), attrs.asdict(CpuTarget().as_facts(PartitionFacts))]
        pathlib.Path({str(tmp_path)!r}, str(launcher.rank())).write_text(json.dumps(found))
    """
    done = run(MPIEXEC, "-n", "2", sys.executable, "-c", script, TILEFOUNDRY_CACHE_DIR=str(tmp_path / "cache"))
    assert done.returncode == 0, done.stderr
    first, second = (json.loads((tmp_path / rank).read_text()) for rank in "01")
    assert first == second and (first[0] or sys.platform != "linux")
    assert [level["size"] for level in first[1]["levels"]] == [1, 2, max(host.usable_cores() // 2, 1)]


@needs_mpi
def test_measured_links_load_as_a_system(tmp_path):
    done = run(MPIEXEC, "-n", "3", sys.executable, "-m", "tilefoundry_cpu.links", "-o", tmp_path / "system.toml")
    assert done.returncode == 0, done.stderr
    system, installed = CpuTarget(system=tmp_path / "system.toml").system, CpuTarget().system
    assert system["rank.per_node"] == 3 and system["rank.latency"] > links.EXCHANGE_SECONDS
    for path, fact in system.facts.items():
        if path.startswith("rank."):
            assert fact.origin == "measured" and fact.conditions
        else:
            assert fact.conditions.startswith("Not measured")
            assert attrs.evolve(fact, conditions=installed.facts[path].conditions) == installed.facts[path]


@needs_mpi
def test_the_link_between_nodes_is_measured_if_there_are_several(tmp_path):
    script = """if True:
        from mpi4py import MPI
        from tilefoundry_cpu import links

        class RankPerNode(MPI.Intracomm):
            def Split_type(self, kind):
                return MPI.COMM_SELF

        MPI.COMM_WORLD = RankPerNode(MPI.COMM_WORLD)
        links.main()
    """
    done = run(MPIEXEC, "-n", "2", sys.executable, "-c", script)
    assert done.returncode == 0, done.stderr
    system = described(tmp_path, done.stdout).system
    estimated = [path for path, fact in system.facts.items() if fact.origin != "measured"]
    assert (system["rank.per_node"], estimated) == (1, ["rank.bandwidth", "rank.latency"])


@pytest.mark.parametrize(
    "nodes, within, between",
    [([[0, 1, 2]], (0, 1), None), ([[0], [1]], None, (0, 1)), ([[0], [1, 3], [2]], (1, 3), (0, 1))],
)
def test_which_ranks_measure_each_link(nodes, within, between):
    assert links.pairs_of(nodes) == {"rank": within, "node": between}


@needs_mpi
def test_measuring_needs_two_ranks():
    done = run(sys.executable, "-m", "tilefoundry_cpu.links")
    assert done.returncode == 1 and "mpiexec -n 2" in done.stderr and "Traceback" not in done.stderr


def test_measuring_needs_mpi4py(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    with pytest.raises(SystemExit):
        links.main([])
    assert "install tilefoundry-cpu with its extra, mpi" in capsys.readouterr().err
