"""What the parser and the verifier of hand-written TIR refuse. What they accept is in the backend suite."""

import attrs
import numpy as np
import pytest

import tilefoundry
from tests.support.programs import imported, random_array
from tilefoundry import TileFoundryError
from tilefoundry.ir.tir.prim_function import TirModule
from tilefoundry.ir.tir.stmts import Allocate, Break, Sequential
from tilefoundry.ir.tir.verify import verify
from tilefoundry.ir.visitor import rewrite_stmts
from tilefoundry.testing import _prim_programs as prim_programs
from tilefoundry.utils.errors import InternalError

HEADER = """from tilefoundry.testing._prim_programs import *
from tilefoundry.dsl import ConstTensor, tf
@prim_func
def f(x: Square, w: ConstTensor[(12,), "f32"], i: Tensor[(), "i32"], out: Rows):
    """


def procedure(body):
    return imported(HEADER + body + "\n")["f"]


@pytest.mark.parametrize(
    "body, message",
    [
        ("T.cpoy(x, x)", "did you mean 'copy'"),
        ("T.unary(x, x, kind='epx')", "did you mean 'exp'"),
        ("T.copy(x, w)", r"has the shape \(12, 12\), expected \(12,\)"),
        ("T.copy(x[0], w)", "w is a ConstTensor"),
        ("T.copy(i, x[0, 0])", "gives i32, and dst is f32"),
        ("T.mma(x, x, x[:5])", "T.mma"),
        ("T.reduce(x, x[0], 2)", "axis 2 does not exist"),
        ("x[12] = 0", "12 is out of range"),
        ("x[0] = tf.relu(w)", "a @prim_func has T instead"),
        ("x + 1", "not used"),
        ("return x", "returns nothing"),
        ("if x > 0: pass", "one element"),
        ("while True: pass", "never ends"),
        ("T.sync(CORES)", "T.sync waits for the mesh"),
        ("T.tensor_view(x, layout=(12 @ CORES.a, 12))", "inside `with`"),
        ("T.tensor_view(T.ptr_of(x) + 1, shape=(12, 12))", "reaches 145 elements"),
        ("for j in range(2): t = T.alloc_tensor(Square)\n    T.fill(t, 0)", "only inside a loop"),
        (
            "ts = []\n    for j in range(2): ts.append(T.alloc_tensor(Square))\n    T.fill(ts[0], 0)",
            "outside the block",
        ),
        ("for j in T.parallel(4): break", "cannot be left early"),
        ("k = 0\n    for j in range(2): k += 1\n    assert k == 0", "'k' changes while it does"),
        ("for j in range(4): assert j < 2", "depends on what it computes"),
        ("for j in T.parallel(4, mseh=None): pass", "a parallel loop is written"),
        ("axpy(x, w, 2)", "axpy refuses this use: the shapes differ"),
        ("launch(negate, x, grid=2)", "negate: x is"),
    ],
)
def test_a_mistake_is_shown_at_its_line(body, message):
    with pytest.raises(TileFoundryError, match=message) as caught:
        procedure(body)
    assert caught.value.span.line == 5 + body.count("\n")


@pytest.mark.parametrize(
    "body, message",
    [
        ("x[T.program_id(0)] = 0", "has to be launched"),
        ("with CORES as m:\n        if m.a > 0: T.sync(m)", "may not all reach"),
        ("launch(negate, x[0], grid=2, block=32)", "32 threads"),
    ],
)
def test_what_cannot_run_is_refused_when_it_is_compiled(target, body, message):
    with pytest.raises(TileFoundryError, match=message):
        tilefoundry.compile(procedure(body), target=target)


@pytest.mark.parametrize(
    "body", ["x[i] = 0", "x[i - 30] = 0", "out[i] = w", "T.tensor_view(T.ptr_of(x) + i * 13, 1)[0] = 0"]
)
def test_an_index_is_checked_when_it_runs(target, body):
    arrays = random_array((12, 12)), random_array((12,)), np.array(12, "i4"), random_array((3, 12))
    with pytest.raises(TileFoundryError, match="out of range"):
        tilefoundry.compile(procedure(body), target=target)(*arrays)


@pytest.mark.parametrize(
    "loop, expected",
    [
        ("for at, each in enumerate((k, k + 1)): x[0, at] = each", [3, 4]),
        ("for at, each in ((n, k + n) for n in (0, 1)): x[0, at] = each", [3, 4]),
        ("for k in (0, 1): x[0, k] = k + 5", [5, 6]),
    ],
)
def test_an_unrolled_loop_sees_a_variable_that_a_real_loop_changed(target, loop, expected):
    kernel = tilefoundry.compile(procedure(f"k = 0\n    for j in range(3): k += 1\n    {loop}"), target=target)
    x = np.zeros((12, 12), np.float32)
    kernel(x, random_array(12), np.array(0, np.int32), random_array((3, 12)))
    assert x[0, :2].tolist() == expected


def test_a_destination_may_be_strided_and_must_be_writable(target):
    kernel, memory = tilefoundry.compile(prim_programs.negate, target=target), np.ones(6, "f4")
    kernel(memory[::2])
    assert memory.tolist() == [-1, 1] * 3
    memory.flags.writeable = False
    with pytest.raises(TileFoundryError, match="read-only"):
        kernel(memory)


def test_an_intrinsic_needs_a_meaning(target):
    text = "@intrinsic\ndef odd(x):\n    pass\n@prim_func\ndef f(x: Square):\n    T.odd(x)\n"
    with pytest.raises(TileFoundryError, match=r"(?s)no meaning on toy.*@odd\.lower"):
        tilefoundry.compile(imported(HEADER.split("@")[0] + text)["f"], target=target)


@pytest.mark.parametrize(
    "damage, message",
    [
        (lambda allocation: Sequential(), "outside the block that declares it"),
        (lambda allocation: Sequential((allocation, allocation)), "declared twice"),
        (lambda allocation: Sequential((Break(), allocation)), "outside any loop"),
    ],
)
def test_the_verifier_finds_what_a_pass_broke(damage, message):
    tir = prim_programs.statements.tir
    verify(TirModule((), (tir,)))
    body = rewrite_stmts(tir.body, lambda stmt: damage(stmt) if isinstance(stmt, Allocate) else None)
    with pytest.raises(InternalError, match=message):
        verify(TirModule((), (attrs.evolve(tir, body=body),)))
