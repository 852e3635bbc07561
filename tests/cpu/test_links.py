"""`python -m tilefoundry_cpu.links`, which measures the links between ranks and writes a System."""

import subprocess
import sys
import textwrap

import attrs
import pytest

from tests.cpu.machines import small_rack
from tests.support.programs import on_ranks
from tilefoundry.target import CpuTarget
from tilefoundry_cpu import links


def test_measured_links_load_as_a_system(tmp_path):
    done = on_ranks(3, "-m", "tilefoundry_cpu.links", "-o", tmp_path / "system.toml")
    assert done.returncode == 0, done.stderr
    system, installed = CpuTarget(system=tmp_path / "system.toml").system, CpuTarget().system
    assert system["rank.per_node"] == 3 and system["rank.latency"] > links.EXCHANGE_SECONDS
    for path, fact in system.facts.items():
        if path.startswith("rank."):
            assert fact.origin == "measured" and fact.conditions
        else:
            assert fact.conditions.startswith("Not measured")
            assert attrs.evolve(fact, conditions=installed.facts[path].conditions) == installed.facts[path]


def test_the_link_between_nodes_is_measured_if_there_are_several(tmp_path):
    script = """
        from mpi4py import MPI
        from tilefoundry_cpu import links

        class RankPerNode(MPI.Intracomm):
            def Split_type(self, kind):
                return MPI.COMM_SELF

        MPI.COMM_WORLD = RankPerNode(MPI.COMM_WORLD)
        links.main()
    """
    done = on_ranks(2, "-c", textwrap.dedent(script))
    assert done.returncode == 0, done.stderr
    system = small_rack(tmp_path, done.stdout).system
    estimated = [path for path, fact in system.facts.items() if fact.origin != "measured"]
    assert (system["rank.per_node"], estimated) == (1, ["rank.bandwidth", "rank.latency"])


@pytest.mark.parametrize(
    "nodes, within, between",
    [([[0, 1, 2]], (0, 1), None), ([[0], [1]], None, (0, 1)), ([[0], [1, 3], [2]], (1, 3), (0, 1))],
)
def test_which_ranks_measure_each_link(nodes, within, between):
    assert links.pairs_of(nodes) == {"rank": within, "node": between}


def test_measuring_needs_two_ranks():
    command = [sys.executable, "-m", "tilefoundry_cpu.links"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert done.returncode == 1 and "mpiexec -n 2" in done.stderr and "Traceback" not in done.stderr


def test_measuring_needs_mpi4py(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    with pytest.raises(SystemExit):
        links.main([])
    assert "install tilefoundry-cpu with its extra, mpi" in capsys.readouterr().err
