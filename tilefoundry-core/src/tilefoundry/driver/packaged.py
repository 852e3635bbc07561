"""`load`: a package as a RuntimeModule. It needs the backends' loaders, and no toolchain."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from tilefoundry.driver.saving import LeftOut, Packer, write
from tilefoundry.ir.core.definition import Definition
from tilefoundry.ir.core.expr import Var
from tilefoundry.ir.core.module import Module, ModuleFunction
from tilefoundry.ir.core.services import Resource
from tilefoundry.package import (
    Build,
    CompiledPackage,
    Member,
    PackagedFunction,
    PackagedModule,
    PackageError,
    TensorRole,
    read_package,
)
from tilefoundry.plugins import current_manager, using
from tilefoundry.runtime.assemble import assemble
from tilefoundry.runtime.constants import ModuleState
from tilefoundry.runtime.module import Compiled, RuntimeModule, start
from tilefoundry.runtime.profiling import Setup
from tilefoundry.target import Target, resolve_target
from tilefoundry.target.target import backend_named
from tilefoundry.utils.arrays import Array
from tilefoundry.utils.errors import CompileError, ResourceError, TargetError


def load(
    path: str | os.PathLike[str], /, *, target: Target | str | None = None, emulate: bool | None = None
) -> RuntimeModule:
    """Open what `save` wrote. A package holds native code, so open only those that you would trust as programs.

    Of its targets, it uses the best that can run here, or the one with the architecture of `target`.
    `emulate` is by default what the package was compiled with.
    """
    return Unpacker(read_package(path), Path(path), target, emulate).start()


class PackagedDefinition(Definition):
    """Stands for a function in the Module that mirrors a package."""

    __slots__ = ("checks", "converters", "member", "name", "params", "span")

    def __init__(self, package: CompiledPackage, member: Member) -> None:
        record = package.function_for(member, member.bound is not None)
        assert record is not None
        self.member, self.name, self.checks, self.span, self.converters = member, record.interface.name, (), None, {}
        self.params = tuple(
            Var(each.type, each.name, each.role is TensorRole.WEIGHT) for each in record.interface.parameters
        )


class Unpacker:
    """What supplies the functions of a RuntimeModule that `load` gave."""

    def __init__(self, package: CompiledPackage, path: Path, target: Target | str | None, emulate: bool | None) -> None:
        self._package, self._path, self._manager = package, path, current_manager()
        self._wanted = None if target is None else resolve_target(target)
        self._emulate = package.emulated if emulate is None else emulate
        self._restored: dict[int, Target | str] = {}
        self.plan = package.plans[0] if len(package.plans) == 1 else package.plans or None
        self.module = self._module(package.module, "", False)

    def start(self) -> RuntimeModule:
        for function in self._package.functions[:1] if self._package.entry is None else ():
            self.choose(function)  # so that even a module with no entry is refused now
        return start(self.module, self)

    def loaded(self, module: Module, resource: Resource) -> Module:
        if any(each.has_converters for _, each in self._package.module.walk()):
            raise PackageError(
                f"{module.name} makes weights with converters, which a package does not have",
                fix="load the resource first, and save the module that that gives",
            )
        return module.load(resource)

    def compiled(self, function: ModuleFunction, shared: ModuleState) -> Compiled:
        if (record := self.record_of(function)) is None:
            raise PackageError(
                f"{function.name} was saved with the sizes of its weights left open, so it can only be passed them",
                fix="fix those sizes with dims=, or load the weights, before you save it",
            )
        with using(self._manager):
            build, target = self.choose(record)
            setup = Setup(target, self._emulate, self._package.profiling)
            try:
                if build.units is None:
                    return assemble(record.interface, build, setup, function.weights(), shared)
                from tilefoundry.runtime.distributed.assemble import assemble_units, join  # most never need it
                from tilefoundry.runtime.distributed.layout import mesh_of

                joined = join(mesh_of(build.units).levels, build.units.count, setup)
                return assemble_units(record.interface, build, setup, function.weights(), shared, joined)
            except CompileError as error:
                message = f"the code in {self._path} does not load on this machine: {error.message}"
                raise PackageError(message, fix="save it on a system that is no newer than this one") from None

    def record_of(self, function: ModuleFunction) -> PackagedFunction | None:
        return self._package.function_for(function.function.member, function.weights() is not None)

    def choose(self, function: PackagedFunction) -> tuple[Build, Target]:
        """The build to run, and its target."""
        found = [(each, self._restore(each.target)) for each in function.builds]
        if usable := [(build, target) for build, target in found if isinstance(target, Target)]:
            return max(usable, key=lambda each: each[1].preference)
        records = [self._package.targets[build.target] for build, _ in found]
        reasons = "".join(f"\n  {record}: {why}" for record, (_, why) in zip(records, found, strict=True))
        backends = current_manager().registry("backend")
        may_emulate = any(not each.is_host for each in filter(None, (backends.find(own.backend) for own in records)))
        raise PackageError(
            f"{self._path} has no code for {function.interface.name} that can be used here:{reasons}",
            fix="save it with a target for this machine among its targets"
            + ", or load it with emulate=True (--emulate)" * (may_emulate and not self._emulate),
        )

    def package(self, module: Module, targets: Sequence[Any], functions: Sequence[str] | None) -> CompiledPackage:
        if targets:
            raise PackageError("code for another target cannot be made from a package", fix="compile the program")
        new = Packer(self.record_of, {}, functions).package(module)
        converts = any(each.has_converters for _, each in self._package.module.walk())
        own = attrs.evolve(new.module, has_converters=converts)
        return attrs.evolve(
            self._package, module=own, functions=new.functions, weights=new.weights, read_weight=new.read_weight
        )

    def save(self, package: CompiledPackage, path: str | os.PathLike[str]) -> None:
        with using(self._manager):
            write(package, path)

    def _restore(self, position: int) -> Target | str:
        """A target, or why it cannot be used."""
        if position not in self._restored:
            record, wanted = self._package.targets[position], self._wanted
            try:
                target = record.restore()
            except TargetError as error:
                self._restored[position] = error.message + (f" ({error.fix})" if error.fix else "")
                return self._restored[position]
            why = None if self._emulate and not backend_named(record.backend).is_host else target.why_not_runnable()
            if wanted and (wanted.backend, wanted.architecture.id) != (record.backend, record.architecture.id):
                why = f"the target that was asked for is {wanted}"
            self._restored[position] = why or wanted or target
        return self._restored[position]

    def _module(self, own: PackagedModule, prefix: str, is_inside_loaded: bool) -> Module:
        def child(each: PackagedModule) -> Module:
            return self._module(each, f"{prefix}{each.name}.", own.is_loaded)

        members: dict[str, Any] = {
            name: PackagedDefinition(self._package, each) for name, each in own.functions.items()
        }
        members |= {name: child(each) for name, each in own.children.items()}
        members |= {name: tuple(map(child, group)) for name, group in own.groups.items()}
        members |= {name: LeftOut(f"{own.name}.{name}", reason) for name, reason in own.left_out.items()}
        if own.entry and own.entry in own.left_out:  # so that calling the module says why
            members.setdefault("forward", members[own.entry])
        resource = _Weights(self._package, prefix) if own.is_loaded and not is_inside_loaded else None
        return Module(own.name, members, own.entry, resource=resource)


@attrs.frozen(eq=False)
class _Weights:
    """A package's, as a resource."""

    package: CompiledPackage
    prefix: str

    def describe(self, name: str) -> tuple[tuple[int, ...], np.dtype[Any]]:
        if (weight := self.package.weights.get(self.prefix + name)) is None:
            raise ResourceError(f"the weight {name!r} is not in the package")
        return weight.shape, weight.dtype.numpy

    def read(self, name: str) -> Array:
        self.describe(name)
        assert self.package.read_weight is not None
        return self.package.read_weight(self.prefix + name)
