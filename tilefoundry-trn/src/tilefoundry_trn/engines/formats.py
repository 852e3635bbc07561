"""The floats of one byte, converted with integer instructions. Trainium2's own fp8 has another range than fp8e4m3."""

from __future__ import annotations

import math

import attrs

from tilefoundry.ir.types import DType
from tilefoundry.ir.types.conversion import LARGEST_FINITE
from tilefoundry_trn.engines.floats import absolute
from tilefoundry_trn.engines.terms import (
    BYTE,
    TRUTH,
    Term,
    as_real,
    bits,
    bitwise,
    cast,
    clamp,
    known,
    minimum,
    nearest,
    select,
)

_F32_MANTISSA, _F32_BIAS = 23, 127
_E8M0_NAN = 0xFF
# Loose bounds for a code on its way to a byte. They need only be small enough for the arithmetic to stay in f32.
_UNFINISHED_CODE = (0, 1 << 20)


@attrs.frozen
class _Format:
    """A float with a sign. `nan` is the code of NaN without that sign, if it has one."""

    exponent_bits: int
    mantissa_bits: int
    nan: int | None

    @property
    def sign(self) -> int:
        """What the sign adds to a code."""
        return 1 << (self.exponent_bits + self.mantissa_bits)

    @property
    def bias(self) -> int:
        return (1 << (self.exponent_bits - 1)) - 1

    @property
    def smallest_normal(self) -> float:
        return 2.0 ** (1 - self.bias)

    @property
    def smallest(self) -> float:
        """A subnormal number's code counts these."""
        return self.smallest_normal / (1 << self.mantissa_bits)

    @property
    def dropped(self) -> int:
        """The bits of an f32's mantissa that it lacks."""
        return _F32_MANTISSA - self.mantissa_bits

    @property
    def rebias(self) -> int:
        """What to add to a normal number's code, to make its exponent an f32's."""
        return (_F32_BIAS - self.bias) << self.mantissa_bits


_SIGNED = {
    DType.fp8e4m3: _Format(exponent_bits=4, mantissa_bits=3, nan=0x7F),
    DType.f4e2m1: _Format(exponent_bits=2, mantissa_bits=1, nan=None),
}
BYTE_FLOATS = frozenset((*_SIGNED, DType.f8e8m0))


def decoded(code: Term, dtype: DType) -> Term:
    return _decoded_power(code) if dtype is DType.f8e8m0 else _decoded_signed(code, _SIGNED[dtype])


def encoded(x: Term, dtype: DType) -> Term:
    """The nearest value's code. It saturates."""
    largest = LARGEST_FINITE[dtype]
    code = _encoded_power(x, largest) if dtype is DType.f8e8m0 else _encoded_signed(x, largest, _SIGNED[dtype])
    return cast(code, DType.u8)


def _decoded_power(code: Term) -> Term:
    """An f8e8m0 is the exponent of an f32, except at both ends, where that would be zero and infinity."""
    power = bits(bitwise("left_shift", code, _F32_MANTISSA))
    return select(code.equals(_E8M0_NAN), math.nan, select(code.equals(0), 2.0**-_F32_BIAS, power))


def _encoded_power(x: Term, largest: float) -> Term:
    halfway_up = bits(clamp(x, 1 / largest, largest)) + (1 << (_F32_MANTISSA - 1))
    # The least power is subnormal in f32, so the middle between it and the next is not where the bits have it.
    code = select(x < 1.5 / largest, 0, bitwise("right_shift", halfway_up, _F32_MANTISSA, BYTE))
    return select(x >= 0.0, code, _E8M0_NAN)


def _decoded_signed(code: Term, own: _Format) -> Term:
    is_negative = code >= own.sign
    size = known(code - is_negative * own.sign, (0, own.sign - 1))
    normal = bits(bitwise("left_shift", size + own.rebias, own.dropped))
    magnitude = select(size < (1 << own.mantissa_bits), as_real(size) * own.smallest, normal)
    value = magnitude * (is_negative * -2.0 + 1.0)
    return value if own.nan is None else select(size.equals(own.nan), math.nan, value)


def _encoded_signed(x: Term, largest: float, own: _Format) -> Term:
    is_number = x.equals(x)
    x = select(is_number, x, 0.0)
    size = minimum(absolute(x), largest)
    # Just under a half is added to an even mantissa, and a half to an odd one, so that a tie goes to the even.
    is_odd = bitwise("bitwise_and", bitwise("right_shift", bits(size), own.dropped), 1, TRUTH)
    halfway_up = bits(size) + (is_odd + ((1 << (own.dropped - 1)) - 1))
    normal = bitwise("right_shift", halfway_up, own.dropped, _UNFINISHED_CODE) - own.rebias
    subnormal = nearest(size * (1 / own.smallest), _UNFINISHED_CODE)
    code = select(size < own.smallest_normal, subnormal, normal) + (bits(x) < 0) * own.sign
    return known(code if own.nan is None else select(is_number, code, own.nan), BYTE)
