"""Packages of native code: with no compiler, on several ISAs, and from C."""

import json
import os
import platform
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_allclose, assert_array_equal

import tilefoundry
from tests.support import released_programs as released
from tests.support.command_line import MLP, command
from tests.support.programs import ROOT, random_array
from tests.support.variant_programs import base
from tilefoundry import DimVar, func, module, prim_func
from tilefoundry.codegen.toolchain import find_compiler
from tilefoundry.dsl import ConstTensor, T, Tensor, tf
from tilefoundry.package import PackageError, extract_package, read_package
from tilefoundry.runtime import DictResource
from tilefoundry.target import CpuTarget
from tilefoundry_cpu import host, target

BEST = CpuTarget().isa
SHAPES = {"gate": (576, 1536), "up": (576, 1536), "down": (1536, 576)}
WEIGHTS = {name: random_array(shape, seed=len(name)) / 30 for name, shape in SHAPES.items()}
X = (np.arange(3 * 576, dtype="f4") % 7 - 3).reshape(3, 576)


def expected():
    gate = X.astype("f8") @ WEIGHTS["gate"]
    return (gate / (1 + np.exp(-gate)) * (X @ WEIGHTS["up"])) @ WEIGHTS["down"]


@pytest.fixture(scope="module")
def mlp(tmp_path_factory):
    folder = tmp_path_factory.mktemp("with a space")
    safetensors.numpy.save_file(WEIGHTS, folder / "mlp.safetensors")
    options = "--weights", folder / "mlp.safetensors", "--target", "cpu:portable", "--also", f"cpu:{BEST}"
    assert "weights     10.1 MiB" in command("compile", MLP, "-o", folder / "mlp.tfpkg", *options)
    return folder / "mlp.tfpkg"


def test_a_package_runs_with_no_compiler_no_source_and_no_cache(mlp, tmp_path):
    np.save(tmp_path / "x.npy", X)
    (tmp_path / "a file").touch()
    env = os.environ | {"PATH": "", "CC": "none", "TILEFOUNDRY_CACHE_DIR": str(tmp_path / "a file" / "cache")}
    arguments = [sys.executable, "-m", "tilefoundry", "run", mlp, "--input", "x.npy", "--output", "y.npy", "--json"]
    done = subprocess.run(arguments, cwd=tmp_path, env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    assert (report["dims"], report["matches"]) == ({"tokens": 3}, None) and BEST in report["target"]
    assert_allclose(np.load(tmp_path / "y.npy"), expected(), atol=1e-4)


def test_the_best_isa_that_can_run_is_picked_at_load(mlp, monkeypatch):
    assert f"for cpu.{BEST}." in tilefoundry.load(mlp).source
    assert "for cpu.portable." in tilefoundry.load(mlp, target=CpuTarget("portable", threads=1)).source
    monkeypatch.setattr(host, "_features", frozenset)
    kernel = tilefoundry.load(mlp)
    assert "for cpu.portable." in kernel.source
    assert_allclose(kernel(X), expected(), atol=1e-4)


def test_a_package_for_another_machine_is_refused_with_each_reason(mlp, tmp_path, monkeypatch):
    with pytest.raises(PackageError, match=r"\(cpu\.portable\): the target that was asked for is"):
        tilefoundry.load(mlp, target="cpu:neon_bf16" if BEST != "neon_bf16" else "cpu:avx2")
    with monkeypatch.context() as patch:
        patch.setattr(target, "machine", lambda: "riscv64")
        with pytest.raises(PackageError, match=r"it was built for linux-\w+, and this is linux-riscv64"):
            tilefoundry.load(mlp)
    isa, feature = ("avx2", "fma") if platform.machine() == "x86_64" else ("neon", "asimd")
    monkeypatch.setattr(host, "_features", frozenset)
    tilefoundry.save(tilefoundry.lower(base((1, 20)), target=f"cpu:{isa}"), tmp_path / "p")  # which it can still build
    with pytest.raises(PackageError, match=f"this CPU lacks .*{feature}"):
        tilefoundry.load(tmp_path / "p")


def test_the_threads_are_those_of_the_machine_that_loads(mlp, monkeypatch):
    monkeypatch.setenv("TILEFOUNDRY_NUM_THREADS", "5")
    kernel = tilefoundry.load(mlp)
    assert tilefoundry.runtime.executables_of(kernel)[0]._threads == 5
    assert_array_equal(kernel(X), tilefoundry.load(mlp, target=CpuTarget(threads=1))(X))


def from_c(package, source, folder):
    """A function that runs the program, which is built as strictly as a user might."""
    extract_package(package, folder / "package")
    flags = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror", "-I", folder / "package" / "c"]
    subprocess.run([*find_compiler().command, *flags, source, "-o", folder / "main", "-ldl"], check=True)

    def run(*arguments):
        return subprocess.run(
            [folder / "main", folder / "package", *arguments], capture_output=True, text=True, check=False
        )

    return run


def test_the_example_calls_a_package_from_plain_c(mlp, tmp_path):
    main = from_c(mlp, ROOT / "examples" / "from_c" / "main.c", tmp_path)
    isa, *rows = main("3").stdout.splitlines()
    assert isa == f"ran on {BEST}"
    assert_array_equal(np.loadtxt(rows, "f4"), tilefoundry.load(mlp)(X)[:, [0, -1]])
    refused = main("0")
    assert (refused.returncode, refused.stderr) == (1, "tokens is outside [1, 4097)\n")
    os.truncate(tmp_path / "package" / "weights" / "1", 100)
    assert "weights/1 is missing, or has the wrong size" in main("3").stderr


N, M = DimVar("n", 1, 20), DimVar("int", 0, 9)
SCALE, TABLE = base((1, 2), (2, 20)), np.array([10, 20, 30], "f4")


@module
class Tools:
    @func
    def scaled(x: Tensor[(N,), "f32"]):
        return SCALE(x)

    @func
    def put(x: Tensor[(N,), "f32"], patch: Tensor[(M,), "f32"], w: ConstTensor[(), "f32"]):
        return tf.insert_slice(x, patch[:] * w, (1,)), tf.reduce(patch[1:2], 0, kind="sum")

    @func
    def pick(at: Tensor[(2,), "i32"]):
        return tf.gather(TABLE, at, 0)

    @prim_func
    def shift(w: ConstTensor[(), "f32"], y: Tensor[(), "f32"]):
        T.binary(y, w, y, "add")


TOOLS = r"""
#include "tfp_Tools.h"
#define SHOW(call, ...) if (call) puts(tfp_Tools_error(tools)); else printf(__VA_ARGS__)
int main(int count, char **arguments) {
  tfp_Tools *tools = tfp_Tools_open(arguments[count - 1], 2, NULL, 0);
  float x[4] = {1, 2, 3, 4}, patch[2] = {5, 6}, y[4], sum;
  int32_t at[2] = {2, 0};
  SHOW(tfp_Tools_call_scaled(tools, 1, x, y), "%g\n", y[0]);
  SHOW(tfp_Tools_call_scaled(tools, 4, x, y), "%g\n", y[3]);
  SHOW(tfp_Tools_call_scaled(tools, 3, x, x + 1), "overlapped\n");
  SHOW(tfp_Tools_call_scaled(tools, 3, x, NULL), "wrote nowhere\n");
  SHOW(tfp_Tools_call_put(tools, 2, 4, x, patch, y, &sum), "%g %g %g %g\n", y[0], y[2], x[2], sum);
  SHOW(tfp_Tools_call_put(tools, 2, 4, x, patch, x, &sum), "%g %g\n", x[0], x[2]);
  SHOW(tfp_Tools_call_put(tools, 2, 1, x, patch, y, &sum), "it fitted\n");
  SHOW(tfp_Tools_call_pick(tools, at, y), "%g %g\n", y[0], y[1]);
  at[1] = 3;
  SHOW(tfp_Tools_call_pick(tools, at, y), "it was in range\n");
  SHOW(tfp_Tools_call_shift(tools, &sum), "%g\n", sum);
  tfp_Tools_close(tools);
  return 0;
}
"""


def test_c_gets_variants_updates_in_place_constants_and_errors(tmp_path):
    tilefoundry.compile(Tools.load(DictResource({"w": np.float32(100)}))).save(tmp_path / "tools")
    (tmp_path / "main.c").write_text(TOOLS)
    lines = from_c(tmp_path / "tools", tmp_path / "main.c", tmp_path)().stdout.splitlines()
    assert lines[:4] == ["1", "8", "tensor 1 is written, and overlaps tensor 0", "tensor 1 is a null pointer"]
    assert lines[4:6] == ["1 600 3 6", "1 600"] and "exceeds" in lines[6]
    assert lines[7:] == ["30 10", "gather: the index 3 is out of range: there are 3 positions", "106"]


def test_the_command_line_takes_packages(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = f"{released.__file__}:Model"
    command("compile", source, "-o", "model", "--profiling", "full", "--checkpoints")
    report = json.loads(command("package", "model", "--json"))
    assert report["checkpoints"] == len(read_package("model").checkpoints) > 0
    text = command("run", "model", "--dim", "rows=3", "--check-each", "--profile")
    assert "matches the evaluator" in text and "values on the way matches" in text and "released_programs.py:" in text
    assert json.loads((tmp_path / "classify.trace.json").read_text())["traceEvents"]
    assert "function apply, rows = 2" in command("run", "model:layer.apply", "--dim", "rows=2")
    assert "no size 'n'" in command("run", "model", "--dim", "n=3", status=1)
    assert "cannot be tuned" in command("run", "model", "--tune", status=2)
    assert "only `run` and `package` take" in command("analyze", "model", status=2)
    assert "the source itself" in command("compile", source, "-o", released.__file__, status=2)
    assert "give one of them" in command("compile", source, "-o", "other", "--emit", "tir", status=2)
    os.truncate("model", 1000)
    assert "truncated" in command("run", "model", status=1)


def test_a_plain_package_says_how_to_get_a_profile_and_checkpoints(mlp):
    assert "compile --profiling full" in command("run", mlp, "--profile", status=1)
    assert "compile --checkpoints" in command("run", mlp, "--check-each", status=1)


@pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="it holds x86-64 code for Linux")
@pytest.mark.parametrize("name", ["cpu", "cpu-ranks"])
def test_a_package_of_format_version_1_opens_whole(name):
    released.check(name)
    assert "values on the way matches" in command("run", released.FOLDER / f"{name}-1.tfpkg", "--check-each")
