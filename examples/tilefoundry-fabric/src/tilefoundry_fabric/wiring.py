"""The fabric's links, and the way from one tile to another.

tile -- its chip's crossbar -- its board's switch -- the other crossbars of the board
                 |
         its slot's rail -- the crossbars in that slot of the other boards
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tilefoundry.ir.types.shard import Topology
from tilefoundry.schedule.partition import PartitionFacts
from tilefoundry.target import Target

from .facts import FabricFacts

Stop = int | str  # a tile, by its number in the mesh, or a switch


class Position(NamedTuple):
    board: int
    chip: int
    tile: int

    @property
    def crossbar(self) -> str:
        return f"crossbar {self.board}.{self.chip}"

    @property
    def switch(self) -> str:
        return f"switch {self.board}"

    @property
    def rail(self) -> str:
        return f"rail {self.chip}"


class Wiring:
    """The part of the machine that a mesh uses. `levels` has the link of each that is described."""

    def __init__(self, target: Target, mesh: Sequence[Topology]) -> None:
        sizes = {each.name: each.size for each in mesh}
        self.shape = tuple(sizes.get(level, 1) for level in Position._fields)
        self.positions = [Position(*each) for each in itertools.product(*map(range, self.shape))]
        self.levels = {each.name: each.link for each in target.as_facts(PartitionFacts).levels if each.link}
        self.links = dict(self._links(target.as_facts(FabricFacts).mover_bandwidth))

    def level_between(self, sender: int, receiver: int) -> str:
        """The outermost at which they differ."""
        here, there = self.positions[sender], self.positions[receiver]
        return "board" if here.board != there.board else "chip" if here.chip != there.chip else "tile"

    def route(self, sender: int, receiver: int) -> tuple[Stop, ...]:
        """First across the sender's board to the receiver's slot, and then along that slot's rail."""
        if sender == receiver:
            return sender, receiver
        here, there = self.positions[sender], self.positions[receiver]
        stops = [here.crossbar]
        if here.chip != there.chip:
            stops += [here.switch, here._replace(chip=there.chip).crossbar]
        if here.board != there.board:
            stops += [there.rail, there.crossbar]
        return sender, *stops, receiver

    def _links(self, mover_bandwidth: float) -> Iterator[tuple[tuple[Stop, Stop], float]]:
        for unit, at in enumerate(self.positions):
            yield (unit, unit), mover_bandwidth  # a tile copies to itself with its block mover
            neighbours: dict[str, Stop] = {"tile": unit, "chip": at.switch, "board": at.rail}
            for level, link in self.levels.items():
                yield (at.crossbar, neighbours[level]), link.bandwidth
                yield (neighbours[level], at.crossbar), link.bandwidth
