"""What `tilefoundry new-backend` writes, as its user installs and runs it, and as the tutorial extends it."""

import errno
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from tests.support.programs import ROOT
from tests.support.public_api import PUBLIC, imports_from_core
from tilefoundry.cli import main

# (file, text) for each block of code that starts with the name of its file.
TUTORIAL = re.findall(
    r"```(?:python|c)\n(?:#|//) (\S+)\n(.*?)```", (ROOT / "docs/backend-tutorial.md").read_text("utf-8"), re.DOTALL
)
# Tests of the conformance suite, for `-k`. Between them, they have every neutral statement, scalar function and
# conversion.
SPREAD = (
    "unary-f32 or unary-i32 or binary-f32 or binary-i8 or cast-f32 or reduce-i32 or move-f8e8m0 or matmul-fp8e4m3"
    " or every-size-unknown-bf16 or weights-alone or long-sum or long-cumsum or topk-of-softmax or index_reduce"
    " or gather-from-pad or counted_by_the_data or insertion_sort or (out_of_range and mine-1]) or converts"
    " or (floor_division and f32)"
)


def new_backend(*args):
    return CliRunner().invoke(main, ["new-backend", *map(str, args)])


def python(*args, path=(), cwd=None, **variables):
    paths = os.pathsep.join([*map(str, path), *filter(None, [os.environ.get("PYTHONPATH")])])
    environment = os.environ | {"PYTHONPATH": paths, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"} | variables
    command = [sys.executable, *map(str, args)]
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=280)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return done.stdout


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """(the folder that was written, the folder that pip installed it in)."""
    root = tmp_path_factory.mktemp("a user's folder")
    python("-m", "tilefoundry", "new-backend", "mine", cwd=root)
    python("-m", "pip", "install", "--no-deps", "--no-compile", "--target", root / "site", root / "tilefoundry-mine")
    return root / "tilefoundry-mine", root / "site"


def passed(folder, site, request, chosen):
    """How many of a backend's own tests pass. Any failure raises."""
    selection = () if request.config.getoption("--whole-scaffold") else ("-k", chosen)
    return int(re.search(r"(\d+) passed", python("-m", "pytest", "-q", *selection, path=[site], cwd=folder))[1])


def test_it_installs_runs_and_conforms(installed, request, tmp_path):
    """This is one test, so that only one worker installs it."""
    folder, site = installed
    report = json.loads(python("-m", "tilefoundry", "targets", "--json", path=[site]))
    assert {"name": "mine", "version": "0.1.0", "error": None} in report["plugins"] and not report["clashes"]

    source, package = ROOT / "examples/gated_mlp.py", tmp_path / "mlp.tfpkg"
    options = ("--dim", "tokens=2", "--json")
    ours = ("-m", "tilefoundry", "run", source, "--target", "mine", *options, "--output", tmp_path / "compiled.npy")
    assert json.loads(python(*ours, path=[site]))["matches"]
    python("-m", "tilefoundry", "compile", source, "--target", "mine", "-o", package, path=[site])
    bare = {"CC": "no-such-compiler", "TILEFOUNDRY_CACHE_DIR": str(tmp_path / "empty")}
    python("-m", "tilefoundry", "run", package, *options, "--output", tmp_path / "loaded.npy", path=[site], **bare)
    np.testing.assert_array_equal(np.load(tmp_path / "loaded.npy"), np.load(tmp_path / "compiled.npy"))

    assert passed(folder, site, request, SPREAD) >= 24


def test_the_tutorials_instruction_and_family_are_chosen_and_right(tmp_path, request):
    assert new_backend("mine", "--dir", tmp_path).exit_code == 0
    folder = tmp_path / "tilefoundry-mine"
    (folder / "src/mine-0.dist-info").mkdir()  # as an editable install would find it
    (folder / "src/mine-0.dist-info/METADATA").write_text("Name: mine\nVersion: 0\n")
    (folder / "src/mine-0.dist-info/entry_points.txt").write_text("[tilefoundry]\nmine = tilefoundry_mine.plugin\n")
    for name, text in TUTORIAL:
        with (folder / name).open("a", encoding="utf-8") as file:
            file.write(f"\n\n{text}")
        if name == "tests/test_tile.py":  # the instruction is chosen before there is a family
            assert "1 passed" in python("-m", "pytest", "-q", name, path=[folder / "src"], cwd=folder)
    assert passed(folder, folder / "src", request, "test_tile or test_kernels or gated-bf16 or conv2d-deep") >= 5


@pytest.mark.parametrize("name", ["x", "my_2nd_chip", "a_name_of_the_most_chars"])
def test_it_is_short_and_uses_only_the_public_api(tmp_path, name):
    result = new_backend(name, "--dir", tmp_path / "new" / "folder")
    folder = tmp_path / "new" / "folder" / f"tilefoundry-{name}"
    assert result.exit_code == 0 and f"pip install --no-deps -e {folder}\n" in result.output
    texts = {path: path.read_text(encoding="utf-8") for path in folder.rglob("*") if path.is_file()}
    assert sum(text.count("\n") for text in texts.values()) < 400
    assert (folder / f"src/tilefoundry_{name}/hardware/{name}.chip.toml") in texts
    sources = [text for path, text in texts.items() if path.suffix == ".py"]
    assert max(len(line) for text in sources for line in text.splitlines()) <= 120
    sources += [text for file, text in TUTORIAL if file.startswith("src") and file.endswith(".py")]
    for module, imported in (each for text in sources for each in imports_from_core(text)):
        assert imported in PUBLIC[module].__all__


@pytest.mark.parametrize(
    "name, message",
    [
        ("my-chip", "try 'my_chip'"),
        ("tilefoundry-Chip", "try 'chip'"),
        ("9lives", "must start with a letter"),
        ("../up", "must start with a letter"),
        ("", "must start with a letter"),
        ("chip_", "try 'chip'"),
        ("puce_é", "ASCII"),
        ("x" * 25, "longer than 24"),
        ("class", "a Python keyword"),
        ("toy", "taken by an installed backend"),
        ("core", "taken by tilefoundry-core"),
        ("tile", "taken by T.tile"),
    ],
)
def test_a_bad_name_is_wrong_usage(tmp_path, name, message):
    result = new_backend(name, "--dir", tmp_path)
    assert result.exit_code == 2 and message in result.output
    assert not list(tmp_path.iterdir())


def test_what_exists_is_left_alone(tmp_path):
    (tmp_path / "tilefoundry-mine").mkdir()
    (tmp_path / "tilefoundry-mine" / "README.md").write_text("my work")
    result = new_backend("mine", "--dir", tmp_path)
    assert result.exit_code == 1 and "already exists" in result.output
    assert [path.read_text() for path in (tmp_path / "tilefoundry-mine").iterdir()] == ["my work"]


def test_a_place_that_cannot_be_written_is_reported(tmp_path):
    (tmp_path / "file").touch()
    assert new_backend("mine", "--dir", tmp_path / "file").exit_code == 2
    result = new_backend("mine", "--dir", tmp_path / "file" / "below")
    assert result.exit_code == 1 and "cannot write" in result.output and "Not a directory" in result.output


def test_a_full_disk_leaves_no_half_of_a_backend(tmp_path, monkeypatch):
    write_text = Path.write_text

    def write(path, *args, **keywords):
        if path.name == "loader.py":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write_text(path, *args, **keywords)

    monkeypatch.setattr(Path, "write_text", write)
    result = new_backend("mine", "--dir", tmp_path)
    assert result.exit_code == 1 and "No space left" in result.output
    assert not list(tmp_path.iterdir())
