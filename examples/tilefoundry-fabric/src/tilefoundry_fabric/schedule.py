"""The whole-graph mapping is core's. The fabric adds one rule."""

from __future__ import annotations

from tilefoundry.schedule import ScheduleError, SchedulePlan, ScheduleRequest
from tilefoundry.schedule.partition import schedule_partition


def schedule_tiles(request: ScheduleRequest) -> SchedulePlan:
    if "tile" not in request.levels:
        raise ScheduleError(
            f"only a tile can run a program, so the level {request.level!r} cannot be planned without them",
            fix=f"add Topology('tile', {request.target.device['tiles']}) to the topology",
        )
    return schedule_partition(request)
