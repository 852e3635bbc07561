"""The scalar functions against wider arithmetic, over the whole range of each dtype."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import pytest

from tilefoundry.dsl import tf
from tilefoundry.ir.types import DType
from tilefoundry.target import Target
from tilefoundry.testing._programs import Body, program
from tilefoundry.testing._suite import I64_ARITHMETIC, Suite
from tilefoundry.utils.arrays import Array

REFERENCES: dict[str, Body] = {
    name: getattr(np, name)
    for name in ("exp", "exp2", "expm1", "log", "log2", "log1p", "tanh", "sin", "cos", "floor", "ceil", "round")
}
REFERENCES |= {"erf": np.vectorize(math.erf), "rsqrt": lambda x: 1 / np.sqrt(x)}


def every_scale(dtype: Any, count: int) -> Array:
    bits = 8 * np.dtype(dtype).itemsize
    patterns = np.arange(count, dtype=np.uint64) * np.uint64(2**bits // count - 1)
    return np.asarray(patterns.astype(f"uint{bits}").view(dtype))


def samples(dtype: Any = np.float32) -> Array:
    near_zeros_of_sine, reach = np.arange(0, 700_000, 13) * (np.pi / 2), np.finfo(dtype).maxexp
    dense: list[Any] = [
        np.linspace(-7, 7, 200_001),
        np.linspace(-reach - 60, reach + 2, 100_001),
        near_zeros_of_sine,
        [np.inf, -np.inf, -0.0, -1],
    ]
    return np.concatenate([every_scale(dtype, 2**19), *(np.array(each, dtype) for each in dense)])


def assert_within(ulps: int, found: Array, reference: Body, *args: Array) -> None:
    with np.errstate(all="ignore"):
        exact = reference(*(arg.astype(np.longdouble if found.dtype == np.float64 else float) for arg in args))
        rounded = exact.astype(found.dtype)
        errors = np.where(np.isfinite(rounded), np.abs(found - exact) / np.spacing(np.abs(rounded)), 0)
    assert errors.max() <= ulps, f"{reference} at {[arg[errors.argmax()] for arg in args]}"
    np.testing.assert_array_equal(found[~np.isfinite(rounded)], rounded[~np.isfinite(rounded)], str(reference))
    assert (np.signbit(found) == np.signbit(rounded))[rounded == 0].all(), f"{reference} gives a zero the wrong sign"


def _around_midpoints(narrow: Array) -> Array:
    with np.errstate(all="ignore"):
        midpoints = narrow.astype(np.float32) / 2 + np.roll(narrow.astype(np.float32), 1) / 2
        return np.concatenate([midpoints, np.nextafter(midpoints, 0), np.nextafter(midpoints, np.inf), samples()])


class MathConformance(Suite):
    """For a backend that claims NumPy's numerics: functions within 4 ulp, and exact divisions and conversions.

    It takes `target`, `emulate` and `refuses`, as Conformance does.
    """

    @pytest.mark.parametrize("name", ["f32", "f64"])
    def test_powers(self, target: Target, name: str) -> None:
        dtype = DType[name].numpy
        random, reach = np.random.default_rng(0), np.log(np.finfo(dtype).max) * 1.2
        scales = every_scale(dtype, 100_000)
        x = np.concatenate([np.abs(scales[np.isfinite(scales)]), random.uniform(0.5, 2, 200_000).astype(dtype)])
        with np.errstate(divide="ignore"):
            y = (random.uniform(-reach, reach, len(x)) / np.log(x.astype(float))).astype(dtype)
        edges = np.array(
            [0, -0.0, 1, -1, 2, -2, 3, -3, 0.5, -0.5, 2**24 - 1, -1e30, 1e30, np.inf, -np.inf, np.nan], dtype
        )
        pairs = np.repeat(np.reshape(np.meshgrid(edges, edges), (2, -1)), 32, 1)  # a whole vector of each
        x, y = np.concatenate([x, -x, pairs[0]]), np.concatenate([y, np.round(y), pairs[1]])
        with self._unless_refused([name]):
            assert_within(4, self._run(target, tf.pow, x, y), np.power, x, y)

    @pytest.mark.parametrize("name", ["f32", "f64", "i32", "i64"])
    def test_floor_division_is_numpys_to_the_bit(self, target: Target, name: str) -> None:
        dtype = DType[name].numpy
        random, scales = np.random.default_rng(0), every_scale(dtype, 50_000)
        with np.errstate(all="ignore"):
            b = np.concatenate([scales, (random.standard_normal(100_000) * 50).astype(dtype)])
            multiples = b * random.integers(-9999, 9999, len(b)).astype(dtype)
            near = [np.nextafter(multiples, end) for end in (0, np.inf)] if b.dtype.kind == "f" else [multiples - 1]
            a = np.concatenate([multiples, *near, np.roll(b, 1), random.permutation(b)])
            b = np.resize(b, len(a))
            expected = a // b, a % b
        with self._unless_refused([I64_ARITHMETIC if name == "i64" else name]):
            for found, right in zip(self._run(target, lambda a, b: (a // b, a % b), a, b), expected, strict=True):
                np.testing.assert_array_equal(found, right)
                assert (np.signbit(found) == np.signbit(right))[right == 0].all(), "a zero has the wrong sign"

    @pytest.mark.parametrize("name", ["f32", "f64"])
    def test_within_four_ulp_with_the_right_special_values(self, target: Target, name: str) -> None:
        x = samples(DType[name].numpy)
        with self._unless_refused([name]):
            results = self._run(target, lambda x: [tf.unary(x, kind) for kind in REFERENCES], x)
            for (kind, reference), found in zip(REFERENCES.items(), results, strict=True):
                assert_within(0 if kind in ("floor", "ceil", "round") else 4, found, reference, x)

    @pytest.mark.parametrize("name", ["f16", "bf16"])
    def test_every_narrow_float_converts_exactly(self, target: Target, name: str) -> None:
        narrow = np.arange(2**16, dtype=np.uint16).view(DType[name].numpy)
        x = _around_midpoints(narrow)
        with self._unless_refused([name]):
            widened, narrowed = self._run(target, lambda a, b: (tf.cast(a, "f32"), tf.cast(b, name)), narrow, x)
            with np.errstate(all="ignore"):
                np.testing.assert_array_equal(widened, narrow.astype(np.float32))
                np.testing.assert_array_equal(narrowed.astype(np.float32), x.astype(narrow.dtype).astype(np.float32))

    @pytest.mark.parametrize("name", ["fp8e4m3", "f8e8m0", "f4e2m1"])
    def test_every_small_float_converts_as_the_evaluator_does(self, target: Target, name: str) -> None:
        narrow = np.arange(16 if name == "f4e2m1" else 256, dtype=np.uint8).view(DType[name].numpy)
        x = _around_midpoints(narrow)
        function = program(lambda a, b: (tf.cast(a, "f32"), tf.cast(b, name)), narrow, x)
        with self._unless_refused([name]):
            for found, expected in zip(self._compile(target, function)(narrow, x), function(narrow, x), strict=True):
                np.testing.assert_array_equal(found.astype(np.float32), expected.astype(np.float32))
