"""A Target as a package holds it, so that the machine that opens the package needs no file of the one that made it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeVar

import attrs

from tilefoundry.plugins import current_manager
from tilefoundry.target import Architecture, Device, System, Target
from tilefoundry.target.hardware import Document, Fact, document_from, find_document
from tilefoundry.target.target import backend_named

_D = TypeVar("_D", bound=Document)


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

    def restore(self, kind: type[_D]) -> _D:
        """It is validated if it has a schema, which a backend that makes its documents in code need not register."""
        content = self.content
        if current_manager().registry("hardware schema").find(content["schema"]) is not None:
            document = document_from(content)
            assert isinstance(document, kind)
            return document
        facts = {path: _fact(leaf) for path, leaf in content["facts"].items()}
        return kind(content["schema"], self.id, tuple(content["compatible"]), facts)


def _fact(leaf: Mapping[str, Any]) -> Fact:
    value, evidence = leaf.get("value"), (leaf.get(key) for key in ("unit", "origin", "source", "conditions"))
    return Fact(tuple(value) if isinstance(value, list) else value, *evidence)


@attrs.frozen
class TargetRecord:
    """`settings` are the backend's own, as JSON data."""

    backend: str
    architecture: DocumentRecord
    device: DocumentRecord
    settings: Mapping[str, Any] = attrs.field(factory=dict, hash=False)
    system: DocumentRecord | None = None

    def __str__(self) -> str:
        return f"{self.backend}:{self.device.id} ({self.architecture.id})"

    @classmethod
    def of(cls, target: Target) -> TargetRecord:
        architecture, device = DocumentRecord.of(target.architecture), DocumentRecord.of(target.device)
        system = DocumentRecord.of(target.system) if target.system else None
        return cls(target.backend, architecture, device, target.settings(), system)

    def restore(self) -> Target:
        """An architecture belongs to its backend, whose release here may need facts that the stored one lacks."""
        target_type = backend_named(self.backend).target_type
        is_installed = current_manager().registry("hardware document").find(self.architecture.id) is not None
        own = (
            find_document(self.architecture.id, Architecture)
            if is_installed
            else self.architecture.restore(Architecture)
        )
        system = self.system.restore(System) if self.system else None
        target: Target = target_type.restored(own, self.device.restore(Device), system, self.settings)
        return target
