"""The decorators that turn Python definitions into programs."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from tilefoundry.ir.core.module import Module, is_module_tuple
from tilefoundry.ir.hir.function import Function
from tilefoundry.ir.types.shard import Topology
from tilefoundry.parser import parse_function
from tilefoundry.utils.errors import ProgramError

_RESERVED = frozenset(("name", *(name for name in vars(Module) if not name.startswith("_")))) - {"topologies"}


def func(function: Callable[..., Any] | None = None, *, target: Any = None, topologies: Any = None) -> Any:
    """Parse a function now. With a target or topologies, the result is a Module that holds only it."""

    def define(function: Callable[..., Any]) -> Function | Module:
        parsed = parse_function(function)
        if target is None and topologies is None:
            return parsed
        return Module(parsed.name, {parsed.name: parsed}, parsed.name, target, _topologies(topologies))

    return define if function is None else define(function)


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
        _check_names(cls.__name__, members)
        defined = Module(cls.__name__, members, entry, target, topologies)
        if entry is not None:
            defined.entry_function()
        return defined

    return define if cls is None else define(cls)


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
    return levels
