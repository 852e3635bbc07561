"""Making partition plans, good ones and arbitrary ones, and comparing what they compute with the evaluator."""

import random
from unittest import mock

import numpy as np

import tilefoundry
from tests.support.programs import assert_matches, fenced, inputs_for
from tilefoundry import Topology
from tilefoundry.evaluator import evaluate
from tilefoundry.ir.core.module import as_module
from tilefoundry.ir.types.tensor import flatten
from tilefoundry.runtime import DictResource, bytes_sent
from tilefoundry.schedule import ScheduleOptions, schedule
from tilefoundry.schedule.partition.prices import Prices
from tilefoundry.testing._programs import specs_of


def over(**sizes):
    return [Topology(*each) for each in sizes.items()]


def partitioned(function, target, topology, *, dims=None, typical=None, **settings):
    options = ScheduleOptions(**settings)
    return schedule(function, topology=topology, target=target, options=options, dims=dims, typical=typical).plan


def arbitrary(function, target, topology, seed=0, **settings):
    """A plan whose tilings have random prices that dwarf those of moves, so it takes routes that no good one would."""
    dice = random.Random(seed)

    def price(self, pattern, tiling):
        return dice.randrange(10**12) + 10**12 * (not tiling.cuts)

    worth = (dice.choice([0, 10**9]),) * 4  # at 0, a reduction takes two phases wherever that sends less
    with mock.patch.multiple(Prices, of_tiling=price, worth=worth):
        plan = partitioned(function, target, topology, **settings)
    plan._space.prices.worth = worth
    return plan


def kinds_of(plan):
    return [str(each.kind) for each in plan.collectives]


def assert_right_under(plan, function, specs=None, sizes=({},), *, bind=True, tolerance=None):
    """Replay it, or run it. At the sizes that it was priced for, the bytes that are sent must be the plan's."""
    specs = specs or specs_of(function)
    first = plan[0] if isinstance(plan, list | tuple) else plan
    is_bound = [bind and param.is_weight for param in function.params]
    samples = zip(function.params, inputs_for(specs, sizes[0]), is_bound, strict=True)
    weights = {param.name: array for param, array, own in samples if own}
    loaded = as_module(function).load(DictResource(weights)) if weights else function
    kernel = tilefoundry.compile(loaded, plan=plan, emulate=True)
    for each in sizes:
        arrays = inputs_for(specs, each)
        expected = evaluate(function, *arrays)
        out = tuple(fenced(np.full_like(result, 77)) for result in flatten(expected))
        given = [fenced(array) for array, own in zip(arrays, is_bound, strict=True) if not own]
        assert_matches(kernel(*given, out=out), expected, tolerance)
        if first.is_distributed and first.typical.items() <= {var.name: size for var, size in each.items()}.items():
            assert bytes_sent(kernel) == sum(collective.bytes for collective in first.collectives)
    return kernel
