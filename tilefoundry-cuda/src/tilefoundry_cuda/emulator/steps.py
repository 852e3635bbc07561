"""What PTX is translated to: steps, each of which calls a native handler for some lanes of a warp."""

from __future__ import annotations

import attrs

from tilefoundry_cuda.emulator.forms import Form
from tilefoundry_cuda.emulator.scalars import BITS
from tilefoundry_cuda.emulator.syntax import Statement

# The runtime has an enumeration in the same order for each of these.
SPACES = ("generic", "global", "shared", "local", "param")
PRESET_SOURCES = (
    "literal",
    "variable",
    "tid",
    "ntid",
    "nctaid",
    "lane",
    "warp",
    "lane_mask",
    "dynamic_bytes",
    "total_bytes",
    "ctaid",
)
SHARED_START = 1024  # so that a null or slightly negative shared address is out of bounds
WINDOW_BITS = 48  # of the addresses within a window
_FIRST_WINDOW = 0x7E00  # as in runtime/machine.h


def window(space: str) -> int:
    """The generic address of a space's address 0."""
    return 0 if space == "global" else (_FIRST_WINDOW + SPACES.index(space)) << WINDOW_BITS


@attrs.define(eq=False)
class Register:
    """32 lanes of 64 bits if `wide`, and else of 32. One with a `source` is a constant, filled in by the runtime."""

    wide: bool
    source: str | None = None
    value: int = 0
    is_predicate: bool = False

    @classmethod
    def of_type(cls, name: str) -> Register:
        return cls(BITS[name] == 64, is_predicate=name == "pred")


@attrs.define(eq=False)
class Written:
    register: Register


@attrs.define(eq=False)
class Label:
    targets: tuple[Label, ...] = ()  # of a .branchtargets list


Operand = int | Register | Written | Label | Form


@attrs.define(eq=False)
class Step:
    """`handler` is a form, or the name of a handler in the runtime."""

    handler: Form | str
    operands: list[Operand]
    statement: Statement
    guard: Register | None = None
    negated: bool = False

    def reads(self) -> list[Register]:
        return [operand for operand in self.operands if type(operand) is Register]

    def writes(self) -> list[Register]:
        return [operand.register for operand in self.operands if type(operand) is Written]
