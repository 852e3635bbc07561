"""A Target as a package holds it, so that the machine that opens the package needs no file of the one that made it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import attrs

from tilefoundry.plugins import current_manager
from tilefoundry.target import Architecture, Device, Target
from tilefoundry.target.hardware import Document, document_from, find_document
from tilefoundry.target.target import backend_named


@attrs.frozen
class DocumentRecord:
    """`content` is what its TOML file would parse to."""

    id: str
    digest: str
    content: Any = attrs.field(eq=False, repr=False)

    @classmethod
    def of(cls, document: Document) -> DocumentRecord:
        facts = {
            path: ({"status": "unavailable"} if fact.value is None else {})
            | attrs.asdict(fact, filter=lambda _, value: value is not None)
            for path, fact in document.facts.items()
        }
        envelope = {"schema": document.schema, "kind": document.kind, "id": document.id}
        return cls(document.id, document.digest, envelope | {"compatible": list(document.compatible), "facts": facts})


@attrs.frozen
class TargetRecord:
    """`settings` are the backend's own, as JSON data."""

    backend: str
    architecture: DocumentRecord
    device: DocumentRecord
    settings: Mapping[str, Any] = attrs.field(factory=dict, hash=False)

    def __str__(self) -> str:
        return f"{self.backend}:{self.device.id} ({self.architecture.id})"

    @classmethod
    def of(cls, target: Target) -> TargetRecord:
        architecture, device = DocumentRecord.of(target.architecture), DocumentRecord.of(target.device)
        return cls(target.backend, architecture, device, target.settings())

    def restore(self) -> Target:
        """An architecture belongs to its backend, whose release here may need facts that the stored one lacks."""
        target_type = backend_named(self.backend).target_type
        is_installed = current_manager().registry("hardware document").find(self.architecture.id) is not None
        architecture = (
            find_document(self.architecture.id, Architecture)
            if is_installed
            else document_from(self.architecture.content)
        )
        device = document_from(self.device.content)
        assert isinstance(architecture, Architecture) and isinstance(device, Device)
        target: Target = target_type.restored(architecture, device, self.settings)
        return target
