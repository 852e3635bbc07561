"""A digest of a value's whole structure, which is the same in every process."""

from __future__ import annotations

import enum
import hashlib
from collections.abc import Container, Mapping, Sequence
from functools import cache
from typing import Any

import attrs
import numpy as np

_PLAIN = (type(None), bool, int, float, str, bytes, type(Ellipsis), range)
_DERIVED = "loop_vars"  # a field of every HIR node, which follows from its others


class _OpaqueError(Exception):
    """The value holds something whose meaning its fields do not show."""


def fingerprint(value: Any, packages: Container[str] | None = None) -> str | None:
    """None if it holds anything but plain data and attrs records, or a record of a class from outside `packages`.

    Nodes that compare by identity are numbered as they are met, so sharing one differs from repeating it.
    """
    digests: dict[int, str] = {}
    opened: dict[int, tuple[str, Sequence[Any]]] = {}  # which also keeps the parts alive, and so their ids apart
    pending, serial = [value], 0
    try:
        while pending:
            node = pending[-1]
            if type(node) in _PLAIN or id(node) in digests:
                pending.pop()
            elif id(node) not in opened:
                opened[id(node)] = _open(node, packages)
                pending += reversed(opened[id(node)][1])
            else:
                label, parts = opened[id(pending.pop())]
                if _has_identity(type(node)):
                    serial += 1
                    label += f"#{serial}"
                text = [repr(each) if type(each) in _PLAIN else digests[id(each)] for each in parts]
                digests[id(node)] = hashlib.sha256(f"{label}({','.join(text)})".encode()).hexdigest()
    except (_OpaqueError, KeyError):  # a part with no digest yet holds its own holder
        return None
    return digests.get(id(value)) or repr(value)


def _open(node: Any, packages: Container[str] | None) -> tuple[str, Sequence[Any]]:
    """Its label and its parts."""
    kind = type(node)
    if kind in (tuple, list):
        return kind.__name__, node
    if isinstance(node, np.ndarray | np.generic):
        content = hashlib.sha256(np.ascontiguousarray(node).reshape(-1).view(np.uint8).data).hexdigest()
        return "array", (node.dtype.name, node.shape, content)
    if kind is slice:
        return "slice", (node.start, node.stop, node.step)
    if isinstance(node, Mapping):
        return "mapping", [part for item in node.items() for part in item]
    if packages is not None and kind.__module__.partition(".")[0] not in packages:
        raise _OpaqueError
    label = f"{kind.__module__}.{kind.__qualname__}"
    if isinstance(node, enum.Enum):
        return label, (node.name,)
    if not attrs.has(kind):
        raise _OpaqueError
    return label, [getattr(node, name) for name in _field_names(kind)]


@cache
def _field_names(kind: type) -> tuple[str, ...]:
    return tuple(each.name for each in attrs.fields(kind) if each.name != _DERIVED)


def _has_identity(kind: Any) -> bool:
    return kind.__eq__ is object.__eq__ and not issubclass(kind, enum.Enum)
