from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from typing import Any

import click

from tilefoundry.cli.console import json_option, print_json, showing_progress
from tilefoundry.cli.source import dims_option, load_program, parse_dims, source_argument
from tilefoundry.ir.core.module import Module, declared_target
from tilefoundry.ir.types.shard import Topology
from tilefoundry.schedule import GemmPlanConstraint, ScheduleOptions, SchedulePlan, schedule
from tilefoundry.target import resolve_target

_PIN = re.compile(r"(?:(\w+):)?((?:block_[mnk]|strip_m)=[1-9]\d*(?:,(?:block_[mnk]|strip_m)=[1-9]\d*)*)")
_SIZE = re.compile(r"(\d{1,30}(?:\.\d{1,30})?) ?(?:([kmgt])(i?)b|b?)", re.IGNORECASE | re.ASCII)


def _parse_topologies(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> list[str | Topology]:
    found: list[str | Topology] = []
    for text in given:
        name, equals, size = text.partition("=")
        if not name or (equals and not (size.isdecimal() and int(size))):
            raise click.BadParameter(f"{text!r} is not LEVEL or LEVEL=SIZE, with a size above 0")
        found.append(Topology(name, int(size)) if equals else name)
    return found


def topology_option(help: str, *, required: bool = False) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    return click.option(
        "--topology",
        "topologies",
        multiple=True,
        required=required,
        metavar="LEVEL[=SIZE]",
        callback=_parse_topologies,
        help=help,
    )


def plans_for(
    module: Module, topologies: Sequence[str | Topology], target: Any, dims: Mapping[Any, int]
) -> tuple[SchedulePlan, ...] | None:
    """As `compile` does, it takes the host if no target is named."""
    if not topologies:
        return None
    return schedule(
        module, topology=topologies, target=resolve_target(target or declared_target(module)), dims=dims
    ).plans


def _parse_pins(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> list[GemmPlanConstraint]:
    found = []
    for text in given:
        if not (match := _PIN.fullmatch(text)):
            raise click.BadParameter(f"{text!r} is not like block_m=128,block_k=64 or contraction1:block_n=256")
        sizes = {name: int(size) for name, size in (each.split("=") for each in match[2].split(","))}
        found.append(GemmPlanConstraint(kernel=match[1], **sizes))
    return found


def _parse_bytes(context: click.Context, option: click.Parameter, given: str | None) -> int | None:
    if given is None:
        return None
    if match := _SIZE.fullmatch(given):
        unit = (1024 if match[3] else 1000) ** ("kmgt".index(match[2].lower()) + 1) if match[2] else 1
        if size := int(Fraction(match[1]) * unit):
            return size
    raise click.BadParameter(f"{given!r} is not a size of at least one byte, like 4096, 512MiB or 40GB")


@click.command("schedule")
@source_argument
@click.option("--target", help="A backend, or backend:device. By default the module's own.")
@dims_option
@click.option(
    "--typical",
    multiple=True,
    metavar="NAME=SIZE",
    callback=parse_dims,
    help="Leave a DimVar open, and make the plan the best for this size.",
)
@topology_option("The level of the machine to decide at.", required=True)
@click.option(
    "--memory-limit",
    metavar="SIZE",
    callback=_parse_bytes,
    help="The bytes that each unit of a partition may hold, as in 512MiB or 40GB.",
)
@click.option("--solver-timeout", type=click.FloatRange(0), default=60.0, show_default=True, metavar="SECONDS")
@click.option("--first-plan", is_flag=True, help="Stop at the solver's first plan.")
@click.option(
    "--pin",
    "pins",
    multiple=True,
    metavar="[KERNEL:]FIELD=SIZE,...",
    callback=_parse_pins,
    help="Fix part of the products' geometry.",
)
@json_option
def schedule_command(
    source: str,
    target: str | None,
    dims: dict[str, int],
    typical: dict[str, int],
    topologies: list[str | Topology],
    memory_limit: int | None,
    solver_timeout: float,
    first_plan: bool,
    pins: list[GemmPlanConstraint],
    as_json: bool,
) -> None:
    """Decide how SOURCE (file.py[:Module.child.function]) runs at a level of the machine, and print the plan."""
    if both := sorted(dims.keys() & typical.keys()):
        raise click.BadParameter(f"{', '.join(both)} is fixed by --dim, so it cannot stay open", param_hint="--typical")
    options = ScheduleOptions(
        solver_timeout, stop_at_first_solution=first_plan, constraints=pins, memory_limit=memory_limit
    )
    with showing_progress(f"reading {source}"):
        module = load_program(source)
        plans = schedule(module, topology=topologies, target=target, options=options, dims=dims, typical=typical).plans
    if as_json:
        print_json(plans[0].report() if len(plans) == 1 else {"plans": [each.report() for each in plans]})
    else:
        click.echo("\n\n".join(each.render() for each in plans))
