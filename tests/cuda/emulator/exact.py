"""Floating-point formats in exact arithmetic. A value is a Fraction, or a float if it is zero, infinite or NaN."""

import math
from fractions import Fraction

FORMATS = {
    "f16": (5, 10),
    "bf16": (8, 7),
    "tf32": (8, 10),
    "f32": (8, 23),
    "f64": (11, 52),
    "e5m2": (5, 2),
    "e4m3": (4, 3),
}


def width(name):
    return 1 + sum(FORMATS[name])


def decode(bits, name):
    exponents, fraction = FORMATS[name]
    sign = -1 if bits >> (exponents + fraction) & 1 else 1
    exponent, rest = bits >> fraction & (2**exponents - 1), bits % 2**fraction
    if exponent == 2**exponents - 1 and (name != "e4m3" or rest == 7):
        return math.nan if rest else sign * math.inf
    bias, leading = 2 ** (exponents - 1) - 1, 2**fraction if exponent else 0
    size = (leading + rest) * Fraction(2) ** (max(exponent, 1) - bias - fraction)
    return sign * size if size else sign * 0.0


def encode(value, name, rounding="rn", finite=False):
    """Finds the two codes around the value by bisection, and picks one."""
    exponents, fraction = FORMATS[name]
    if value != value:
        return 2 ** (exponents + fraction) - 1
    negative = value < 0 or (value == 0 and math.copysign(1, value) < 0)
    infinity = 0x7F if name == "e4m3" else (2**exponents - 1) << fraction
    size, low, high = abs(value), 0, infinity
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if decode(middle, name) <= size else (low, middle)
    below = Fraction(decode(low, name))
    above = 2 * below - decode(low - 1, name) if high == infinity else decode(high, name)
    if size == math.inf:
        outwards = True
    elif rounding in ("rn", "rna"):
        outwards = size > (below + above) / 2 or (size == (below + above) / 2 and (rounding == "rna" or low % 2))
    else:
        outwards = size > below and rounding == ("rm" if negative else "rp")
    return negative << (exponents + fraction) | min(high if outwards else low, infinity - finite)
