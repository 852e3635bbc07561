"""A Target, and how one is named."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar, Self, TypeVar

import attrs

from tilefoundry.plugins import Backend, current_manager
from tilefoundry.target.hardware import Architecture, Device, System, find_document, load_document
from tilefoundry.utils.errors import TargetError
from tilefoundry.utils.graph import unique

_F = TypeVar("_F")


@attrs.frozen
class Target:
    """A device, and the architecture to generate code for. Each backend has a subclass.

    `levels` names the topologies of its machines, from the outermost in. With none, programs may use any.
    `thread_level` is the one whose units are threads that run one task together, on a machine that has such.
    With `static_sizes` its code cannot take a size at run time, so a function is compiled for each call's shapes.
    `system_schema` names the schema of its System documents, if it has any.
    """

    backend: ClassVar[str]
    levels: ClassVar[tuple[str, ...]] = ()
    thread_level: ClassVar[str | None] = None
    static_sizes: ClassVar[bool] = False
    system_schema: ClassVar[str | None] = None
    architecture: Architecture
    device: Device
    # None for the installed one. It is out of the repr, which keys what has been tuned on the device.
    _system: System | None = attrs.field(default=None, kw_only=True, repr=False)

    def __attrs_post_init__(self) -> None:
        if self.architecture.id not in self.device.compatible:
            raise TargetError(
                f"the device {self.device.id} does not implement {self.architecture.id}",
                fix=f"choose from: {', '.join(self.device.compatible)}",
            )

    def __str__(self) -> str:
        return f"{self.backend}:{self.device.id} ({self.architecture.id})"

    @classmethod
    def for_device(cls, device: str) -> Self:
        """The target for a device's ID, or for the path of its document, with its first architecture."""
        document = find_document(device, Device)
        return cls(find_document(document.compatible[0], Architecture), document)

    @classmethod
    def documents_for(cls, device: object, schema: str, what: str) -> tuple[Architecture, Device]:
        """A device, given as itself, its ID or its path, with its first architecture. `what` describes the `schema`."""
        if not isinstance(device, str | os.PathLike | Device):
            example = backend_named(cls.backend).default_device
            raise TargetError(f"a device is an ID or a path, not {device!r}", fix=f"write {cls.__name__}({example!r})")
        document = device if isinstance(device, Device) else find_document(device, Device)
        if document.schema != schema:
            raise TargetError(f"{device} is not {what}: its schema is {document.schema}")
        return find_document(document.compatible[0], Architecture), document

    @classmethod
    def system_for(cls, system: object, device: Device) -> System | None:
        """A system for the device, given as itself, its ID or its path. None stands for the installed one."""
        if system is None:
            return None
        if not isinstance(system, str | os.PathLike | System):
            raise TargetError(f"a system is an ID, a path or a System, not {system!r}")
        document = system if isinstance(system, System) else find_document(system, System)
        if document.schema != cls.system_schema:
            raise TargetError(
                f"{document.id} is not a system of the {cls.backend} backend: its schema is {document.schema}"
            )
        if not document.serves(device):
            raise TargetError(
                f"the system {document.id} is for {', '.join(document.compatible)}, and not for {device.id}",
                fix=f"choose a system whose 'compatible' lists {device.id!r}",
            )
        return None if document == cls._installed_system(device) else document

    @classmethod
    def _installed_system(cls, device: Device) -> System | None:
        if cls.system_schema is None:
            return None
        manager = current_manager()
        paths = manager.registry("hardware document")
        # The backend's own come first, so that installing another plugin does not change a device's system.
        owners = [owner for owner, _ in manager.registry("backend").claims(cls.backend)]
        for name in unique([*(each for owner in owners for each in paths.names(owner=owner)), *paths.names()]):
            document = load_document(paths[name])
            if isinstance(document, System) and document.schema == cls.system_schema and document.serves(device):
                return document
        return None

    @cached_property
    def system(self) -> System | None:
        """The one that was given, or else the one that is installed for the device, if any is."""
        return self._system or self._installed_system(self.device)

    def as_facts(self, facts_type: type[_F]) -> _F:
        """The hardware, in the terms that an algorithm has declared."""
        facts: _F = current_manager().registry("facts projection")[type(self), facts_type](self)
        return facts

    def with_tf32(self) -> Self:
        """The same machine, allowed to multiply f32 as tf32 if it can."""
        return self

    def why_not_runnable(self) -> str | None:
        """What keeps code for this target from running on this machine, if anything does."""
        return None

    @property
    def preference(self) -> int:
        """Of a package's targets that can run here, the one with the highest is used."""
        return 0

    def settings(self) -> dict[str, Any]:
        """What a package keeps besides the documents, as JSON data: by default, the subclass's own fields."""
        shared = attrs.fields_dict(Target)
        return {each.alias: getattr(self, each.name) for each in attrs.fields(type(self)) if each.name not in shared}

    @classmethod
    def restored(
        cls, architecture: Architecture, device: Device, system: System | None, settings: Mapping[str, Any]
    ) -> Self:
        """The target to load a package's code with. It raises TargetError if the `settings` rule this machine out."""
        target = cls.__new__(cls)
        getattr(target, "__attrs_init__", target.__init__)(architecture, device, system=system, **settings)  # type: ignore[misc]
        return target


def resolve_target(target: Target | str | None = None) -> Target:
    """The Target that `"backend"` or `"backend:device"` names. None names the host."""
    if isinstance(target, Target):
        return target
    if target is not None and not isinstance(target, str):
        raise TargetError(f"a target is a Target or a string, not {target!r}", fix=describe_backends())
    name, _, device = (target or "").partition(":")
    backend = _host_backend() if target is None else backend_named(name)
    resolved: Target = backend.target_type.for_device(device or backend.default_device)
    return resolved


def describe_backends() -> str:
    """A fix for a backend that was not found."""
    names = current_manager().registry("backend").names()
    broken = "".join(f"; the plugin {name!r} is broken: {why}" for name, why in current_manager().failures().items())
    installed = f"the installed backends are: {', '.join(names)}" if names else "no backend is installed"
    how = "A backend is a distribution of its own, tilefoundry-<backend>: install it with pip, from its folder or wheel"
    return f"{installed}{broken}. {how}"


def backend_named(name: str) -> Backend:
    backend: Backend | None = current_manager().registry("backend").find(name)
    if backend is not None:
        return backend
    if why := current_manager().failures().get(name):
        raise TargetError(f"the backend {name!r} is installed but broken: {why}", fix="repair or reinstall its plugin")
    raise TargetError(f"there is no backend named {name!r}", fix=describe_backends())


def _host_backend() -> Backend:
    registry: Any = current_manager().registry("backend")
    hosts: list[Backend] = [
        backend for name in registry.names() for _, backend in registry.claims(name) if backend.is_host
    ]
    if len(hosts) != 1:
        count = "no backend is" if not hosts else "several backends are"
        raise TargetError(f"no target was given, and {count} the host", fix=f"name a target; {describe_backends()}")
    return backend_named(hosts[0].name)
