"""The nodes that GPUs are in."""

import json

import attrs
import pytest

from tests.support.command_line import command
from tilefoundry.schedule.partition import LevelFacts, PartitionFacts
from tilefoundry.target import CudaTarget
from tilefoundry.utils.errors import TargetError
from tilefoundry_cuda.spec import installed_documents


def own_copy(tmp_path, name, old, new):
    text = next(path for path in installed_documents() if path.stem == name).read_text()
    (tmp_path / f"{name}.toml").write_text(text.replace(old, new))
    return tmp_path / f"{name}.toml"


@pytest.mark.parametrize("name, infiniband", [("a100", 25e9), ("h100", 50e9), ("h200", 50e9), ("b200", 50e9)])
def test_each_gpu_has_a_system_and_its_levels(name, infiniband):
    target = CudaTarget(f"nvidia.{name}_sxm")
    assert target.system.id == f"nvidia.dgx_{name}"
    assert all(fact.conditions for fact in target.system.facts.values() if fact.origin in ("derived", "estimated"))
    node, gpu, cta = target.as_facts(PartitionFacts).levels
    sms = target.device["sms"]
    assert (node, gpu) == (LevelFacts("node", 1, node.link), LevelFacts("gpu", 8, gpu.link, most=8))
    assert cta == LevelFacts("cta", sms, cta.link, device_parts=sms, share_memory=True)
    assert (node.link.bandwidth, 2 * gpu.link.bandwidth) == (infiniband, target.device["nvlink.bandwidth"])
    assert 1000 < cta.link.latency_ns < gpu.link.latency_ns < node.link.latency_ns < 100_000
    assert 40e9 < cta.link.bandwidth < 80e9


def test_a_given_system_is_kept(tmp_path):
    target = CudaTarget(system=own_copy(tmp_path, "nvidia.dgx_h200", "value = 8\n", "value = 4\n"))
    assert target.with_tf32() == CudaTarget(tf32=True, system=target.system) != CudaTarget(tf32=True)
    assert target.with_tf32().as_facts(PartitionFacts).levels[1].most == 4
    assert len({CudaTarget(), CudaTarget(system="nvidia.dgx_h200"), target}) == 2


def test_a_users_own_gpu_has_no_system_unless_it_is_given_one(tmp_path):
    path = own_copy(tmp_path, "nvidia.h100_sxm", "nvidia.h100_sxm", "my.gpu")
    assert CudaTarget(path).system is None
    assert CudaTarget(path).as_facts(PartitionFacts).levels[:2] == (
        LevelFacts("node", 1, None),
        LevelFacts("gpu", 1, None),
    )
    assert "\nsystem " not in command("targets", f"cuda:{path}")
    with pytest.raises(TargetError, match=r"is for nvidia\.h100_sxm, and not for my\.gpu"):
        CudaTarget(path, system="nvidia.dgx_h100")
    system = attrs.evolve(CudaTarget().system, compatible=("my.gpu",))
    assert CudaTarget(path, system=system).system == system


def test_the_command_line_shows_systems():
    assert "nvidia.dgx_a100 (nvidia.a100_sxm)" in command("targets")
    assert "system nvidia.dgx_h200, digest" in command("targets", "cuda")
    report = json.loads(command("targets", "cuda", "--json"))
    assert report["system"]["facts"]["gpu.latency"]["origin"] == "estimated"
