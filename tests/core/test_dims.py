"""The integer algebra simplifies aggressively, so it is checked against Python's own arithmetic."""

import itertools
import operator

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tilefoundry import DimVar, TileFoundryError
from tilefoundry.ir.structured.form import delinearize, linearize, row_major
from tilefoundry.ir.types.dim import Axis, bounds_of, ceildiv, evaluate_dim, is_nonnegative, maximum, minimum

N = DimVar("n", 0, 6)
ROW, COLUMN = Axis("row", N), Axis("column", 4)
POINTS = [{N: n, ROW: row, COLUMN: column} for n in range(6) for row, column in itertools.product(range(n), range(4))]
OPERATIONS = [(each, each) for each in (operator.add, operator.sub, operator.mul)] + [(minimum, min), (maximum, max)]
DIVISIONS = [(operator.floordiv, operator.floordiv), (operator.mod, operator.mod), (ceildiv, lambda a, b: -(-a // b))]


def leaf(dim):
    return dim, [evaluate_dim(dim, point) for point in POINTS]


def combine(operation, left, right):
    return operation[0](left[0], right[0]), list(map(operation[1], left[1], right[1]))


divisors = st.sampled_from([1, 2, 3, 4, 6, 8, N, N + 1, N * 2]).map(leaf)
expressions = st.recursive(
    (st.integers(-5, 9) | st.sampled_from([N, ROW, COLUMN])).map(leaf),
    lambda inner: (
        st.builds(combine, st.sampled_from(OPERATIONS), inner, inner)
        | st.builds(combine, st.sampled_from(DIVISIONS), inner, divisors)
    ),
    max_leaves=8,
)


@settings(max_examples=600)
@given(expressions)
def test_simplification_bounds_and_proofs_are_sound(expression):
    dim, values = expression
    assert [evaluate_dim(dim, point) for point in POINTS] == values
    assert bounds_of(dim)[0] <= min(values) and max(values) <= bounds_of(dim)[1]
    assert not is_nonnegative(dim - min(values) - 1)


@settings(max_examples=200)
@given(st.lists(st.tuples(st.sampled_from([1, 2, 3, 4, 6, 8, 32]), st.integers(-9, 9)), max_size=5), st.integers(-9, 0))
def test_bounds_on_quotients_of_one_number_are_sound(terms, shift):
    index = Axis("index", 100)
    dim = sum((index + shift) // divisor * weight + index // divisor for divisor, weight in terms)
    values = [evaluate_dim(dim, {index: each}) for each in range(100)]
    assert bounds_of(dim)[0] <= min(values) and max(values) <= bounds_of(dim)[1]


def test_a_threads_coordinates_have_exact_bounds():
    thread = Axis("thread", 128)
    assert bounds_of(thread // 4 % 8 * 10 - thread % 4) == (-3, 70)
    assert bounds_of(thread + thread // 100) == (0, 128)


def test_a_reshape_and_its_inverse_cancel():
    shape, offset = (3, N, 4), Axis("offset", 12 * N)
    assert linearize(delinearize(offset, shape), row_major(shape)) is offset
    assert delinearize(ROW * 4 + COLUMN, (N, 4)) == (ROW, COLUMN)


@pytest.mark.parametrize("arguments", [("n", 4, 4), ("n", -1, 4), ("n", 0, 2.5), (3, 0, 4)])
def test_a_bad_dim_var_is_refused(arguments):
    with pytest.raises(TileFoundryError, match="DimVar"):
        DimVar(*arguments)


def test_a_product_of_sums_divides_by_either():
    n, m = DimVar("n", 1, 9), DimVar("m", 1, 9)
    factors = (n + 3, 2 * n + 5, n + m, m * n + 1)
    assert all(a * b // a == b for a in factors for b in factors)
