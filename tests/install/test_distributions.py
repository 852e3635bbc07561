"""What `nox -s wheels` builds, and each way to install it. These tests use the package index, for our dependencies."""

import json
import shutil
import sys
import zipfile

import pytest

from tests.install.environments import ROOT, Environment, run
from tilefoundry.dsl import tf

pytest.importorskip("nox")
pytest.importorskip("uv")

BACKENDS = ("cpu", "cuda", "trn")
STUBS = {"tilefoundry/dsl/tf/__init__.pyi", "tilefoundry/dsl/T/__init__.pyi"}
WITH_CORE_ALONE = """
import numpy as np
from gated_mlp import gated_mlp
from tilefoundry.analysis import ComputeCostMetadata, analyze
from tilefoundry.inspection import as_script

x, gate, up, down = (np.full(shape, 0.5, "f4") for shape in ((2, 576), (576, 1536), (576, 1536), (1536, 576)))
assert (gated_mlp(x, gate, up, down) == 144 * 144 * 768).all()
assert "tf.silu(" in as_script(gated_mlp)
cost = analyze(gated_mlp, analysis="compute-cost", dims={"tokens": 2}).get(ComputeCostMetadata)
print(sum(cost.flops.values()))
"""


@pytest.fixture(scope="module")
def wheelhouse(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheelhouse")
    run(sys.executable, "-m", "nox", "--no-venv", "-s", "wheels", "--", folder, cwd=ROOT)
    return folder


def installed(folder, wheelhouse, name):
    environment = Environment(folder, name)
    environment.pip("install", "--no-compile", "--no-index", "--find-links", wheelhouse, f"tilefoundry-{name}")
    return environment


def assert_runs_the_example(environment, backend):
    assert environment.ours() == {"tilefoundry_core", f"tilefoundry_{backend}"}
    options = ("--target", backend, "--emulate", "--dim", "tokens=3", "--json")
    report = json.loads(environment.run("tilefoundry", "run", "gated_mlp.py", *options))
    assert report["matches"] and report["target"].startswith(backend)


@pytest.mark.parametrize("name", ["core", *BACKENDS])
def test_a_wheel_built_from_its_sdist_has_every_file(wheelhouse, name):
    assert len(list(wheelhouse.glob(f"tilefoundry_{name}-*.tar.gz"))) == 1
    (path,) = wheelhouse.glob(f"tilefoundry_{name}-*-py3-none-any.whl")
    with zipfile.ZipFile(path) as wheel:
        files = {each: wheel.read(each) for each in wheel.namelist()}
    source = ROOT / f"tilefoundry-{name}" / "src"
    expected = {each.relative_to(source).as_posix() for each in source.rglob("*") if each.is_file()}
    expected = {each for each in expected if "__pycache__" not in each} | (STUBS if name == "core" else set())
    assert {each for each in files if ".dist-info/" not in each} == expected
    assert any(each.partition("/")[2] == "py.typed" for each in files)
    assert [files[each] for each in files if each.endswith("/licenses/LICENSE")] == [(ROOT / "LICENSE").read_bytes()]
    if name == "core":
        stub = files["tilefoundry/dsl/tf/__init__.pyi"].decode()
        assert [op for op in tf.__all__ if f"def {op}(" not in stub] == []
        assert "def alloc_tensor(" in files["tilefoundry/dsl/T/__init__.pyi"].decode()


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_backend_brings_core_from_a_wheelhouse_and_needs_no_other(tmp_path, wheelhouse, backend):
    environment = installed(tmp_path, wheelhouse, backend)
    assert_runs_the_example(environment, backend)
    assert json.loads(environment.run("tilefoundry", "targets", backend, "--json"))["device"]["facts"]


def test_core_alone_does_all_but_compile_and_says_what_to_install(tmp_path, wheelhouse):
    environment = installed(tmp_path, wheelhouse, "core")
    assert environment.ours() == {"tilefoundry_core"}
    assert int(environment.run("python", "-c", WITH_CORE_ALONE)) == pytest.approx(2 * 3 * 2 * 576 * 1536, rel=0.01)
    assert "flop" in environment.run("tilefoundry", "analyze", "gated_mlp.py", "--compute-cost", "--dim", "tokens=2")
    for command in (("run",), ("compile", "--target", "cuda")):
        message = environment.run("tilefoundry", *command, "gated_mlp.py", status=1)
        assert "no backend is installed" in message and "tilefoundry-" in message and "Traceback" not in message


def test_an_install_from_a_git_url_runs_the_example(tmp_path):
    # A repository of its own, so that the test sees the working tree, committed or not.
    repository, folders = tmp_path / "repository", ("tilefoundry-core", "tilefoundry-cpu")
    for folder in folders:
        shutil.copytree(ROOT / folder, repository / folder, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / ".gitignore", repository)
    git = ("git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    for command in (("init",), ("add", "."), ("commit", "--no-verify", "--message", "All")):
        run(*git, *command, cwd=repository)
    environment = Environment(tmp_path, "cpu")
    environment.pip("install", "--no-compile", *(f"git+{repository.as_uri()}#subdirectory={each}" for each in folders))
    shutil.rmtree(repository)
    assert_runs_the_example(environment, "cpu")
