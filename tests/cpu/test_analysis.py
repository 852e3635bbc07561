"""The analyses on the host: its measured rates, and the memory that compiled code really takes."""

import numpy as np
import pytest

import tilefoundry
from tests.cpu.machines import unrunnable_target
from tests.support.programs import inputs_for, program
from tilefoundry import DType
from tilefoundry.analysis import ThroughputFacts, analyze
from tilefoundry.dsl import Tensor, tf
from tilefoundry.ir.core.module import as_module
from tilefoundry.runtime import DictResource
from tilefoundry.target import CpuTarget
from tilefoundry_cpu import rates
from tilefoundry_cpu.runtime import loader


@tilefoundry.func
def looping(x: Tensor[(40, 40), "f32"]):
    y = x @ x
    for _ in range(3):
        y = tf.softmax(y @ x, 0) @ y
    return y @ x


PROGRAMS = {
    "chain": program(
        lambda x, a, b: tf.softmax(tf.relu(x @ a) @ b, 0) @ a, (300, 200), (200, 500), (500, 200), weights=[1, 2]
    ),
    "split depth": program(lambda a, b: tf.cumsum(a @ b, 0), (4, 65536), (65536, 4)),
    "attention": program(
        lambda q, k: tf.attention(tf.exp(q), k, k) @ tf.transpose(k, (0, 1, 3, 2)), (1, 2, 70, 32), (1, 2, 90, 32)
    ),
    "loop": looping,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_reported_arenas_are_what_a_call_allocates(name, monkeypatch):
    function, asked, grow = PROGRAMS[name], [], loader._Workspace.grow
    arrays = dict(zip(function.params, inputs_for([each.type.shape for each in function.params]), strict=True))
    weights = {param.name: array for param, array in arrays.items() if param.is_weight}
    kernel = tilefoundry.compile(as_module(function).load(DictResource(weights)) if weights else function)
    monkeypatch.setattr(loader._Workspace, "grow", lambda self, *sizes: asked.append(sizes) or grow(self, *sizes))
    arguments = [array for param, array in arrays.items() if not param.is_weight]
    results = kernel(*arguments)
    report = analyze(function, analysis="memory", target="cpu").report()
    arenas, peak = report["totals"]["arena_bytes"], report["totals"]["peak_bytes"]["gmem"]
    assert asked == [(arenas["gmem"], arenas.get("smem", 0))] and arenas["gmem"] > 0
    packed = sum(each["bytes"] for each in report["lifetimes"] if each["role"] == "weight")
    assert peak == arenas["gmem"] + packed + sum(each.nbytes for each in arguments) + np.asarray(results).nbytes
    assert packed >= sum(each.nbytes for each in weights.values())


def test_the_hosts_rates_are_measured_once_and_only_when_needed(monkeypatch):
    measure, function = rates._measure, PROGRAMS["chain"]
    monkeypatch.setattr(rates, "_measure", None)  # so that measuring fails
    analyze(function, analysis="memory", target=CpuTarget("portable", 1))
    monkeypatch.setattr(rates, "_measure", measure)
    first = CpuTarget(threads=1).as_facts(ThroughputFacts)
    monkeypatch.setattr(rates, "_measure", None)
    assert first == CpuTarget(threads=1).as_facts(ThroughputFacts)
    assert first.products[DType.f32] > 0 and first.bandwidth["gmem"] > 0 and DType.i32 not in first.products


def test_an_isa_that_cannot_run_here_has_no_rates():
    report = analyze(PROGRAMS["chain"], analysis=("roofline", "timeline"), target=unrunnable_target()).report()
    assert report["totals"]["roofline_ns"] is None and "the bandwidth of gmem" in report["unavailable"]
