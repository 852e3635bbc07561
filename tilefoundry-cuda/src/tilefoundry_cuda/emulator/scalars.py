"""PTX's types, literals and declarations."""

from __future__ import annotations

import math
import re
import struct

import attrs

from tilefoundry_cuda.emulator.errors import Malformed, Untranslatable

INTEGERS = tuple(f"{kind}{bits}" for kind in "bus" for bits in (8, 16, 32, 64))
BITS = {name: int(name[1:]) for name in INTEGERS} | {
    "pred": 1,
    "f16": 16,
    "bf16": 16,
    "f32": 32,
    "f64": 64,
    "tf32": 32,
    "f16x2": 32,
    "bf16x2": 32,
    "f32x2": 64,
    "e4m3x2": 16,
    "e5m2x2": 16,
}

_DECLARATION = re.compile(
    r"\.(?P<space>\w+)(?P<qualifiers>(?:\s*\.(?:align\s+)?[\w:]+)*)\s+(?P<name>[\w$%]+)\s*"
    r"(?P<extents>(?:\[\s*\d*\s*\])*)\s*(?:=(?P<values>.*))?",
    re.DOTALL,
)


def integer(text: str) -> int:
    digits = text.replace(" ", "").removesuffix("U")
    try:
        return int(digits, 8 if re.fullmatch(r"-?0\d+", digits) else 0)
    except ValueError:
        raise Malformed(f"expected a constant integer, but found {text!r}") from None


def literal(text: str, of_type: str) -> int:
    """The bits that a literal has as an operand of some type."""
    prefix = text[:2].lower()
    if prefix in ("0f", "0d"):
        if BITS[of_type] == (32 if prefix == "0f" else 64):
            return int(text[2:], 16)
        value = struct.unpack(">f" if prefix == "0f" else ">d", bytes.fromhex(text[2:]))[0]
    elif of_type in ("f32", "f64") or "." in text:
        value = float(text)
    else:
        return int(integer(text) != 0) if of_type == "pred" else integer(text) % 2 ** BITS[of_type]
    if BITS[of_type] < 32:
        raise Untranslatable(f"a floating-point literal of type .{of_type} is not modelled")
    return int.from_bytes(struct.pack("<f" if BITS[of_type] == 32 else "<d", value), "little")


@attrs.frozen
class Declaration:
    """A variable or a parameter. The size of dynamic shared memory is None."""

    space: str
    name: str
    type: str
    size: int | None
    alignment: int
    values: str | None

    def initial_bytes(self) -> bytes:
        width = BITS[self.type] // 8
        values = re.findall(r"[^{},\s]+", self.values or "")
        if any(value[0] not in "-0123456789" for value in values):
            raise Untranslatable(f"{self.name} is initialised with an address, which is not modelled")
        data = b"".join(literal(value, self.type).to_bytes(width, "little") for value in values)
        return data.ljust(self.size or 0, b"\0")


def parse_declaration(text: str) -> Declaration:
    found = _DECLARATION.fullmatch(text.strip())
    words = found["qualifiers"].replace(".", " ").split() if found else []
    types = [word for word in words if BITS.get(word, 0) >= 8]
    if not found or len(types) != 1:
        raise Untranslatable(f"cannot understand the declaration {text.strip()[:80]!r}")
    width = BITS[types[0]] // 8 * math.prod(int(word[1]) for word in words if word in ("v2", "v4"))
    own = words[: words.index("ptr")] if "ptr" in words else words  # what follows .ptr describes its target
    alignment = integer(own[own.index("align") + 1]) if "align" in own else width
    extents = re.findall(r"\[\s*(\d*)\s*\]", found["extents"])
    size = None if "" in extents else width * math.prod(map(int, extents))
    return Declaration(found["space"], found["name"], types[0], size, max(alignment, 1), found["values"])


def align_up(offset: int, alignment: int) -> int:
    return -(-offset // alignment) * alignment
