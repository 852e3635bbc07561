"""What `@func` makes of Python source, and how it reports a mistake."""

import math
import os
import types

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.support.programs import program, random_array, run_script
from tilefoundry import DimVar, DType, TileFoundryError, func
from tilefoundry.dsl import Tensor, tf
from tilefoundry.inspection import as_script

N, M = DimVar("n", 0, 9), DimVar("m", 1, 9)
Matrix = Tensor[(4, 6), "f32"]
X = random_array((4, 6))


def test_what_involves_no_tensor_is_ordinary_python():
    config = types.SimpleNamespace(size=6, scales=[1.0, 2.0, 3.0], flip=False)

    @func
    def f(x: Tensor[(4, config.size), "f32"]) -> Matrix:
        """A docstring."""
        parts = [x * scale for scale in config.scales if scale != 2]
        first, last = parts
        for number, _ in enumerate("abc"):
            if number == 1 and not config.flip:
                continue
            first += max(number, 1) / math.sqrt(x.shape[-1])
        if x.dtype is DType.f32 and M > 0 and M + 1 != M:
            return first + last
        return undefined_and_never_reached

    assert_allclose(f(X), 4 * X + 3 / math.sqrt(6), atol=1e-6)


def test_operators_and_subscripts_mean_what_they_do_in_numpy():
    @func
    def f(x: Matrix):
        chosen = (0 < x < 1 and not x > 0.5) or x <= -1
        return chosen, 2 - abs(x) ** 2 // 1 % 3, x[1], x[-1, ::-2], x[..., None, 1:3], min(x, 0)

    chosen = (X > 0) & (X <= 0.5) | (X <= -1)
    expected = chosen, 2 - X**2 // 1 % 3, X[1], X[-1, ::-2], X[..., None, 1:3], np.minimum(X, 0)
    for found, right in zip(f(X), expected, strict=True):
        assert_array_equal(found, right, strict=True)


def test_a_callee_is_used_at_the_callers_sizes():
    @func
    def centre(x: Tensor[(M,), "f32"]):
        return x - tf.reduce(x, 0, kind="sum") / M

    @func
    def f(x: Tensor[(N, 2), "f32"]):
        return centre(tf.reshape(x, (2 * N,)))

    assert_allclose(f(X[:2, :2]), (X[:2, :2] - X[:2, :2].mean()).ravel(), atol=1e-6)
    with pytest.raises(TileFoundryError, match=r"m is outside its range \[1, 9\)"):
        f(np.zeros((5, 2), "f4"))
    assert "def centre(" in as_script(f)


def test_what_cannot_be_proven_is_checked_at_the_call():
    @func
    def f(x: Tensor[(N,), "f32"], y: Tensor[(M + 1,), "f32"]):
        return x + y

    assert f(X[0], X[1]).shape == (6,)
    with pytest.raises(TileFoundryError, match=r"(?s)do not broadcast: 6 is not 5.*return x \+ y"):
        f(X[0], X[1, :5])


def test_an_error_shows_the_line_with_a_caret():
    with pytest.raises(TileFoundryError) as caught:

        @func
        def f(x: Matrix):
            return tf.relu(x @ x) + 1

    lines = str(caught.value).splitlines()
    assert lines[0] == "matmul: the inner sizes of (4, 6) and (4, 6) differ: 6 is not 4"
    assert lines[1].startswith(f"  at {__file__}:")
    assert lines[2:] == ["    return tf.relu(x @ x) + 1", "                   ^^^^^"]


BAD_BODIES = [
    ("if x > 0: return x", "tf.where"),
    ("return tf.sofmax(x, 0)", "did you mean 'softmax'"),
    ("return tf.softmax(x, axes=0)", "did you mean 'axis'"),
    ("return tf.softmax(x, 2)", "axis 2 does not exist"),
    ("return tf.cast(x, 'float32')", "write 'f32'"),
    ("return tf.cast(x, 'bf61')", "did you mean 'bf16'"),
    ("return tf.reduce(x, 0, kind='summ')", "did you mean 'sum'"),
    ("return -tf.cast(x, 'f4e2m1')", "only be moved and cast"),
    ("return tf.topk(x, 7)", "7 exceeds 6"),
    ("return tf.quant(x, group=4)", "no multiple"),
    ("return tf.conv2d(x[None, None], x[None, None], dilation=2)", "larger than the padded input"),
    ("y: Tensor[(4, 5), 'f32'] = x", "declared as"),
    ("for i in tile(4, 0): x = x + 1", "positive integer"),
    ("for i in range(4): x = x + x[:i]", "depends on a tensor's value"),
    ("return x + tf.cast(x, 'bf16')", "f32 and bf16"),
    ("return tf.cast(x, 'i32') / 2", "floor_div"),
    ("return tf.cast(x, 'i32') * 0.5", "0.5 is no i32"),
    ("return tf.reshape(x, (5, 5))", "different numbers of elements"),
    ("return tf.transpose(x, (0, 0))", "each axis"),
    ("return x[4]", "index 4"),
    ("return x.reshape(24)", "write tf.reshape"),
    ("return y", "'y' is not defined"),
    ("return 3", "expected a tensor"),
    ("return tf.zeros((N,))", "cannot be read from the shapes"),
    ("return x if N == 3 else -x", "only at call time"),
    ("return x * (1 / N)", "only at call time"),
    ("x[0] = 1", "insert_slice"),
    ("tf.relu(x)", "not used"),
    ("y = x", "returns nothing"),
    ("while True: pass", "cannot have this statement"),
    ("return x * (1 / 0)", "ZeroDivisionError"),
    ("for i in range(2): x = [x, x][i]", "Python list"),
    ("for i in range(2): x = x[:2]", "before the loop"),
    ("for i in range(2): return x", "left early"),
    ("for i in range(2): y = x\n    return y", "only inside a loop"),
    ("n = 0\n    for i in range(2): n += 1", "is a Python value"),
    ("ys = []\n    for i in range(2): ys.append(x[i])\n    return ys", "from inside a range loop"),
]


@pytest.mark.parametrize("body, message", BAD_BODIES)
def test_a_mistake_is_named(tmp_path, body, message):
    path = tmp_path / "bad.py"
    path.write_text(f"@func\ndef f(x: Matrix):\n    {body}\n")
    with pytest.raises(TileFoundryError, match=message) as caught:
        exec(compile(path.read_text(), path, "exec"), dict(globals()))
    assert caught.value.span.file == str(path)


def test_a_false_annotation_is_refused():
    with pytest.raises(TileFoundryError, match="declared as"):

        @func
        def f(x: Matrix) -> tuple[Matrix, Tensor[(4, 5), "f32"]]:
            return x, x

    with pytest.raises(TileFoundryError, match="'x' has no tensor type"):

        @func
        def g(x):
            return x


def test_an_op_outside_a_function_says_so():
    with pytest.raises(TileFoundryError, match="outside a @func"):
        tf.relu(X)


def test_an_op_named_as_a_builtin_takes_numbers_as_well_as_tensors():
    assert (tf.max(2, 3), tf.abs(-1), tf.round(2.5)) == (3, 1, 2)
    assert program(lambda x: tf.max(x, 0), X)(X).min() == 0


def test_a_function_made_by_exec_names_the_remedy():
    with pytest.raises(TileFoundryError, match=r"(?s)no source.*\.py file"):
        exec("@func\ndef f(x: Matrix):\n    return x\n", dict(globals()))


SCRIPT = """from __future__ import annotations
import numpy as np
from tilefoundry.dsl import *
from tilefoundry.dsl.tf import *
def make(größe):
\t@func
\tdef f(x: Tensor[(größe,), "f32"]):
\t\ty = relu(x)  # é
\t\treturn add(y, max(1, 2))
\treturn f
print(make(2)(np.array([-1, 1], "f4")))
"""


def test_a_file_as_editors_save_it(tmp_path):
    (tmp_path / "my kernels").mkdir()
    (tmp_path / "my kernels" / "saved.py").write_bytes(SCRIPT.replace("\n", "\r\n").encode("utf-8-sig"))
    assert run_script(tmp_path / "my kernels" / "main file.py", "import saved") == "[2. 3.]"


def test_a_function_in_ipython(tmp_path):
    script = f"import IPython\nIPython.InteractiveShell.instance().run_cell({SCRIPT!r}, True).raise_error()"
    assert run_script(tmp_path / "shell.py", script, env=os.environ | {"IPYTHONDIR": str(tmp_path)}) == "[2. 3.]"
