"""cvt."""

from __future__ import annotations

from tilefoundry_cuda.emulator.errors import Untranslatable
from tilefoundry_cuda.emulator.forms.floating import (
    FIELDS,
    ROUNDINGS,
    Format,
    infinity,
    limiter,
    rounded,
    rounding_arguments,
)
from tilefoundry_cuda.emulator.forms.form import Form, Rule, Shape, c_type, clamp, expression, limits
from tilefoundry_cuda.emulator.modifiers import Modifiers
from tilefoundry_cuda.emulator.scalars import BITS, INTEGERS

_TO_WHOLE = {"rni": "rint", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}
_SCALAR_FLOATS = ("f16", "bf16", "f32", "f64")
_LARGEST_E4M3 = 0x7E  # it spends infinity's exponent on numbers
_TF32_SHIFT = FIELDS["f32"].fraction - FIELDS["tf32"].fraction  # a tf32 lies in the upper bits of its word


def _convert(modifiers: Modifiers, shape: Shape) -> Form:
    output, source = modifiers.need(*BITS), modifiers.need(*BITS)
    if output in INTEGERS and source in INTEGERS:
        return expression(output, (source,), clamp("a", output) if modifiers.has("sat") else "a")
    if output in INTEGERS and source in _SCALAR_FLOATS:
        return _to_integer(modifiers, output, source)
    if source in INTEGERS and output in _SCALAR_FLOATS:
        return _from_integer(modifiers, output, source)
    if {output.removesuffix("x2"), source.removesuffix("x2")} <= FIELDS.keys() and source not in ("tf32", "f32x2"):
        return _between_floats(modifiers, output, source)
    raise Untranslatable(f"the emulator does not know how to convert .{source} to .{output}")


def _to_integer(modifiers: Modifiers, output: str, source: str) -> Form:
    f, bits = Format(source, modifiers.has("ftz")), BITS[output]
    modifiers.ignore("sat")  # it always saturates
    whole = f.call(_TO_WHOLE[modifiers.need(*_TO_WHOLE)], f.value("a"))
    least, greatest = limits(output)
    nan = f"{1 << bits - 1}ull" if source == "f64" or bits == 64 else "0"
    value = f"x != x ? {nan} : x <= {least} ? {least} : x >= {greatest} ? {greatest} : ({c_type(output)})x"
    return Form((output,), (source,), f"double x = {whole}; d = {value};")


def _from_integer(modifiers: Modifiers, output: str, source: str) -> Form:
    rounding, f = modifiers.need(*ROUNDINGS), Format(output)
    modifiers.ignore("ftz")  # no integer is subnormal
    if modifiers.has("sat"):
        return expression(output, (source,), f.bits("a > 0"))
    if rounding == "rn" and not f.is_half:
        return expression(output, (source,), f.bits("a"))
    arguments = rounding_arguments(output, rounding)
    return expression(output, (source,), f"round_scaled(a < 0, a < 0 ? -(u64)a : (u64)a, 0, {arguments})")


def _between_floats(modifiers: Modifiers, output: str, source: str) -> Form:
    to, of = output.removesuffix("x2"), source.removesuffix("x2")
    flushes, limit, finite = modifiers.has("ftz"), limiter(modifiers), modifiers.has("satfinite")
    whole = modifiers.take(*_TO_WHOLE)
    roundings = (*ROUNDINGS, "rna") if to == "tf32" else ROUNDINGS
    rounding = modifiers.take(*roundings) or "rn"
    greatest = _LARGEST_E4M3 if to == "e4m3" else infinity(to) - int(finite)
    # The host takes an f64 to 16 bits by way of f32, which would round it twice.
    host_rounds = rounding == "rn" and not finite and to in _SCALAR_FLOATS and (of != "f64" or BITS[to] >= 32)

    def flushed(bits: str, element: str) -> str:
        return Format(element, flushes and element == "f32").flushed(bits)

    def convert(bits: str) -> str:
        value = f"from_{of}({flushed(bits, of)})"
        if whole:
            value = Format(of).call(_TO_WHOLE[whole], value)
        value = f"{limit}({value})"
        result = f"to_{to}({value})" if host_rounds else rounded(value, to, rounding, greatest)
        return f"{result} << {_TF32_SHIFT}" if to == "tf32" else flushed(result, to)

    def pair(high: str, low: str) -> str:
        return f"(u64){convert(high)} << {BITS[output] // 2} | {convert(low)}"

    if to == output:
        return expression(output, (source,), convert("a"))
    if of == source:
        return expression(output, (source, source), pair("a", "b"))
    half = BITS[source] // 2
    return expression(output, (source,), pair(f"a >> {half}", f"(u{half})a"))


RULES: dict[str, Rule] = {"cvt": _convert}
