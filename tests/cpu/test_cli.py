"""The command line, on the CPU."""

import json

import numpy as np
import pytest
import safetensors.numpy

from tests.support.command_line import MLP, command
from tests.support.programs import random_array

PARTITION = ("schedule", MLP, "--target", "cpu", "--topology", "rank=4")
HEADER = "from tilefoundry import *\nfrom tilefoundry.dsl import *\nN = DimVar('n', 1, 9)\n"
NESTED = """
@module
class Outer:
    @module
    class inner:
        @func
        def scale(x: Tensor[(N,), "bf16"], w: ConstTensor[(), "bf16"]):
            return x * w
@func
def other(x: Tensor[(2,), "i32"]):
    return x, x
print("noise")
"""


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my file.py").write_text(HEADER + NESTED)
    return "my file.py"


def test_an_output_that_a_format_cannot_hold_leaves_the_file_alone(tmp_path):
    (tmp_path / "f.py").write_text(HEADER + '@func\ndef f(x: Tensor[(N,), "f32"]):\n    return tf.cast(x, "f4e2m1")\n')
    (tmp_path / "old.safetensors").write_text("kept")
    assert ".npz" in command("run", tmp_path / "f.py", "--output", tmp_path / "old.safetensors", status=1)
    assert (tmp_path / "old.safetensors").read_text() == "kept"


def test_run_checks_and_times():
    assert "matches the evaluator" in command("run", MLP)
    report = json.loads(command("run", MLP, "--dim", "tokens=3", "--json"))
    assert report["matches"] and report["outputs"] == [{"shape": [3, 576], "dtype": "f32"}]
    assert report["gflop_per_s"] * report["time_s"] * 1e9 == pytest.approx(3 * 2 * 3 * 576 * 1536, rel=0.01)


@pytest.mark.parametrize(
    "inputs", [["all.npz"], ["all.safetensors"], ["w=two.npy", "first.npy"], ["first.npy", "two.npy"]]
)
def test_run_reads_and_writes_files(source, inputs):
    x, w = random_array((5,), "bf16"), np.array(2, random_array((), "bf16").dtype)
    np.save("first.npy", x)
    np.save("two.npy", w)
    np.savez("all.npz", x=x, w=w)
    safetensors.numpy.save_file({"x": x, "w": w}, "all.safetensors")
    options = [word for each in inputs for word in ("--input", each)]
    report = json.loads(command("run", f"{source}:Outer.inner.scale", *options, "--output", "y.safetensors", "--json"))
    assert (report["dims"], report["random_inputs"]) == ({"n": 5}, [])
    assert (safetensors.numpy.load_file("y.safetensors")["out0"] == x * w).all()


def test_a_failed_check_fails_the_run(source, monkeypatch):
    monkeypatch.setattr("tilefoundry.runtime.RuntimeModule.__call__", lambda self, x: (x, x + 1))
    assert "differs from the evaluator" in command("run", f"{source}:other", status=1)


@pytest.mark.parametrize(
    "stage, text",
    [("hir", "tf.silu("), ("regions", "packed_gemm"), ("tir", "kernel contraction0_0("), ("source", "TF_KERNEL(")],
)
def test_compile_emits_each_stage(stage, text):
    assert text in command("compile", MLP, "--emit", stage, "--target", "cpu:neon", "--dim", "tokens=64")


@pytest.mark.parametrize(
    "limit, size", [("512MiB", 512 << 20), ("40GB", 40 * 10**9), ("1.5 gib", 3 << 29), ("8000000", 8_000_000)]
)
def test_schedule_takes_typical_sizes_and_a_memory_limit(limit, size):
    report = json.loads(command(*PARTITION, "--typical", "tokens=16", "--memory-limit", limit, "--json"))
    assert (report["typical"], report["function"]["dims"]) == ({"tokens": 16}, {})
    assert report["memory"]["limit_bytes"] == size


@pytest.mark.parametrize(
    "args, status, message",
    [
        (["run", "absent.py"], 2, "no file"),
        (["run", "my file.py"], 1, "several programs: Outer, other"),
        (["run", "my file.py:Outer"], 1, "has no entry"),
        (["run", "my file.py:othr"], 1, "did you mean 'other'"),
        (["run", "my file.py:other", "--target", "tpu"], 1, "no backend named 'tpu'"),
        (["run", "my file.py:other", "--dim", "n"], 2, "NAME=SIZE"),
        (["run", "my file.py:other", "--output", "y.npy"], 2, "use .npz"),
        (["run", "my file.py:other", "--input", "my file.py"], 1, "not a .npy"),
        (["run", "my file.py:Outer.inner", "--dim", "n=9"], 1, "its range"),
        (["compile", "my file.py:other", "--emit", "ptx"], 2, "--emit"),
        ([*PARTITION, "--typical", "tokens"], 2, "NAME=SIZE"),
        ([*PARTITION, "--typical", "tokens=3", "--dim", "tokens=3"], 2, "cannot stay open"),
        ([*PARTITION, "--typical", "token=3"], 1, "no DimVar 'token'"),
        ([*PARTITION, "--dim", "tokens=3", "--memory-limit", "1KiB"], 1, "does not fit in memory"),
        *(([*PARTITION, f"--memory-limit={each}"], 2, "512MiB") for each in ("", "0", "-1", "0.5", "8iB", "8G", "GB")),
    ],
)
def test_a_mistake_is_explained_and_sets_the_exit_status(source, args, status, message):
    assert message in command(*args, status=status)


@pytest.mark.parametrize(
    "text, message",
    [("def f(:", "SyntaxError"), ("import absent", "ModuleNotFoundError"), ("Tensor[(2,), 'f33']", "unknown dtype")],
)
def test_a_broken_file_shows_its_line(tmp_path, text, message):
    (tmp_path / "bad.py").write_text(HEADER + text)
    output = command("compile", tmp_path / "bad.py", status=1)
    assert message in output and "bad.py:4" in output and text in output


def test_targets_lists_the_host_its_instructions_and_its_measured_facts():
    assert "cpu:host" in command("targets")
    assert "cpu.tile.panel_fma" in command("targets", "cpu")
    assert json.loads(command("targets", "cpu", "--json"))["device"]["facts"]["cores"]["origin"] == "measured"


def test_clearing_the_cache_spares_other_files(source, tmp_path, monkeypatch):
    monkeypatch.setenv("TILEFOUNDRY_CACHE_DIR", str(tmp_path))
    assert "map0" in command("compile", f"{source}:other")
    assert json.loads(command("cache", "--json"))["entries"] >= 2
    command("cache", "clear")
    assert [path.name for path in tmp_path.iterdir()] == [source]
