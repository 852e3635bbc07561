"""The functions of floats that no engine has, or has only for a part of the range."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping

import numpy as np

from tilefoundry.ir.structured import UnaryKind
from tilefoundry.ir.types import DType
from tilefoundry_trn.engines.terms import Constant, Op, Term, clamp, function, maximum, real, select

_WHOLE_FROM = 2.0**23  # every float of this size is an integer, so adding it rounds
_SIGNED_ROUNDER = 1.5 * _WHOLE_FROM  # adding this rounds a float of either sign, up to half that size
_SPLITTER = 2.0**12 + 1  # Veltkamp's, for half of a float's 24 bits
_LOG_RANGE = 2.0**60  # within the activation's own
_LOG_SHIFT = 100  # the power of two that brings any other float within that
_PI_BELOW = float(np.nextafter(np.float32(math.pi), np.float32(0)))
# Two pi in parts. The first two have 8 bits, so their products with a count of turns below 2**16 are exact.
_TURN_HIGH, _TURN_MIDDLE = 6.28125, 0.00193023681640625
_TURN_LOW = math.tau - _TURN_HIGH - _TURN_MIDDLE


def absolute(x: Term) -> Term:
    return function("abs", x)


def reciprocal(x: Term) -> Term:
    if isinstance(x, Constant):
        with np.errstate(all="ignore"):
            return real(float(1 / np.float32(x.value)))
    return function("reciprocal", x)


def divide(x: Term, y: Term) -> Term:
    """There is no division. A quotient of the form `x / (1 + exp(z))` is one activation."""
    match y:
        case Op("add", (Constant(value=1), Op("exp", (z,))) | (Op("exp", (z,)), Constant(value=1))):
            u = _negated(z)
            return function("silu", x) if u is x else _times(x, function("sigmoid", u))
    return _times(x, reciprocal(y))


def _negated(x: Term) -> Term:
    is_negation = isinstance(x, Op) and x.name == "multiply" and x.args[1] is real(-1)
    return x.args[0] if is_negation else -x


def _times(x: Term, y: Term) -> Term:
    return y if x is real(1) else x * y


def rounded(x: Term) -> Term:
    """To the nearest whole number, and to the even one of two."""
    size = absolute(x)
    return select(size < _WHOLE_FROM, (size + _WHOLE_FROM - _WHOLE_FROM) * function("sign", x), x)


def floor(x: Term) -> Term:
    near = rounded(x)
    return near - (near > x)


def ceil(x: Term) -> Term:
    near = rounded(x)
    return near + (near < x)


def truncated(x: Term) -> Term:
    return floor(absolute(x)) * function("sign", x)


def log(x: Term) -> Term:
    """An `x` outside the activation's range is scaled into it, and the logarithm of that scale is taken out again."""
    is_tiny, is_huge = x < 1 / _LOG_RANGE, x > _LOG_RANGE
    # Each is 1 where it does not apply. A maximum takes fewer instructions than a select.
    up, down = maximum(is_tiny * 2.0**_LOG_SHIFT, 1.0), maximum(x <= _LOG_RANGE, 2.0**-_LOG_SHIFT)
    scaled = clamp(x * up * down, 1 / _LOG_RANGE, _LOG_RANGE)
    found = function("log", scaled) + (is_huge - is_tiny) * (_LOG_SHIFT * math.log(2))
    return select(x > 0.0, select(x < math.inf, found, math.inf), select(x.equals(0.0), -math.inf, math.nan))


def log1p(x: Term) -> Term:
    """The logarithm of the rounded sum, corrected by what the rounding lost."""
    total = x + 1.0
    lost = (x - (total - 1.0)) * reciprocal(total)
    return log(total) + select(absolute(lost) < 1.0, lost, 0.0)


def _within_half_a_turn(x: Term) -> Term:
    turns = x * (1 / math.tau) + _SIGNED_ROUNDER - _SIGNED_ROUNDER
    return x - turns * _TURN_HIGH - turns * _TURN_MIDDLE - turns * _TURN_LOW


def _sine(angle: Term) -> Term:
    """An angle that rounding has left just beyond a half turn is mirrored, which keeps its sine."""
    inside = clamp(angle, -_PI_BELOW, _PI_BELOW)
    return function("sin", inside) - clamp(angle - inside, -1.0, 1.0)


def _halves(x: Term) -> tuple[Term, Term]:
    """Two floats of 12 bits that add up to `x`, so that their products are exact."""
    spread = x * _SPLITTER
    high = spread - (spread - x)
    return high, x - high


def _rest(x: Term, y: Term, quotient: Term) -> Term:
    """`x - quotient * y`, without rounding the product."""
    (q_high, q_low), (y_high, y_low) = _halves(quotient), _halves(y)
    return x - q_high * y_high - q_high * y_low - q_low * y_high - q_low * y_low


def divide_closely(x: Term, y: Term) -> Term:
    """For a quotient that is about to be rounded, where 49 / 49 must not fall short of 1. It takes 15 more steps."""
    rough = divide(x, y)
    error = _rest(x, y, rough) * reciprocal(y)
    return select(absolute(error) < absolute(rough), rough + error, rough)


def floor_divmod(x: Term, y: Term) -> tuple[Term, Term]:
    """As NumPy's, while the quotient is below 2**22 and the divisor below 2**115."""
    is_plain = (absolute(y) < math.inf) * y.differs(0.0)
    quotient = rounded(divide(x, y))
    rest = select(quotient.equals(0.0), x, _rest(x, y, quotient))
    is_over = function("sign", rest) * function("sign", y) < 0.0  # the quotient was rounded up
    is_lost = is_plain * rest.differs(rest)  # a rest of NaN, as from an infinite x
    return select(is_lost, math.nan, quotient - is_over), select(is_over, rest + y, rest)


def power(x: Term, y: Term) -> Term:
    return x * x if y is real(2) else Op("power", (x, y), DType.f32, None)


UNARY: Mapping[UnaryKind, Callable[[Term], Term]] = {
    UnaryKind.NEG: lambda x: -x,
    UnaryKind.ABS: absolute,
    UnaryKind.SIGN: lambda x: function("sign", x),
    # The activations for these two are valid only within a range, and GpSimd's operator is not so limited.
    UnaryKind.RSQRT: lambda x: function("rsqrt", x),
    UnaryKind.SQRT: lambda x: reciprocal(function("rsqrt", x)),
    UnaryKind.EXP: lambda x: function("exp", x),
    UnaryKind.EXP2: lambda x: function("exp", x * math.log(2)),
    UnaryKind.EXPM1: lambda x: function("tanh", x * 0.5) * (function("exp", x) + 1.0),
    UnaryKind.LOG: log,
    UnaryKind.LOG2: lambda x: log(x) * (1 / math.log(2)),
    UnaryKind.LOG1P: log1p,
    UnaryKind.SIN: lambda x: _sine(_within_half_a_turn(x)),
    UnaryKind.COS: lambda x: _sine(math.pi / 2 - absolute(_within_half_a_turn(x))),
    UnaryKind.TANH: lambda x: function("tanh", x),
    UnaryKind.ERF: lambda x: function("erf", x),
    UnaryKind.FLOOR: floor,
    UnaryKind.CEIL: ceil,
    UnaryKind.ROUND: rounded,
}
