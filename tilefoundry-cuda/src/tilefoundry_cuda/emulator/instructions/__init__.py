"""From one instruction to its steps."""

from __future__ import annotations

from collections.abc import Callable

import attrs

from tilefoundry_cuda.emulator.builder import Builder
from tilefoundry_cuda.emulator.errors import Malformed
from tilefoundry_cuda.emulator.forms import CARRY, Shape, find_form
from tilefoundry_cuda.emulator.instructions import copies, matrix, memory, synchronisation
from tilefoundry_cuda.emulator.modifiers import Modifiers
from tilefoundry_cuda.emulator.scalars import BITS
from tilefoundry_cuda.emulator.syntax import elements

_RULES: dict[str, Callable[[Builder, Modifiers, list[str]], None]] = {
    **memory.RULES,
    **synchronisation.RULES,
    **copies.RULES,
    **matrix.RULES,
}


def translate_instruction(builder: Builder, opcode: str, operands: list[str]) -> None:
    if rule := _RULES.get(opcode.partition(".")[0]):
        modifiers = Modifiers(opcode)
        rule(builder, modifiers, operands)
        modifiers.finish()
    else:
        _lanewise(builder, opcode, operands)


def _lanewise(builder: Builder, opcode: str, operands: list[str]) -> None:
    outputs = elements(operands[0]) if operands else []
    inputs = [element for operand in operands[1:] for element in elements(operand)]
    form = find_form(opcode, Shape(len(outputs), len(inputs)))
    if CARRY in form.outputs:
        outputs.append(CARRY)
    if CARRY in form.inputs:
        inputs.append(CARRY)
    if (len(outputs), len(inputs)) != (len(form.outputs), len(form.inputs)):
        raise Malformed(f"{opcode} has the wrong number of operands")
    widens = opcode.startswith("cvt")
    sources = [builder.source(*operand, widens=widens) for operand in zip(inputs, form.inputs, strict=True)]
    targets = [builder.target(*operand, widens=widens) for operand in zip(outputs, form.outputs, strict=True)]
    if widens:
        registers = zip([targets[0].register, *sources], form.outputs + form.inputs, strict=True)
        if wide := tuple(index for index, (register, of) in enumerate(registers) if register.wide and BITS[of] < 64):
            form = attrs.evolve(form, wide=wide)
    builder.emit(form, *targets, *sources)
