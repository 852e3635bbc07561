"""The decorators that turn Python definitions into programs."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from tilefoundry.ir.core.module import Module, is_module_tuple
from tilefoundry.ir.hir.function import Function
from tilefoundry.ir.hir.sharding.levels import levels_used
from tilefoundry.ir.hir.variants import require_complete
from tilefoundry.ir.tir.procedure import Procedure
from tilefoundry.ir.types.shard import Topology
from tilefoundry.parser import parse_function, parse_procedure
from tilefoundry.parser.tir.intrinsic import Intrinsic, declare_intrinsic
from tilefoundry.utils.errors import ProgramError, suggest
from tilefoundry.utils.graph import postorder

_RESERVED = frozenset(("name", *(name for name in vars(Module) if not name.startswith("_")))) - {"topologies"}


def func(function: Callable[..., Any] | None = None, *, target: Any = None, topologies: Any = None) -> Any:
    """Parse a function now. With a target or topologies, the result is a Module that holds only it."""

    def define(function: Callable[..., Any]) -> Function | Module:
        parsed = parse_function(function)
        if target is None and topologies is None:
            return parsed
        return _checked(Module(parsed.name, {parsed.name: parsed}, parsed.name, target, _topologies(topologies)))

    return define if function is None else define(function)


def prim_func(function: Callable[..., Any] | None = None, *, target: Any = None) -> Any:
    """Parse hand-written TIR now. It returns nothing, and writes its results into some of its arguments."""

    def define(function: Callable[..., Any]) -> Procedure:
        return parse_procedure(function, target)

    return define if function is None else define(function)


def intrinsic(verifier: Callable[..., Any] | None = None, *, writes: Iterable[str] | None = None) -> Any:
    """Declare a TIR statement of your own, also as `T.<name>`. The function checks each use, and raises if it is wrong.

    `writes` names the tensors that it changes; by default, all. `.lower` or `.emit` then says what it does.
    """

    def define(verifier: Callable[..., Any]) -> Intrinsic:
        return declare_intrinsic(verifier, writes)

    return define if verifier is None else define(verifier)


def module(cls: type | None = None, *, entry: str | None = None, target: Any = None) -> Any:
    """Turn a class of `@func`s, child modules and plain methods into a Module."""

    def define(cls: type) -> Module:
        if not isinstance(cls, type):
            raise ProgramError(f"@module decorates a class, not {cls!r}", fix='name the entry as @module(entry="...")')
        members = {
            name: _member(name, value)
            for base in reversed(cls.__mro__[:-1])
            for name, value in vars(base).items()
            if not name.startswith("__")
        }
        topologies = _topologies(members.pop("topologies", None))
        functions = [member for member in members.values() if isinstance(member, Function)]
        parts = {*(each for own in functions for each in own.variants)}
        parts |= {converter.function for own in functions for converter in own.converters.values()}
        members = {
            name: member for name, member in members.items() if not isinstance(member, Function) or member not in parts
        }
        for function in functions:
            require_complete(function)
        _check_names(cls.__name__, members)
        defined = Module(cls.__name__, members, entry, target, topologies)
        if entry is not None:
            defined.entry_function()
        return _checked(defined)

    return define if cls is None else define(cls)


def _checked(defined: Module) -> Module:
    """Where a module declares its topologies, each mesh and each constraint in it must keep to them."""
    for each in postorder([defined], lambda parent: parent.modules):
        declared = {level.name: level for level in each.topologies}
        for function in each.functions if declared else ():
            for level, span in levels_used(function).items():
                if level.name not in declared:
                    fix = suggest(level.name, declared)
                    raise ProgramError(f"{each.name} declares no level {level.name!r}", fix=fix, span=span)
                if isinstance(level, Topology) and level != declared[level.name]:
                    raise ProgramError(
                        f"a mesh is over {level}, and {each.name} declares {declared[level.name]}",
                        fix="arrange them all, and take a sub-mesh with m[...]",
                        span=span,
                    )
    return defined


def _member(name: str, value: Any) -> Any:
    if isinstance(value, Module):
        return value.renamed(name)
    return tuple(value) if isinstance(value, list) and is_module_tuple(tuple(value)) else value


def _check_names(module_name: str, members: dict[str, Any]) -> None:
    for name in sorted(_RESERVED.intersection(members)):
        raise ProgramError(f"{module_name} has a member {name!r}, which every Module has already", fix="rename it")
    seen = set(members) | _RESERVED
    for child in (child for group in members.values() if is_module_tuple(group) for child in group):
        if child.name in seen:
            raise ProgramError(
                f"{module_name} has two members named {child.name!r}",
                fix='give each child its own name, as in Layer.renamed(f"layer{i}")',
            )
        seen.add(child.name)


def _topologies(declared: Any) -> tuple[Topology, ...] | None:
    if declared is None:
        return None
    levels = tuple(declared) if isinstance(declared, Iterable) else (declared,)
    if not all(isinstance(level, Topology) for level in levels):
        raise ProgramError(f"topologies must be Topology values, not {declared!r}", fix='write (Topology("core", 4),)')
    if len({level.name for level in levels}) < len(levels):
        raise ProgramError(f"the topologies {levels} declare a level twice")
    return levels
