"""The vector functions against f64, over the whole range of f32."""

import math

import numpy as np
import pytest

import tilefoundry
from tests.support.programs import program
from tilefoundry import DType
from tilefoundry.dsl import tf

REFERENCES = {
    name: getattr(np, name) for name in ("exp", "exp2", "expm1", "log", "log2", "log1p", "tanh", "sin", "cos")
}
REFERENCES |= {"erf": np.vectorize(math.erf), "rsqrt": lambda x: 1 / np.sqrt(x)}


def samples():
    every_scale = np.arange(0, 2**32, 8191, dtype=np.uint64).astype(np.uint32).view(np.float32)
    near_zeros_of_sine = np.arange(0, 700_000, 13) * (np.pi / 2)
    dense = [
        np.linspace(-4, 4, 200_001),
        np.linspace(-155, 130, 100_001),
        near_zeros_of_sine,
        [np.inf, -np.inf, -0.0, -1],
    ]
    return np.concatenate([every_scale, *(np.array(each, np.float32) for each in dense)])


def test_within_four_ulp_with_the_right_special_values(target):
    x = samples()
    kernel = tilefoundry.compile(program(lambda x: [tf.unary(x, name) for name in REFERENCES], x), target=target)
    for (name, reference), found in zip(REFERENCES.items(), kernel(x), strict=True):
        with np.errstate(all="ignore"):
            exact = reference(x.astype(float))
            rounded = exact.astype(np.float32)
            ordinary = np.isfinite(rounded)
            ulps = np.abs(found - exact)[ordinary] / np.spacing(np.abs(rounded[ordinary]))
        assert ulps.max() <= 4, f"{name}({x[ordinary][ulps.argmax()]})"
        np.testing.assert_array_equal(found[~ordinary], rounded[~ordinary], name)
        assert (np.signbit(found) == np.signbit(rounded))[rounded == 0].all(), name


@pytest.mark.parametrize("dtype", [DType.f16, DType.bf16])
def test_every_narrow_float_converts_exactly(target, dtype):
    narrow = np.arange(2**16, dtype=np.uint16).view(dtype.numpy)
    with np.errstate(all="ignore"):
        wide = narrow.astype(np.float32)
        midpoints = wide / 2 + np.roll(wide, 1) / 2
        x = np.concatenate([midpoints, np.nextafter(midpoints, 0), np.nextafter(midpoints, np.inf), samples()])
        expected = x.astype(dtype.numpy).astype(np.float32)
    kernel = tilefoundry.compile(program(lambda a, b: (tf.cast(a, "f32"), tf.cast(b, dtype)), narrow, x), target=target)
    widened, narrowed = kernel(narrow, x)
    np.testing.assert_array_equal(widened, wide)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(narrowed.astype(np.float32), expected)
