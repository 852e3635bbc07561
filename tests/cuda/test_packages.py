"""Packages of CUDA code."""

import pytest

import tilefoundry
from tests.support import released_programs as released
from tests.support.programs import program, random_array, run_script
from tilefoundry.dsl import tf
from tilefoundry.package import PackageError
from tilefoundry.target import CudaTarget
from tilefoundry_cuda.runtime import driver
from tilefoundry_cuda.runtime.executable import binaries


def test_a_package_of_format_version_1_opens_whole():
    released.check("cuda")


def test_a_package_needs_no_nvrtc(tmp_path):
    script = f"""
        import sys
        sys.modules["cuda.bindings.nvrtc"] = None
        import numpy as np, tilefoundry
        print(tilefoundry.load({str(released.FOLDER / "cuda-1.tfpkg")!r})(np.ones((2, 16), "f4")).sum().round(3))
    """
    assert run_script(tmp_path / "deployed.py", script) == "2.0"


def test_a_package_picks_the_newest_architecture_that_runs_and_never_emulates_unasked(tmp_path, monkeypatch):
    path, x = tmp_path / "p", random_array((4,))
    tilefoundry.compile(program(tf.abs, x), target="cuda:nvidia.a100_sxm").save(path, targets=["cuda"])
    assert (tilefoundry.load(path, emulate=True)(x) == abs(x)).all()
    for newest in (80, 90):
        monkeypatch.setattr(driver, "why_not_runnable", lambda own, newest=newest: None if own <= newest else "too new")
        assert f".target sm_{newest}" in binaries(tilefoundry.load(path))[0].ptx
    assert ".target sm_80" in binaries(tilefoundry.load(path, target=CudaTarget("nvidia.a100_sxm")))[0].ptx
    monkeypatch.setattr(driver, "why_not_runnable", lambda own: "there is no driver")
    with pytest.raises(
        PackageError, match=r"sm_80\): there is no driver\n.*sm_90\): there is no driver\n.*emulate=True"
    ):
        tilefoundry.load(path)
