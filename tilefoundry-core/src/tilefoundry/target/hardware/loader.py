"""Reading documents: the envelope and the evidence of each fact. What the facts may be is the schema's business."""

from __future__ import annotations

import codecs
import os
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from tilefoundry.plugins import current_manager
from tilefoundry.target.hardware.document import ORIGINS, Document, Fact
from tilefoundry.target.hardware.schema import HardwareSchema
from tilefoundry.utils.errors import TargetError, suggest

_D = TypeVar("_D", bound=Document)
_ENVELOPE = {"schema": str, "kind": str, "id": str, "compatible": list, "facts": dict}
_LEAF_KEYS = ("value", "unit", "origin", "source", "conditions", "status")


def find_document(name: str | os.PathLike[str], document_type: type[_D]) -> _D:
    """An installed document by its ID, or any document by its path."""
    installed = current_manager().registry("hardware document")
    path = installed.find(os.fspath(name)) or Path(name).expanduser()
    if not path.is_file() and path.suffix != ".toml":
        known = [each for each in installed.names() if isinstance(load_document(installed[each]), document_type)]
        fix = (
            f"{suggest(str(name), known)}; or give the path of a .toml document"
            if known
            else "give the path of a .toml document"
        )
        raise TargetError(f"there is no {document_type.kind} {str(name)!r}", fix=fix)
    document = load_document(path)
    if not isinstance(document, document_type):
        raise TargetError(f"{name} is of the kind {document.kind!r}, and {document_type.kind!r} is needed here")
    return document


def load_document(path: str | os.PathLike[str]) -> Document:
    try:
        data = Path(path).read_bytes()
        is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        return document_from(tomllib.loads(data.decode("utf-16" if is_utf16 else "utf-8-sig")))
    except OSError as error:
        raise TargetError(f"cannot read the hardware document {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise TargetError(f"{path} is not Unicode text", fix="save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise TargetError(f"{path} is not valid TOML: {error}") from None
    except TargetError as error:
        raise TargetError(f"{path}: {error.message}", fix=error.fix) from None


def document_from(table: Mapping[str, Any]) -> Document:
    """Validate what a TOML file would parse to."""
    for key in table:
        if key not in _ENVELOPE:
            raise TargetError(f"a document has no key {key!r}", fix=suggest(key, _ENVELOPE))
    for key, expected in _ENVELOPE.items():
        if not isinstance(table.get(key), expected):
            raise TargetError(f"the key {key!r} is missing, or is not a {expected.__name__}")
    schemas = current_manager().registry("hardware schema")
    schema: HardwareSchema | None = schemas.find(table["schema"])
    if schema is None:
        raise TargetError(
            f"no installed backend knows the schema {table['schema']!r}",
            fix=f"install or upgrade the backend; the known schemas are: {', '.join(schemas.names())}",
        )
    if table["kind"] != schema.document_type.kind:
        raise TargetError(f"the kind is {table['kind']!r}, and {schema.name} is for {schema.document_type.kind!r}")
    compatible = tuple(table["compatible"])
    if not all(isinstance(each, str) for each in compatible) or (table["kind"] == "device" and not compatible):
        raise TargetError("'compatible' must list the IDs of documents; a device needs at least one architecture")
    document = schema.document_type(schema.name, table["id"], compatible, dict(_leaves(table["facts"], "")))
    schema.validate(document)
    return document


def _leaves(table: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Fact]]:
    for key, entry in table.items():
        if not isinstance(entry, dict):
            raise TargetError(
                f"{prefix}{key} is a bare value", fix="make it a table with value, unit, origin and source"
            )
        if entry and all(isinstance(child, dict) for child in entry.values()):
            yield from _leaves(entry, f"{prefix}{key}.")
        else:
            yield prefix + key, _fact(prefix + key, entry)


def _fact(path: str, leaf: Mapping[str, Any]) -> Fact:
    for key, value in leaf.items():
        if key not in _LEAF_KEYS:
            raise TargetError(f"{path} has the unknown key {key!r}", fix=suggest(key, _LEAF_KEYS))
        if key != "value" and not isinstance(value, str):
            raise TargetError(f"the {key} of {path} must be a string")
    if "status" in leaf:
        if leaf["status"] != "unavailable" or "value" in leaf:
            raise TargetError(f'{path} must have either a value or status = "unavailable"')
    elif "value" not in leaf or "unit" not in leaf or not (leaf.get("source") or leaf.get("conditions")):
        raise TargetError(f"{path} needs a value, a unit, an origin, and a source or conditions")
    elif leaf.get("origin") not in ORIGINS:
        raise TargetError(f"{path} has the origin {leaf.get('origin')!r}", fix=f"choose from: {', '.join(ORIGINS)}")
    value = leaf.get("value")
    evidence = (leaf.get(key) for key in ("unit", "origin", "source", "conditions"))
    return Fact(tuple(value) if isinstance(value, list) else value, *evidence)
