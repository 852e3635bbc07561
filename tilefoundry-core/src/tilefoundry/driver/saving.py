"""From a module, whose functions someone else links, to a package."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import attrs
import numpy as np

from tilefoundry.ir.core.definition import Definition
from tilefoundry.ir.core.module import Module, ModuleFunction, declarations_of, is_module_tuple, members_of
from tilefoundry.ir.core.services import Resource
from tilefoundry.ir.types.dim import dim_vars, evaluate_dim
from tilefoundry.package import CompiledPackage, Member, PackagedFunction, PackagedModule, TensorRole, Weight
from tilefoundry.package.archive import write_package
from tilefoundry.plugins import current_manager
from tilefoundry.target.target import backend_named
from tilefoundry.utils.arrays import Array
from tilefoundry.utils.errors import ArgumentError, CompileError, PackageError, ResourceError, suggest
from tilefoundry.utils.graph import unique


@attrs.frozen
class LeftOut:
    """A member of a packaged module that the package does not have. Using it says why."""

    name: str
    reason: str

    def __get__(self, owner: Any, kind: type) -> Any:
        raise PackageError(f"{self.name} is not in the package: {self.reason}", fix="call a function that is in it")


def write(package: CompiledPackage, path: str | os.PathLike[str]) -> None:
    """With the members that its targets' backends add."""
    if not isinstance(path, str | os.PathLike):
        raise ArgumentError(f"a package is saved to a path, not to {path!r:.60}")
    extras: dict[str, bytes] = {}
    for backend in unique(each.backend for each in package.targets):
        export = current_manager().registry("exporter").find(backend_named(backend).target_type)
        extras |= export(package) if export else {}
    write_package(package, path, extras)


class Packer:
    """`link` gives a function's record, or None if it has none with its weights as they are."""

    def __init__(
        self,
        link: Callable[[ModuleFunction], PackagedFunction | None],
        dims: Mapping[str, int],
        wanted: Sequence[str] | None,
    ) -> None:
        self._link, self._dims, self._wanted = link, dims, wanted
        self._functions: dict[PackagedFunction, int] = {}
        self._weights: dict[str, Weight] = {}
        self._readers: dict[str, Callable[[], Array]] = {}

    def package(self, module: Module) -> CompiledPackage:
        """It has no targets yet."""
        if isinstance(self._wanted, str):
            raise ArgumentError("functions must be a list", fix=f"write functions=[{self._wanted!r}]")
        known = list(_paths(module, ""))
        for name in self._wanted or ():
            if name not in known:
                raise ArgumentError(f"{module.name} has no function {name!r}", fix=suggest(str(name), known))
        packaged, readers = self._module(module, ""), self._readers
        if not self._functions:
            raise PackageError(f"{module.name} has no function to save", fix="name an entry, or some functions")
        return CompiledPackage(
            packaged, (), tuple(self._functions), self._weights, read_weight=lambda name: readers[name]()
        )

    def _module(self, module: Module, prefix: str) -> PackagedModule:
        parts: dict[str, dict[str, Any]] = {"functions": {}, "children": {}, "groups": {}, "left_out": {}}
        members, (declared, entry, _, _) = members_of(module), declarations_of(module)
        functions = [name for name, each in declared.items() if isinstance(each, Definition)]
        entry = entry or (functions[0] if len(functions) == 1 else None)
        for name in declared:
            member = members[name]
            if isinstance(member, ModuleFunction):
                found = self._function(member, prefix, name, is_required=not prefix and name == entry)
                parts["functions" if isinstance(found, Member) else "left_out"][name] = found
            elif isinstance(member, Module):
                parts["children"][name] = self._module(member, f"{prefix}{member.name}.")
            elif is_module_tuple(member):
                parts["groups"][name] = tuple(self._module(each, f"{prefix}{each.name}.") for each in member)
            else:
                is_known = isinstance(member, LeftOut)
                parts["left_out"][name] = (
                    member.reason if is_known else "it is Python, and a package has only compiled code"
                )
        return PackagedModule(
            module.name,
            entry,
            is_loaded=ModuleFunction(module, None).weights() is not None,
            has_converters=any(each.converters for each in module.functions),
            **parts,
        )

    def _function(self, function: ModuleFunction, prefix: str, name: str, is_required: bool) -> Member | str:
        """One that cannot be compiled by itself, as a kernel that is only launched, says so when it is used."""
        if not is_required and self._wanted is not None and prefix + name not in self._wanted:
            return "it was not among the functions that were saved"
        try:
            own = self._position(function)
        except CompileError as error:
            if is_required or self._wanted is not None:
                raise
            return error.message
        if not any(param.is_weight for param in function.params):
            return Member(own, own)
        if (weights := function.weights()) is None:
            return Member(own, self._position(self._as_if_bound(function)))
        assert own is not None
        self._keep_weights(list(self._functions)[own], weights, prefix)
        return Member(None, own)

    def _position(self, function: ModuleFunction | None) -> int | None:
        record = self._link(function) if function else None
        return None if record is None else self._functions.setdefault(record, len(self._functions))

    def _as_if_bound(self, function: ModuleFunction) -> ModuleFunction | None:
        """So that `load` can pack a resource's weights later. That takes their sizes."""
        own: Definition = function.function
        types = {param.name: param.type for param in own.params if param.is_weight}
        variables = dim_vars(size for each in types.values() for size in each.shape)
        if own.converters or any(var.name not in self._dims for var in variables):
            return None
        sizes = {var: self._dims[var.name] for var in variables}
        described = {
            name: (tuple(evaluate_dim(size, sizes) for size in each.shape), each.dtype.numpy)
            for name, each in types.items()
        }
        return _Described(function.module, own, _Descriptions(described))

    def _keep_weights(self, record: PackagedFunction, weights: tuple[Resource, str], prefix: str) -> None:
        for tensor in record.interface.parameters:
            if tensor.role is TensorRole.WEIGHT and (name := prefix + tensor.name) not in self._weights:
                shape = tuple(evaluate_dim(size, {}) for size in tensor.shape)
                weight = self._weights[name] = Weight(tensor.dtype, shape, f"weights/{len(self._weights)}")
                self._readers[name] = partial(_read, weights[0], weights[1] + tensor.name, weight)


def _read(resource: Resource, name: str, weight: Weight) -> Array:
    array = resource.read(name)
    if (array.shape, array.dtype) != (weight.shape, weight.dtype.numpy):
        raise ResourceError(f"the weight {name!r} changed its shape or dtype after load")
    return array


def _paths(module: Module, prefix: str) -> Iterator[str]:
    yield from (prefix + name for name, each in declarations_of(module)[0].items() if isinstance(each, Definition))
    for child in module.modules:
        yield from _paths(child, f"{prefix}{child.name}.")


@attrs.frozen(eq=False)
class _Descriptions:
    """A resource that has the shapes of weights, and no weights."""

    described: Mapping[str, tuple[tuple[int, ...], np.dtype[Any]]]

    def describe(self, name: str) -> tuple[tuple[int, ...], np.dtype[Any]]:
        return self.described[name]

    def read(self, name: str) -> Array:
        raise ResourceError(f"the weight {name!r} has not been loaded")


@attrs.frozen(eq=False)
class _Described(ModuleFunction):
    resource: Resource

    def weights(self) -> tuple[Resource, str]:
        return self.resource, ""
