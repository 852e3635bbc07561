"""Where variables lie in each state space."""

from __future__ import annotations

import attrs

from tilefoundry_cuda.emulator.errors import Untranslatable
from tilefoundry_cuda.emulator.scalars import Declaration, align_up
from tilefoundry_cuda.emulator.steps import SHARED_START

DYNAMIC_SHARED = "dynamic_shared"  # a source of constants that becomes literal once the static variables are placed
_GAP = 256  # between module variables, so that running off one does not land in the next


@attrs.frozen
class Symbol:
    """A variable, at `offset` from what the constant's `source` stands for."""

    space: str
    offset: int
    size: int = 0
    source: str = "literal"


@attrs.frozen
class Variable:
    """A .global or .const variable of the module."""

    name: str
    offset: int
    data: bytes
    writable: bool


@attrs.define
class Spaces:
    ends: dict[str, int] = attrs.Factory(lambda: {"shared": SHARED_START, "local": 0, "param": 0, "global": 0})
    variables: list[Variable] = attrs.Factory(list)
    dynamic_alignment: int = 1

    @property
    def dynamic_start(self) -> int:
        return align_up(self.ends["shared"], self.dynamic_alignment)

    def place(self, declaration: Declaration) -> Symbol:
        if declaration.space in ("global", "const"):
            data = declaration.initial_bytes()
            offset = self._reserve("global", len(data) + _GAP, declaration.alignment)
            self.variables.append(Variable(declaration.name, offset, data, declaration.space == "global"))
            return Symbol("global", offset, len(data), "variable")
        if declaration.size is not None:
            offset = self._reserve(declaration.space, declaration.size, declaration.alignment)
            return Symbol(declaration.space, offset, declaration.size)
        if declaration.space != "shared":
            raise Untranslatable(f"{declaration.name} has no size")
        self.dynamic_alignment = max(self.dynamic_alignment, declaration.alignment)
        return Symbol("shared", 0, source=DYNAMIC_SHARED)

    def _reserve(self, space: str, size: int, alignment: int) -> int:
        offset = align_up(self.ends[space], alignment)
        self.ends[space] = offset + size
        return offset
