"""What a backend allows in its documents."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs

from tilefoundry.target.hardware.document import ANY_DEVICE, Document, Fact, System
from tilefoundry.utils.errors import TargetError, suggest

_TYPE_NAMES = {
    int: "a positive integer",
    float: "a positive number",
    bool: "true or false",
    str: "a string",
    tuple: "a list of strings",
}


@attrs.frozen
class FactSpec:
    """`type` is int, float, bool, str, or tuple for a list of strings. An optional fact may be left out."""

    type: type
    unit: str
    optional: bool = False

    def admits(self, value: Any) -> bool:
        if self.type in (int, float):
            return type(value) in (int, self.type) and 0 < value < math.inf
        items = value if isinstance(value, tuple) else ()
        return type(value) is self.type and all(isinstance(item, str) for item in items)


@attrs.frozen
class HardwareSchema:
    """`name` ends in a format version, as in `vendor.device/1`. `check` raises TargetError if facts contradict."""

    name: str
    document_type: type[Document]
    facts: Mapping[str, FactSpec]
    check: Callable[[Document], None] | None = None

    def validate(self, document: Document) -> None:
        for path, fact in document.facts.items():
            if path not in self.facts:
                raise TargetError(f"{self.name} has no fact {path!r}", fix=suggest(path, self.facts))
            if fact.value is not None:
                _validate_fact(path, fact, self.facts[path])
        for path, spec in self.facts.items():
            if not spec.optional and document.get(path) is None:
                raise TargetError(f"the fact {path} is required", fix=f"add it, in {spec.unit}")
        if self.check:
            self.check(document)


def require_architectures(device: Document, known: Sequence[str], what: str) -> None:
    """For a device schema's `check`: it may be compatible only with these. `what` names their kind, as in "GPU"."""
    for name in device.compatible:
        if name not in known:
            raise TargetError(f"there is no {what} architecture {name!r}", fix=suggest(name, known))


def system_schema(name: str, level: str) -> HardwareSchema:
    """For nodes that each hold several units of `level`. A bandwidth is that of one device, in one direction."""
    link = {"bandwidth": FactSpec(float, "byte/s"), "latency": FactSpec(float, "second")}
    links = {f"{each}.{figure}": spec for each in (level, "node") for figure, spec in link.items()}
    return HardwareSchema(name, System, {f"{level}.per_node": FactSpec(int, "count"), **links}, _check_system)


def _check_system(system: Document) -> None:
    if not system.compatible:
        raise TargetError(
            "a system needs at least one device", fix=f"list IDs in 'compatible', or {ANY_DEVICE!r} for any"
        )


def _validate_fact(path: str, fact: Fact, spec: FactSpec) -> None:
    if fact.unit != spec.unit:
        raise TargetError(f"{path} is in {fact.unit!r}", fix=f"give it in {spec.unit!r}")
    if not spec.admits(fact.value):
        raise TargetError(f"{path} is {fact.value!r}, and must be {_TYPE_NAMES[spec.type]}")
