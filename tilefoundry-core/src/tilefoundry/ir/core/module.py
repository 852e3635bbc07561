"""Modules: named groups of functions, child modules and plain methods."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import attrs

from tilefoundry.ir.core import services
from tilefoundry.ir.core.converting import ConvertingResource
from tilefoundry.ir.core.definition import Definition
from tilefoundry.ir.core.services import Resource
from tilefoundry.ir.hir.function import Converter, Function
from tilefoundry.ir.hir.signature import Signature
from tilefoundry.ir.hir.trace import call_function, current_trace
from tilefoundry.ir.types.dim import DimVar
from tilefoundry.ir.types.shard import Topology
from tilefoundry.utils.errors import ArgumentError, ProgramError, ResourceError, TargetError, suggest


class Declarations(NamedTuple):
    """A module's parts as they were written, with nothing inherited."""

    members: Mapping[str, Any]
    entry: str | None
    target: Any
    topologies: tuple[Topology, ...] | None


class MemberError(ProgramError, AttributeError):
    """A module has no member of that name."""


@attrs.frozen(eq=False, repr=False, slots=False)
class Module:
    """What `@module` makes of a class. Members are attributes; a child knows the parent that it was reached through."""

    name: str
    _members: Mapping[str, Any]
    _entry: str | None = None
    _target: Any = None
    _topologies: tuple[Topology, ...] | None = None
    _parent: Module | None = None
    _resource: Resource | None = None
    _compiled: dict[str, Any] = attrs.field(factory=dict, init=False)  # the @prim_funcs that have been called

    def __repr__(self) -> str:
        return f"<Module {self.name}: {', '.join(self._members)}>"

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name == "_members":
            raise AttributeError(name)
        if name in ("specialize", "converter") and name not in self._members:  # for `@func(target=...)`
            return getattr(self.entry_function(), name)
        return bind_member(self, self._own, name)

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        if "forward" in self._members:
            return self.forward(*args, **keywords)
        return ModuleFunction(self, self.entry_function())(*args, **keywords)

    @cached_property
    def _own(self) -> dict[str, Any]:
        def adopt(member: Any) -> Any:
            if isinstance(member, Definition):
                return ModuleFunction(self, member)
            if isinstance(member, Module):
                return attrs.evolve(member, parent=self)
            return tuple(map(adopt, member)) if is_module_tuple(member) else member

        own = {name: adopt(member) for name, member in self._members.items()}
        return {child.name: child for group in own.values() if is_module_tuple(group) for child in group} | own

    @property
    def functions(self) -> tuple[Any, ...]:
        return tuple(member for member in self._members.values() if isinstance(member, Definition))

    @property
    def modules(self) -> tuple[Module, ...]:
        """The child modules, those in tuples included."""
        found = [self._own[name] for name in self._members]
        groups = [member if is_module_tuple(member) else (member,) for member in found]
        return tuple(child for group in groups for child in group if isinstance(child, Module))

    @property
    def topologies(self) -> tuple[Topology, ...]:
        return next((module._topologies for module in self._lineage() if module._topologies is not None), ())

    def lookup(self, name: str) -> Any:
        """One of the module's own functions."""
        member = self._members.get(name)
        if not isinstance(member, Definition):
            known = [key for key, value in self._members.items() if isinstance(value, Definition)]
            raise ProgramError(f"the module {self.name} has no function {name!r}", fix=suggest(name, known))
        return member

    def entry_function(self) -> Any:
        """The function named by `entry`, or else the only one."""
        entry = entry_of(self)
        if entry is None:
            raise ProgramError(
                f"the module {self.name} has no entry",
                fix="name one with @module(entry=...), or call a function by name",
            )
        return entry

    def renamed(self, name: str) -> Module:
        if not isinstance(name, str) or not name:
            raise ProgramError(f"a module's name must be a string, not {name!r}")
        return attrs.evolve(self, name=name)

    def resolve_target(self) -> Any:
        """The Target that this module, or the nearest parent, declares."""
        target = declared_target(self)
        if target is None:
            raise TargetError(f"the module {self.name} declares no target", fix='write @module(target="...")')
        return services.resolve_target(target)

    def load(self, resource: Resource) -> Module:
        """The same module with every `ConstTensor` bound, its children's included."""
        if not isinstance(resource, Resource):
            raise ResourceError(
                f"load needs a resource, not a {type(resource).__name__}",
                fix="wrap it in DictResource or SafetensorsResource, from tilefoundry.runtime",
            )
        converters = self._converters()
        loaded = attrs.evolve(self, resource=ConvertingResource(resource, converters) if converters else resource)
        pending = [loaded]
        while pending:
            module = pending.pop()
            pending.extend(module.modules)
            for function in module.functions:
                ModuleFunction(module, function).weight_sizes()
        return loaded

    def _converters(self) -> dict[str, Converter]:
        """Each converter, by the full name of its weight. It serves every function that has that weight."""
        found: dict[str, Converter] = {}
        pending = [(self, "")]
        while pending:
            module, prefix = pending.pop()
            pending += [(child, f"{prefix}{child.name}.") for child in module.modules]
            for function in module.functions:
                for name, converter in function.converters.items():
                    own = found.setdefault(prefix + name, attrs.evolve(converter, prefix=prefix + converter.prefix))
                    if own.function is not converter.function and own.prefix == prefix + converter.prefix:
                        raise ProgramError(
                            f"the weight {prefix + name} has two converters", span=converter.function.span
                        )
        return found

    def _lineage(self) -> Iterator[Module]:
        module: Module | None = self
        while module:
            yield module
            module = module._parent


@attrs.frozen(eq=False)
class ModuleFunction:
    """A function together with the module that gives it its target and its weights."""

    module: Module
    function: Any

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.function, name)

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        if not isinstance(self.function, Function):
            return services.call_procedure(self, *args, **keywords)
        if current_trace():
            prefix = "".join(f"{module.name}." for module in reversed(list(self.module._lineage())))
            return call_function(self.function, args, keywords, weight_prefix=prefix)
        return services.evaluate(self, *args, **keywords)

    def weights(self) -> tuple[Resource, str] | None:
        """The resource that the module was loaded from, and the prefix of its weights there."""
        found, prefix = None, ""
        for module in self.module._lineage():
            if module._resource is not None:
                found = module._resource, prefix
            prefix = f"{module.name}.{prefix}"
        return found

    def call_signature(self, sizes: Mapping[DimVar, int]) -> Signature:
        """What a caller passes, once `sizes` are fixed: every parameter but the weights that are bound."""
        signature: Signature = self.function.signature_at(sizes)
        if self.weights() is None:
            return signature
        return attrs.evolve(signature, params=tuple(param for param in signature.params if not param.is_weight))

    def weight_sizes(self) -> dict[DimVar, int]:
        """Check the bound weights against their declarations, and return the DimVars that they fix."""
        bound = self.weights()
        if bound is None:
            return {}
        resource, prefix = bound
        params = [attrs.evolve(param, name=prefix + param.name) for param in self.function.params if param.is_weight]
        signature: Signature = attrs.evolve(self.function.signature, params=tuple(params), checks=())
        try:
            return signature.bind([resource.describe(param.name) for param in params], partial=True)
        except ArgumentError as error:
            raise ResourceError(error.message, fix="store it as declared, or declare it as stored and cast") from None


def is_module_tuple(member: object) -> bool:
    return isinstance(member, tuple) and bool(member) and all(isinstance(item, Module) for item in member)


def members_of(module: Module) -> Mapping[str, Any]:
    """Every member, with functions and children tied to `module`, and methods unbound."""
    return module._own


def declarations_of(module: Module) -> Declarations:
    return Declarations(module._members, module._entry, module._target, module._topologies)


def entry_of(module: Module) -> Any:
    if module._entry is not None:
        return module.lookup(module._entry)
    return module.functions[0] if len(module.functions) == 1 else None


def declared_target(module: Module) -> Any:
    return next((each._target for each in module._lineage() if each._target is not None), None)


def bind_member(owner: Any, members: Mapping[str, Any], name: str) -> Any:
    """A member as an attribute of `owner`, which methods and properties receive as `self`."""
    if name not in members:
        raise MemberError(f"the module {owner.name} has no member {name!r}", fix=suggest(name, members))
    member = members[name]
    return member.__get__(owner, type(owner)) if hasattr(type(member), "__get__") else member


def as_module(program: Any) -> Module:
    """The module that stands for a Module, a Function or a module's function, with that function as its entry."""
    program = program.__program__() if hasattr(type(program), "__program__") else program
    if isinstance(program, Module):
        return program
    if isinstance(program, Definition):
        return Module(program.name, {program.name: program}, program.name, getattr(program, "target", None))
    if isinstance(program, ModuleFunction):
        members = {name: member for name, member in program.module._members.items() if name != "forward"}
        return attrs.evolve(program.module, members=members | {program.name: program.function}, entry=program.name)
    raise ProgramError(
        f"expected a @func or a @module, and got {program!r}", fix="decorate the function with @tilefoundry.func"
    )
