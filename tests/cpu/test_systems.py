"""The CPU's System: the nodes and ranks around a CPU, and the links between them."""

import pickle

import pytest

from tests.cpu.machines import SYSTEM, small_cpu, small_rack
from tilefoundry.schedule.partition import LevelFacts, Link, PartitionFacts
from tilefoundry.target import CpuTarget, System
from tilefoundry.utils.errors import TargetError
from tilefoundry_cpu import links


def test_the_installed_system_serves_any_cpu(tmp_path):
    system = CpuTarget().system
    assert isinstance(system, System) and small_cpu(tmp_path).system == system
    assert min(system["rank.latency"], system["node.latency"]) > links.EXCHANGE_SECONDS
    assert len({CpuTarget(), CpuTarget(system=system), CpuTarget(system="cpu.cluster")}) == 1


def test_a_system_is_part_of_a_targets_value(tmp_path):
    target = small_rack(tmp_path)
    assert target.system.id == "acme.rack" and target != CpuTarget(device=tmp_path / "cpu.toml")
    assert len({target, small_rack(tmp_path), pickle.loads(pickle.dumps(target))}) == 1


def test_the_levels_are_node_rank_and_core_each_with_its_link(tmp_path):
    node = LevelFacts("node", 1, Link(1e9, 1e5))
    rank = LevelFacts("rank", 4, Link(8e9, 2e4), device_parts=1)
    core = LevelFacts("core", 8, Link(5e9, 1500), device_parts=8, share_memory=True)
    assert small_rack(tmp_path).as_facts(PartitionFacts) == PartitionFacts((node, rank, core))
    assert small_cpu(tmp_path).as_facts(PartitionFacts).levels[-1].link is None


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
        small_rack(tmp_path, SYSTEM.replace(old, new))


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
