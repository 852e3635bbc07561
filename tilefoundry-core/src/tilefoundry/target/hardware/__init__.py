"""Hardware documents: each number about a machine, written once, with where it came from."""

from tilefoundry.target.hardware.document import ANY_DEVICE, Architecture, Device, Document, Fact, System
from tilefoundry.target.hardware.loader import document_from, find_document, load_document
from tilefoundry.target.hardware.schema import FactSpec, HardwareSchema, require_architectures, system_schema

__all__ = [
    "ANY_DEVICE",
    "Architecture",
    "Device",
    "Document",
    "Fact",
    "FactSpec",
    "HardwareSchema",
    "System",
    "document_from",
    "find_document",
    "load_document",
    "require_architectures",
    "system_schema",
]
