"""What a profile holds. No test here depends on how long anything takes."""

import itertools
import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilefoundry
from tests.support.command_line import command
from tests.support.partition_programs import block
from tests.support.partitions import partitioned, specs_of
from tests.support.programs import inputs_for, on_ranks, random_array
from tilefoundry import CompilerOptions, DimVar, ProfilingConfig, Topology, func, prim_func
from tilefoundry.analysis import TimelineMetadata, analyze
from tilefoundry.dsl import ConstTensor, T, Tensor, tf
from tilefoundry.ir.core.module import as_module
from tilefoundry.runtime import DictResource, ExchangeActivityKind, ProfileStepKind, bytes_sent
from tilefoundry.utils.errors import ArgumentError

N, FULL = DimVar("n", 1, 300), CompilerOptions(profiling=ProfilingConfig.Full)


@func
def layers(x: Tensor[(N, 64), "f32"], w: ConstTensor[(64, 64), "f32"]):
    h = tf.relu(x @ w)
    for _ in range(3):
        h = tf.tanh(h @ w)
    return tf.softmax(h, -1)


LAYERS = as_module(layers).load(DictResource({"w": random_array((64, 64))}))
X = random_array((200, 64))


@pytest.fixture(scope="module")
def kernel(described):
    return tilefoundry.compile(LAYERS, target=described, options=FULL)


def test_each_kernel_has_its_time_the_analysis_prediction_and_its_lines(kernel, described):
    profile, first = kernel.profile(X, repeats=3), layers.span.line + 1
    assert [(each.name, each.what) for each in profile.steps] == [(each.name, each.kind) for each in kernel.kernels]
    lines = [[(each.op, each.span.line - first) for each in step.sources] for step in profile.steps]
    assert lines == [[("matmul", 0), ("relu", 0)], [("matmul", 2), ("tanh", 2)], [("softmax", 3)]]
    assert (profile.dims, profile.clock, profile.exchange_ns) == ({"n": 200}, "measured", 0)
    assert profile.total_ns > 0 and all(each.measured_ns > 0 for each in profile.steps)
    predicted = analyze(layers, analysis="timeline", target=described, dims={N: 200}).get(TimelineMetadata).predicted_ns
    assert sum(each.predicted_ns for each in profile.steps) == pytest.approx(predicted, rel=0.2)
    assert kernel.profile(X[:2], repeats=1).steps[0].predicted_ns < profile.steps[0].predicted_ns / 2
    assert f"test_profiles.py:{first + 3}  softmax" in profile.render()


def test_a_package_keeps_the_predictions_for_sizes_that_are_fixed(kernel, described, tmp_path):
    fixed = tilefoundry.compile(LAYERS, target=described, dims={N: 200}, options=FULL)
    for runtime, wanted in ((fixed, [each.predicted_ns for each in fixed.profile(X).steps]), (kernel, [None] * 3)):
        runtime.save(tmp_path / "p")
        assert [each.predicted_ns for each in tilefoundry.load(tmp_path / "p").profile(X).steps] == wanted


def test_only_a_full_profile_adds_code_and_none_changes_the_entry(kernel, described):
    plain = tilefoundry.compile(LAYERS, target=described)
    overall = tilefoundry.compile(LAYERS, target=described, options=CompilerOptions(profiling="overall"))
    assert plain.source == overall.source and "probe" not in plain.source
    assert all(each in kernel.source for each in plain.source.split("\n\n")[:-1])  # each function but the last, a table
    assert overall.profile(X).steps == () and overall.profile(X).total_ns > 0
    assert len(plain.profile(X).steps) == 3  # it builds the probes when they are asked for
    with pytest.raises(ArgumentError, match="repeats"):
        plain.profile(X, repeats=0)
    with pytest.raises(ArgumentError, match="expected"):
        plain.profile(X.T)


def test_profiling_leaves_a_prim_funcs_destination_alone():
    @prim_func
    def double(y: Tensor[(8,), "f32"]):
        T.binary(y, y, y, "add")

    y = np.ones(8, "f4")
    assert [each.name for each in tilefoundry.compile(double).profile(y).steps] == ["double"]
    assert_array_equal(y, 1)


def test_exchanges_stand_between_the_units_kernels_in_the_profile_and_its_trace(described, tmp_path):
    function = block(1, 1021, 2039)
    plan, arrays = partitioned(function, described, Topology("rank", 2)), inputs_for(specs_of(function))
    kernel = tilefoundry.compile(function, plan=plan, emulate=True, options=FULL)
    profile = kernel.profile(*arrays, repeats=1)
    (exchange,) = (each for each in profile.steps if each.kind is ProfileStepKind.EXCHANGE)
    (collective,), at = plan.collectives, profile.steps.index(exchange)
    assert exchange.bytes_sent == collective.bytes == bytes_sent(kernel) and exchange.clock == "emulated"
    assert exchange.predicted_ns == pytest.approx(collective.time_ns, rel=0.01)
    assert {each.kind for each in exchange.activities} == set(ExchangeActivityKind)
    assert exchange.sample.start_ns == max(each.sample.end_ns for each in profile.steps[:at])
    assert {each.sample.start_ns for each in profile.steps[at + 1 :]} == {exchange.sample.end_ns}
    assert profile.compute_ns + profile.exchange_ns == pytest.approx(max(each.sample.end_ns for each in profile.steps))

    profile.write_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    tracks = {each["tid"]: each["args"]["name"] for each in events if each["name"] == "thread_name"}
    slices = [each for each in events if each["ph"] == "X"]
    assert sorted(tracks.values()) == ["exchange", "unit 0", "unit 1"] and len(slices) == len(profile.steps)
    for track in tracks:
        own = [(round(1000 * each["ts"]), round(1000 * each["dur"])) for each in slices if each["tid"] == track]
        assert all(start + length <= following for (start, length), (following, _) in itertools.pairwise(own))


SPLIT = """
from tilefoundry import func
from tilefoundry.dsl import Tensor, tf, where

@func
def halves(x: Tensor[(8, 8), "f32"]):
    y: where(layout=(_ @ rank, _)) = tf.exp(x)
    return y
"""


def test_run_follows_a_plan_and_profiles_its_exchanges_by_replay_or_on_ranks(tmp_path):
    (tmp_path / "mlp.py").write_text(SPLIT)
    source, trace = (tmp_path / "mlp.py", "--topology", "rank=2"), ("--trace", tmp_path / "t.json")
    text = command("run", *source, "--emulate", *trace)
    assert "matches the evaluator" in text and "in the emulator" in text and "all_gather (rank)" in text
    command("compile", *source, "-o", tmp_path / "p", "--profiling", "full", "--checkpoints")
    done = on_ranks(2, "-m", "tilefoundry", "run", tmp_path / "p", *trace)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("matches the evaluator") == done.stdout.count("all_gather (rank)") == 2


WRONG = """
import numpy as np
from tilefoundry import func
from tilefoundry.dsl import Op, Tensor, register_op, tf

@register_op
class Halved(Op):
    def infer(self, x):
        return x
    def reference(self, x):
        return x / 2
    def expand(self, x):
        return x * 0.4

@func
def wrong(x: Tensor[(8, 8), "f32"]):
    y = tf.exp(x)
    z = tf.halved(y @ y)
    return tf.sqrt(z)
"""


def test_run_profiles_and_names_the_first_wrong_value(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "wrong.py").write_text(WRONG)
    (tmp_path / "right.py").write_text(WRONG.replace("0.4", "0.5").replace("Halved", "Half").replace("halved", "half"))
    report = json.loads(command("run", "right.py", "--trace", "t.json", "--check-each", "--json"))
    assert report["check_each"] == {"values": 4, "departure": None} and (tmp_path / "t.json").exists()
    assert [each["name"] for each in report["profile"]["steps"]] == [each["name"] for each in report["kernels"]]
    message = command("run", "wrong.py", "--check-each", status=1)
    assert "departs from the evaluator is that of halved at wrong.py:18\n    z = tf.halved(y @ y)" in message
