"""Names and operands: what the translation of an instruction has to work with."""

from __future__ import annotations

import re
from typing import NamedTuple

import attrs

from tilefoundry_cuda.emulator.errors import Malformed, Untranslatable
from tilefoundry_cuda.emulator.forms import CARRY, Form, Shape, find_form
from tilefoundry_cuda.emulator.scalars import BITS, Declaration, integer, literal
from tilefoundry_cuda.emulator.spaces import Spaces, Symbol
from tilefoundry_cuda.emulator.steps import Label, Operand, Register, Step, Written
from tilefoundry_cuda.emulator.syntax import Statement, split_operands


class _Preset(NamedTuple):
    source: str  # one of PRESET_SOURCES
    value: int = 0


class _Range(NamedTuple):
    length: int
    type: str


# With no clusters, each block is a cluster of its own.
_VECTORS = {name: name for name in ("tid", "ntid", "ctaid", "nctaid")} | {"clusterid": "ctaid", "nclusterid": "nctaid"}
_BELOW, _OWN, _ABOVE = 1, 2, 4  # the lanes in a mask
_LANE_MASKS = {"lt": _BELOW, "le": _BELOW | _OWN, "eq": _OWN, "ge": _OWN | _ABOVE, "gt": _ABOVE}
_SPECIAL_REGISTERS = {
    **{f"%{name}.{'xyz'[axis]}": _Preset(source, axis) for name, source in _VECTORS.items() for axis in range(3)},
    **{f"%lanemask_{name}": _Preset("lane_mask", lanes) for name, lanes in _LANE_MASKS.items()},
    "%cluster_ctarank": _Preset("literal", 0),
    "%cluster_nctarank": _Preset("literal", 1),
    "%laneid": _Preset("lane"),
    "%warpid": _Preset("warp"),
    "%nwarpid": _Preset("literal", 64),
    "%smid": _Preset("literal", 0),
    "%nsmid": _Preset("literal", 1),
    "%dynamic_smem_size": _Preset("dynamic_bytes"),
    "%total_smem_size": _Preset("total_bytes"),
    "WARP_SZ": _Preset("literal", 32),
}
_CLOCKS = ("%clock", "%clock64", "%globaltimer", "%globaltimer_lo")
_REGISTERS = re.compile(r"\s*\.(\w+)\s*([^.]*)", re.DOTALL)


@attrs.define
class Names:
    """What one scope declares. `%r<8>` is a range, whose registers are made as they are used."""

    outer: Names | None = None
    known: dict[str, Register | Symbol | Label | Declaration] = attrs.Factory(dict)
    ranges: dict[str, _Range] = attrs.Factory(dict)

    def declare_registers(self, text: str) -> None:
        found = _REGISTERS.fullmatch(text)
        if not found or found[1] not in BITS:
            raise Untranslatable("the emulator knows only scalar registers of up to 64 bits")
        for declarator in split_operands(found[2]):
            name, _, count = declarator.partition("<")
            if count:
                self.ranges[name.strip()] = _Range(integer(count.rstrip(">")), found[1])
            else:
                self.known[name] = Register.of_type(found[1])


class Builder:
    """Collects steps. Each one gets the position and the guard of the current statement."""

    def __init__(self, names: Names, statement: Statement) -> None:
        self.names = names
        self.statement = statement
        self.spaces = Spaces()
        self.items: list[Step | Label] = []
        self._guard: Register | None = None
        self._negated = False
        self._constants: dict[tuple[str, int, bool], Register] = {}
        self._carry = Register(wide=False)

    def begin(self, statement: Statement) -> None:
        self.statement, guard = statement, statement.guard
        self._guard = self.source(guard.lstrip("! "), "pred") if guard else None
        self._negated = bool(guard and guard[0] == "!")

    def emit(self, handler: Form | str, *operands: Operand) -> None:
        self.items.append(Step(handler, list(operands), self.statement, self._guard, self._negated))

    def compute(self, opcode: str, output: Written, *inputs: Register) -> Register:
        self.emit(find_form(opcode, Shape(1, len(inputs))), output, *inputs)
        return output.register

    def find(self, name: str) -> Register | Symbol | Label | None:
        names: Names | None = self.names
        while names:
            found = names.known.get(name)
            if isinstance(found, Declaration):  # a variable takes up room only if the kernel uses it
                found = names.known[name] = self.spaces.place(found)
            if found is not None:
                return found
            prefix = name.rstrip("0123456789")
            declared = names.ranges.get(prefix)
            if declared and prefix != name and int(name.removeprefix(prefix)) < declared.length:
                found = names.known[name] = Register.of_type(declared.type)
                return found
            names = names.outer
        return None

    def label(self, name: str) -> Label:
        if not isinstance(found := self.find(name), Label):
            raise Malformed(f"{name} is not a label in scope")
        return found

    def constant(self, value: int, wide: bool = False, source: str = "literal") -> Register:
        key = (source, value, wide)
        if key not in self._constants:
            self._constants[key] = Register(wide, source, value)
        return self._constants[key]

    def source(self, text: str, of_type: str, *, widens: bool = False) -> Register:
        """An input. If `widens`, a register may be wider than the type, as ld, st and cvt allow."""
        if of_type == CARRY:
            return self._carry
        wide = BITS[of_type] == 64
        if text[0] in "-0123456789":
            return self.constant(literal(text, of_type), wide)
        found = self.find(text)
        if type(found) is Register:
            return _checked(found, text, of_type, widens)
        if text[0] == "!":
            return self.compute("not.pred", self.scratch("pred"), self.source(text[1:].strip(), "pred"))
        if preset := _SPECIAL_REGISTERS.get(text):
            return self.constant(preset.value, wide, preset.source)
        if text in _CLOCKS:
            self.emit("read_clock", now := self.scratch(of_type))
            return now.register
        symbol, offset = self.base_and_offset(text)
        if not isinstance(symbol, Symbol):
            raise Malformed(f"{text} is not a value")
        return self.constant(symbol.offset + offset, wide, symbol.source)

    def target(self, text: str, of_type: str, *, widens: bool = False) -> Written:
        if of_type == CARRY:
            return Written(self._carry)
        if text == "_":
            return self.scratch(of_type)
        found = self.find(text)
        if type(found) is not Register:
            raise Malformed(f"{text} is not a register in scope")
        return Written(_checked(found, text, of_type, widens))

    def scratch(self, of_type: str) -> Written:
        return Written(Register.of_type(of_type))

    def base_and_offset(self, text: str) -> tuple[Register | Symbol, int]:
        name, _, offset = text.strip("[] \t\n").partition("+")
        name = name.strip()
        found = self.constant(integer(name), wide=True) if name[:1].isdigit() else self.find(name)
        if found is None and name.startswith("%"):
            raise Untranslatable(f"{name} is neither declared nor a special register that the emulator knows")
        if not isinstance(found, Register | Symbol):
            raise Malformed(f"{name} is not a register or a variable in scope")
        return found, integer(offset) if offset else 0

    def address(self, text: str) -> tuple[Register, int]:
        base, offset = self.base_and_offset(text)
        if isinstance(base, Symbol):
            return self.constant(base.offset, True, base.source), offset
        return base, offset


def _checked(register: Register, name: str, of_type: str, widens: bool) -> Register:
    if register.wide != (BITS[of_type] == 64) and not (widens and register.wide):
        raise Malformed(f"the register {name} does not have the size of .{of_type}")
    return register
