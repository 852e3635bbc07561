"""A backend's router: what it is asked, that replay follows it, and that each wrong answer is refused."""

import itertools

import attrs
import numpy as np
import pytest

import tilefoundry
from tests.support.partitions import arbitrary, assert_right_under, over, partitioned
from tests.support.plugins import constant_facts, plugin
from tests.support.toy_backend import ToyTarget
from tilefoundry import DimVar, DType, TileFoundryError, func
from tilefoundry.analysis import MemoryFacts, MemoryLevel, ParallelFacts, ThroughputFacts
from tilefoundry.dsl import ConstTensor, Tensor, tf
from tilefoundry.runtime import ClockKind, DictResource, memory_maps_of, phases_of, transfers_of
from tilefoundry.schedule import PlanVerificationError
from tilefoundry.schedule.partition import (
    AddressRegion,
    ExchangePhase,
    LevelFacts,
    Link,
    NeedKind,
    PartitionFacts,
    PhaseTransferTiming,
    ResolvedTransfer,
    schedule_partition,
)

N = DimVar("n", 1, 9)
FACTS = (
    PartitionFacts((LevelFacts("unit", 3, Link(1e9, 1)),)),
    MemoryFacts((MemoryLevel("gmem", None),)),
    ThroughputFacts({DType.f32: 1e6}, {DType.f32: 1e6}, {"gmem": 1e9}),
    ParallelFacts(1, "unit"),
)


@func
def mlp(x: Tensor[(N, 6), "f32"], up: ConstTensor[(6, 13), "f32"], down: ConstTensor[(13, 5), "f32"]):
    return tf.relu(x @ up) @ down


class Hub:
    """Every unit has a link to one switch and one from it, of a byte a nanosecond. Transfers go one at a time."""

    def __init__(self, target, levels):
        units = range(levels[0].size)
        self.links = {link: 1e9 for unit in units for link in ((unit, "hub"), ("hub", unit))}

    def place(self, unit, needs):
        """No two units have the same addresses."""
        starts = itertools.accumulate((-(-each.bytes // 8) * 8 for each in needs), initial=8 * unit)
        return [AddressRegion(start, start + each.bytes) for start, each in zip(starts, needs, strict=False)]

    def route(self, transfers):
        return [self.phase(transfers[1:][::-1]), self.phase(transfers[:1])]

    def phase(self, transfers):
        times = list(itertools.accumulate((each.source.bytes for each in transfers), initial=0))
        resolved = (ResolvedTransfer(each, (each.source.unit, "hub", each.destination.unit)) for each in transfers)
        timings = (PhaseTransferTiming(*each) for each in itertools.pairwise(times))
        return ExchangePhase(tuple(resolved), tuple(timings), times[-1] + 10)


@pytest.fixture
def install(manager):
    """Gives the toy backend a partition schedule and a router, which may be None."""

    def install(router):
        hooks = {
            "facts": constant_facts(ToyTarget, *FACTS),
            "schedules": lambda registry: registry.schedule(ToyTarget, "unit", schedule_partition),
        }
        if router:
            hooks["emitters"] = lambda registry: registry.router(ToyTarget, router)
        manager.register(plugin(**hooks), "routing")

    return install


def one_row():
    return partitioned(mlp, "toy", over(unit=3), dims={"n": 1})


@pytest.mark.parametrize("seed", range(3))
def test_replay_is_right_at_the_routers_addresses(install, seed):
    install(Hub)
    kernel = assert_right_under(arbitrary(mlp, "toy", over(unit=3), seed, dims={"n": 7}), mlp, sizes=[{N: 7}])
    maps = memory_maps_of(kernel)
    for end in (end for each in transfers_of(kernel) for end in (each.source, each.destination)):
        assert end.region.start in {each.start for each in maps[end.unit].regions}
    assert [each.regions[0].start for each in maps] == [0, 8, 16]


def test_a_map_has_all_that_the_unit_holds(install):
    install(Hub)
    maps = memory_maps_of(assert_right_under(one_row(), mlp, sizes=[{N: 1}]))
    assert {each.kind for each in maps[0].needs} == set(NeedKind)
    assert sum(need.bytes for each in maps for need in each.needs if need.kind == "weight") == 4 * (6 * 13 + 13 * 5)
    assert maps[0].render().splitlines()[2].split()[:4] == ["0x0", "24", "B", "argument"]


def test_open_sizes_are_routed_at_each_call(install):
    install(Hub)
    plan = partitioned(mlp, "toy", over(unit=3), typical={"n": 1})
    with pytest.raises(TileFoundryError, match="depend on n"):
        phases_of(tilefoundry.compile(mlp, plan=plan, emulate=True))
    kernel = assert_right_under(plan, mlp, sizes=[{N: 1}, {N: 4}])
    assert memory_maps_of(kernel)[0].needs[0].bytes == 4 * 6 * 4


def test_a_profile_has_the_routers_times(install):
    install(Hub)
    kernel = tilefoundry.compile(mlp, plan=one_row(), emulate=True)
    profile = kernel.profile(*(np.ones(shape, np.float32) for shape in ((1, 6), (6, 13), (13, 5))))
    steps = [each for each in profile.steps if each.kind == "exchange"]
    assert steps and len(steps) == sum(map(bool, phases_of(kernel)))
    for step, (first, second) in zip(steps, filter(None, phases_of(kernel)), strict=True):
        assert step.clock is ClockKind.MODELLED
        assert step.measured_ns == pytest.approx(first.duration_ns + second.duration_ns)
        assert step.activities[-1].sample.start_ns == pytest.approx(step.sample.start_ns + first.duration_ns)
        assert all(each.sample.duration_ns == pytest.approx(each.bytes) for each in step.activities)


def test_without_a_router_there_are_no_phases(install):
    install(None)
    with pytest.raises(TileFoundryError, match="no router"):
        phases_of(assert_right_under(one_row(), mlp, sizes=[{N: 1}]))


def _routes(change):
    def changed(phase):
        return attrs.evolve(phase, transfers=tuple(attrs.evolve(e, route=change(e.route)) for e in phase.transfers))

    return lambda phases: list(map(changed, phases))


def _timings(change):
    return lambda phases: [attrs.evolve(each, timings=tuple(map(change, each.timings))) for each in phases]


WRONG = [
    ("place", lambda regions: regions[1:], "regions for the"),
    ("place", lambda regions: [AddressRegion(0, each.size) for each in regions], "at one time"),
    ("place", lambda regions: [AddressRegion(each.start, each.stop - 1) for each in regions], "needs 24 bytes"),
    ("place", lambda regions: [AddressRegion(each.start + 1, each.stop + 1) for each in regions], "multiple of 4"),
    ("route", lambda phases: phases[:1], "0 times, and the plan does so 1"),
    ("route", lambda phases: phases + phases[1:], "2 times, and the plan does so 1"),
    ("route", lambda phases: [attrs.evolve(each, timings=()) for each in phases], "0 timings"),
    ("route", lambda phases: [attrs.evolve(each, duration_ns=1) for each in phases], "outside its phase"),
    ("route", lambda phases: [attrs.evolve(each, duration_ns=np.inf) for each in phases], "a phase inf ns"),
    ("route", _routes(lambda route: (*route[:2], 0)), "other ends"),
    ("route", _routes(lambda route: route[::2]), "no link joins"),
    ("route", _timings(lambda each: PhaseTransferTiming(each.start_ns, each.end_ns - 1)), "slowest link"),
    ("route", _timings(lambda each: PhaseTransferTiming(0, each.end_ns - each.start_ns)), "two transfers on the link"),
]


@pytest.mark.parametrize("method, spoil, message", WRONG, ids=[each[2] for each in WRONG])
def test_a_wrong_answer_is_refused(install, method, spoil, message):
    install(type("Wrong", (Hub,), {method: lambda *args: spoil(getattr(Hub, method)(*args))}))
    unbound = tilefoundry.compile(mlp, plan=one_row(), emulate=True)  # nothing is asked until its weights are there
    weights = DictResource({"up": np.ones((6, 13), np.float32), "down": np.ones((13, 5), np.float32)})
    with pytest.raises(PlanVerificationError, match=f"router .*{message}"):
        unbound.load(weights)
