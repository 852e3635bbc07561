from __future__ import annotations

import re

import click

from tilefoundry.cli.console import showing_progress
from tilefoundry.cli.schedule import topology_option
from tilefoundry.cli.source import is_source, load_program, program_options
from tilefoundry.inspection.view.api import settle, view
from tilefoundry.ir.types.shard import Topology
from tilefoundry.schedule import schedule


@click.command("view")
@program_options
@topology_option("Schedule at this level of the machine first, and show the plan.")
@click.option("-o", "--output", metavar="FILE", help="Where to write the page. By default <function>.html.")
def view_command(
    source: str, target: str | None, dims: dict[str, int], topologies: list[str | Topology], output: str | None
) -> None:
    """Write one HTML page about SOURCE (file.py[:Module.child.function]): its graph, costs, plan and code."""
    with showing_progress(f"reading {source}"):
        module = load_program(source)
        if output is None:
            output = re.sub(r"[^\w.-]", "_", module.entry_function().name) + ".html"
        if is_source(output, source):
            raise click.BadParameter(f"{output!r} is SOURCE itself", param_hint="--output")
        plans = None
        if topologies:
            setting = settle(module, None, target, dims)
            plans = schedule(module, topology=topologies, target=setting.target, dims=setting.dims).plans
        path = view(module, target=target, dims=dims, plan=plans).save(output)
    click.echo(path)
