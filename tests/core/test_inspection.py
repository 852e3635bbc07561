"""`as_script`, `as_dot` and the stubs. That scripts parse back is checked for every program in the backend suite."""

import ast
import importlib.resources
import re
import subprocess
import sys

import pytest

from tests.support.programs import ROOT, imported, program
from tilefoundry import DimVar, func
from tilefoundry.dsl import T, Tensor, tf
from tilefoundry.dsl._stub_gen import op_table
from tilefoundry.inspection import as_dot, as_script, structural_equal
from tilefoundry.testing import _loop_programs as loop_programs
from tilefoundry.testing import _prim_programs as prim_programs

SCRIPT = """from tilefoundry import DimVar, func
from tilefoundry.dsl import Tensor, tf

n = DimVar("n", 1, 9)


@func
def f(x: Tensor[(n, 4), "f32"]) -> Tensor[(n, 4), "f32"]:
    v0 = tf.mul(x, 0.5)  # f32[n, 4]
    v1 = tf.softmax(v0, axis=0)  # f32[n, 4]
    return v1
"""


def test_a_script_reads_as_source():
    @func
    def f(x: Tensor[(DimVar("n", 1, 9), 4), "f32"]):
        return tf.softmax(x * 0.5, 0)

    assert as_script(f) == SCRIPT


@pytest.mark.parametrize(
    "old, new", [("0.5", "0.25"), ("axis=0", "axis=1"), ("(v0,", "(x,"), ("9", "8"), ("mul", "add")]
)
def test_equality_sees_each_difference(old, new):
    original = imported(SCRIPT)["f"]
    assert structural_equal(original, imported(SCRIPT.replace("v1", "result"))["f"])
    assert not structural_equal(original, imported(SCRIPT.replace(old, new))["f"])


def graph(text):
    """The edges of some DOT, each as the first words of the labels at its ends."""
    labels = dict(re.findall(r'^ *(n\d+) \[label="((?:[^"\\]|\\.)*)"', text, re.MULTILINE))
    ends = re.findall(r"(n\d+) -> (n\d+)", text)
    return sorted(tuple(re.split(r" |\\n", labels[end])[0] for end in edge) for edge in ends)


def test_as_dot_has_a_node_for_each_value_and_an_edge_for_each_use():
    function = program(lambda x: tf.relu(x) @ x, (2, 2))
    assert graph(as_dot(function)) == [("p0", "matmul"), ("p0", "relu"), ("relu", "matmul")]
    assert ("for", "state") in graph(as_dot(loop_programs.recurrent))
    assert ("For", "Mma") in graph(as_dot(prim_programs.windows))
    quoted = program(lambda x: x + 1, (DimVar('a"\\', 1, 3),))
    assert r"a\"\\" in as_dot(quoted) and len(graph(as_dot(quoted))) == 2


def functions_in(text):
    return {node.name: node for node in ast.parse(text).body if isinstance(node, ast.FunctionDef)}


def test_the_installed_package_has_its_stubs():
    folder = importlib.resources.files("tilefoundry.dsl")
    assert set(functions_in((folder / "tf" / "__init__.pyi").read_text())) > set(tf.__all__)
    assert set(functions_in((folder / "T" / "__init__.pyi").read_text())) > set(T.__all__)


def test_regen_writes_stubs_with_a_users_ops(tmp_path):
    (tmp_path / "mine.py").write_text("from tilefoundry.testing import _user_ops\n_user_ops.register()\n")
    command = [sys.executable, "-m", "tilefoundry.dsl", "regen", "--import", "mine", "--out", "stubs"]
    subprocess.run(command, cwd=tmp_path, env={"PYTHONPATH": str(ROOT)}, check=True, capture_output=True)
    stubs = functions_in((tmp_path / "stubs" / "tf" / "__init__.pyi").read_text())
    assert ast.unparse(stubs["delay"].args) == "x: Any, steps: int=1"
    assert ast.unparse(stubs["reduce"].args) == "x: Any, axes: Any, keepdim: Any=True, kind: Any='mean'"


def test_the_table_of_ops_is_current():
    assert (ROOT / "docs" / "ops.md").read_text(encoding="utf-8") == op_table(), "run `nox -s docs`"
