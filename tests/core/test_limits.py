"""Programs that are very long or very deep work, up to limits that are reported at once."""

import numpy as np
import pytest

import tilefoundry
from tests.support.programs import assert_matches, assert_round_trip, check_function, imported, random_array
from tilefoundry import TileFoundryError
from tilefoundry.inspection import as_dot
from tilefoundry.ir.types import limits

HEADER = 'from tilefoundry.dsl import *\nX = Tensor[(3,), "f32"]\n'


def function_of(*lines, before=""):
    return imported(HEADER + before + "@func\ndef f(x: X):\n" + "".join(f"    {line}\n" for line in lines))["f"]


def nested(depth, body):
    """A chain of functions with one body, in which `{inner}` is the function before."""
    before = "g0 = tf.sin\n"
    for level in range(depth):
        before += f"@func\ndef g{level + 1}(x: X):\n    {body.format(inner=f'g{level}')}\n"
    return function_of(f"return g{depth}(x)", before=before)


def nested_loops(depth):
    """Python itself nests at most 20 blocks, so each function has one loop."""
    return nested(depth, "for i in range(1):\n        x = {inner}(x)\n    return x")


def nested_calls(depth):
    return nested(depth, "return {inner}(x) + 1")


@pytest.mark.parametrize(
    "lines",
    [["x = x * 0.9999", "x = x + 0.001"] * 5000, ["x = tf.sin(x) * 0.5 + x * 0.25"] * 100, ["x = x" + " + x" * 900]],
    ids=["chain", "diamond", "one line"],
)
def test_a_long_program_parses_prints_and_compiles(target, lines):
    function, x = function_of(*lines, "return x"), random_array((3,))
    assert as_dot(function).count("->") >= len(lines)
    assert_matches(tilefoundry.compile(assert_round_trip(function), target=target)(x), function(x), 1e-3)


def test_programs_at_the_limits_work(target):
    check_function(target, nested_calls(limits.DEEPEST_CALLS))
    check_function(target, nested_loops(limits.DEEPEST_LOOPS))
    widest = function_of(f"return tf.reshape(x, (3,) + (1,) * {limits.MOST_AXES - 1}) + 1")
    assert tilefoundry.compile(widest, target=target)(np.zeros(3, "f4")).ndim == limits.MOST_AXES


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda: nested_calls(limits.DEEPEST_CALLS + 1), "calls nest beyond the limit of 128"),
        (lambda: nested_loops(limits.DEEPEST_LOOPS + 1), "loops nest beyond the limit of 32"),
        (lambda: function_of("return tf.reshape(x, (3,) + (1,) * 32)"), "33 axes, and the limit is 32"),
        (lambda: nested(60, "return {inner}({inner}(x))"), "limit of 250,000 ops"),
        (lambda: function_of("for _ in reversed(range(10**12)): x = x + 1", "return x"), "limit of 250,000 ops"),
    ],
)
def test_one_beyond_a_limit_is_refused_before_it_is_built(make, message):
    with pytest.raises(TileFoundryError, match=message) as caught:
        make()
    assert caught.value.span and caught.value.fix
