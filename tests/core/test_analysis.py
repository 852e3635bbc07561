"""`analyze`, on the toy backend with a machine whose figures are round."""

import json
from unittest import mock

import attrs
import pytest

from tests.support import toy_backend
from tests.support.plugins import constant_facts, plugin
from tests.support.programs import imported, program
from tests.support.random_programs import for_random_programs, sized
from tilefoundry import DimVar, DType, Mesh, Topology, func, module
from tilefoundry.analysis import (
    Analysis,
    AnalysisError,
    ComputeCostMetadata,
    MemoryFacts,
    MemoryLevel,
    MemoryMetadata,
    Metadata,
    ParallelFacts,
    RooflineMetadata,
    ThroughputFacts,
    analyze,
    api,
)
from tilefoundry.dsl import ConstTensor, Tensor, tf
from tilefoundry.inspection.analysis_report import as_text
from tilefoundry.testing import _loop_programs as loop_programs
from tilefoundry.testing import _prim_programs as prim_programs

N = DimVar("n", 0, 5000)
ALL = ("compute-cost", "memory", "roofline", "timeline")
MACHINE = (
    MemoryFacts((MemoryLevel("gmem", 1 << 30), MemoryLevel("smem", 1024)), (MemoryLevel("l2", 1 << 20),)),
    ThroughputFacts({DType.f32: 1e12, DType.bf16: 4e12}, {DType.f32: 1e11}, {"gmem": 1e11}),
    ParallelFacts(2, "unit"),
)


@pytest.fixture
def toy(manager):
    manager.register(plugin(facts=constant_facts(toy_backend.ToyTarget, *MACHINE)), "rates")
    return "toy"


def totals(function, analysis="compute-cost", **settings):
    return analyze(function, analysis=analysis, **settings).report()["totals"]


@func
def mlp(x: Tensor[(N, 64), "f32"], up: ConstTensor[(64, 256), "f32"], down: ConstTensor[(256, 64), "f32"]):
    return tf.relu(x @ up) @ down


HALF = ((8, 16), "bf16")


@pytest.mark.parametrize(
    "body, specs, flops, authored, fused",
    [
        (lambda a, b: a @ b, [(8, 16), (16, 4)], {"f32": 2 * 8 * 16 * 4}, 4 * (128 + 64 + 32), 4 * (128 + 64 + 32)),
        (lambda a: tf.matmul(a, tf.transpose(a, (1, 0)), "f32"), [HALF], {"bf16": 2 * 8 * 8 * 16}, 512, 512),
        (lambda a, b: a @ b, [((2, 3), "i32"), ((3, 2), "i32")], {"i32": 24}, 64, 64),
        (lambda x: tf.exp(x * x) + 1, [(100,)], {"f32": 300}, 2400, 800),
        (lambda x: tf.cast(x, "f32") * 2, [HALF], {"f32": 128}, 128 * (2 + 4 + 4 + 4), 128 * 6),
        (lambda x: tf.reduce(x[:3], 1, kind="max"), [(1000, 10)], {"f32": 30}, 4 * 33, 4 * 33),
        (lambda x, ids: tf.gather(x, ids, 0) * 2, [(1000, 10), ((4,), "i32")], {"f32": 40}, 336, 336),
        (lambda x, y: tf.insert_slice(x, y, (5, 0)), [(1000, 10), (2, 10)], {}, 160, 160),
        (lambda x: x + 1, [(0, 4)], {}, 0, 0),
    ],
)
def test_flops_and_bytes_need_no_target(body, specs, flops, authored, fused):
    found = totals(program(body, *specs))
    assert (found["flops"], found["bytes"], found["fused_bytes"]) == (flops, {"gmem": authored}, {"gmem": fused})


def test_a_loop_counts_for_each_trip_and_says_when_it_cannot():
    five, ten = (totals(loop_programs.recurrent, dims={"n": n})["product_flops"] for n in (5, 10))
    assert (five, ten) == ({"f32": 5 * 2 * 2 * 9 * 9}, {"f32": 10 * 2 * 2 * 9 * 9})
    report = analyze(loop_programs.counted_by_the_data, analysis="compute-cost", dims={"n": 4}).report()
    assert "counted once" in report["notes"][0]


def test_the_roofline_is_the_work_over_the_rates(toy):
    wide, narrow = (totals(mlp, "roofline", target=toy, dims={N: n}) for n in (4096, 1))
    products, others = 4 * 4096 * 64 * 256, 4096 * 256
    assert (wide["roofline_ns"], wide["bound_by"]) == (pytest.approx(products / 1000 + others / 2 / 100), "compute")
    moved = 4 * (2 * 64 * 256 + 2 * 64 + 2 * 256)
    assert (narrow["roofline_ns"], narrow["bound_by"]) == (pytest.approx(moved / 100), "memory")


def test_a_rate_that_is_unavailable_is_named_and_not_guessed(toy):
    report = analyze(program(lambda a: a @ a, ((8, 8), "f64")), analysis=ALL, target=toy).report()
    assert "the rate of f64 products" in report["unavailable"] and report["totals"]["memory_ns"] > 0
    assert [report["totals"][key] for key in ("roofline_ns", "bound_by", "predicted_ns")] == [None] * 3
    assert "unavailable" in as_text([report]) and "do not give the rate of f64 products" in as_text([report])


def test_lifetimes_give_what_is_live_at_each_kernel(toy):
    result = analyze(program(lambda x, w: x @ w @ w @ w @ w, (512, 512), (512, 512)), analysis="memory", target=toy)
    size, memory = 4 * 512 * 512, result.get(MemoryMetadata)
    temporaries = [(each.first, each.last) for each in memory.lifetimes if each.role == "temporary"]
    assert temporaries == [(0, 1), (1, 2), (2, 3)]
    live = [result.get(MemoryMetadata, each).peak_bytes["gmem"] for each in result.program.kernels]
    assert live == [4 * size, 5 * size, 5 * size, 4 * size] and memory.peak_bytes["gmem"] == 5 * size
    assert "4 of 4 kernels exceeds the 1.00 MiB of l2" in memory.advisories[0]


def test_an_addressable_level_that_is_too_small_is_an_error(toy):
    with pytest.raises(AnalysisError, match=r"needs 2.00 GiB of gmem .* has 1.00 GiB: 1,073,741,824 bytes too few"):
        analyze(program(lambda x: x * 2, (1 << 28,)), analysis="memory", target=toy)

    def staged(units):
        mesh = Mesh(Topology("unit", units), (units,))

        @func
        def through_smem(x: Tensor[(512,), "f32"]):
            held = tf.reshard(x, (512 @ mesh.x,), "smem")
            return tf.reshard(held * 2, storage="gmem")

        return through_smem

    found = totals(staged(4), ("compute-cost", "memory"), target=toy)
    assert found["peak_bytes"]["smem"] == 1024 and found["bytes"] == {"gmem": 2 * 2048, "smem": 4 * 2048}
    with pytest.raises(AnalysisError, match=r"(?s)needs 2.00 KiB of smem.*held \* 2"):
        analyze(staged(2), analysis="memory", target=toy)


def test_independent_kernels_share_the_units(toy):
    function = program(lambda x, y: (tf.cumsum(x, 0), tf.cumsum(y, 0)), (1000,), (1000,))
    report = analyze(function, analysis="timeline", target=toy).report()
    assert [each["placement"][0]["start_ns"] for each in report["kernels"]] == [0, 0]
    assert report["totals"]["placed_ns"] == report["totals"]["predicted_ns"] / 2 and report["totals"]["proven_optimal"]


def test_every_random_program_has_a_whole_report(toy, request):
    def check(example):
        function = imported(example.text)["program"]
        result = analyze(function, analysis=ALL, target=toy, dims=sized(function, example.sizes[0]))
        report = json.loads(json.dumps(result.report(), allow_nan=False))
        found = report["totals"]
        assert found["placed_ns"] <= found["predicted_ns"] * (1 + 1e-9) and function.name in as_text([report])
        assert all(each["peak_bytes"]["gmem"] <= found["peak_bytes"]["gmem"] for each in report["kernels"])
        assert all(each < kernel["id"] for kernel in report["kernels"] for each in kernel["inputs"])

    for_random_programs(request.config.getoption("--programs") or 25, 0, check)


def test_kernels_lead_back_to_their_lines():
    report = analyze(mlp, analysis="compute-cost", dims={"n": 8}).report()
    ops = [[report["calls"][n]["op"] for n in each["calls"]] for each in report["kernels"]]
    assert ops == [["matmul", "relu"], ["matmul"]]
    assert {each["source"]["text"] for each in report["calls"]} == {"return tf.relu(x @ up) @ down"}
    assert [each["inputs"] for each in report["calls"]] == [[], [0], [1]]


@module(entry="twice", target="toy")
class Pair:
    @func
    def once(x: Tensor[(10,), "f32"]):
        return x * x

    @func
    def twice(x: Tensor[(10,), "f32"]):
        return once(once(x))


def test_a_function_is_the_entry_or_is_named_and_the_target_is_the_modules(toy):
    for function, flops in ((None, 20), ("once", 10), (Pair.lookup("once"), 10), (Pair.once, 10)):
        result = analyze(Pair, function, analysis="roofline")
        assert result.get(ComputeCostMetadata).flops == {"f32": flops} and result.target.backend == "toy"
    assert [each.scope for each in analyze(Pair, analysis="compute-cost").program.calls] == [("once 0",), ("once 1",)]


@pytest.mark.parametrize(
    "attempt, message",
    [
        (lambda: analyze(mlp, analysis="roofline", dims={"n": 1}), "needs a target, and none is assumed"),
        (lambda: analyze(mlp, analysis="compute-cost"), r"(?s)depends on n.*--dim n=128"),
        (lambda: analyze(mlp, analysis="compute-cost", dims={"n": 5000}), "n cannot be 5000"),
        (lambda: analyze(mlp, analysis="rooflin", dims={"n": 1}), "did you mean 'roofline'"),
        (lambda: analyze(mlp, analysis=[], dims={"n": 1}), "no analysis is asked for"),
        (lambda: analyze(mlp, analysis=None, dims={"n": 1}), "no analysis None"),
        (lambda: analyze(Pair, "thrice", analysis="memory"), "no function 'thrice'"),
        (lambda: analyze(Pair, mlp, analysis="memory"), "is not a function of Pair"),
        (lambda: analyze(Pair, analysis="memory", target="tpu"), "no backend named 'tpu'"),
        (lambda: analyze(Pair, analysis="memory"), "needs MemoryFacts, which toy does not give"),
        (lambda: analyze(len, analysis="memory"), "expected a @func"),
        (lambda: analyze(prim_programs.scalars, analysis="compute-cost"), "is a @prim_func"),
        (lambda: analyze(Pair, analysis="compute-cost").get(RooflineMetadata), "has no RooflineMetadata"),
    ],
)
def test_every_mistake_is_an_analysis_error(attempt, message):
    with pytest.raises(AnalysisError, match=message):
        attempt()


def test_a_type_that_its_rule_does_not_give_is_refused():
    function = program(lambda x: x * x, (4,))
    wrong = attrs.evolve(function, body=attrs.evolve(function.body, type=Tensor[(5,), "f32"].type))
    with pytest.raises(AnalysisError, match="its type rule now gives"):
        analyze(wrong, analysis="compute-cost")


@attrs.frozen
class Energy(Metadata):
    joules: float


def register(manager, *families, target_type=None):
    def analyses(registry):
        for each in families:
            registry.analysis(target_type, each.selector, each)

    manager.register(plugin(analyses=analyses), "mine")


def test_a_third_party_family_runs_once_after_what_it_needs(manager, toy, monkeypatch):
    ran = []

    def energy(context):
        ran.append("energy")
        context.attach(context.program, Energy(context.get(context.program, ComputeCostMetadata).flops["f32"] / 10))

    left, right = (
        Analysis(name, lambda _, name=name: ran.append(name), requires=("energy",)) for name in ("left", "right")
    )
    register(
        manager,
        Analysis("energy", energy, requires=("roofline",), owns=(Energy,)),
        left,
        right,
        target_type=toy_backend.ToyTarget,
    )
    preflight = mock.Mock(wraps=api.preflight)
    monkeypatch.setattr(api, "preflight", preflight)
    result = analyze(Pair, analysis=["left", "right", "left", "compute-cost"])
    assert result.analyses == ("compute-cost", "roofline", "energy", "left", "right")
    preflight.assert_called_once()
    assert ran == ["energy", "left", "right"] and result.report()["totals"]["energy"] == {"joules": 2}
    assert "energy: joules" in as_text([result.report()])
    with pytest.raises(AnalysisError, match="no analysis 'energy'"):
        analyze(mlp, analysis="energy", dims={"n": 1})


def attaching(*records):
    return lambda context: [context.attach(context.program, each) for each in records]


@pytest.mark.parametrize(
    "families, message",
    [
        ([Analysis("a", attaching(Energy(1)))], "attaches a Energy, which it does not own"),
        ([Analysis("a", attaching(Energy(1), Energy(2)), owns=(Energy,))], "a second Energy"),
        ([Analysis("a", lambda context: context.attach("x", Energy(1)), owns=(Energy,))], "not in the program"),
        (
            [Analysis("a", lambda context: context.get(context.program, ComputeCostMetadata))],
            "does not require its owner",
        ),
        ([Analysis("a", attaching(), owns=(RooflineMetadata,))], "'roofline' and 'a' both own RooflineMetadata"),
        ([Analysis("a", attaching(), owns=(dict,))], "no subclass of Metadata"),
        (
            [Analysis("a", attaching(), requires=("b",)), Analysis("b", attaching(), requires=("a",))],
            "require each other",
        ),
        ([Analysis("a", attaching(), requires=("c",))], "no analysis 'c'"),
        ([Analysis("a", lambda context: context.target, needs_target=False)], "declares no need of one"),
        ([Analysis("memory", attaching())], "which is core's"),
    ],
)
def test_a_family_keeps_to_what_it_declares(manager, families, message):
    register(manager, *families)
    with pytest.raises(AnalysisError, match=message):
        analyze(Pair, analysis=["compute-cost", "a"])
