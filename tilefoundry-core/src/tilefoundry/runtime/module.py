from __future__ import annotations

import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from tilefoundry.ir.core.module import Module, ModuleFunction, bind_member, entry_of, is_module_tuple, members_of
from tilefoundry.ir.core.services import Resource
from tilefoundry.package import Checkpoint, CompiledPackage
from tilefoundry.passes.products import KernelRecord
from tilefoundry.runtime.constants import ModuleState
from tilefoundry.runtime.executable import DeviceExecutable, Executable
from tilefoundry.runtime.function import CompiledFunction
from tilefoundry.runtime.procedure import CompiledProcedure
from tilefoundry.runtime.profile import Profile
from tilefoundry.runtime.specializing import SpecializingFunction
from tilefoundry.target import Target
from tilefoundry.utils.arrays import Array
from tilefoundry.utils.errors import ArgumentError

if TYPE_CHECKING:
    from tilefoundry.schedule.partition import ExchangePhase, MemoryMap, PhysicalTransfer

Compiled: TypeAlias = CompiledFunction | CompiledProcedure | SpecializingFunction


class Supplier(Protocol):
    """The driver's part: it has a module's code, or can make it."""

    @property
    def plan(self) -> Any: ...

    def compiled(self, function: ModuleFunction, shared: ModuleState) -> Compiled:
        """`shared` has the constants that the module's other functions have made."""

    def loaded(self, module: Module, resource: Resource) -> Module: ...

    def package(self, module: Module, targets: Sequence[Any], functions: Sequence[str] | None) -> CompiledPackage: ...

    def save(self, package: CompiledPackage, path: str | os.PathLike[str]) -> None: ...


class RuntimeModule:
    """A compiled Module, with the same functions, children and methods.

    The entry is compiled at once, and any other function when it is first used. `plan` is what `compile` was given;
    from a package, it is that plan's JSON data.
    """

    def __init__(self, module: Module, supplier: Supplier, constants: ModuleState) -> None:
        self.name, self.plan = module.name, supplier.plan
        self._module = module
        self._supplier = supplier
        self._constants = constants
        self._members = _Members(self)
        self._compiled: dict[Any, Compiled] = {}
        self._lock = threading.RLock()

    def __repr__(self) -> str:
        return f"<RuntimeModule {self.name}>"

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or "_members" not in vars(self):
            raise AttributeError(name)
        return bind_member(self, self._members, name)

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        """Run the `forward` method if there is one, and else the entry, which also takes `out`."""
        return self._main(*args, **keywords)

    @property
    def source(self) -> str:
        """The emitted text of the entry."""
        return self._entry().source

    @property
    def kernels(self) -> tuple[KernelRecord, ...]:
        """A record for each fused region of the entry."""
        return self._entry().kernels

    @property
    def modules(self) -> tuple[RuntimeModule, ...]:
        return tuple(self._members[child.name] for child in self._module.modules)

    def load(self, resource: Resource) -> RuntimeModule:
        """A new RuntimeModule whose weights are bound, and packed for its kernels."""
        return start(self._supplier.loaded(self._module, resource), self._supplier)

    def profile(self, /, *args: Any, repeats: int | None = None, **named: Any) -> Profile:
        """Time the entry's kernels and exchanges on these arguments. Each compiled function has this method too."""
        return self._entry().profile(*args, repeats=repeats, **named)

    def save(
        self,
        path: str | os.PathLike[str],
        *,
        targets: Sequence[Target | str] = (),
        functions: Sequence[str] | None = None,
    ) -> None:
        """Write a package, with the weights if they are bound. `tilefoundry.load` reads it back.

        It has code for `targets` too. `functions` names those to keep besides the entry, as in `child.function`.
        """
        self._supplier.save(self._supplier.package(self._module, targets, functions), path)

    def synchronize(self) -> None:
        """Wait for the calls that have been made. On an asynchronous device, their errors are raised here."""
        for function in tuple(self._compiled.values()):
            function.synchronize()
        for child in self.modules:
            child.synchronize()

    @cached_property
    def _main(self) -> Any:
        return self.forward if "forward" in self._members else self._entry().__call__

    def _entry(self) -> Compiled:
        return self._compile(ModuleFunction(self._module, self._module.entry_function()))

    def _compile(self, function: ModuleFunction) -> Compiled:
        with self._lock:
            if function.function not in self._compiled:
                self._compiled[function.function] = self._supplier.compiled(function, self._constants)
            return self._compiled[function.function]


def start(module: Module, supplier: Supplier) -> RuntimeModule:
    runtime = RuntimeModule(module, supplier, ModuleState())
    if entry_of(module):
        runtime._entry()
    return runtime


def executables_of(compiled: RuntimeModule | Compiled) -> tuple[Executable | DeviceExecutable, ...]:
    """What the loader gave for each version of a compiled function, or of a module's entry."""
    return _function(compiled).executables


def package_of(runtime: RuntimeModule) -> CompiledPackage:
    """What `save` would write."""
    if not isinstance(runtime, RuntimeModule):
        raise ArgumentError(f"{runtime!r} is not a compiled module", fix="pass the result of compile")
    return runtime._supplier.package(runtime._module, (), None)


def checkpoint_values(compiled: RuntimeModule | Compiled, /, *args: Any) -> list[tuple[Checkpoint, Array]]:
    """What each op gives on these arguments, in a function or a module's entry that was compiled with checkpoints."""
    function = _function(compiled)
    function = function._for_call(args, {}) if isinstance(function, SpecializingFunction) else function
    if not isinstance(function, CompiledFunction):
        raise ArgumentError(f"{compiled!r} is a @prim_func, which has no checkpoints")
    return function._checkpoints(args)


def _function(compiled: RuntimeModule | Compiled) -> Compiled:
    if not isinstance(compiled, RuntimeModule | Compiled):
        raise ArgumentError(f"{compiled!r} is not compiled", fix="pass the result of compile, or one of its functions")
    return compiled._entry() if isinstance(compiled, RuntimeModule) else compiled


def bytes_sent(compiled: RuntimeModule | Compiled) -> int:
    """What the units in this process sent to others, in the latest call of a function or of a module's entry."""
    return int(_distributed(compiled).bytes_sent)


def transfers_of(compiled: RuntimeModule | Compiled) -> tuple[PhysicalTransfer, ...]:
    """Those of all the units, in order. Sizes that the plan leaves open are those of the latest call."""
    return tuple(_distributed(compiled).transfers)


def phases_of(compiled: RuntimeModule | Compiled) -> tuple[tuple[ExchangePhase, ...], ...]:
    """For each stage, the phases that the backend's router made of its exchange. Sizes are as for `transfers_of`."""
    return tuple(_distributed(compiled).routing.phases)


def memory_maps_of(compiled: RuntimeModule | Compiled) -> tuple[MemoryMap, ...]:
    """For each unit, where the backend's router put all that it holds. Sizes are as for `transfers_of`."""
    return tuple(_distributed(compiled).routing.maps)


def _distributed(compiled: RuntimeModule | Compiled) -> Any:
    function = compiled._entry() if isinstance(compiled, RuntimeModule) else compiled
    if not hasattr(type(function), "transfers"):
        raise ArgumentError(
            f"{compiled!r} has no units that exchange anything",
            fix="compile it with a plan for ranks, devices or nodes",
        )
    return function


class _Members(Mapping[str, Any]):
    """The module's members, each in its compiled form."""

    def __init__(self, owner: RuntimeModule) -> None:
        self._owner = owner
        self._source = members_of(owner._module)
        self._children: dict[Module, RuntimeModule] = {}

    def __getitem__(self, name: str) -> Any:
        return self._convert(self._source[name])

    def __contains__(self, name: object) -> bool:
        return name in self._source

    def __iter__(self) -> Iterator[str]:
        return iter(self._source)

    def __len__(self) -> int:
        return len(self._source)

    def _convert(self, member: Any) -> Any:
        owner = self._owner
        if isinstance(member, ModuleFunction):
            return owner._compile(member)
        if isinstance(member, Module):
            if member not in self._children:
                self._children[member] = RuntimeModule(member, owner._supplier, owner._constants)
            return self._children[member]
        return tuple(map(self._convert, member)) if is_module_tuple(member) else member
