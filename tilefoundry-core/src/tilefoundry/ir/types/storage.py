"""Where a tensor lives."""

from __future__ import annotations

from typing import ClassVar

import attrs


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
