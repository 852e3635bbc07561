"""The cache above the passes."""

import importlib

import attrs
import numpy as np
import pytest

import tilefoundry
from tests.support.programs import run_script
from tilefoundry import DimVar, func, module
from tilefoundry.driver import reuse
from tilefoundry.driver.fingerprint import fingerprint
from tilefoundry.dsl import ConstTensor, Tensor, tf
from tilefoundry.plugins import PluginManager, using
from tilefoundry.runtime import DictResource
from tilefoundry.target import CpuTarget
from tilefoundry_cpu import plugin

N = DimVar("n", 1, 65)
X = np.arange(32, dtype=np.float32).reshape(2, 16) / 32
WEIGHTS = DictResource({"w": np.eye(16, dtype=np.float32)[::-1].copy()})


@pytest.fixture(autouse=True)
def lowerings(tmp_path, monkeypatch):
    """Grows by one each time that the passes run. Every function is large enough to be kept."""
    lowerer, runs = importlib.import_module("tilefoundry.driver.lowerer"), []
    run_passes = lowerer.run_passes
    monkeypatch.setattr(lowerer, "run_passes", lambda *args: runs.append(args) or run_passes(*args))
    monkeypatch.setattr(reuse, "_FEWEST_OPS", 0)
    monkeypatch.setattr(reuse, "_stamp", lambda packages: "unchanged")
    monkeypatch.setenv("TILEFOUNDRY_CACHE_DIR", str(tmp_path / "cache"))
    return runs


def model(factor=2.0, table=(1.0,) * 16, swap=False):
    bias = np.array(table, np.float32)

    @module(entry="first")
    class Model:
        @func
        def first(x: Tensor[(N, 16), "f32"], w: ConstTensor[(16, 16), "f32"]):
            a, b = x @ w, x * factor
            return (b - a if swap else a - b) + bias

        @func
        def second(x: Tensor[(N, 16), "f32"], w: ConstTensor[(16, 16), "f32"]):
            return tf.relu(x @ w)

    return Model


def test_an_equal_program_is_not_lowered_again_and_runs_the_same(lowerings):
    first = tilefoundry.compile(model().load(WEIGHTS), target="cpu")
    lowered = tilefoundry.lower(model().load(WEIGHTS), target="cpu")
    again = tilefoundry.build(lowered)
    assert len(lowerings) == 1
    assert (again.source, again.kernels) == (first.source, first.kernels)
    np.testing.assert_array_equal(again(X), X[:, ::-1] - 2 * X + 1)
    assert lowered.source == first.source
    assert "contraction" in lowered.regions


def test_packed_weights_are_shared_with_a_function_that_was_lowered_afresh(lowerings):
    def packed():
        compiled = tilefoundry.compile(model().load(WEIGHTS), target="cpu")
        return compiled, len(compiled._constants.made)

    packed()
    compiled, before = packed()
    np.testing.assert_array_equal(compiled.second(X), X[:, ::-1])
    assert (len(lowerings), len(compiled._constants.made)) == (2, before)


def test_whatever_changes_the_code_changes_the_key(lowerings, monkeypatch):
    def lower(program=None, target="cpu", **settings):
        tilefoundry.lower(program or model(), target=target, **settings)

    changes = [
        lower,
        lambda: lower(model(factor=3.0)),
        lambda: lower(model(table=(1.0,) * 15 + (2.0,))),
        lambda: lower(model(swap=True)),
        lambda: lower(model().load(WEIGHTS)),
        lambda: lower(dims={"n": 2}),
        lambda: lower(target="cpu:portable"),
        lambda: lower(target=CpuTarget(threads=37)),
    ]
    for _ in range(2):
        for change in changes:
            change()
        assert len(lowerings) == len(changes)
    monkeypatch.setattr(reuse, "_stamp", lambda packages: "edited")
    lower()
    assert len(lowerings) == len(changes) + 1


def test_nothing_is_kept_with_a_plugin_that_was_added_by_hand(lowerings):
    with using(PluginManager(discover=False)) as manager:
        manager.register(plugin, "cpu")
        for _ in range(2):
            tilefoundry.lower(model(), target="cpu")
    assert len(lowerings) == 2


def test_a_fingerprint_tells_sharing_from_repeating_and_refuses_what_it_cannot_see_into():
    @attrs.frozen(eq=False)
    class Node:
        value: object

    one, other, loop = Node(1), Node(1), []
    loop.append(loop)
    assert fingerprint((one, one)) == fingerprint((other, other)) != fingerprint((one, other))
    assert len({fingerprint([each]) for each in (0, 0.0, -0.0, False, "0", np.float32(0), np.int32(0))}) == 7
    assert [fingerprint(Node(len)), fingerprint(one, ["tilefoundry"]), fingerprint(loop)] == [None] * 3


SCRIPT = """
import tilefoundry
from tilefoundry.driver import lowerer
from tilefoundry.dsl import Op, Tensor, register_op, tf


@register_op
class Shift(Op):
    def infer(self, x): return x
    def reference(self, x): return x + {step}
    def expand(self, x): return x + {step}

def chain(op):
    @tilefoundry.func
    def f(x: Tensor[(), "f32"]):
        for _ in (0,) * 256:
            x = op(x)
        return x
    return tilefoundry.compile(f)(0.0)

runs, run_passes = [], lowerer.run_passes
lowerer.run_passes = lambda *args: runs.append(args) or run_passes(*args)
print(chain(lambda x: x + 1), chain(tf.shift), len(runs))
"""


def test_a_new_process_reuses_a_large_function_but_not_one_with_an_op_of_the_users(tmp_path):
    outputs = [run_script(tmp_path / "f.py", SCRIPT.format(step=step)) for step in (2, 3)]
    assert outputs == ["256.0 512.0 2", "256.0 768.0 1"]


def test_the_stamp_follows_a_packages_files(tmp_path, monkeypatch):
    monkeypatch.undo()  # `lowerings` has replaced the stamp
    source = tmp_path / "stamped/__init__.py"
    source.parent.mkdir()
    source.write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    importlib.import_module("stamped")
    stamp = reuse._stamp.__wrapped__
    assert stamp(("stamped",)) is None  # it changed after this process started
    monkeypatch.setattr(reuse, "_IMPORTED_NS", 1 << 63)
    before = stamp(("stamped",))
    source.write_text("x = 1")
    assert None not in (before, stamp(("stamped",)))
    assert stamp(("stamped",)) != before
    monkeypatch.setattr(reuse, "_IMPORTED_FILE", -1)
    assert stamp(("stamped",)) is None
