"""Instructions that compute on each lane alone, as C."""

from __future__ import annotations

from functools import lru_cache

from tilefoundry_cuda.emulator.errors import Untranslatable
from tilefoundry_cuda.emulator.forms import bits, comparison, conversion, floating, integer
from tilefoundry_cuda.emulator.forms.form import CARRY, Form, Rule, Shape, expression
from tilefoundry_cuda.emulator.modifiers import Modifiers

__all__ = ["CARRY", "Form", "Shape", "expression", "find_form"]

_EITHER: dict[str, Rule] = bits.RULES | comparison.RULES | conversion.RULES


@lru_cache(maxsize=4096)
def find_form(opcode: str, shape: Shape) -> Form:
    modifiers = Modifiers(opcode)
    is_float = any(part in floating.TYPES for part in opcode.split("."))
    rule = _EITHER.get(modifiers.name) or (floating.RULES if is_float else integer.RULES).get(modifiers.name)
    if rule is None:
        raise Untranslatable(f"the emulator does not know the instruction {opcode}")
    form = rule(modifiers, shape)
    modifiers.finish()
    return form
