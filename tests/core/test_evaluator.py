"""The references, against values that are written out here. The integration tests compare them with torch."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.support.programs import program, random_array
from tilefoundry import DType, TileFoundryError
from tilefoundry.dsl import tf
from tilefoundry.testing import _loop_programs as loop_programs

X = np.array([[1, -2, 3], [-4, 5, 6]], np.float32)


@pytest.mark.parametrize(
    "body, expected",
    [
        (lambda x: tf.cast(x * 50.5, "i8"), [[50, -101, 127], [-128, 127, 127]]),
        (lambda x: tf.cast(x / 0 * tf.relu(x), "u8"), [[255, 0, 255], [0, 255, 255]]),
        (lambda x: tf.round(x / 2), [[0, -1, 2], [-2, 2, 3]]),
        (lambda x: tf.reduce(x, 1, False, "abs_max"), [3, 6]),
        (
            lambda x: [tf.reduce(x[:0], (0, 1), False, kind) for kind in ("sum", "prod", "max", "mean")],
            [0, 1, -np.inf, np.nan],
        ),
        (lambda x: tf.argmin(abs(abs(x) - 2.5), 1), [1, 0]),
        (lambda x: tf.gather(x, np.array([[2], [-3]]), 1, batch_dims=1), [[3], [-4]]),
        (lambda x: tf.slice(x, (0, 2), (1, None), (1, -2)), [[3, 1]]),
        (lambda x: tf.insert_slice(x, -x[:1, :2], (1, 1)), [[1, -2, 3], [-4, -1, 2]]),
        (lambda x: tf.cache_update(x[:1, :, None, None], 1, 1, x[1:, :, None, None])[0, :, 0, 0], [1, -4, 3]),
        (lambda x: tf.pow(tf.cast(x, "i32"), -1), [[1, 0, 0], [0, 0, 0]]),
    ],
)
def test_an_op_gives_the_written_values(body, expected):
    assert_array_equal(program(body, X)(X), expected)


def test_numbers_with_no_tensor_beside_them_keep_their_kind():
    results = program(lambda x: (tf.where(x > 0, 1, 0), tf.where(x > 0, 1, 0.5)), X)(X)
    assert [result.dtype for result in results] == [np.int64, np.float32]


def test_it_rounds_after_each_op():
    x = np.array([256], DType.bf16.numpy)
    assert program(lambda x: x + 1 - x, x)(x) == 0


def test_a_result_never_shares_memory_with_an_argument():
    assert not np.shares_memory(program(lambda x: x[0], X)(X), X)


def test_it_checks_its_arguments():
    with pytest.raises(TileFoundryError, match="p0 has dtype f64, expected f32"):
        program(tf.relu, X)(X.astype(float))


def test_loops_with_steps_that_are_sizes_mean_what_they_do_in_python():
    x, expected = random_array((19, 9)), np.zeros(9, "f4")
    for row in [*x[1::7], *(x[at : at + 6].max(0) for at in range(0, 19, 6))]:
        expected = expected * 0.5 + row
    np.testing.assert_allclose(loop_programs.steps_that_are_sizes(x, np.zeros(9, "f4")), expected, atol=1e-6)
