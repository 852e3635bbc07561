"""The functions of integers that no engine has, and the limits of each dtype."""

from __future__ import annotations

from tilefoundry.ir.types import DType
from tilefoundry.utils.errors import CompileError
from tilefoundry_trn.engines import floats
from tilefoundry_trn.engines.terms import (
    BYTE,
    I32,
    TRUTH,
    Bounds,
    Constant,
    Term,
    as_real,
    bitwise,
    clamp,
    hull,
    integer,
    is_within,
    known,
    maximum,
    nearest,
    range_of,
    select,
)

_ONE_ESTIMATE = (-(2**21), 2**21)  # within this, a quotient by way of a reciprocal is off by less than a half


def limits(dtype: DType) -> Bounds | None:
    """The bounds of any value of this dtype on the device."""
    if dtype.is_float:
        return None
    return I32 if dtype is DType.i64 else (int(dtype.limits[0]), int(dtype.limits[1]))


def refusal(what: str) -> CompileError:
    return CompileError(
        f"Trainium has no i64 arithmetic, and this {what} may not fit in 32 bits",
        fix='compute in i32, as in tf.cast(x, "i32"); i64 may be moved, compared and used as an index',
    )


def fitted(x: Term, dtype: DType, what: str) -> Term:
    """The result of the arithmetic called `what`, wrapped as `dtype` wraps."""
    own = limits(dtype)
    if own is None or is_within(x.bounds, own):
        return x
    if dtype is DType.i64:
        raise refusal(what)
    if dtype is DType.i32:
        return known(x, I32)
    least = own[0]  # any other integer is a byte
    return bitwise("bitwise_and", x - least, 0xFF, BYTE) + least


def from_float(x: Term, dtype: DType) -> Term:
    if dtype is DType.i64:
        raise refusal("cast of a float")
    own = limits(dtype)
    assert own is not None
    whole = select(x.equals(x), floats.truncated(x), 0.0)
    return nearest(whole) if dtype is DType.i32 else known(clamp(whole, *map(float, own)), own)


def absolute(x: Term) -> Term:
    low, high = range_of(x)
    return x if low >= 0 else known(maximum(x, -x), (0, max(-low, high)))


def sign(x: Term) -> Term:
    return clamp(x, -1, 1)


def on_bits(name: str, x: Term, y: Term) -> Term:
    if is_within(x.bounds, TRUTH) and is_within(y.bounds, TRUTH):
        return {"bitwise_and": Term.__mul__, "bitwise_or": maximum, "bitwise_xor": Term.differs}[name](x, y)
    low, high = hull(range_of(x), range_of(y))
    reach = 1 << max(high, -1 - low, 0).bit_length()
    return bitwise(name, x, y, (-reach if low < 0 else 0, reach - 1))


def _quotient_bounds(x: Term, y: Term) -> Bounds:
    (low, high), (least, _) = range_of(x), range_of(y)
    if least < 0:
        reach = max(-low, high)
        return -reach, reach
    return min(low, 0) // max(least, 1), max(high, 0) // max(least, 1)


def floor_divmod(x: Term, y: Term) -> tuple[Term, Term]:
    """As Python's, but both are 0 where `y` is."""
    (low, high), (least, most) = range_of(x), range_of(y)
    reach = max(-low, high)
    quotients, rests = _quotient_bounds(x, y), (min(least + 1, 0), max(most - 1, 0))
    is_short = is_within(x.bounds, _ONE_ESTIMATE) and is_within(y.bounds, _ONE_ESTIMATE)
    if is_short and isinstance(y, Constant) and least > 0:
        # From the middle of the numbers that share a quotient, rounding cannot miss it.
        quotient = nearest((as_real(x) - (least - 1) / 2) * (1 / least), quotients)
        return quotient, known(x - quotient * y, rests)
    may_be_zero = least <= 0 <= most
    divisor = known(y + y.equals(0), (least, max(most, 1))) if may_be_zero else y
    inverse = floats.reciprocal(as_real(divisor))
    quotient, rest = integer(0), x
    for _ in range(1 if is_short else 2):  # a second estimate divides what the first has left
        step = nearest(as_real(rest) * inverse, (-reach - 1, reach + 1))
        span = max(-least, most, 1) + (reach if is_short else 2**31)
        quotient, rest = quotient + step, rest - known(step * divisor, (-span, span))
    is_over = as_real(rest) * as_real(divisor) < 0.0
    quotient, rest = quotient - is_over, rest + is_over * divisor
    return known(quotient * y.differs(0) if may_be_zero else quotient, quotients), known(rest, rests)


def power(x: Term, y: Term, dtype: DType) -> Term:
    """By squaring. A negative exponent truncates."""
    low, high = range_of(y)
    result, square = integer(1), x
    for bit in range(max(high, 1).bit_length()):
        square = fitted(square * square, dtype, "pow") if bit else x
        is_set = integer(high >> bit & 1) if low == high else bitwise("bitwise_and", y, 1 << bit, (0, 1 << bit)) > 0
        result = fitted(result * select(is_set, square, 1), dtype, "pow")
    return select((y < 0) * absolute(x).differs(1), 0, result) if low < 0 else result
