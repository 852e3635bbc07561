"""Hardware documents, targets, the command line, and the manual's code."""

import json
import os
import re

import numpy as np
import pytest

import tilefoundry
from tests.cuda.machines import DEVICES, families
from tests.support.command_line import MLP, command
from tests.support.programs import ROOT, assert_matches, blocks, imported, inputs_for, program, run_script
from tilefoundry import TileFoundryError
from tilefoundry.dsl import T, tf
from tilefoundry.target import CudaTarget, resolve_target
from tilefoundry_cuda.facts import GpuFacts
from tilefoundry_cuda.runtime import binaries

LARGE = program(tf.matmul, *[((4096, 4096), "bf16")] * 2)


@pytest.mark.parametrize(
    "name, sms, capability, tensor_fmas",
    [("a100", 108, 80, 1024), ("h100", 132, 90, 1893), ("h200", 132, 90, 1893), ("b200", 148, 100, 3600)],
)
def test_each_device_has_its_figures_and_their_sources(name, sms, capability, tensor_fmas):
    target = resolve_target(f"cuda:nvidia.{name}_sxm")
    gpu = target.as_facts(GpuFacts)
    assert (gpu.sms, target.capability, round(gpu.f16_tensor_fmas)) == (sms, capability, tensor_fmas)
    assert all(
        fact.source.startswith("https://") and fact.origin != "measured" for fact in target.device.facts.values()
    )


def test_the_default_is_the_h200_and_a_wrong_device_is_explained():
    assert resolve_target("cuda") == CudaTarget() == CudaTarget("nvidia.h200_sxm")
    for device, message in (
        ("nvidia.h10_sxm", "did you mean 'nvidia.h100_sxm'"),
        (0, "an ID or a path"),
        ("nvidia.sm_90", "architecture"),
    ):
        with pytest.raises(TileFoundryError, match=message):
            CudaTarget(device)


def test_the_document_in_the_manual_loads_and_limits_shared_memory(tmp_path):
    (tmp_path / "my.toml").write_text(blocks("docs/cuda.md", "toml"))
    target = CudaTarget(tmp_path / "my.toml")
    assert target.as_facts(GpuFacts).cta_shared_bytes == 101376
    ends = re.findall(r"tf_shared \+ (\d+)", tilefoundry.lower(LARGE, target=target).source)
    assert ends and max(map(int, ends)) < 101376
    (tmp_path / "my.toml").write_text(blocks("docs/cuda.md", "toml").replace("sm_80", "sm_86"))
    with pytest.raises(TileFoundryError, match="no GPU architecture"):
        CudaTarget(tmp_path / "my.toml")


@pytest.mark.parametrize("architecture_name", DEVICES)
def test_large_products_and_attention_assemble_with_no_spill_and_no_warning(architecture_name):
    target = CudaTarget(DEVICES[architecture_name])
    attention = program(lambda *each: tf.attention(*each, causal=True), *[((4, 16, 4096, 128), "bf16")] * 3)
    expected = {"warpgroup_gemm", "warpgroup_attention"} if target.capability == 90 else {"mma_gemm", "flash_attention"}
    assert families(LARGE, target) | families(attention, target) == expected
    for function in (LARGE, attention):
        (built,) = binaries(tilefoundry.compile(function, target=target))
        assert " 0 bytes stack frame, 0 bytes spill stores" in built.log
        assert not re.search("(?i)warning|loss", built.log)
        # With fewer, the consumers would wait for ever for the registers that they ask for.
        assert ("Used 168 registers" in built.log) or "setmaxnreg" not in built.ptx


def test_the_b200_runs_the_mma_sync_families():
    def body(x, w):
        return tf.attention(*[x @ w] * 3, causal=True)

    specs = ((1, 2, 70, 8), "f16"), ((8, 32), "f16")
    function, arrays = program(body, *specs), [each / 2 for each in inputs_for(specs)]
    kernel = tilefoundry.compile(function, target="cuda:nvidia.b200_sxm", emulate=True)
    assert_matches(kernel(*arrays), function(*arrays), 0.02)
    assert re.search(r"(?s)\.target sm_100.*mma\.sync", binaries(kernel)[0].ptx)


def test_the_deepest_loops_and_names_from_cuda_compile():
    head = "@func\ndef f{}(threadIdx: Tensor[(N,), 'f32'], int: Tensor[(N,), 'f32']):\n"
    body = "    for i in range(N):\n        threadIdx = f{}(threadIdx, int)\n    return threadIdx\n"
    source = "from tilefoundry.dsl import DimVar, Tensor, func\nN = DimVar('blockIdx.x', 1, 3)\n"
    source += head.format(0) + "    return threadIdx + int\n"
    source += "".join(head.format(depth + 1) + body.format(depth) for depth in range(32))
    kernel = tilefoundry.compile(imported(source)["f32"], target="cuda", emulate=True)
    assert kernel(np.ones(1, "f4"), np.ones(1, "f4")) == 2


def test_lowering_imports_no_compiler_and_no_driver(tmp_path):
    script = """
        import sys, tilefoundry
        from tilefoundry.dsl import Tensor

        @tilefoundry.func(target="cuda")
        def f(x: Tensor[(8, 8), "f16"]):
            return x @ x

        print("__global__" in tilefoundry.lower(f).source, "cuda.bindings" in sys.modules)
    """
    assert run_script(tmp_path / "lowering.py", script) == "True False"


def test_calling_with_no_gpu_names_the_emulator(tmp_path):
    script = """
        import numpy, tilefoundry
        from tilefoundry.dsl import Tensor

        @tilefoundry.func
        def f(x: Tensor[(8,), "f32"]):
            return -x

        kernel = tilefoundry.compile(f, target="cuda")
        try:
            kernel(numpy.ones(8, "f4"))
        except tilefoundry.TileFoundryError as error:
            print(error)
    """
    assert "emulate=True" in run_script(tmp_path / "calling.py", script, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})


def test_the_command_line_lists_and_emulates():
    def run(*args):
        return json.loads(command(*args, "--json"))

    assert sum(each["name"].startswith("cuda:") for each in run("targets")["targets"]) == 4
    assert "cuda.tile.wgmma" in str(run("targets", "cuda"))
    assert run("run", MLP, "--target", "cuda", "--emulate", "--dim", "tokens=1")["emulated"]


@pytest.mark.parametrize("page", ["cuda", "cuda-tir", "emulator"])
def test_a_pages_code_runs(tmp_path, page):
    assert run_script(tmp_path / "example.py", blocks(f"docs/{page}.md", "python") + "print('done')").endswith("done")


def test_the_manual_lists_every_instruction():
    page = (ROOT / "docs" / "cuda-tir.md").read_text(encoding="utf-8")
    assert [name for name in dir(T.cuda.tile) if not re.search(rf"`{name}\(", page)] == []
