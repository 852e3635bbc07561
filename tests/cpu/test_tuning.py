"""Tuning. Times come from a stand-in, so that no test depends on the machine's speed.

The tests share a cache, which remembers winners, so each uses sizes of its own.
"""

import json
import types

import attrs
import numpy as np
import pytest

import tilefoundry
from tests.cpu.machines import unrunnable_target
from tests.support.command_line import MLP, command
from tests.support.programs import assert_matches, inputs_for, program
from tilefoundry import CompilerOptions, DimVar, TileFoundryError, func
from tilefoundry.driver import trials, tuning
from tilefoundry.dsl import ConstTensor, Tensor, tf
from tilefoundry.evaluator import evaluate
from tilefoundry.fusion.regions import RegionKind
from tilefoundry.ir.core.module import as_module
from tilefoundry.planning import Candidate, CostEstimate, MapPlan, MemoryUse, PlanMetrics
from tilefoundry.planning.general.map import GeneralMap
from tilefoundry.plugins import PluginManager, hookimpl, using
from tilefoundry.runtime import DictResource
from tilefoundry.target import CpuTarget
from tilefoundry.utils import progress

TUNE = CompilerOptions(tune=True, tune_seconds=600)


class Blocks(GeneralMap):
    """Plans whose estimates rank them first, by their blocks. Those in `wrong` add 1."""

    name, kind, replaces_general, wrong = "blocks", RegionKind.MAP, True, ()

    def propose(self, region, target, sizes):
        metrics = [PlanMetrics(CostEstimate(n / 1000), MemoryUse(10 - n)) for n in range(3)]
        return [
            Candidate(self, MapPlan((block,) * len(region.axes)), own)
            for block, own in zip((8, 16, 32), metrics, strict=True)
        ]

    def lower(self, region, plan, lowering):
        super().lower(
            attrs.evolve(region, body=region.body + 1) if plan.block[0] in self.wrong else region, plan, lowering
        )


@pytest.fixture
def family():
    family, plugin = Blocks(), types.ModuleType("blocks")
    plugin.tilefoundry_api_version = 1
    plugin.tilefoundry_register_kernels = hookimpl(lambda registry: registry.kernel_family(CpuTarget, family))
    with using(PluginManager()) as manager:
        manager.register(plugin, "blocks")
        yield family


@pytest.fixture
def timed(monkeypatch):
    """The plans that have been timed. A block of 16 is the fastest."""
    seen, measure = [], trials.Bench.seconds

    def seconds(bench, trial):
        if trial.candidate.plan not in seen:
            assert measure(bench, trial) > 0
            seen.append(trial.candidate.plan)
        return 1 if getattr(trial.candidate.plan, "block", ()) == (16,) else 2

    monkeypatch.setattr(trials.Bench, "seconds", seconds)
    monkeypatch.setattr(tuning, "_ROUNDS", (1, 3))
    return seen


def chosen(function, options=TUNE, **settings):
    return tilefoundry.lower(function, options=options, **settings).regions


def test_the_fastest_plan_wins_and_is_remembered_for_this_machine(family, timed, monkeypatch):
    function, stages = program(lambda x: x * 3, (1001,)), []
    with progress.listening(stages.append):
        assert "block=(16)" in chosen(function) and len(timed) == 3
    assert "tuning map0, 1 of 1: plan 3 of 3" in stages
    timed.clear()
    assert "block=(16)" in chosen(function) and "block=(8)" in chosen(function, None) and not timed
    monkeypatch.setattr(tuning.platform, "node", lambda: "another")
    assert "block=(16)" in chosen(function) and len(timed) == 3


def test_a_budget_that_runs_out_ends_the_search_and_a_larger_one_takes_it_up(family, timed):
    function = program(lambda x, y: (x * 3, y * 5), (1002,), (1003,))
    chosen(function, CompilerOptions(tune=True, tune_seconds=0.01))
    assert len(timed) <= 2
    assert chosen(function).count("block=(16)") == 2 and len(timed) == 3


@pytest.mark.parametrize("wrong, winner", [((16,), 8), ((8,), 16), ((8, 16), 32)])
def test_a_plan_that_is_wrong_never_wins(family, timed, wrong, winner):
    family.wrong, size = wrong, 2000 + winner
    with pytest.warns(RuntimeWarning, match="gives wrong results for map0") as warned:
        kernel = tilefoundry.compile(program(lambda x: x * 3, (size,)), options=TUNE)
    assert len(warned) == len(wrong) and (kernel(np.ones(size, "f4")) == 3).all()


def test_the_users_data_is_not_what_is_tuned_on(family, timed):
    @func
    def doubled(x: Tensor[(2,), "f32"]):
        return tf.insert_slice(x, x * 2, (0,))

    x = np.array([1, 2], "f4")
    tilefoundry.jit(doubled, options=TUNE)(x, out=x)
    assert x.tolist() == [2, 4] and timed


def test_each_range_of_sizes_is_tuned_with_weights_indices_and_loops(timed):
    n = DimVar("n", 1, 300)

    @func
    def layers(
        table: Tensor[(50, 96), "f32"],
        ids: Tensor[(n,), "i32"],
        w: ConstTensor[(2, 96, 96), "f32"],
        v: ConstTensor[(96, 400), "f32"],
    ):
        x = tf.gather(table, ids, 0)
        for i in range(2):
            x = tf.tanh(x @ w[i])
        return x @ v

    table, w, v = inputs_for([(50, 96), (2, 96, 96), (96, 400)])
    loaded = as_module(layers).load(DictResource({"w": w / 8, "v": v}))
    kernel = tilefoundry.compile(loaded, options=CompilerOptions(tune=True, tune_seconds=6))
    for size in (1, 20, 200):
        ids = np.arange(size, dtype="i4") % 50
        assert_matches(kernel(table, ids), evaluate(loaded, table, ids))
    assert timed


def test_the_command_line_tunes(timed):
    assert json.loads(command("run", MLP, "--tune-seconds", 2, "--json"))["matches"] and timed


def test_mistakes_are_explained():
    for seconds in (0, -1, float("inf"), "20"):
        with pytest.raises(TileFoundryError, match="tune_seconds is"):
            CompilerOptions(tune_seconds=seconds)
    with pytest.raises(TileFoundryError, match="cannot run here: this CPU lacks"):
        chosen(program(lambda x: x * 3, (4,)), target=unrunnable_target())
