from __future__ import annotations

from typing import Any

from tilefoundry.driver import LoweredModule
from tilefoundry.ir.core.definition import Definition
from tilefoundry.ir.core.module import ModuleFunction, as_module
from tilefoundry.printer import print_script, print_tir_script
from tilefoundry.utils.collector import collecting_rarely


def program_of(value: Any) -> Any:
    """The Function, `@prim_func` or Module that `value` stands for."""
    value = value.__program__() if hasattr(type(value), "__program__") else value
    if isinstance(value, ModuleFunction):
        return value.function
    return value if isinstance(value, Definition) else as_module(value)


@collecting_rarely()
def as_script(program: Any) -> str:
    """A Python file that defines the same Function, `@prim_func` or Module, under its own name.

    Given what `lower` returns, it is the compiler's TIR, as the class `Lowered` (or `Lowered0`, ... for each version).
    """
    if not isinstance(program, LoweredModule):
        return print_script(program_of(program))
    modules = program.tir_modules()
    return print_tir_script(
        {f"Lowered{number if len(modules) > 1 else ''}": each for number, each in enumerate(modules)}
    )
