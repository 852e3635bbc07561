from __future__ import annotations

from typing import Any

import attrs
import click

from tilefoundry.cli.console import json_option, print_json
from tilefoundry.plugins import current_manager
from tilefoundry.target import Device, System, Target, resolve_target
from tilefoundry.target.hardware import Document, load_document
from tilefoundry.utils.errors import TileFoundryError
from tilefoundry.utils.graph import unique


@click.command()
@click.argument("name", required=False)
@json_option
def targets(name: str | None, as_json: bool) -> None:
    """List the plugins, their devices and systems. Given a target's NAME, show its facts and instructions."""
    report = _overview() if name is None else _details(resolve_target(name))
    if as_json:
        print_json(report)
    else:
        (_print_overview if name is None else _print_details)(report)


def _overview() -> dict[str, Any]:
    manager = current_manager()
    clashes = [error.message for error in manager.clashes()]
    backends = manager.registry("backend")
    devices = [
        each
        for name in backends.names()
        for owner, backend in backends.claims(name)
        for each in _devices(backend, owner)
    ]
    plugins = [{"name": name, "version": version, "error": None} for name, version in manager.versions().items()]
    plugins += [{"name": name, "version": None, "error": why} for name, why in manager.failures().items()]
    systems = [each for name in backends.names() for owner, _ in backends.claims(name) for each in _systems(owner)]
    return {"plugins": plugins, "targets": devices, "systems": systems, "clashes": clashes}


def _installed(owner: str) -> list[Document]:
    documents = current_manager().registry("hardware document")
    return [load_document(documents[each]) for each in documents.names(owner=owner)]


def _systems(owner: str) -> list[dict[str, Any]]:
    try:
        return [{"id": each.id, "devices": each.compatible} for each in _installed(owner) if isinstance(each, System)]
    except TileFoundryError:  # which is reported among the targets
        return []


def _devices(backend: Any, owner: str) -> list[dict[str, Any]]:
    try:
        names = unique([backend.default_device, *(each.id for each in _installed(owner) if isinstance(each, Device))])
        return [
            _summary(resolve_target(f"{backend.name}:{each}")) | {"default": each == backend.default_device}
            for each in names
        ]
    except TileFoundryError as error:
        return [
            {"name": backend.name, "architectures": [], "runs_here": False, "why_not": error.message, "default": True}
        ]


def _summary(target: Target) -> dict[str, Any]:
    why_not = target.why_not_runnable()
    architectures = unique([target.architecture.id, *target.device.compatible])
    return {
        "name": f"{target.backend}:{target.device.id}",
        "architectures": architectures,
        "runs_here": why_not is None,
        "why_not": why_not,
    }


def _details(target: Target) -> dict[str, Any]:
    def described(document: Document) -> dict[str, Any]:
        facts = {path: attrs.asdict(fact) for path, fact in document.facts.items()}
        return {"id": document.id, "digest": document.digest, "facts": facts}

    registry = current_manager().registry("instruction")
    own = (registry[each] for each in registry.names() if each.startswith(f"{target.backend}."))
    instructions = {each.name: [operand.name for operand in each.operands] for each in own}
    return _summary(target) | {
        "architecture": described(target.architecture),
        "device": described(target.device),
        "system": target.system and described(target.system),
        "instructions": instructions,
    }


def _headline(target: dict[str, Any]) -> str:
    state = "runs here" if target["runs_here"] else f"cannot run here: {target['why_not']}"
    return f"{target['name']} ({', '.join(target['architectures'])}): {state}"


def _print_overview(report: dict[str, Any]) -> None:
    click.echo(
        "plugins"
        if report["plugins"]
        else "no plugin is installed; a backend is a distribution named tilefoundry-<backend>"
    )
    for plugin in report["plugins"]:
        click.echo(f"  {plugin['name']} " + (f"is broken: {plugin['error']}" if plugin["error"] else plugin["version"]))
    sections = {
        "targets": list(map(_headline, report["targets"])),
        "systems": [f"{each['id']} ({', '.join(each['devices'])})" for each in report["systems"]],
        "clashes": report["clashes"],
    }
    for heading, lines in sections.items():
        if lines:
            click.echo("\n  ".join([heading, *lines]))


def _print_details(report: dict[str, Any]) -> None:
    click.echo(_headline(report))
    for kind in filter(report.get, ("architecture", "device", "system")):
        click.echo(f"{kind} {report[kind]['id']}, digest {report[kind]['digest'][:12]}")
        for path, fact in report[kind]["facts"].items():
            value = ", ".join(fact["value"]) or "none" if isinstance(fact["value"], list | tuple) else fact["value"]
            unit = "" if fact["unit"] in ("name", "flag", "count") else f" {fact['unit']}"
            evidence = f"{value}{unit}  ({fact['origin']}: {fact['source'] or fact['conditions']})"
            click.echo(f"  {path:<19} {'unavailable' if value is None else evidence}")
    click.echo(
        "\n  ".join(
            ["instructions", *(f"{name}({', '.join(operands)})" for name, operands in report["instructions"].items())]
        )
    )
