from __future__ import annotations

from functools import partial
from pathlib import Path

import click

from tilefoundry import driver
from tilefoundry.cli.console import json_option, print_json, showing_progress
from tilefoundry.cli.package import summary_of, summary_text
from tilefoundry.cli.schedule import plans_for, topology_option
from tilefoundry.cli.source import is_source, load_program, program_options
from tilefoundry.ir.core.sizes import fixed_dims
from tilefoundry.ir.types.shard import Topology
from tilefoundry.package import ProfilingConfig, read_package
from tilefoundry.printer import print_script
from tilefoundry.runtime import SafetensorsResource


@click.command("compile")
@program_options
@topology_option("Schedule at this level of the machine first, and follow the plan.")
@click.option(
    "--emit", type=click.Choice(["hir", "regions", "tir", "source"]), help="Print this stage, and build nothing."
)
@click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="Write a compiled package.")
@click.option("--also", multiple=True, metavar="TARGET", help="Give the package code for this target too.")
@click.option("--function", "functions", multiple=True, help="Save only this function and the entry, and not all.")
@click.option(
    "--weights",
    type=click.Path(exists=True, path_type=Path),
    help="Bind the weights in this .safetensors file or folder, and put them in the package.",
)
@click.option(
    "--profiling",
    type=click.Choice([each.value for each in ProfilingConfig], case_sensitive=False),
    default=ProfilingConfig.Disabled.value,
    help="What `run --profile` can time in the package.",
)
@click.option("--checkpoints", is_flag=True, help="Make a diagnostic build, for `run --check-each`.")
@json_option
def compile_command(
    source: str,
    target: str | None,
    dims: dict[str, int],
    topologies: list[str | Topology],
    emit: str | None,
    output: Path | None,
    also: tuple[str, ...],
    functions: tuple[str, ...],
    weights: Path | None,
    profiling: str,
    checkpoints: bool,
    as_json: bool,
) -> None:
    """Compile SOURCE (file.py[:Module.child.function]) into the cache or a package, or print one stage of it."""
    _check_usage(source, emit, output, bool(also or functions))
    options, summary = driver.CompilerOptions(profiling=profiling, checkpoints=checkpoints), None
    with showing_progress(f"reading {source}"):
        module = load_program(source)
        module = module.load(SafetensorsResource(weights)) if weights else module
        lower = partial(
            driver.lower,
            module,
            target=target,
            dims=dims,
            options=options,
            plan=plans_for(module, topologies, target, dims),
        )
        if emit == "hir":
            fixed_dims(module, dims)
            text = print_script(module.entry_function())
        elif emit:
            text = getattr(lower(), emit)
        elif output:
            driver.save(lower(), output, targets=also, functions=functions or None)
            summary = summary_of(read_package(output))
            text = f"{summary_text(summary)}\n{'written to':<12}{output}\n"
        else:
            kernels = driver.build(lower()).kernels
            text = "".join(
                f"{each.name}: {each.kind}, {each.launches} launch{'es' * (each.launches != 1)}\n" for each in kernels
            )
    if as_json:
        print_json({"function": module.entry_function().name, "emit": emit, "text": text, "package": summary})
    else:
        click.echo(text, nl=False)


def _check_usage(source: str, emit: str | None, output: Path | None, shapes_package: bool) -> None:
    if emit and output:
        raise click.UsageError("--emit prints a stage, and -o writes a package: give one of them")
    if shapes_package and not output:
        raise click.UsageError("--also and --function are about a package, so they need -o")
    if output and is_source(output, source):
        raise click.BadParameter("it is the source itself", param_hint="-o")
