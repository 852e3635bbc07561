"""The levels of a machine that a System document describes."""

from __future__ import annotations

from tilefoundry.schedule.partition.facts import LevelFacts, Link
from tilefoundry.target import System


def system_levels(system: System | None, level: str) -> tuple[LevelFacts, LevelFacts]:
    """Nodes, and the devices in one, from a document of `system_schema(name, level)`. With none, there are no links."""
    if system is None:
        return LevelFacts("node", 1, None), LevelFacts(level, 1, None)
    count = system[f"{level}.per_node"]
    nodes = LevelFacts("node", 1, Link(*system.link("node")))
    return nodes, LevelFacts(level, count, Link(*system.link(level)), most=count)
