"""A package, down to its functions."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import attrs

from tilefoundry.ir.core.expr import Var
from tilefoundry.ir.hir.signature import Signature
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.checks import SizeCheck
from tilefoundry.ir.types.tensor import TupleType, Type
from tilefoundry.package.code import NOT_STORED, Build, Checkpoint, ProfilingConfig
from tilefoundry.package.targets import TargetRecord
from tilefoundry.package.tensors import Binding, CompiledTensor, TensorRole
from tilefoundry.utils.arrays import Array


@attrs.frozen(eq=False)
class Interface:
    """How a function is called. Its weights are passed like any argument, unless `weights_bound`.

    `nesting` is the position of a result, or a list of nestings. A `@prim_func` has None, and writes to `written`.
    """

    name: str
    parameters: tuple[CompiledTensor, ...]
    results: tuple[CompiledTensor, ...] = ()
    nesting: Any = None
    written: tuple[str, ...] = ()
    checks: tuple[SizeCheck, ...] = ()
    weights_bound: bool = False

    @property
    def is_procedure(self) -> bool:
        return self.nesting is None

    @property
    def passed(self) -> tuple[CompiledTensor, ...]:
        return tuple(each for each in self.parameters if not (self.weights_bound and each.role is TensorRole.WEIGHT))

    @property
    def signature(self) -> Signature:
        params = (Var(each.type, each.name, each.role is TensorRole.WEIGHT) for each in self.passed)
        return Signature(self.name, tuple(params), self.checks)

    @property
    def result(self) -> Type:
        return _nested(self.nesting, self.results)

    @property
    def bindings(self) -> tuple[Binding, ...]:
        """The entry's buffers, but for its constants. A `@prim_func` has no constants, and takes even bound weights."""
        tensors = self.parameters if self.is_procedure else self.passed + self.results
        return tuple(
            Binding(position, each, each.role is TensorRole.RESULT or each.name in self.written)
            for position, each in enumerate(tensors)
        )


def _nested(nesting: Any, results: tuple[CompiledTensor, ...]) -> Type:
    if isinstance(nesting, int):
        return results[nesting].type
    return TupleType(tuple(_nested(each, results) for each in nesting))


@attrs.frozen(eq=False)
class PackagedFunction:
    """A diagnostic build also has the function's `script`, for the evaluator."""

    interface: Interface
    builds: tuple[Build, ...]
    script: str | None = None


@attrs.frozen
class Member:
    """A function of a module, by positions among the package's: with its weights passed, and with them bound."""

    unbound: int | None = None
    bound: int | None = None


@attrs.frozen(eq=False)
class PackagedModule:
    """`left_out` says why each other member is not in the package. The package has the weights if it `is_loaded`.

    With `has_converters`, a resource would have to go through code that the package does not have.
    """

    name: str
    entry: str | None = None
    functions: Mapping[str, Member] = attrs.Factory(dict)
    children: Mapping[str, PackagedModule] = attrs.Factory(dict)
    groups: Mapping[str, tuple[PackagedModule, ...]] = attrs.Factory(dict)
    left_out: Mapping[str, str] = attrs.Factory(dict)
    is_loaded: bool = False
    has_converters: bool = False

    def walk(self, prefix: str = "") -> Iterator[tuple[str, PackagedModule]]:
        """It and all below it, each with the prefix of its weights' names."""
        yield prefix, self
        for child in (*self.children.values(), *(each for group in self.groups.values() for each in group)):
            yield from child.walk(f"{prefix}{child.name}.")


@attrs.frozen(eq=False)
class Weight:
    """As the program declares it, in the archive's `member`."""

    dtype: DType
    shape: tuple[int, ...]
    member: str

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.bytes


@attrs.frozen(eq=False, repr=False)
class CompiledPackage:
    """What compiling gives, diagnostic or not. `plans` are those that it was compiled under, as JSON data."""

    module: PackagedModule
    targets: tuple[TargetRecord, ...]
    functions: tuple[PackagedFunction, ...]
    weights: Mapping[str, Weight] = attrs.Factory(dict)
    plans: tuple[Any, ...] = ()
    profiling: ProfilingConfig = ProfilingConfig.Disabled
    emulated: bool = False
    read_weight: Callable[[str], Array] | None = attrs.field(default=None, metadata=NOT_STORED)

    def __repr__(self) -> str:
        return f"<CompiledPackage {self.module.name} for {', '.join(map(str, self.targets))}>"

    @property
    def entry(self) -> PackagedFunction | None:
        """As it is called right after `load`."""
        member = self.module.functions.get(self.module.entry or "")
        return self.function_for(member, self.module.is_loaded) if member else None

    @property
    def tensors(self) -> tuple[CompiledTensor, ...]:
        """The entry's parameters and results."""
        return self.entry.interface.parameters + self.entry.interface.results if self.entry else ()

    @property
    def bindings(self) -> tuple[Binding, ...]:
        return self.entry.interface.bindings if self.entry else ()

    @property
    def checkpoints(self) -> tuple[Checkpoint, ...]:
        """Those of each version of the entry. Only a diagnostic build has any."""
        versions = self.entry.builds[0].versions if self.entry else ()
        return tuple(each for code in versions if code.diagnostic for each in code.diagnostic.checkpoints)

    def function_for(self, member: Member, is_loaded: bool) -> PackagedFunction | None:
        position = member.bound if is_loaded else member.unbound
        return None if position is None else self.functions[position]
