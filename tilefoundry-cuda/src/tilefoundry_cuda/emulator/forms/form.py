"""A form, and the C that it becomes."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import attrs

from tilefoundry_cuda.emulator.modifiers import Modifiers
from tilefoundry_cuda.emulator.scalars import BITS

CARRY = "carry"  # the type of the carry flag, which is a last operand that PTX does not spell
INPUT_NAMES = "abce"
OUTPUT_NAMES = "dqrs"
LOGIC = {"and": "&", "or": "|", "xor": "^"}
_HOST_ROUNDING = {"rz": "FE_TOWARDZERO", "rm": "FE_DOWNWARD", "rp": "FE_UPWARD"}


class Shape(NamedTuple):
    """How many scalars an instruction writes and reads."""

    outputs: int
    inputs: int


@attrs.frozen(cache_hash=True)
class Form:
    """One spelling of an instruction, as C for one lane.

    `body` sets d, q, r and s from a, b, c and e. They are C integers of the operands' PTX types, so a float is its
    bits. It runs on inactive lanes too, and must not trap on any input. `wide` lists the operands, outputs first,
    that are in 64-bit registers though their type is narrower.
    """

    outputs: tuple[str, ...]
    inputs: tuple[str, ...]
    body: str
    rounding: str = "rn"
    wide: tuple[int, ...] = ()

    @property
    def is_directed(self) -> bool:
        return self.rounding != "rn"

    def definition(self, name: str) -> str:
        """A handler that runs the body on all lanes, and keeps the results of those in its mask."""
        before, inside, stores, after = [], [], [], []
        for index, of_type in enumerate(self.outputs + self.inputs):
            lane = "u64" if BITS.get(of_type) == 64 or index in self.wide else "u32"
            if index < len(self.outputs):
                variable = OUTPUT_NAMES[index]
                before.append(f"{lane} all_{variable}[32];")
                inside.append(f"{c_type(of_type)} {variable};")
                stores.append(f"all_{variable}[lane] = {variable};")
                after.append(f"commit_{lane}(OPERAND({lane}, {index}), all_{variable}, mask);")
            else:
                variable = INPUT_NAMES[index - len(self.outputs)]
                before.append(f"const {lane} *all_{variable} = OPERAND({lane}, {index});")
                inside.append(f"{c_type(of_type)} {variable} = all_{variable}[lane];")
        if self.is_directed:
            before.append(f"fesetround({_HOST_ROUNDING[self.rounding]});")
            after.append("fesetround(FE_TONEAREST);")
        loop = ["for (int lane = 0; lane < 32; lane++) {", *inside, self.body, *stores, "}"]
        return "\n".join([f"static void {name}(warp *w, const s64 *o, u32 mask) {{", *before, *loop, *after, "}"])


Rule = Callable[[Modifiers, Shape], Form]


def c_type(of_type: str) -> str:
    if of_type in ("pred", CARRY):
        return "u32"
    return f"{'s' if of_type[0] == 's' else 'u'}{BITS[of_type]}"


def expression(output: str, inputs: tuple[str, ...], value: str) -> Form:
    return Form((output,), inputs, f"d = {value};")


def limits(of_type: str) -> tuple[str, str]:
    """The least and greatest values of an integer type, in C."""
    bits = BITS[of_type]
    if of_type[0] == "s":
        return f"(-{2 ** (bits - 1) - 1}ll - 1)", f"{2 ** (bits - 1) - 1}ll"
    return "0", f"{2**bits - 1}ull"


def clamp(value: str, of_type: str) -> str:
    least, greatest = limits(of_type)
    return f"MIN(MAX((s128)({value}), (s128){least}), (s128){greatest})"
