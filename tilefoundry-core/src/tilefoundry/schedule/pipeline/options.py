"""The backend's options for a kernel that fit the machine, the topology and the user's constraint."""

from __future__ import annotations

from collections.abc import Sequence

from tilefoundry.planning import GemmPlanConstraint
from tilefoundry.schedule.errors import ScheduleError
from tilefoundry.schedule.pipeline.facts import Option
from tilefoundry.utils.graph import unique


def meets(option: Option, constraint: GemmPlanConstraint) -> bool:
    return option.geometry is not None and constraint.applied_to(option.geometry) == option.geometry


def usable_options(
    options: Sequence[Option], name: str, constraint: GemmPlanConstraint | None, size: int, level: str
) -> list[Option]:
    usable = [each for each in options if each.loop.fits(each.loop.shallowest)]
    if not usable:
        raise ScheduleError(f"no plan of {name} fits the machine", fix="use smaller tiles, or another target")
    if constraint is not None and constraint.pinned:
        geometries = [each.geometry for each in usable if each.geometry]
        usable = [each for each in usable if meets(each, constraint)]
        if not usable:
            offered = unique(
                ", ".join(f"{key}={getattr(each, key)}" for key in constraint.pinned) for each in geometries
            )
            fix = f"choose from: {'; '.join(offered)}" if offered else "leave this kernel unpinned"
            raise ScheduleError(f"no plan of {name} that fits the machine has {constraint}", fix=fix)
    if (fewest := min(each.units or 0 for each in usable)) > size:
        raise ScheduleError(
            f"{name} takes at least {fewest} at the level {level!r}, and the topology has {size}",
            fix="give a larger size, or only the level's name",
        )
    return [each for each in usable if (each.units or 0) <= size]
