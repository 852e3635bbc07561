"""Checkpoints, and the probes that a profile runs."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilefoundry
from tests.support.module_programs import WEIGHTS, Net, X
from tests.support.programs import assert_matches, inputs_for, program, random_array
from tests.support.variant_programs import base
from tilefoundry import CompilerOptions, ProfilingConfig, func
from tilefoundry.dsl import Op, Tensor, register_op, tf
from tilefoundry.inspection import EachChecked, check_each
from tilefoundry.ir.core.module import as_module
from tilefoundry.ir.structured import StructuredForm, axes_over
from tilefoundry.ir.types.tensor import flatten
from tilefoundry.runtime import ClockKind, DictResource, checkpoint_values, package_of
from tilefoundry.runtime.recorder import Recorder
from tilefoundry.testing._cases import CASES
from tilefoundry.testing._loop_programs import LOOPS
from tilefoundry.testing._loop_programs import N as LOOP_SIZE
from tilefoundry.testing._programs import specs_of
from tilefoundry.utils.errors import ArgumentError

BOTH = CompilerOptions(profiling=ProfilingConfig.Full, checkpoints=True)


def diagnostic(function):
    return tilefoundry.compile(function, target="toy", options=BOTH)


class Mirror(Op):
    """Its form forgets to mirror."""

    def infer(self, x):
        return x

    def reference(self, x):
        return x[::-1] * 2

    def structure(self, x, result):
        (i,) = axes_over(result.shape)
        return StructuredForm((i,), x[i] + x[i])


def test_the_first_value_that_departs_is_named_though_it_is_fused_away():
    register_op(Mirror)

    @func
    def inner(x: Tensor[(4,), "f32"]):
        return tf.mirror(x) + 1.0

    @func
    def outer(x: Tensor[(4,), "f32"]):
        y = tf.abs(x)
        return tf.sqrt(inner(y))

    kernel = diagnostic(outer)
    checked = check_each(kernel, outer, np.array([0, 1, 2, 9], "f4"))
    departure, line = checked.departure, inner.span.line + 1
    assert len(kernel.kernels) == 1 and checked.count == 2
    assert (departure.index, departure.found, departure.expected) == ((0,), 0, 18)
    assert f"mirror at test_diagnostics.py:{line}, in inner 0\n    return tf.mirror(x) + 1.0" in str(departure)
    assert check_each(kernel, outer, np.ones(4, "f4")) == EachChecked(4, None)


def test_rounding_that_adds_up_is_no_departure():
    def chaos(x):
        x = tf.reduce(x, 0, kind="sum") / 4096
        for _ in range(40):
            x = 3.9 * x * (1 - x)
        return x

    x = np.abs(random_array((4096, 8))) / 2
    function = program(chaos, x)
    kernel = diagnostic(function)
    assert abs(kernel(x) - function(x)).max() > 0.01
    assert check_each(kernel, function, x) == EachChecked(122, None)


def test_a_long_profile_adds_up_its_repeated_kernels():
    def forty_scans(x):
        for _ in range(40):
            x = tf.cumsum(x, 0)
        return x

    function = program(forty_scans, (4,))
    lines = diagnostic(function).profile(np.zeros(4, "f4"), repeats=1).render().splitlines()
    assert len(lines) == 3 and lines[2].split()[:3] == ["scan0", "scan", "40"] and "100%" in lines[2]


def test_only_a_diagnostic_build_has_checkpoints_and_its_entry_is_the_same():
    net = Net.load(DictResource(WEIGHTS))
    plain, checking = tilefoundry.compile(net), tilefoundry.compile(net, options=CompilerOptions(checkpoints=True))
    assert package_of(plain).checkpoints == () and plain.source == checking.source
    ops = [each.source.op for each in package_of(checking).checkpoints]
    assert ops == ["matmul", "relu", "matmul", "add"] * 2 + ["matmul"]
    assert_array_equal(checkpoint_values(checking, X)[-1][1], plain(X))
    with pytest.raises(ArgumentError, match="checkpoints=True"):
        check_each(plain, net, X)
    with pytest.raises(ArgumentError, match="was not compiled from"):
        check_each(checking, program(tf.exp, X), X)


def test_each_variant_has_its_own_checkpoints():
    scale = base((1, 2), (2, 8), (8, 20))
    kernel = diagnostic(scale)
    for size, factor in ((3, 2), (9, 3)):
        ((_, value),) = checkpoint_values(kernel, np.ones(size, "f4"))
        assert value.tolist() == [factor] * size
        assert check_each(kernel, scale, random_array((size,))) == EachChecked(1, None)


def by_probes(kernel, arrays):
    """The results of running the entry's probes, one after another."""
    results = []

    class Keeping(Recorder):
        def run(self, binary, values, memory, views, unit=0):
            super().run(binary, values, memory, views, unit)
            results.extend(views[len(arrays) :])

    with kernel._entry()._rehearse(arrays) as (_, call):
        Keeping(True, ClockKind.MEASURED).record(call)
    return results


def assert_probes_and_checkpoints_agree(function, arrays, weights=(), tolerance=None):
    bound = DictResource({f"p{at}": arrays[at] for at in weights})
    module = as_module(function).load(bound) if weights else function
    kernel, passed = diagnostic(module), [each for at, each in enumerate(arrays) if at not in weights]
    wanted = flatten(kernel(*passed))
    assert_matches(tuple(wanted), tuple(flatten(function(*arrays))), tolerance)
    for found, own in zip(by_probes(kernel, passed), wanted, strict=True):
        assert found.tobytes() == own.tobytes()
    assert check_each(kernel, module, *passed).departure is None


@pytest.mark.parametrize("name", list(CASES)[::4])
def test_probes_do_what_the_entry_does_and_no_checkpoint_departs(name):
    case = CASES[name]
    function = program(case.body, *case.specs, weights=case.weights)
    assert_probes_and_checkpoints_agree(function, inputs_for(case.specs, case.sizes[-1]), case.weights, case.tolerance)


@pytest.mark.parametrize("function", LOOPS, ids=lambda each: each.name)
def test_probes_and_checkpoints_are_right_in_loops(function):
    assert_probes_and_checkpoints_agree(function, inputs_for(specs_of(function), {LOOP_SIZE: 6}))


@pytest.mark.parametrize("given", [True, 1, "everything", None])
def test_profiling_must_be_one_of_its_levels(given):
    with pytest.raises(ArgumentError, match="Disabled, Overall or Full"):
        CompilerOptions(profiling=given)
