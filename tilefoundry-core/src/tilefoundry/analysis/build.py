"""What the compiler makes of a program. It is read off the compiler's own passes, so the two cannot disagree."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import attrs

from tilefoundry.analysis.walk import Program, counted
from tilefoundry.fusion.regions import Region, Storage
from tilefoundry.ir.core import services
from tilefoundry.ir.tir.prim_function import Launch, PrimFunction, TirModule
from tilefoundry.ir.visitor import walk_stmts
from tilefoundry.planning import Candidate
from tilefoundry.target import Target


@attrs.frozen
class BuiltRegion:
    """`functions` are those that one run launches, and `tasks` is the grid of the one that has the most work."""

    chosen: Candidate
    functions: tuple[str, ...]
    tasks: int
    arenas: Mapping[str, int]


@attrs.frozen(eq=False)
class Build:
    """`constants` are the weights and tables as the kernels take them, which may be packed."""

    regions: Mapping[Region, BuiltRegion]
    arenas: Mapping[str, int]
    constants: tuple[Storage, ...]
    tir: TirModule


def build(program: Program, target: Target, plan: Any) -> Build:
    lowered = services.lower_fused(program.request, program.fused, target, plan)
    entry, functions = lowered.tir.hosts[0], {each.name: each for each in lowered.tir.kernels}
    launched: dict[str, dict[str, Launch]] = {}
    for stmt in walk_stmts(entry.body):
        if isinstance(stmt, Launch):
            launched.setdefault(region_of(stmt), {})[stmt.kernel] = stmt
    regions = {}
    for region, name in program.names.items():
        own = launched.get(name, {})
        heaviest = max(own.values(), key=lambda launch: counted(launch.work), default=None)
        chosen = lowered.planned.plans[region].ranges[-1].chosen
        tasks = max(counted(heaviest.grid), 1) if heaviest else 1
        regions[region] = BuiltRegion(chosen, tuple(own), tasks, _arenas([functions[each] for each in own]))
    return Build(regions, _arenas([entry]), lowered.constants, lowered.tir)


def region_of(launch: Launch) -> str:
    """Its name. A kernel's is that and a number."""
    return launch.kernel.rpartition("_")[0]


def _arenas(functions: list[PrimFunction]) -> dict[str, int]:
    found: dict[str, int] = {}
    for function in functions:
        for storage, size in function.arenas.items():
            found[storage.name] = max(found.get(storage.name, 0), counted(size))
    return found
