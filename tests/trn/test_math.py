"""The functions that are put together from several instructions, over the whole range of f32."""

import numpy as np
import pytest

from tests.support.programs import compiled, program
from tilefoundry.dsl import tf
from tilefoundry.testing import MathConformance
from tilefoundry.testing._math import REFERENCES, assert_within, every_scale

# In ulp, if the scalar engine's own functions were exact, as the simulator's are.
LIMITS = {"expm1": 4, "log": 4, "log2": 4, "log1p": 4, "rsqrt": 2, "sqrt": 3, "floor": 0, "ceil": 0, "round": 0}
X = np.concatenate(
    [every_scale(np.float32, 2**17), np.linspace(-9, 9, 20_001, dtype="f4"), np.float32([np.inf, -np.inf])]
)
SUITE = MathConformance()  # Trainium meets only some of its tests
SUITE.emulate = True


def run(body, *arrays):
    return compiled(program(body, *arrays), "trn")(*arrays)


def assert_close(ulps, found, reference, *args):
    """Zeros may have either sign."""
    assert_within(ulps, found + np.float32(0), lambda *own: reference(*own) + 0.0, *args)


@pytest.mark.parametrize("name", LIMITS)
def test_a_function_is_right_everywhere(name):
    x = X[~(np.abs(X) < 2.0**-120)] if name == "expm1" else X
    with np.errstate(all="ignore"):
        assert_close(LIMITS[name], run(lambda x: tf.unary(x, name), x), REFERENCES.get(name, np.sqrt), x)


def test_sines_are_right_as_far_as_positions_go_and_bounded_beyond():
    x = np.linspace(-4e5, 4e5, 100_003, dtype="f4")
    for found, function in zip(run(lambda x: (tf.sin(x), tf.cos(x)), x), (np.sin, np.cos), strict=True):
        assert np.abs(found - function(x.astype(float))).max() < 4e-6
    anywhere = run(tf.sin, X)
    assert np.array_equal(np.isnan(anywhere), ~np.isfinite(X)) and np.nanmax(np.abs(anywhere)) <= 1


def test_division_is_within_two_ulp():
    a, b = np.exp(np.random.default_rng(0).uniform(-40, 40, (2, 50_000))).astype("f4")
    assert_close(2, run(tf.div, a, b), np.divide, a, b)


def test_a_whole_quotient_is_not_rounded_the_wrong_way():
    y = np.arange(1, 2000, dtype="f4")
    x = np.arange(-50, 50, dtype="f4")[:, None] * y
    for found in run(lambda x, y: (tf.floor(x / y), tf.ceil(x / y), tf.cast(x / y, "i32")), x, y):
        np.testing.assert_array_equal(found, x / y)


def test_a_sum_adds_up_what_a_cast_has_rounded():
    def total(x):
        return tf.reduce(tf.cast(tf.cast(tf.exp(x), "bf16"), "f32"), 1, kind="sum")

    assert run(total, np.full((1, 256), 0.003, "f4")).item() == 256  # each 1.003 is 1 in bf16


def test_floats_divide_with_a_remainder_as_in_numpy():
    random = np.random.default_rng(0)
    b = (random.standard_normal(30_000) * 50).astype("f4")
    multiples = b * random.integers(-9999, 9999, len(b)).astype("f4")
    a = np.concatenate([multiples, np.nextafter(multiples, 0), np.nextafter(multiples, np.inf), np.roll(b, 1)])
    b = np.resize(b, len(a))
    quotients, rests = run(lambda a, b: (a // b, a % b), a, b)
    np.testing.assert_array_equal(quotients, a // b)
    np.testing.assert_allclose(rests, a % b, rtol=1e-6)


def test_integers_divide_as_in_numpy():
    SUITE.test_floor_division_is_numpys_to_the_bit("trn", "i32")
    small = np.arange(-128, 128, dtype="i1")
    quotients, rests = run(lambda x: (x[:, None] // x, x[:, None] % x), small)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(quotients, small[:, None] // small)
        np.testing.assert_array_equal(rests, small[:, None] % small)


@pytest.mark.parametrize("dtype", ["fp8e4m3", "f8e8m0", "f4e2m1"])
def test_every_small_float_converts_as_the_evaluator_does(dtype):
    SUITE.test_every_small_float_converts_as_the_evaluator_does("trn", dtype)
