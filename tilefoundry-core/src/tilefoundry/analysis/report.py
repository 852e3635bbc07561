"""The one structure from which text, JSON and HTML are made."""

from __future__ import annotations

import linecache
from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from tilefoundry.analysis.build import Build
from tilefoundry.analysis.metadata import Metadata
from tilefoundry.analysis.registry import Records, Subject
from tilefoundry.analysis.walk import CallSite, Kernel, Program, counted
from tilefoundry.ir.types import TensorType
from tilefoundry.printer import print_part
from tilefoundry.target import Target
from tilefoundry.utils.errors import Span
from tilefoundry.utils.graph import unique

# A figure that is unavailable stays in the report, as null. Other fields that a subject has not are left out.
_ALWAYS = ("compute_ns", "memory_ns", "roofline_ns", "bound_by", "predicted_ns", "placed_ns")
_BESIDE_TOTALS = ("lifetimes", "advisories", "unavailable", "capacity_bytes", "units", "unit_name")


def report_of(
    program: Program,
    target: Target | None,
    analyses: Sequence[str],
    records: Records,
    foreign: Mapping[type[Metadata], str],
    build: Build | None,
) -> dict[str, Any]:
    """The fields of core's records lie side by side. Those of a `foreign` one lie under its family's selector."""

    def figures(subject: Subject) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for kind, record in records[subject].items():
            own = _as_data(record)
            if kind in foreign:
                found.setdefault(foreign[kind], {}).update(own)
                continue
            if missing := list(unique([*found.get("unavailable", ()), *own.pop("unavailable", ())])):
                found["unavailable"] = missing
            found |= {name: value for name, value in own.items() if value is not None or name in _ALWAYS}
        return found

    totals = figures(program)
    beside = {name: totals.pop(name) for name in _BESIDE_TOTALS if name in totals}
    return {
        "function": program.function.name,
        "source": _source(program.function.span),
        "dims": dict(program.dims),
        "target": target and cited(target),
        "analyses": list(analyses),
        "totals": totals,
        "notes": list(program.notes),
        "unavailable": [],
        **beside,
        "kernels": [_kernel(kernel, build) | figures(kernel) for kernel in program.kernels],
        "calls": [_call(call) | figures(call) for call in program.calls],
    }


def _as_data(value: Any) -> Any:
    if attrs.has(type(value)):
        return {field.name: _as_data(getattr(value, field.name)) for field in attrs.fields(type(value))}
    if isinstance(value, Mapping):
        return {str(key): _as_data(each) for key, each in value.items()}
    return [_as_data(each) for each in value] if isinstance(value, tuple | list) else value


def cited(target: Target) -> dict[str, Any]:
    """The documents that the figures rest on."""
    name = f"{target.backend}:{target.device.id}"
    name += f" ({target.architecture.id})" * (target.architecture.id != target.device.compatible[0])
    documents = {each.kind: {"id": each.id, "digest": each.digest} for each in (target.device, target.architecture)}
    return {"name": name, "backend": target.backend, **documents}


def _source(span: Span | None) -> dict[str, Any] | None:
    return (
        None
        if span is None
        else {"file": span.file, "line": span.line, "text": linecache.getline(span.file, span.line).strip()}
    )


def _type(type: TensorType) -> str:
    return f"{type.dtype}{[counted(size) for size in type.shape]}"


def _call(call: CallSite) -> dict[str, Any]:
    return {
        "id": call.number,
        "op": call.op,
        "source": _source(call.span),
        "scope": list(call.scope),
        "operands": [_type(each) for each in call.operands],
        "results": [_type(each) for each in call.results],
        "inputs": [each.number for each in call.inputs],
        "trips": call.trips,
    }


def _kernel(kernel: Kernel, build: Build | None) -> dict[str, Any]:
    found = {
        "id": kernel.number,
        "name": kernel.name,
        "kind": kernel.region.kind.value,
        "calls": [each.number for each in kernel.calls],
        "inputs": [each.number for each in kernel.inputs],
        "trips": kernel.trips,
    }
    if build is None:
        return found
    own = build.regions[kernel.region]
    return found | {
        "family": own.chosen.family.name,
        "plan": print_part(own.chosen.plan),
        "functions": list(own.functions),
    }
