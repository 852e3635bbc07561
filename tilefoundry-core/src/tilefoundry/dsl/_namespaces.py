"""What is under `T`. It is looked up on each use, since plugins and intrinsics add to it."""

from __future__ import annotations

from typing import Any

from tilefoundry.ir import tile
from tilefoundry.ir.tile.instruction import to_scope
from tilefoundry.parser.tir import compute, memory, raw, units
from tilefoundry.parser.tir.intrinsic import instruction_function
from tilefoundry.plugins import current_manager
from tilefoundry.utils.errors import ProgramError, suggest

TIR_FUNCTIONS: dict[str, Any] = {
    function.__name__: function
    for function in (
        *(memory.alloc_tensor, memory.tensor_view, memory.ptr_of, memory.memory_span),
        *(compute.copy, compute.fill, compute.unary, compute.binary, compute.reduce, compute.mma),
        *(compute.apply, compute.cast, compute.where),
        *(units.sync, units.parallel, units.program_id, units.launch),
    )
}
_MODULES = {"tile": tile, "raw": raw.NAMESPACE}


class UnknownNameError(ProgramError, AttributeError):
    pass


class InstructionNamespace:
    """The instructions whose names start with `prefix`, as attributes."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix

    def __repr__(self) -> str:
        return f"<T.{self._prefix.rstrip('.')}>"

    def __dir__(self) -> list[str]:
        names = current_manager().registry("instruction").names()
        own = (name.removeprefix(self._prefix) for name in names if name.startswith(self._prefix))
        return sorted({name.partition(".")[0] for name in own})

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name == "ThreadScope" and self._prefix.count(".") == 1:
            return lambda scope: to_scope(f"{self._prefix}{scope}")
        if instruction := current_manager().registry("instruction").find(self._prefix + name):
            return instruction_function(instruction)
        if name not in dir(self):
            raise UnknownNameError(f"there is no T.{self._prefix}{name}", fix=suggest(name, dir(self)))
        return InstructionNamespace(f"{self._prefix}{name}.")


def tir_names(*, backends: bool) -> list[str]:
    names = [*TIR_FUNCTIONS, *current_manager().registry("intrinsic").names()]
    return sorted({*names, *_MODULES, *dir(InstructionNamespace(""))} if backends else set(names))


def tir_attribute(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    found = TIR_FUNCTIONS.get(name) or _MODULES.get(name) or current_manager().registry("intrinsic").find(name)
    if found:
        return found
    if name not in dir(InstructionNamespace("")):
        raise UnknownNameError(f"there is no T.{name}", fix=suggest(name, tir_names(backends=True)))
    return InstructionNamespace(f"{name}.")
