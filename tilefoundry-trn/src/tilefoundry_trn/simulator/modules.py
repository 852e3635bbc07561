"""The modules that stand in for NKI's, and the two ways of giving them to a kernel."""

from __future__ import annotations

import builtins
import contextlib
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn

from tilefoundry.utils.errors import suggest
from tilefoundry_trn.simulator import enums, isa, language
from tilefoundry_trn.simulator.core import RUNNING
from tilefoundry_trn.simulator.errors import (
    SOURCE_LINES,
    MissingModule,
    MissingName,
    SimulatorError,
    calling_site,
    locate,
)
from tilefoundry_trn.simulator.kernel import ACTIVE, Kernel, Session
from tilefoundry_trn.simulator.machine import Machine, machine_for
from tilefoundry_trn.spec import NKI_RELEASE
from tilefoundry_trn.target import TrnTarget


def _missing(owner: str, name: str, known: Mapping[str, Any]) -> MissingName:
    if owner == "nki.isa" and name in isa.V4_ONLY:
        message, fix = f"{owner}.{name} needs NeuronCore v4", "build it from other instructions"
    else:
        message, fix = f"the simulator of NKI {NKI_RELEASE} has no {owner}.{name}", suggest(name, known)
    return MissingName(message, fix=fix, span=calling_site().span)


def _module(name: str, names: Mapping[str, Any]) -> ModuleType:
    def missing(attribute: str) -> NoReturn:
        # Python and its tools probe every module for such names, and need no suggestion.
        raise AttributeError(attribute) if attribute.startswith("_") else _missing(name, attribute, names)

    module = ModuleType(name)
    vars(module).update(names, __getattr__=missing, __path__=[], __spec__=ModuleSpec(name, None, is_package=True))
    return module


class _TileSize:
    def __init__(self, machine: Callable[[], Machine]) -> None:
        self._machine = machine

    def __getattr__(self, name: str) -> int:
        if name.startswith("_"):
            raise AttributeError(name)
        sizes = language.tile_sizes(self._machine())
        if name not in sizes:
            raise _missing("nl.tile_size", name, sizes)
        return sizes[name]


class _Annotation:
    """`nki.typing.tensor`, with or without a shape. It is not checked."""

    def __class_getitem__(cls, shape: object) -> type[_Annotation]:
        return cls


def _modules(machine: Machine, session: Session | None) -> dict[str, ModuleType]:
    def current_machine() -> Machine:
        if core := RUNNING.get():
            return core.machine
        active = session and ACTIVE.get()
        return active._machine if active else machine

    def jit(func: Any = None, **options: Any) -> Any:
        """Options for AWS's compiler are accepted, and change nothing."""
        if "platform_target" in options:
            raise SimulatorError(
                "nki.jit no longer takes platform_target",
                fix="set NEURON_PLATFORM_TARGET_OVERRIDE, or give the simulator a target",
                span=calling_site().span,
            )
        return jit if func is None else func if isinstance(func, Kernel) else Kernel(func, machine, session)

    def simulate(kernel: Any) -> Any:
        is_launch = isinstance(getattr(getattr(kernel, "func", None), "__self__", None), Kernel)
        return kernel if is_launch else jit(kernel)

    def get_nc_version() -> enums.nc_version:
        return enums.nc_version(current_machine().version)

    constants = _module("nki.isa.constants", isa.CONSTANTS)
    parts = {
        "language": _module("nki.language", language.NAMES | {"tile_size": _TileSize(current_machine)}),
        "isa": _module("nki.isa", isa.NAMES | {"get_nc_version": get_nc_version, "constants": constants}),
        "typing": _module("nki.typing", {"tensor": _Annotation, "mutable_tensor": _Annotation}),
    }
    root = _module("nki", {**parts, "jit": jit, "simulate": simulate, "__version__": NKI_RELEASE})
    return {module.__name__: module for module in (root, *parts.values(), constants)}


def _take_out_nki() -> dict[str, ModuleType]:
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] == "nki"}


@contextlib.contextmanager
def activate(target: TrnTarget | str | os.PathLike[str] | None = None) -> Iterator[Session]:
    """Within the block, `import nki` gives the simulator. This changes `sys.modules`, which all threads share.

    `target` is by default that of NEURON_PLATFORM_TARGET_OVERRIDE, or else Trainium2.
    """
    machine = machine_for(target)
    session, hidden = Session(machine), _take_out_nki()
    sys.modules.update(_modules(machine, session))
    token = ACTIVE.set(session)
    try:
        yield session
    finally:
        _take_out_nki()
        sys.modules.update(hidden)
        ACTIVE.reset(token)


def load(
    source: str, target: TrnTarget | str | os.PathLike[str] | None = None, *, filename: str = "<nki>"
) -> ModuleType:
    """Run source text as a module whose own imports of `nki` give the simulator. Nothing else is affected."""
    modules = _modules(machine_for(target), None)

    def import_(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> ModuleType:
        if name in modules and not level:
            for each in fromlist or ():
                if each != "*":
                    getattr(modules[name], each)
            return modules[name if fromlist else "nki"]
        if name.startswith(("nki.", "neuronxcc")):
            raise MissingModule(f"the simulator has no module {name}", fix=f"it has: {', '.join(modules)}")
        return builtins.__import__(name, globals, locals, fromlist, level)

    # Dataclasses look their module up by its name, which must therefore be one that exists.
    module = ModuleType(__name__.rpartition(".")[0])
    vars(module).update({"__builtins__": vars(builtins) | {"__import__": import_}, "__file__": filename})
    vars(module)[SOURCE_LINES] = source.split("\n")
    try:
        exec(compile(source, filename, "exec", dont_inherit=True), vars(module))
    except SimulatorError as error:
        locate(error)
        raise
    return module
