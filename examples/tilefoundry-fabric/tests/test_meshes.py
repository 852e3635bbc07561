"""Programs that no tile could hold, over tiles, chips and boards."""

import functools
import itertools
import json
import os
import subprocess
import sys
from collections import Counter
from importlib import resources

import attrs
import numpy as np
import pytest

import tilefoundry
from tilefoundry import DimVar, TileFoundryError, Topology, func
from tilefoundry.dsl import ConstTensor, Tensor, tf
from tilefoundry.runtime import DictResource, bytes_sent, memory_maps_of, phases_of, transfers_of
from tilefoundry.schedule import PlanVerificationError, ScheduleError, ScheduleOptions, schedule
from tilefoundry.schedule.partition import AddressRegion
from tilefoundry_fabric import router, sram, wiring
from tilefoundry_fabric.target import FabricTarget

SRAM = 256 << 10
ROWS = DimVar("rows", 1, 1000)
Square = ConstTensor[(256, 256), "f32"]


@func
def mlp(x: Tensor[(ROWS, 131), "f32"], up: ConstTensor[(131, 1021), "f32"], down: ConstTensor[(1021, 131), "f32"]):
    return tf.gelu(x @ up) @ down


def heads(x):
    return tf.transpose(tf.reshape(x, (1, 19, 8, 32)), (0, 2, 1, 3))


@func
def attention(x: Tensor[(19, 256), "f32"], wq: Square, wk: Square, wv: Square, wo: Square):
    q, k, v = heads(x @ wq), heads(x @ wk), heads(x @ wv)
    attended = tf.attention(q, k, v, causal=True)
    return tf.reshape(tf.transpose(attended, (0, 2, 1, 3)), (19, 256)) @ wo


def planned(function, target="fabric", *, options=None, **mesh):
    topology, typical = [Topology(*each) for each in mesh.items()], {"rows": 5} if function is mlp else None
    return schedule(function, topology=topology, target=target, typical=typical, options=options).plan


def arrays_for(function, rows=5):
    random = np.random.default_rng(rows)
    shapes = ([rows if size is ROWS else size for size in each.type.shape] for each in function.params)
    x, *weights = (random.standard_normal(shape, np.float32) for shape in shapes)
    return x, *(each / len(each) ** 0.5 for each in weights)


def loaded(function, plan, **settings):
    weights = {each.name: own for each, own in zip(function.params[1:], arrays_for(function)[1:], strict=True)}
    return tilefoundry.compile(function, plan=plan, **{"emulate": True, **settings}).load(DictResource(weights))


@functools.cache
def on_two_boards(function):
    plan = planned(function, board=2, chip=2, tile=2)
    kernel = loaded(function, plan)
    kernel(arrays_for(function)[0])
    return plan, kernel


@functools.cache
def profile_of(function):
    return on_two_boards(function)[1].profile(arrays_for(function)[0])


EACH = pytest.mark.parametrize("function", [mlp, attention], ids=lambda each: each.name)


@EACH
def test_it_is_right_and_sends_the_plans_bytes_across_every_level(function):
    (plan, kernel), (x, *weights) = on_two_boards(function), arrays_for(function)
    assert sum(each.nbytes for each in weights) >= 4 * SRAM
    np.testing.assert_allclose(kernel(x), function(x, *weights), atol=1e-4)
    assert bytes_sent(kernel) == sum(each.bytes for each in plan.collectives)
    routes = (each.route for stage in phases_of(kernel) for phase in stage for each in phase.transfers)
    assert {stop.split()[0] for route in routes for stop in route[1:-1]} == {"crossbar", "switch", "rail"}


def test_one_plan_serves_each_size_that_fits():
    kernel, (_, *weights) = loaded(mlp, planned(mlp, tile=7)), arrays_for(mlp)
    for rows in (1, 33):
        x = arrays_for(mlp, rows)[0]
        np.testing.assert_allclose(kernel(x), mlp(x, *weights), atol=1e-4)
    with pytest.raises(TileFoundryError, match=r"(?s)tile 0 of chip 0 of board 0 needs .* 471,600 bytes  x \(argument"):
        kernel(arrays_for(mlp, 900)[0])


@EACH
def test_each_tile_has_its_share_of_the_weights_and_reuses_what_is_dead(function):
    maps = memory_maps_of(on_two_boards(function)[1])
    assert len(maps) == 8
    for each in maps:
        assert {need.kind for need in each.needs} == {"argument", "weight", "result", "intermediate", "scratch"}
        assert each.bytes <= SRAM and each.bytes < sum(need.bytes for need in each.needs)
        assert all(region.start % 16 == 0 for region in each.regions)


def test_a_tile_that_is_over_full_is_named_with_its_largest_tensors():
    plan = planned(attention, tile=2, options=ScheduleOptions(memory_limit=4 * SRAM))
    with pytest.raises(TileFoundryError, match=r"(?s)tile 0 of chip 0 .*262,144.*131,072 bytes  w.*weight.*more tiles"):
        loaded(attention, plan)


@EACH
def test_the_phases_have_every_transfer_and_share_no_link(function):
    kernel = on_two_boards(function)[1]
    phases = [phase for stage in phases_of(kernel) for phase in stage]
    assert Counter(each.transfer for phase in phases for each in phase.transfers) == Counter(transfers_of(kernel))
    side_by_side = 0
    for phase in phases:
        for (a, first), (b, second) in itertools.combinations(zip(phase.transfers, phase.timings, strict=True), 2):
            if first.start_ns < second.end_ns and second.start_ns < first.end_ns:
                side_by_side += 1
                assert not set(a.links) & set(b.links)
    assert side_by_side


def test_a_route_crosses_the_board_and_then_the_rail():
    wires = wiring.Wiring(FabricTarget(), [Topology("board", 2), Topology("chip", 3), Topology("tile", 4)])
    assert wires.route(1, 2) == (1, "crossbar 0.0", 2)
    assert wires.route(1, 23) == (1, "crossbar 0.0", "switch 0", "crossbar 0.2", "rail 2", "crossbar 1.2", 23)
    assert [wires.links[each] for each in itertools.pairwise(wires.route(1, 23))] == [16e9, 8e9, 8e9, 2e9, 2e9, 16e9]


def _straight_there(phase):
    def changed(*args):
        own = phase(*args)
        transfers = (attrs.evolve(each, route=(each.route[0], each.route[-1])) for each in own.transfers)
        return attrs.evolve(own, transfers=tuple(transfers))

    return changed


def _all_at_once(phase):
    def changed(*args):
        own = phase(*args)
        timings = (attrs.evolve(each, start_ns=0, end_ns=each.end_ns - each.start_ns) for each in own.timings)
        return attrs.evolve(own, timings=tuple(timings))

    return changed


MISTAKES = {
    "no link joins": (router.FabricRouter, "_phase", _straight_there),
    "other ends": (wiring.Wiring, "route", lambda route: lambda self, sender, receiver: route(self, sender, 0)),
    "two transfers on the link": (router.FabricRouter, "_phase", _all_at_once),
    "0 times": (router.FabricRouter, "route", lambda route: lambda *args: route(*args)[1:]),
    "at one time": (sram, "_lowest_gap", lambda _: lambda taken, size, alignment: AddressRegion(0, size)),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_in_routing_or_placing_is_caught(monkeypatch, message):
    kernel, (owner, name, spoil) = on_two_boards(mlp)[1], MISTAKES[message]
    monkeypatch.setattr(owner, name, spoil(getattr(owner, name)))
    with pytest.raises(PlanVerificationError, match=message):
        kernel(arrays_for(mlp, 7)[0])  # each size is routed until that succeeds


def test_the_profile_has_compute_against_exchange_in_modelled_time():
    profile, kernel = profile_of(attention), on_two_boards(attention)[1]
    assert {each.clock for each in profile.steps} == {profile.clock} == {"modelled"}
    assert {each.unit for each in profile.steps} == {*range(8), None}
    assert profile.exchange_ns == pytest.approx(sum(each.duration_ns for stage in phases_of(kernel) for each in stage))
    assert profile.compute_ns == pytest.approx(profile.total_ns - profile.exchange_ns)
    assert profile.compute_ns > 4 * 19 * 256 * 256 / (8 * 64)  # at the matrix units' peak


def test_the_trace_has_each_transfer_on_a_port_of_its_own():
    events = profile_of(attention).trace()["traceEvents"]
    names = {each["tid"]: each["args"]["name"] for each in events if each["name"] == "thread_name"}
    slices = sorted(
        (each["tid"], each["ts"], each["dur"], each["args"]) for each in events if each["ph"] == "X" and each["dur"]
    )
    for (track, start, length, _), (other, later, *_) in itertools.pairwise(slices):
        assert track != other or start + length <= later + 1e-9
    sent = sum(details["bytes"] for track, *_, details in slices if names[track].endswith("send"))
    assert sent == bytes_sent(on_two_boards(attention)[1])


def test_a_plan_needs_tiles_and_emulation():
    with pytest.raises(ScheduleError, match=r"(?s)only a tile.*Topology\('tile', 16\)"):
        planned(mlp, chip=2)
    with pytest.raises(TileFoundryError, match="emulate=True"):
        loaded(mlp, on_two_boards(mlp)[0], emulate=False)(arrays_for(mlp)[0])


_LOADING = """
import json, numpy, tilefoundry
kernel, x = tilefoundry.load("mlp.package", emulate=True), numpy.load("x.npy")
numpy.save("y.npy", kernel(x))
print(kernel.profile(x).to_json())
"""


def test_a_package_runs_in_another_process_with_no_compiler_on_the_rack_that_it_was_planned_for(tmp_path):
    rack = resources.files("tilefoundry_fabric").joinpath("hardware/fabric.rack.toml").read_text(encoding="utf-8")
    (tmp_path / "slow.toml").write_text(rack.replace("500e-9", "1e-3"), encoding="utf-8")
    plan = planned(mlp, FabricTarget(system=tmp_path / "slow.toml"), chip=2, tile=3)
    kernel, x = loaded(mlp, plan, options=tilefoundry.CompilerOptions(profiling="full")), arrays_for(mlp)[0]
    kernel.save(tmp_path / "mlp.package")
    np.save(tmp_path / "x.npy", x)
    (tmp_path / "slow.toml").unlink()

    environment = os.environ | {"CC": "no-such-compiler", "TILEFOUNDRY_CACHE_DIR": str(tmp_path / "cache")}
    done = subprocess.run(
        [sys.executable, "-c", _LOADING], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), kernel(x))
    assert json.loads(done.stdout)["exchange_ns"] == kernel.profile(x).exchange_ns > 1e6
    with pytest.raises(TileFoundryError, match=r"(?s)invented.*emulate=True"):
        tilefoundry.load(tmp_path / "mlp.package", emulate=False)
