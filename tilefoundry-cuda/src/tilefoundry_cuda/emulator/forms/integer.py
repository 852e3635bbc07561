"""Integer arithmetic."""

from __future__ import annotations

from tilefoundry_cuda.emulator.forms.form import CARRY, INPUT_NAMES, Form, Rule, Shape, clamp, expression
from tilefoundry_cuda.emulator.modifiers import Modifiers
from tilefoundry_cuda.emulator.scalars import BITS

TYPES = ("u16", "u32", "u64", "s16", "s32", "s64")


def _doubled(of_type: str) -> str:
    return f"{of_type[0]}{2 * BITS[of_type]}"


def _sum(modifiers: Modifiers, output: str, inputs: tuple[str, ...], left: str, sign: str, right: str) -> Form:
    """`left sign right`, with the saturation or the carries that the opcode asks for."""
    if output == "s32" and modifiers.has("sat"):
        return expression(output, inputs, clamp(f"(s64)({left}) {sign} {right}", output))
    bits, carry_in = BITS[output], modifiers.name.endswith("c")
    total = f"(u{bits})({left}) {sign} (u{bits}){right}"
    if carry_in:
        total += f" {sign} {INPUT_NAMES[len(inputs)]}"
        inputs += (CARRY,)
    if modifiers.has("cc"):
        return Form((output, CARRY), inputs, f"u128 total = (u128){total}; d = total; q = total >> {bits} & 1;")
    return expression(output, inputs, total)


def _add(modifiers: Modifiers, shape: Shape) -> Form:
    if modifiers.name == "add" and (packed := modifiers.take("u16x2", "s16x2")):
        return _on_halves(packed, "{a} + {b}")
    of_type = modifiers.need(*TYPES)
    return _sum(modifiers, of_type, (of_type,) * 2, "a", "+" if modifiers.name.startswith("add") else "-", "b")


def _multiply(modifiers: Modifiers, shape: Shape) -> Form:
    if modifiers.name.endswith("24"):
        output = of_type = modifiers.need("u32", "s32")
        product = f"(s64)(({of_type})(a << 8) >> 8) * (({of_type})(b << 8) >> 8)"
        if modifiers.need("lo", "hi") == "hi":
            product += " >> 16"
        product = f"({of_type})({product})"
    else:
        part = modifiers.need("lo", "hi", "wide")
        of_type = modifiers.need(*(name for name in TYPES if part != "wide" or BITS[name] < 64))
        output, full = _doubled(of_type) if part == "wide" else of_type, f"({_doubled(of_type)})a * b"
        product = {"lo": "a * b", "hi": f"{full} >> {BITS[of_type]}", "wide": full}[part]
    if modifiers.name.startswith("mul"):
        return expression(output, (of_type,) * 2, product)
    return _sum(modifiers, output, (of_type, of_type, output), product, "+", "c")


def _divide(modifiers: Modifiers, shape: Shape) -> Form:
    of_type = modifiers.need(*TYPES)
    value = "a / b" if modifiers.name == "div" else "a % b"
    if of_type[0] == "s":  # the host traps on the least value over -1
        value = f"b == -1 ? {'-a' if modifiers.name == 'div' else '0'} : {value}"
    return expression(of_type, (of_type,) * 2, f"b == 0 ? -1 : {value}")


def _on_halves(packed: str, template: str) -> Form:
    half = packed.removesuffix("x2")
    low, high = (template.format(a=f"({half})(a >> {at})", b=f"({half})(b >> {at})") for at in (0, 16))
    return expression("b32", ("b32", "b32"), f"(u16)({low}) | (u32)({high}) << 16")


def _extreme(modifiers: Modifiers, shape: Shape) -> Form:
    template = f"{modifiers.name.upper()}({{a}}, {{b}})"
    of_type = modifiers.need(*TYPES, "u16x2", "s16x2")
    if of_type in ("s32", "s16x2") and modifiers.has("relu"):
        template = f"MAX({template}, 0)"
    if of_type.endswith("x2"):
        return _on_halves(of_type, template)
    return expression(of_type, (of_type,) * 2, template.format(a="a", b="b"))


def _sign(modifiers: Modifiers, shape: Shape) -> Form:
    of_type = modifiers.need("s16", "s32", "s64")
    return expression(of_type, (of_type,), "-a" if modifiers.name == "neg" else "a < 0 ? -a : a")


def _sum_of_differences(modifiers: Modifiers, shape: Shape) -> Form:
    of_type = modifiers.need(*TYPES)
    return expression(of_type, (of_type,) * 3, "c + (a < b ? b - a : a - b)")


def _dot(modifiers: Modifiers, shape: Shape) -> Form:
    """dp4a multiplies the bytes of a and b. dp2a multiplies the halves of a by b's lower or upper two bytes."""
    left, right = (modifiers.need("u32", "s32")[0] for _ in range(2))
    count = 4 if modifiers.name == "dp4a" else 2
    first = 2 if count == 2 and modifiers.need("lo", "hi") == "hi" else 0
    bits = 32 // count
    terms = (f"({left}{bits})(a >> {index * bits}) * ({right}8)(b >> {(first + index) * 8})" for index in range(count))
    return expression("b32", ("b32",) * 3, " + ".join(["c", *terms]))


RULES: dict[str, Rule] = {
    **dict.fromkeys(("add", "addc", "sub", "subc"), _add),
    **dict.fromkeys(("mul", "mad", "madc", "mul24", "mad24"), _multiply),
    **dict.fromkeys(("div", "rem"), _divide),
    **dict.fromkeys(("min", "max"), _extreme),
    **dict.fromkeys(("abs", "neg"), _sign),
    **dict.fromkeys(("dp2a", "dp4a"), _dot),
    "sad": _sum_of_differences,
}
