"""The scalar functions against wider arithmetic, over the whole range of each dtype. It needs a `target` fixture."""

import math

import numpy as np
import pytest

from tests.support.programs import compiled, program
from tilefoundry import DType
from tilefoundry.dsl import tf

REFERENCES = {
    name: getattr(np, name)
    for name in ("exp", "exp2", "expm1", "log", "log2", "log1p", "tanh", "sin", "cos", "floor", "ceil", "round")
}
REFERENCES |= {"erf": np.vectorize(math.erf), "rsqrt": lambda x: 1 / np.sqrt(x)}


FLOATS = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def every_scale(dtype, count):
    bits = 8 * np.dtype(dtype).itemsize
    return (np.arange(count, dtype=np.uint64) * np.uint64(2**bits // count - 1)).astype(f"uint{bits}").view(dtype)


def samples(dtype=np.float32):
    near_zeros_of_sine, reach = np.arange(0, 700_000, 13) * (np.pi / 2), np.finfo(dtype).maxexp
    dense = [
        np.linspace(-7, 7, 200_001),
        np.linspace(-reach - 60, reach + 2, 100_001),
        near_zeros_of_sine,
        [np.inf, -np.inf, -0.0, -1],
    ]
    return np.concatenate([every_scale(dtype, 2**19), *(np.array(each, dtype) for each in dense)])


def assert_within(ulps, found, reference, *args):
    with np.errstate(all="ignore"):
        exact = reference(*(arg.astype(np.longdouble if found.dtype == np.float64 else float) for arg in args))
        rounded = exact.astype(found.dtype)
        errors = np.where(np.isfinite(rounded), np.abs(found - exact) / np.spacing(np.abs(rounded)), 0)
    assert errors.max() <= ulps, (reference, [arg[errors.argmax()] for arg in args])
    np.testing.assert_array_equal(found[~np.isfinite(rounded)], rounded[~np.isfinite(rounded)], str(reference))
    assert (np.signbit(found) == np.signbit(rounded))[rounded == 0].all(), reference


@FLOATS
def test_powers(target, dtype):
    random, reach = np.random.default_rng(0), np.log(np.finfo(dtype).max) * 1.2
    scales = every_scale(dtype, 100_000)
    x = np.concatenate([np.abs(scales[np.isfinite(scales)]), random.uniform(0.5, 2, 200_000).astype(dtype)])
    with np.errstate(divide="ignore"):
        y = (random.uniform(-reach, reach, len(x)) / np.log(x.astype(float))).astype(dtype)
    edges = np.array([0, -0.0, 1, -1, 2, -2, 3, -3, 0.5, -0.5, 2**24 - 1, -1e30, 1e30, np.inf, -np.inf, np.nan], dtype)
    pairs = np.repeat(np.reshape(np.meshgrid(edges, edges), (2, -1)), 32, 1)  # a whole vector of each
    x, y = np.concatenate([x, -x, pairs[0]]), np.concatenate([y, np.round(y), pairs[1]])
    assert_within(4, compiled(program(tf.pow, x, y), target)(x, y), np.power, x, y)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64])
def test_floor_division_is_numpys_to_the_bit(target, dtype):
    random, scales = np.random.default_rng(0), every_scale(dtype, 50_000)
    with np.errstate(all="ignore"):
        b = np.concatenate([scales, (random.standard_normal(100_000) * 50).astype(dtype)])
        multiples = b * random.integers(-9999, 9999, len(b)).astype(dtype)
        near = [np.nextafter(multiples, end) for end in (0, np.inf)] if b.dtype.kind == "f" else [multiples - 1]
        a = np.concatenate([multiples, *near, np.roll(b, 1), random.permutation(b)])
        b = np.resize(b, len(a))
        expected = a // b, a % b
    kernel = compiled(program(lambda a, b: (a // b, a % b), a, b), target)
    for found, right in zip(kernel(a, b), expected, strict=True):
        np.testing.assert_array_equal(found, right)
        assert (np.signbit(found) == np.signbit(right))[right == 0].all()


@FLOATS
def test_within_four_ulp_with_the_right_special_values(target, dtype):
    x = samples(dtype)
    kernel = compiled(program(lambda x: [tf.unary(x, name) for name in REFERENCES], x), target)
    for (name, reference), found in zip(REFERENCES.items(), kernel(x), strict=True):
        assert_within(0 if name in ("floor", "ceil", "round") else 4, found, reference, x)


@pytest.mark.parametrize("dtype", [DType.f16, DType.bf16])
def test_every_narrow_float_converts_exactly(target, dtype):
    narrow = np.arange(2**16, dtype=np.uint16).view(dtype.numpy)
    with np.errstate(all="ignore"):
        wide = narrow.astype(np.float32)
        midpoints = wide / 2 + np.roll(wide, 1) / 2
        x = np.concatenate([midpoints, np.nextafter(midpoints, 0), np.nextafter(midpoints, np.inf), samples()])
        expected = x.astype(dtype.numpy).astype(np.float32)
    kernel = compiled(program(lambda a, b: (tf.cast(a, "f32"), tf.cast(b, dtype)), narrow, x), target)
    widened, narrowed = kernel(narrow, x)
    np.testing.assert_array_equal(widened, wide)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(narrowed.astype(np.float32), expected)


@pytest.mark.parametrize("dtype", [DType.fp8e4m3, DType.f8e8m0, DType.f4e2m1])
def test_every_small_float_converts_as_the_evaluator_does(target, dtype):
    narrow = np.arange(16 if dtype is DType.f4e2m1 else 256, dtype=np.uint8).view(dtype.numpy)
    with np.errstate(all="ignore"):
        midpoints = narrow.astype(np.float32) / 2 + np.roll(narrow.astype(np.float32), 1) / 2
        x = np.concatenate([midpoints, np.nextafter(midpoints, 0), np.nextafter(midpoints, np.inf), samples()])
    function = program(lambda a, b: (tf.cast(a, "f32"), tf.cast(b, dtype)), narrow, x)
    for found, expected in zip(compiled(function, target)(narrow, x), function(narrow, x), strict=True):
        np.testing.assert_array_equal(found.astype(np.float32), expected.astype(np.float32))
