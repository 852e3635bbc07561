from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from tilefoundry.cli.console import abridged, json_option, print_json
from tilefoundry.package import CompiledPackage, Interface, TensorRole, extract_package, read_package
from tilefoundry.utils.units import in_bytes


@click.command("package")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "--extract", "folder", type=click.Path(file_okay=False, path_type=Path), help="Write its members into a new folder."
)
@json_option
def package_command(file: Path, folder: Path | None, as_json: bool) -> None:
    """Check the compiled package FILE, and show what it has. This runs none of its code."""
    summary = summary_of(read_package(file))
    if folder:
        extract_package(file, folder)
    if as_json:
        print_json(summary)
    else:
        click.echo(summary_text(summary))


def summary_of(package: CompiledPackage) -> dict[str, Any]:
    functions = {
        prefix + name: _spelled(record.interface)
        for prefix, module in package.module.walk()
        for name, member in module.functions.items()
        if (record := package.function_for(member, module.is_loaded))
    }
    targets = [
        {"name": str(each), "architecture": each.architecture.digest, "device": each.device.digest, **each.settings}
        for each in package.targets
    ]
    return {
        "module": package.module.name,
        "entry": package.module.entry,
        "targets": targets,
        "functions": functions,
        "left_out": {
            prefix + name: why for prefix, each in package.module.walk() for name, why in each.left_out.items()
        },
        "weight_bytes": sum(each.bytes for each in package.weights.values()),
        "profiling": package.profiling,
        "checkpoints": len(package.checkpoints),
        "emulated": package.emulated,
    }


def summary_text(summary: dict[str, Any]) -> str:
    functions = [name + spelled for name, spelled in summary["functions"].items()]
    left_out = [f"{name}: {why}" for name, why in summary["left_out"].items()]
    lines = [
        ("module", summary["module"] + f", whose entry is {summary['entry']}" * bool(summary["entry"])),
        *(("target", each["name"] + ", emulated" * summary["emulated"]) for each in summary["targets"]),
        *(("function", each) for each in abridged(functions)),
        *(("left out", each) for each in abridged(left_out)),
        ("weights", in_bytes(summary["weight_bytes"]) if summary["weight_bytes"] else "none"),
        ("profiling", summary["profiling"]),
        ("checkpoints", summary["checkpoints"] or "none"),
    ]
    return "\n".join(f"{label:<12}{text}" for label, text in lines)


def _spelled(interface: Interface) -> str:
    params = (f"{each.name}: {'Const' * (each.role is TensorRole.WEIGHT)}{each.type}" for each in interface.passed)
    shown = ", ".join(abridged(list(params)))
    return f"({shown})" + ("" if interface.is_procedure else f" -> {interface.result}")
