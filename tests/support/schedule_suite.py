"""What holds for the pipeline schedule on every backend that has one. A backend's tests give `target` and `level`."""

import json

import attrs
import pytest
from click.testing import CliRunner

import tilefoundry
from tests.support.programs import ROOT, assert_matches, compiled, imported, inputs_for, program
from tests.support.random_programs import for_random_programs, sized
from tilefoundry import DimVar, Topology
from tilefoundry.analysis import analyze
from tilefoundry.cli import main
from tilefoundry.dsl import tf
from tilefoundry.evaluator import evaluate
from tilefoundry.ir.core.module import as_module
from tilefoundry.runtime import DictResource
from tilefoundry.schedule import (
    GemmPlanConstraint,
    PlanVerificationError,
    Proof,
    ScheduleError,
    ScheduleOptions,
    schedule,
)
from tilefoundry.schedule.pipeline import PipelineFacts
from tilefoundry.schedule.pipeline.solve import greedy
from tilefoundry.testing._programs import specs_of

N = DimVar("n", 1, 1000)


def half(*shape):
    return shape, "bf16"


PRODUCT = program(lambda a, b: a @ b, half(640, 1024), half(1024, 512))
HEADS = half(1, 2, 384, 64)
PLANNED = {
    "product": (lambda a, b: tf.relu(a @ b), half(400, 520), half(520, 264)),
    "one block deep": (lambda a, b: a @ b, half(1, 64), half(64, 256)),
    "f32": (lambda a, b: a @ b, (300, 200), (200, 130)),
    "integers": (lambda a, b: a @ b, ((40, 30), "i32"), ((30, 20), "i32")),
    "gated": (lambda x, g, u: tf.silu(x @ g) * (x @ u), half(300, 256), half(256, 128), half(256, 128)),
    "attention": (lambda q, k, v: tf.attention(q, k, v, causal=True), HEADS, HEADS, HEADS),
    "rows and maps": (lambda x: (tf.softmax(x, 1), tf.exp(x)[::2]), (700, 300)),
    "nothing": (lambda x: x * 2, (0, 3)),
}


def planned(function, target, level, *constraints, **settings):
    options = ScheduleOptions(constraints=constraints, **settings)
    return schedule(function, topology=level, target=target, options=options).plan


def assert_runs_under(plan, function, specs, tolerance=None):
    kernel, arrays = compiled(function, plan.target, plan=plan), inputs_for(specs)
    assert_matches(kernel(*arrays), evaluate(function, *arrays), tolerance)
    assert kernel.plan is plan
    return kernel


@pytest.mark.parametrize("name", PLANNED)
def test_a_plan_is_proven_and_its_kernels_are_right(target, level, name):
    body, *specs = PLANNED[name]
    function = program(body, *specs)
    plan = planned(function, target, level)
    assert (plan.proof.status, plan.proof.best_bound_ns) == ("OPTIMAL", plan.proof.objective_ns)
    kernel, data = assert_runs_under(plan, function, specs), json.loads(plan.to_json())
    assert [each["name"] for each in data["kernels"]] == [each.name for each in kernel.kernels]
    assert data["target"]["device"]["digest"] == plan.target.device.digest and "proven optimal" in plan.render()
    regions = tilefoundry.lower(function, plan=plan).regions
    assert all(each["plan"] in regions for each in data["kernels"])


def test_random_programs_are_right_under_their_plans(target, level, request):
    def check(example):
        function = imported(example.text)["program"]
        dims = sized(function, example.sizes[0])
        plan = schedule(function, topology=level, target=target, dims=dims).plan
        arrays = inputs_for(specs_of(function), example.sizes[0])
        assert_matches(compiled(function, target, plan=plan)(*arrays), evaluate(function, *arrays), 1e-3)
        assert analyze(function, analysis="timeline", plan=plan, dims=dims).report()["unavailable"] == []

    for_random_programs(request.config.getoption("--programs") or 3, 1, check)


def test_a_proven_plan_is_the_same_on_any_workers(target, level):
    plans = {
        planned(PRODUCT, target, level, workers=workers, random_seed=seed).to_json()
        for workers in (1, 8)
        for seed in range(5)
    }
    assert len(plans) == 1


def test_with_no_time_the_plan_is_greedy_and_says_so(target, level, tmp_path):
    best = planned(PRODUCT, target, level, debug_dump_dir=tmp_path)
    rushed = planned(PRODUCT, target, level, timeout_seconds=0)
    assert (rushed.proof.status, rushed.proof.proven_optimal) == ("FEASIBLE", False) and "not proven" in rushed.render()
    assert rushed.proof.best_bound_ns <= best.proof.objective_ns <= rushed.proof.objective_ns
    assert sorted(each.suffix for each in tmp_path.iterdir()) == [".json", ".pbtxt"]


def with_kernel(plan, /, **changes):
    return attrs.evolve(plan, kernels=(attrs.evolve(plan.kernels[0], **changes),))


def retimed(plan, kernel):
    """The plan with another decision for its one kernel, a timing that suits that, and no claim to be the best."""
    loop = kernel.option.loop
    rings = tuple(
        attrs.evolve(ring, depths=range(depth, depth + 1))
        for ring, depth in zip(loop.rings, kernel.depths.values(), strict=True)
    )
    timing = greedy(attrs.evolve(loop, rings=rings))
    kernel = attrs.evolve(kernel, interval=timing.interval, starts=timing.starts)
    time = kernel.runs * kernel.cycles * plan.target.as_facts(PipelineFacts).cycle_ns
    return attrs.evolve(plan, kernels=(kernel,), proof=Proof("FEASIBLE", time, 0, False))


def with_depth(plan, depth):
    own = plan.kernels[0]
    return with_kernel(plan, plan=own.plan.with_depths({next(iter(own.depths)): depth}))


def with_loop(plan, **changes):
    option = plan.kernels[0].option
    return with_kernel(plan, option=attrs.evolve(option, loop=attrs.evolve(option.loop, **changes)))


CORRUPTIONS = {
    "is 99 deep": lambda plan: with_depth(plan, 99),
    "is 0 deep": lambda plan: with_depth(plan, 0),
    "and one starts every 1": lambda plan: with_kernel(plan, interval=1),
    "starts before": lambda plan: with_kernel(plan, starts=(0,) * len(plan.kernels[0].starts)),
    "give each task a start": lambda plan: with_kernel(plan, starts=()),
    "does not offer it": lambda plan: with_loop(plan, stores=()),
    "not the one that was timed": lambda plan: with_kernel(plan, plan=tilefoundry.planning.MapPlan((1,))),
    "its proof says 1": lambda plan: attrs.evolve(plan, proof=attrs.evolve(plan.proof, objective_ns=1)),
    "its bound is": lambda plan: attrs.evolve(plan, proof=attrs.evolve(plan.proof, best_bound_ns=1e18)),
    "contradicts itself": lambda plan: attrs.evolve(plan, proof=attrs.evolve(plan.proof, best_bound_ns=1)),
    "takes 0": lambda plan: attrs.evolve(plan, kernels=()),
}


@pytest.mark.parametrize("message", CORRUPTIONS)
def test_a_corrupted_plan_is_rejected_without_solving(target, level, message, monkeypatch):
    plan = planned(PRODUCT, target, level)
    monkeypatch.setattr("tilefoundry.utils.solver._solve", None)
    plan.verify()
    corrupted = CORRUPTIONS[message](plan)
    for attempt in (corrupted.verify, lambda: tilefoundry.lower(PRODUCT, plan=corrupted)):
        with pytest.raises(PlanVerificationError, match=message):
            attempt()


def test_a_constraint_pins_part_of_the_geometry(target, level):
    specs = half(300, 512), half(512, 256), half(256, 192)
    function = program(lambda x, a, b: x @ a @ b, *specs)
    pins = GemmPlanConstraint(block_n=128), GemmPlanConstraint(block_m=128, kernel="contraction1")
    plan = planned(function, target, level, *pins)
    first, second = (each["geometry"] for each in plan.report()["kernels"])
    assert (first["block_n"], second["block_m"]) == (128, 128)
    assert plan.proof.objective_ns >= planned(function, target, level).proof.objective_ns * 0.99
    assert_runs_under(plan, function, specs)
    for pin, message in (
        (GemmPlanConstraint(block_k=7), "no plan of contraction0 .* has block_k=7"),
        (GemmPlanConstraint(block_k=64, kernel="contraction7"), "no matrix product named 'contraction7'"),
    ):
        with pytest.raises(ScheduleError, match=message):
            planned(function, target, level, pin)


def test_a_plan_serves_weights_that_are_bound_and_weights_that_are_passed(target, level):
    specs = half(N, 256), (128, 256)
    function = program(lambda x, w: x @ tf.transpose(tf.cast(w, "bf16"), (1, 0)), *specs, weights=[1])
    options = ScheduleOptions(constraints=GemmPlanConstraint(block_n=64))
    plan = schedule(function, topology=level, target=target, dims={"n": 200}, options=options).plan
    x, w = inputs_for(specs, {N: 200})
    loaded = as_module(function).load(DictResource({"p1": w}))
    assert all("block_n=64" in tilefoundry.lower(each, plan=plan).regions for each in (function, loaded))
    kernel = compiled(function, target, plan=plan).load(DictResource({"p1": w}))
    assert_matches(kernel(x), evaluate(function, x, w))


def test_a_plan_is_only_for_what_it_was_made_for(target, level):
    function = program(lambda a, b: a @ b, half(N, 64), half(64, 64))
    plan = schedule(function, topology=level, target=target, dims={N: 16}).plan
    for settings, message in (
        ({"dims": {"n": 17}}, "for the sizes"),
        ({"options": tilefoundry.CompilerOptions(tf32=True)}, "other documents or options"),
        ({"plan": [plan, plan]}, "several plans for one level"),
        ({"plan": "fast"}, "must be a SchedulePlan"),
    ):
        with pytest.raises(ScheduleError, match=message):
            tilefoundry.lower(function, **{"plan": plan} | settings)
    with pytest.raises(ScheduleError, match="not this program's"):
        tilefoundry.lower(PRODUCT, plan=plan)


def test_mistaken_requests_are_explained(target, level):
    for settings, message in (
        ({"target": None}, "none is assumed"),
        ({"topology": level[:-1]}, f"did you mean '{level}'"),
        ({"topology": "node", "options": ScheduleOptions(constraints=GemmPlanConstraint())}, "for a pipeline schedule"),
        ({"topology": [level, Topology(level, 128)]}, "names a level twice"),
        ({"topology": 4}, "give a level's name"),
        ({"options": {}}, "must be a ScheduleOptions"),
        ({"dims": {"m": 3}}, "no DimVar 'm'"),
    ):
        with pytest.raises(ScheduleError, match=message):
            schedule(PRODUCT, **{"topology": level, "target": target} | settings)
    for wrong in ({"timeout_seconds": float("nan")}, {"workers": -1}, {"constraints": [128]}):
        with pytest.raises(ScheduleError, match=next(iter(wrong))):
            ScheduleOptions(**wrong)


def test_the_command_line_prints_the_plan(target, level):
    where = ["schedule", str(ROOT / "examples" / "gated_mlp.py"), "--dim", "tokens=512", "--target", target.backend]

    def run(*args, status=0):
        done = CliRunner().invoke(main, [*where, *args])
        assert done.exit_code == status, done.output
        return done.stderr if status else done.stdout

    text = run("--topology", level)
    assert "proven optimal" in text and "contraction1: " in text and "1111" in text
    data = json.loads(run("--topology", f"{level}=256", "--pin", "contraction1:block_n=64", "--first-plan", "--json"))
    assert data["topology"] == {"name": level, "size": 256} and data["kernels"][1]["geometry"]["block_n"] == 64
    assert "no level 'lane'" in run("--topology", "lane", status=1)
    assert "LEVEL=SIZE" in run("--topology", f"{level}=0", status=2)
    assert "block_m=128" in run("--topology", level, "--pin", "rows=3", status=2)
