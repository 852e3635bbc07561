"""Floating-point arithmetic. An approximate instruction gives the host's nearly exact result."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import attrs

from tilefoundry_cuda.emulator.errors import Malformed
from tilefoundry_cuda.emulator.forms.form import INPUT_NAMES, Form, Rule, Shape
from tilefoundry_cuda.emulator.modifiers import Modifiers
from tilefoundry_cuda.emulator.scalars import BITS


class Fields(NamedTuple):
    """The bits of a format, besides its sign."""

    exponent: int
    fraction: int


TYPES = ("f16", "bf16", "f32", "f64", "f16x2", "bf16x2", "f32x2")
ROUNDINGS = ("rn", "rz", "rm", "rp")
FIELDS = {
    "f16": Fields(5, 10),
    "bf16": Fields(8, 7),
    "tf32": Fields(8, 10),
    "f32": Fields(8, 23),
    "f64": Fields(11, 52),
    "e4m3": Fields(4, 3),
    "e5m2": Fields(5, 2),
}

_FUNCTIONS = {"ex2": "exp2", "lg2": "log2", "sin": "sin", "cos": "cos", "tanh": "tanh", "sqrt": "sqrt"}


def infinity(element: str) -> int:
    fields = FIELDS[element]
    return ((1 << fields.exponent) - 1) << fields.fraction


def rounding_arguments(element: str, rounding: str, limit: int | None = None) -> str:
    """The last arguments of `round_double` and `round_scaled`. An overflow gives `limit`, by default infinity."""
    fields = FIELDS[element]
    return f"{fields.exponent}, {fields.fraction}, ROUND_{rounding.upper()}, {limit or infinity(element)}ull"


def rounded(value: str, element: str, rounding: str = "rn", limit: int | None = None) -> str:
    """The bits of a C double, rounded once to a format."""
    return f"round_double({value}, {rounding_arguments(element, rounding, limit)})"


@attrs.frozen
class Format:
    """A floating-point type, and whether the instruction flushes its subnormals."""

    type: str
    flushes: bool = False

    @classmethod
    def take(cls, modifiers: Modifiers) -> Format:
        return cls(modifiers.need(*TYPES), modifiers.has("ftz"))

    @property
    def element(self) -> str:
        return self.type.removesuffix("x2")

    @property
    def is_half(self) -> bool:
        return BITS[self.element] == 16

    @property
    def sign(self) -> str:
        return f"{1 << BITS[self.element] - 1}u"

    def flushed(self, bits: str) -> str:
        return f"flush_{self.element}({bits})" if self.flushes else bits

    def value(self, bits: str) -> str:
        return f"from_{self.element}({self.flushed(bits)})"

    def bits(self, value: str) -> str:
        return self.flushed(f"to_{self.element}({value})")

    def call(self, function: str, *values: str) -> str:
        suffix = "" if self.element == "f64" else "f"
        return f"__builtin_{function}{suffix}({', '.join(values)})"

    def halves(self, count: int) -> list[list[str]]:
        """For each element of the type, its bits in the first `count` inputs."""
        if self.type == self.element:
            return [list(INPUT_NAMES[:count])]
        bits = BITS[self.element]
        return [[f"(u{bits})({name} >> {shift})" for name in INPUT_NAMES[:count]] for shift in (0, bits)]

    def form(self, count: int, compute: Callable[..., str], rounding: str = "rn") -> Form:
        """`compute` takes the bits of one element of each input, and gives the bits of the result."""
        value, *upper = (compute(*inputs) for inputs in self.halves(count))
        if upper:
            value = f"({value}) | (u{BITS[self.type]})({upper[0]}) << {BITS[self.element]}"
        return Form((self.type,), (self.type,) * count, f"d = {value};", rounding)


def limiter(modifiers: Modifiers) -> str:
    """The C function that clamps a result, or nothing."""
    return {"sat": "saturate", "relu": "rectify", None: ""}[modifiers.take("sat", "relu")]


def _arithmetic(modifiers: Modifiers, shape: Shape) -> Form:
    f, limit = Format.take(modifiers), limiter(modifiers)
    rounding = (modifiers.take("rn") if f.is_half else modifiers.take(*ROUNDINGS)) or "rn"
    operator = {"add": "+", "sub": "-", "mul": "*"}.get(modifiers.name)
    narrow = modifiers.take("f16", "bf16") if f.type == "f32" else None  # of all inputs but the last

    def compute(*inputs: str) -> str:
        values = [*map((Format(narrow) if narrow else f).value, inputs[:-1]), f.value(inputs[-1])]
        if operator:  # f32 has over twice the bits of a 16-bit format, so rounding twice does no harm
            return f.bits(f"{limit}({values[0]} {operator} {values[1]})")
        if f.is_half:
            return f.flushed(rounded(f"{limit}(narrow_fma({', '.join(values)}))", f.element))
        return f.bits(f"{limit}({f.call('fma', *values)})")

    form = f.form(2 if operator else 3, compute, rounding)
    return attrs.evolve(form, inputs=(*[narrow] * (len(form.inputs) - 1), f.type)) if narrow else form


def _divide(modifiers: Modifiers, shape: Shape) -> Form:
    f, mode = Format.take(modifiers), modifiers.need(*ROUNDINGS, "approx", "full")

    def compute(a: str, b: str) -> str:
        quotient = f"{f.value(a)} / {f.value(b)}"
        if mode == "approx":  # it multiplies by a reciprocal, which is flushed if it is subnormal
            zero = f"{f.value(a)} * __builtin_copysignf(0, {f.value(b)})"
            quotient = f"__builtin_fabsf({f.value(b)}) > 0x1p126f ? {zero} : {quotient}"
        return f.bits(quotient)

    return f.form(2, compute, mode if mode in ROUNDINGS else "rn")


def _function(modifiers: Modifiers, shape: Shape) -> Form:
    f, name = Format.take(modifiers), modifiers.name
    mode = modifiers.need("approx", *(ROUNDINGS if name in ("rcp", "sqrt") else ()))
    # rcp.approx.ftz.f64 and rsqrt.approx.ftz.f64 work on the upper word alone.
    keep = " & 0xffffffff00000000" if f == Format("f64", flushes=True) and mode == "approx" else ""

    def compute(a: str) -> str:
        x = f.value(a + keep)
        if name in _FUNCTIONS:
            return f.bits(f.call(_FUNCTIONS[name], x))
        return f.bits(f"1 / {x}" if name == "rcp" else f"1 / __builtin_sqrt({x})") + keep

    return f.form(1, compute, mode if mode in ROUNDINGS else "rn")


def _sign(modifiers: Modifiers, shape: Shape) -> Form:
    f = Format.take(modifiers)
    if modifiers.name == "copysign":
        return f.form(2, lambda a, b: f"({a} & {f.sign}) | ({b} & ~{f.sign})")
    change = f"^ {f.sign}" if modifiers.name == "neg" else f"& ~{f.sign}"
    return f.form(1, lambda a: f"{f.flushed(a)} {change}")


def _extreme(modifiers: Modifiers, shape: Shape) -> Form:
    f, propagates = Format.take(modifiers), modifiers.has("NaN")
    xor_sign, magnitudes = modifiers.has("xorsign"), modifiers.has("abs")
    function = f"{modifiers.name}_{'double' if f.element == 'f64' else 'float'}"
    if shape.inputs not in (2, 3):
        raise Malformed(f"{modifiers.name} takes two or three inputs")

    def compute(*inputs: str) -> str:
        values = [f.value(f"{bits} & ~{f.sign}" if magnitudes else bits) for bits in inputs]
        result = values[0]
        for value in values[1:]:
            result = f"{function}({result}, {value})"
        if xor_sign:
            result = f"({inputs[0]} ^ {inputs[1]}) & {f.sign} ? -{result} : {result}"
        if propagates:
            has_nan = " | ".join(f"({value} != {value})" for value in values)
            result = f'{has_nan} ? __builtin_nanf("") : {result}'
        return f.bits(result)

    return f.form(shape.inputs, compute)


RULES: dict[str, Rule] = {
    **dict.fromkeys(("add", "sub", "mul", "fma", "mad"), _arithmetic),
    **dict.fromkeys((*_FUNCTIONS, "rcp", "rsqrt"), _function),
    **dict.fromkeys(("abs", "neg", "copysign"), _sign),
    **dict.fromkeys(("min", "max"), _extreme),
    "div": _divide,
}
