"""Where a tensor lives."""

from __future__ import annotations

from typing import ClassVar

import attrs

from tilefoundry.plugins import current_manager
from tilefoundry.utils.errors import ProgramError, suggest


@attrs.frozen
class StorageKind:
    """A level of memory. Backends register more through the `instructions` hook."""

    name: str

    HOST: ClassVar[StorageKind]
    GMEM: ClassVar[StorageKind]
    SMEM: ClassVar[StorageKind]
    RMEM: ClassVar[StorageKind]

    def __str__(self) -> str:
        return self.name


StorageKind.HOST = StorageKind("host")
StorageKind.GMEM = StorageKind("gmem")
StorageKind.SMEM = StorageKind("smem")
StorageKind.RMEM = StorageKind("rmem")
_BUILT_IN = {kind.name: kind for kind in (StorageKind.HOST, StorageKind.GMEM, StorageKind.SMEM, StorageKind.RMEM)}


def resolve_storage(storage: str | StorageKind) -> StorageKind:
    """The storage kind of that name, built in or registered."""
    if isinstance(storage, StorageKind):
        return storage
    if storage in _BUILT_IN:
        return _BUILT_IN[storage]
    registry = current_manager().registry("storage kind")
    found: StorageKind | None = registry.find(storage)
    if found is None:
        raise ProgramError(f"unknown storage {storage!r}", fix=suggest(storage, [*_BUILT_IN, *registry.names()]))
    return found
