"""Moves, logic, shifts and bit fields."""

from __future__ import annotations

from tilefoundry_cuda.emulator.errors import Malformed
from tilefoundry_cuda.emulator.forms.form import INPUT_NAMES, LOGIC, OUTPUT_NAMES, Form, Rule, Shape, expression
from tilefoundry_cuda.emulator.modifiers import Modifiers
from tilefoundry_cuda.emulator.scalars import BITS

_UNTYPED = ("b16", "b32", "b64")
_WORDS = ("u32", "u64", "s32", "s64")

# For each value of the selector's low two bits, the selector that does the same in the plain mode.
_PERMUTATIONS = {
    "f4e": (0x3210, 0x4321, 0x5432, 0x6543),
    "b4e": (0x5670, 0x6701, 0x7012, 0x0123),
    "rc8": (0x0000, 0x1111, 0x2222, 0x3333),
    "ecl": (0x3210, 0x3211, 0x3222, 0x3333),
    "ecr": (0x0000, 0x1110, 0x2210, 0x3210),
    "rc16": (0x1010, 0x3232, 0x1010, 0x3232),
}


def _move(modifiers: Modifiers, shape: Shape) -> Form:
    of_type, parts = modifiers.need(*BITS), max(shape)
    if vector := modifiers.take("v2", "v4"):
        count = int(vector[1])
        body = " ".join(f"{OUTPUT_NAMES[index]} = {INPUT_NAMES[index]};" for index in range(count))
        return Form((of_type,) * count, (of_type,) * count, body)
    if parts == 1:
        return expression(of_type, (of_type,), "a")
    bits = BITS[of_type] // parts
    if parts not in (2, 4) or bits < 8:
        raise Malformed(f".{of_type} cannot be split in {parts}")
    pieces = (f"b{bits}",) * parts
    if shape.outputs == 1:
        shifted = (f"(u{BITS[of_type]}){INPUT_NAMES[index]} << {index * bits}" for index in range(parts))
        return expression(of_type, pieces, " | ".join(shifted))
    return Form(pieces, (of_type,), " ".join(f"{OUTPUT_NAMES[index]} = a >> {index * bits};" for index in range(parts)))


def _logic(modifiers: Modifiers, shape: Shape) -> Form:
    of_type = modifiers.need("pred", *_UNTYPED)
    if modifiers.name in ("not", "cnot"):
        return expression(of_type, (of_type,), "!a" if of_type == "pred" or modifiers.name == "cnot" else "~a")
    return expression(of_type, (of_type,) * 2, f"a {LOGIC[modifiers.name]} b")


def _look_up(modifiers: Modifiers, shape: Shape) -> Form:
    return expression(modifiers.need("b32"), ("b32",) * 4, "look_up(a, b, c, e)")


def _shift(modifiers: Modifiers, shape: Shape) -> Form:
    of_type = modifiers.need(*_UNTYPED, *(("u16", "s16", *_WORDS) if modifiers.name == "shr" else ()))
    last = BITS[of_type] - 1
    if of_type[0] == "s":
        return expression(of_type, (of_type, "u32"), f"a >> MIN(b, {last})")
    return expression(of_type, (of_type, "u32"), f"b > {last} ? 0 : a {'<<' if modifiers.name == 'shl' else '>>'} b")


def _funnel_shift(modifiers: Modifiers, shape: Shape) -> Form:
    count = "MIN(c, 32)" if modifiers.need("clamp", "wrap") == "clamp" else "(c & 31)"
    shift = f"<< {count} >> 32" if modifiers.need("l", "r") == "l" else f">> {count}"
    return expression(modifiers.need("b32"), ("b32",) * 3, f"((u64)b << 32 | a) {shift}")


def _census(modifiers: Modifiers, shape: Shape) -> Form:
    of_type = modifiers.need("b32", "b64")
    unused = 64 - BITS[of_type]
    if modifiers.name == "brev":
        return expression(of_type, (of_type,), f"reverse_bits(a) >> {unused}")
    value = "__builtin_popcountll(a)" if modifiers.name == "popc" else f"(a ? __builtin_clzll(a) : 64) - {unused}"
    return expression("u32", (of_type,), value)


def _find_bit(modifiers: Modifiers, shape: Shape) -> Form:
    of_type = modifiers.need(*_WORDS)
    found = f"__builtin_clzll(x) - {64 - BITS[of_type]}" if modifiers.has("shiftamt") else "63 - __builtin_clzll(x)"
    return Form(("u32",), (of_type,), f"u64 x = a < 0 ? ~a : a; d = x ? {found} : -1;")


def _extract(modifiers: Modifiers, shape: Shape) -> Form:
    of_type = modifiers.need(*_WORDS)
    value = f"extract_field(a, b & 255, c & 255, {BITS[of_type]}, {int(of_type[0] == 's')})"
    return expression(of_type, (of_type, "u32", "u32"), value)


def _insert(modifiers: Modifiers, shape: Shape) -> Form:
    of_type = modifiers.need("b32", "b64")
    return expression(of_type, (of_type, of_type, "u32", "u32"), "insert_field(a, b, c & 255, e & 255)")


def _extend(modifiers: Modifiers, shape: Shape) -> Form:
    of_type = modifiers.need("u32", "s32")
    length = "MIN(b, 32)" if modifiers.need("clamp", "wrap") == "clamp" else "b & 31"
    return expression(of_type, (of_type, "u32"), f"extract_field(a, 0, {length}, 32, {int(of_type[0] == 's')})")


def _mask(modifiers: Modifiers, shape: Shape) -> Form:
    fields = "a, MIN(b, 32)" if modifiers.need("clamp", "wrap") == "clamp" else "a & 31, b & 31"
    return expression(modifiers.need("b32"), ("u32", "u32"), f"insert_field(~0ull, 0, {fields})")


def _permute(modifiers: Modifiers, shape: Shape) -> Form:
    selector = "c"
    if mode := modifiers.take(*_PERMUTATIONS):
        table = sum(value << 16 * index for index, value in enumerate(_PERMUTATIONS[mode]))
        selector = f"{table}ull >> (c & 3) * 16"
    return expression(modifiers.need("b32"), ("b32",) * 3, f"permute(a, b, {selector})")


RULES: dict[str, Rule] = {
    **dict.fromkeys((*LOGIC, "not", "cnot"), _logic),
    **dict.fromkeys(("shl", "shr"), _shift),
    **dict.fromkeys(("popc", "clz", "brev"), _census),
    "mov": _move,
    "lop3": _look_up,
    "shf": _funnel_shift,
    "bfind": _find_bit,
    "bfe": _extract,
    "bfi": _insert,
    "szext": _extend,
    "bmsk": _mask,
    "prmt": _permute,
}
