"""What each lanewise instruction computes, in Python's exact arithmetic."""

import functools
import itertools
import math
import operator
from fractions import Fraction

import numpy as np

from tests.cuda.emulator.exact import FORMATS, decode, encode, width

BITS = {"pred": 1, "tf32": 32, "count": 32, "f16x2": 32, "bf16x2": 32, "f32x2": 64, "e4m3x2": 16, "e5m2x2": 16}
CASES = {}


def bits(name):
    return BITS.get(name) or int(name.lstrip("bfsu"))


def case(opcode, types, reference):
    """`types` are the output's and then the inputs'. `reference` works on integers, which for floats are their bits.

    After a space, `opcode` may have a last operand in hexadecimal, or a word that tells it from another case.
    """
    CASES[opcode] = (types.split(), reference)


def clamp(value, name):
    signed = name[0] == "s"
    return max(-signed << bits(name) - 1, min(value, 2 ** (bits(name) - signed) - 1))


def signed(value, count):
    return value % 2**count - (value >> count - 1 & 1) * 2**count


def from_bits(values):
    return sum(bit << index for index, bit in enumerate(values))


def integer_cases(t):
    n, two, three = bits(t), f"{t} {t} {t}", f"{t} {t} {t} {t}"
    for name, function in {
        "add": operator.add,
        "sub": operator.sub,
        "mul.lo": operator.mul,
        "min": min,
        "max": max,
    }.items():
        case(f"{name}.{t}", two, function)
    case(f"mul.hi.{t}", two, lambda a, b: a * b >> n)
    case(f"mad.lo.{t}", three, lambda a, b, c: a * b + c)
    case(f"mad.hi.{t}", three, lambda a, b, c: (a * b >> n) + c)
    case(f"sad.{t}", three, lambda a, b, c: c + abs(a - b))
    case(f"div.{t}", two, lambda a, b: int(Fraction(a, b)) if b else -1)
    case(f"rem.{t}", two, lambda a, b: a - b * int(Fraction(a, b)) if b else -1)
    case(f"shr.{t}", f"{t} {t} count", lambda a, b: a >> min(b, n))
    case(f"setp.lt.{t}", f"pred {t} {t}", operator.lt)
    case(f"setp.ge.xor.{t}", f"pred {t} {t} pred", lambda a, b, c: (a >= b) ^ c)
    if n < 64:
        wide = f"{t[0]}{2 * n}"
        case(f"mul.wide.{t}", f"{wide} {t} {t}", operator.mul)
        case(f"mad.wide.{t}", f"{wide} {t} {t} {wide}", lambda a, b, c: a * b + c)
    if n > 16:
        case(f"bfe.{t}", f"{t} {t} count count", lambda a, b, c: field(a, b % 256, c % 256, t))
        case(f"bfind.{t}", f"u32 {t}", lambda a: max(a, ~a).bit_length() - 1)
        case(f"bfind.shiftamt.{t}", f"u32 {t}", lambda a: n - max(a, ~a).bit_length() if max(a, ~a) else -1)
    if t[0] == "s":
        case(f"abs.{t}", f"{t} {t}", abs)
        case(f"neg.{t}", f"{t} {t}", operator.neg)


def field(value, start, length, t):
    return signed(value >> start, length) if length and t[0] == "s" else (value >> start) % 2**length


def inserted(a, b, start, length):
    return from_bits((a >> i - start if start <= i < start + length else b >> i) & 1 for i in range(64))


def permuted(a, b, selectors):
    picked = [((b << 32 | a) >> 8 * (each & 7) & 255, each & 8) for each in selectors]
    return sum((byte // 128 * 255 if sign else byte) << 8 * index for index, (byte, sign) in enumerate(picked))


def bit_cases(t):
    n = bits(t)
    for name in ("and", "or", "xor"):
        case(f"{name}.{t}", f"{t} {t} {t}", getattr(operator, f"__{name}__"))
    case(f"not.{t}", f"{t} {t}", operator.invert)
    if n > 1:
        case(f"cnot.{t}", f"{t} {t}", operator.not_)
        case(f"shl.{t}", f"{t} {t} count", lambda a, b: a << min(b, n))
        case(f"selp.{t}", f"{t} {t} {t} pred", lambda a, b, c: a if c else b)
    if n > 16:
        case(f"popc.{t}", f"u32 {t}", int.bit_count)
        case(f"clz.{t}", f"u32 {t}", lambda a: n - a.bit_length())
        case(f"brev.{t}", f"{t} {t}", lambda a: int(f"{a:0{n}b}"[::-1], 2))
        case(f"bfi.{t}", f"{t} {t} {t} count count", lambda a, b, c, e: inserted(a, b, c % 256, e % 256))


def word_cases():
    case("add.sat.s32", "s32 s32 s32", lambda a, b: clamp(a + b, "s32"))
    case("sub.sat.s32", "s32 s32 s32", lambda a, b: clamp(a - b, "s32"))
    case("max.relu.s32", "s32 s32 s32", lambda a, b: max(a, b, 0))
    case("mul24.hi.s32", "s32 s32 s32", lambda a, b: signed(a, 24) * signed(b, 24) >> 16)
    case("mad24.lo.u32", "u32 u32 u32 u32", lambda a, b, c: a % 2**24 * (b % 2**24) + c)
    case("add.s16x2", "b32 b32 b32", lambda a, b: (a + b) % 2**16 | (a >> 16) + (b >> 16) << 16)
    case(
        "dp4a.s32.u32",
        "b32 b32 b32 b32",
        lambda a, b, c: c + sum(signed(a >> i, 8) * (b >> i & 255) for i in (0, 8, 16, 24)),
    )
    case(
        "dp2a.hi.u32.s32",
        "b32 b32 b32 b32",
        lambda a, b, c: c + a % 2**16 * signed(b >> 16, 8) + (a >> 16) * signed(b >> 24, 8),
    )
    case("lop3.b32 0xe8", "b32 b32 b32 b32", lambda a, b, c: a & b | a & c | b & c)
    case("lop3.b32 0x6a", "b32 b32 b32 b32", lambda a, b, c: a & b ^ c)
    case("prmt.b32", "b32 b32 b32 b32", lambda a, b, c: permuted(a, b, [c >> i & 15 for i in (0, 4, 8, 12)]))
    case("prmt.b32.f4e", "b32 b32 b32 b32", lambda a, b, c: permuted(a, b, [c % 4 + i for i in range(4)]))
    case("prmt.b32.b4e", "b32 b32 b32 b32", lambda a, b, c: permuted(a, b, [(c % 4 - i) % 8 for i in range(4)]))
    case("prmt.b32.ecl", "b32 b32 b32 b32", lambda a, b, c: permuted(a, b, [max(c % 4, i) for i in range(4)]))
    case("prmt.b32.ecr", "b32 b32 b32 b32", lambda a, b, c: permuted(a, b, [min(c % 4, i) for i in range(4)]))
    case("shf.l.wrap.b32", "b32 b32 b32 count", lambda a, b, c: b << c % 32 | a >> 32 - c % 32)
    case("shf.r.clamp.b32", "b32 b32 b32 count", lambda a, b, c: b << 32 - min(c, 32) | a >> min(c, 32))
    case("szext.clamp.s32", "s32 s32 count", lambda a, b: field(a, 0, min(b, 32), "s32"))
    case("szext.wrap.u32", "u32 u32 count", lambda a, b: a % 2 ** (b % 32))
    case("bmsk.clamp.b32", "b32 count count", lambda a, b: from_bits(a <= i < a + b for i in range(32)))
    case("bmsk.wrap.b32", "b32 count count", lambda a, b: 2 ** (b % 32) - 1 << a % 32)
    case("slct.u64.s32", "u64 u64 u64 s32", lambda a, b, c: a if c >= 0 else b)
    case("slct.u32.f32", "u32 u32 u32 f32", lambda a, b, c: a if decode(c, "f32") >= 0 else b)
    case("setp.hs.u32", "pred u32 u32", operator.ge)
    case("set.ne.u32.s64", "u32 s64 s64", lambda a, b: -(a != b))
    case("set.gt.and.f32.s32", "f32 s32 s32 pred", lambda a, b, c: encode(int(a > b and c), "f32"))


def flushed(code, f):
    return code if code >> FORMATS[f][1] & 2 ** FORMATS[f][0] - 1 else code & 1 << width(f) - 1


def on_values(function, f, rounding="rn", ftz=False):
    """A reference on bits from one on values. Zeros, infinities and NaNs are left to the host's floats."""

    def reference(*codes):
        values = [decode(flushed(code, f) if ftz else code, f) for code in codes]
        with np.errstate(all="ignore"):
            try:
                result = function(*map(Fraction, values))
            except (ValueError, OverflowError, ZeroDivisionError):  # then only the signs of the finite ones matter
                result = float(function(*(np.float64(v if isinstance(v, float) else v / abs(v)) for v in values)))
            if result == 0:
                rough = [np.float64(v) for v in values]
                # Rounding down, a sum of zero is negative unless every term is positive.
                flip = rounding == "rm" and function in (operator.add, operator.sub, fused)
                rough = [-v if flip and (function is not fused or i != 1) else v for i, v in enumerate(rough)]
                result = math.copysign(0, function(*rough)) * (-1 if flip else 1)
        code = encode(result, f, rounding)
        return flushed(code, f) if ftz else code

    return reference


def fused(a, b, c):
    return a * b + c


def in_pairs(reference, size):
    return lambda *words: reference(*(w % 2**size for w in words)) | reference(*(w >> size for w in words)) << size


def extreme(choose, f, propagates=False):
    def reference(*codes):
        numbers = [code for code in codes if not math.isnan(decode(code, f))]
        if len(numbers) < (len(codes) if propagates else 1):
            return encode(math.nan, f)
        return choose(numbers, key=lambda code: (decode(code, f), -(code >> width(f) - 1)))

    return reference


def float_cases(f):
    n, sign = width(f), 1 << width(f) - 1
    operations = {"add": operator.add, "sub": operator.sub, "mul": operator.mul, "fma": fused}
    operations |= {"div": operator.truediv, "rcp": lambda a: 1 / a} if n > 16 else {}
    roundings = ("rn", "rz", "rm", "rp") if n > 16 else ("rn",)
    for (name, function), rounding in itertools.product(operations.items(), roundings):
        count = {"fma": 4, "rcp": 2}.get(name, 3)
        case(f"{name}.{rounding}.{f}", f"{f} " * count, on_values(function, f, rounding))
        if n < 64 and rounding == "rn" and name in ("add", "mul", "fma"):
            case(f"{name}.rn.{f}x2", f"{f}x2 " * count, in_pairs(on_values(function, f), n))
            if f != "bf16":
                case(f"{name}.rn.ftz.{f}", f"{f} " * count, on_values(function, f, ftz=True))
    case(f"neg.{f}", f"{f} {f}", lambda a: a ^ sign)
    case(f"abs.{f}", f"{f} {f}", lambda a: a & ~sign)
    case(f"min.{f}", f"{f} {f} {f}", extreme(min, f))
    case(f"max.{f}", f"{f} {f} {f}", extreme(max, f))
    if n < 64:
        case(f"max.NaN.{f}", f"{f} {f} {f}", extreme(max, f, propagates=True))
    if n > 16:
        case(f"copysign.{f}", f"{f} {f} {f}", lambda a, b: a & sign | b & ~sign)
        case(f"testp.finite.{f}", f"pred {f}", lambda a: math.isfinite(decode(a, f)))
        case(f"testp.notanumber.{f}", f"pred {f}", lambda a: math.isnan(decode(a, f)))
        case(f"testp.subnormal.{f}", f"pred {f}", lambda a: flushed(a, f) != a)
    for name in ("eq", "ne", "lt", "le", "gt", "ge") if f == "f32" else ("ne", "lt"):
        for suffix in ("", "u"):
            case(f"setp.{name}{suffix}.{f}", f"pred {f} {f}", comparison(getattr(operator, name), f, bool(suffix)))
    case(f"setp.nan.{f}", f"pred {f} {f}", comparison(lambda a, b: False, f, True))


def comparison(test, f, if_unordered):
    def reference(*codes):
        values = [decode(code, f) for code in codes]
        return if_unordered if any(map(math.isnan, values)) else test(*values)

    return reference


def limited(reference, f, greatest):
    def result(*codes):
        value = decode(code := reference(*codes), f)
        if math.isnan(value):
            return 0 if greatest == 1 else code
        return 0 if value <= 0 else encode(min(value, greatest), f)

    return result


def to_integer(whole, f, t):
    def reference(code):
        value = decode(code, f)
        if math.isnan(value):
            return 1 << bits(t) - 1 if 64 in (bits(t), bits(f)) else 0
        return clamp(value if math.isinf(value) else whole(value), t)

    return reference


def conversion_cases():
    def convert(f, to, rounding="rn", finite=False):
        return lambda a: encode(decode(a, f), to, rounding, finite)

    def to_whole(whole, f):
        return lambda a: encode(math.copysign(whole(v), v), f) if math.isfinite(v := decode(a, f)) else a

    def packed(reference, size):
        return lambda a, b: reference(a) << size | reference(b)

    for to, of in itertools.permutations(("u8", "s8", "s16", "u32", "s64"), 2):
        case(f"cvt.{to}.{of}", f"{to} {of}", int)
    for to, of in [("u8", "s32"), ("s8", "u16"), ("s32", "u64"), ("u64", "s64"), ("s16", "s64")]:
        case(f"cvt.sat.{to}.{of}", f"{to} {of}", functools.partial(clamp, name=to))
    for rounding, whole in {"rn": round, "rz": math.trunc, "rm": math.floor, "rp": math.ceil}.items():
        for f, t in [
            ("f32", "s32"),
            ("f32", "u64"),
            ("f64", "s64"),
            ("f64", "u32"),
            ("f16", "s16"),
            ("bf16", "s64"),
            ("f32", "u8"),
        ]:
            case(f"cvt.{rounding}i.{t}.{f}", f"{t} {f}", to_integer(whole, f, t))
            case(f"cvt.{rounding}.{f}.{t}", f"{f} {t}", functools.partial(encode, name=f, rounding=rounding))
        for f in ("f16", "f32", "f64"):
            case(f"cvt.{rounding}i.{f}.{f}", f"{f} {f}", to_whole(whole, f))
        for to, of in [("f32", "f64"), ("f16", "f64"), ("bf16", "f64"), ("f16", "f32"), ("bf16", "f32")]:
            case(f"cvt.{rounding}.{to}.{of}", f"{to} {of}", convert(of, to, rounding))
    for to, of in [("f64", "f32"), ("f64", "f16"), ("f32", "f16"), ("f32", "bf16"), ("f16", "bf16"), ("bf16", "f16")]:
        case(f"cvt{'.rn' * (bits(to) == 16)}.{to}.{of}", f"{to} {of}", convert(of, to))
    for f in ("f16", "bf16"):
        case(f"cvt.rn.{f}x2.f32", f"{f}x2 f32 f32", packed(convert("f32", f), 16))
        case(f"cvt.rn.satfinite.{f}.f32", f"{f} f32", convert("f32", f, finite=True))
        case(f"cvt.rn.relu.{f}.f32", f"{f} f32", limited(convert("f32", f), f, math.inf))
    for f in ("e4m3", "e5m2"):
        case(f"cvt.rn.satfinite.{f}x2.f32", "b16 f32 f32", packed(convert("f32", f, finite=True), 8))
        case(f"cvt.rn.f16x2.{f}x2", "f16x2 b16", lambda a, f=f: packed(convert(f, "f16"), 16)(a >> 8, a & 255))
    case("cvt.rna.tf32.f32", "b32 f32", lambda a: convert("f32", "tf32", "rna")(a) << 13)
    case("cvt.sat.f32.f32", "f32 f32", limited(int, "f32", 1))
    case("cvt.ftz.f32.f32", "f32 f32", lambda a: flushed(a, "f32"))


for each in ("u16", "s16", "u32", "s32", "u64", "s64"):
    integer_cases(each)
for each in ("pred", "b16", "b32", "b64"):
    bit_cases(each)
for each in ("f16", "bf16", "f32", "f64"):
    float_cases(each)
word_cases()
conversion_cases()
case("add.sat.f32", "f32 f32 f32", limited(on_values(operator.add, "f32"), "f32", 1))
case("fma.rn.relu.bf16", "bf16 bf16 bf16 bf16", limited(on_values(fused, "bf16"), "bf16", math.inf))
case("min.f32 three", "f32 f32 f32 f32", extreme(min, "f32"))
case("max.bf16x2", "bf16x2 bf16x2 bf16x2", in_pairs(extreme(max, "bf16"), 16))
case(
    "set.ltu.u32.f16x2",
    "u32 f16x2 f16x2",
    in_pairs(lambda a, b: comparison(operator.lt, "f16", True)(a, b) * 0xFFFF, 16),
)
