"""What a partition plan is made of."""

from __future__ import annotations

import bisect
from collections.abc import Sequence
from functools import lru_cache

import attrs

from tilefoundry.analysis.walk import op_name
from tilefoundry.ir.types import TensorType
from tilefoundry.ir.types.shard import Dynamic, ShardAttr, Split
from tilefoundry.ir.types.shard.placement import Cut, layout_of
from tilefoundry.ir.types.tensor import Shape
from tilefoundry.planning import CostEstimate
from tilefoundry.schedule.partition.exchange import TensorRegion
from tilefoundry.schedule.partition.lifetimes import Lifetimes
from tilefoundry.schedule.partition.prices import PS_PER_NS
from tilefoundry.schedule.partition.program import Role, Site
from tilefoundry.schedule.partition.routes import CollectiveKind, Extents
from tilefoundry.schedule.partition.space import Crossing, Space
from tilefoundry.schedule.partition.tilings import Tiling, evenly
from tilefoundry.schedule.partition.units import Units
from tilefoundry.utils.errors import Span


@attrs.frozen
class Operation:
    """One tensor, as the plan makes and places it, inside the calls of functions in `scope`.

    `position` is its place in the order, and it is `live` over a half-open range of those. The units work on it during
    `interval_ns`, after its edges' collectives. `bytes` is the most of it that one of them holds.
    """

    position: int
    name: str
    op: str
    role: Role
    span: Span | None = attrs.field(repr=False)
    scope: tuple[str, ...] = attrs.field(repr=False)
    type: TensorType
    interval_ns: tuple[float, float]
    live: tuple[int, int]
    bytes: int
    cost: CostEstimate
    tiling: Tiling = attrs.field(repr=False)

    @property
    def is_synthesized(self) -> bool:
        """Whether it is a move that the author did not write."""
        return self.role is Role.MOVE

    def region(self, unit: int) -> TensorRegion:
        """The part that a unit has."""
        return TensorRegion.of(self.tiling.placement.boxes, self.type.shape, unit)


@attrs.frozen
class Collective:
    """The units send each other `bytes` in all. `level` is the lowest whose one group of units holds all who do."""

    kind: CollectiveKind
    bytes: int
    level: str
    tensor: str
    source: int
    destination: int
    time_ns: float


@attrs.frozen
class Edge:
    """From one operation to another, by their positions. If it `is_fused`, one kernel does both."""

    source: int
    destination: int
    collectives: tuple[Collective, ...]
    is_fused: bool
    cost: CostEstimate

    @property
    def is_aligned(self) -> bool:
        return not self.collectives


class Records:
    """The operations and edges under some tilings. They take `time` picoseconds, one after the other.

    A move that these tilings leave with nothing to do is left out, and its readers read its source.
    """

    def __init__(self, space: Space, lifetimes: Lifetimes, choices: Sequence[int]) -> None:
        self._space, self._lifetimes, self._choices = space, lifetimes, choices
        shown = [site for site in space.sites if site.role is not Role.MOVE or self._crossing(site, 0).legs]
        self._shown = [site.position for site in shown]
        self._positions = {site: number for number, site in enumerate(shown)}
        self.operations: list[Operation] = []
        self.edges: list[Edge] = []
        self.time = 0
        for site in shown:
            self.edges += [self._edge(site, number) for number in range(len(site.inputs))]
            self.operations.append(self._operation(site))

    def _crossing(self, reader: Site, number: int) -> Crossing:
        ends = reader.inputs[number], reader
        return self._space.table(reader, number).crossing(*(self._choices[each.position] for each in ends))

    def _edge(self, reader: Site, number: int) -> Edge:
        source, crossing, levels = reader.inputs[number], self._crossing(reader, number), self._space.units.axes
        ends = self._positions[source if source in self._positions else source.inputs[0]], self._positions[reader]
        trips, name = max(source.pattern.trips, 1), source.node.name
        collectives = tuple(
            Collective(leg.kind, trips * leg.bytes, levels[leg.axis].name, name, *ends, time / PS_PER_NS)
            for leg, time in crossing.legs
        )
        self.time += crossing.time
        exchange, size = sum(time for _, time in crossing.legs), sum(each.bytes for each in collectives)
        is_fused = reader.pattern.operands[number].is_fused and not collectives
        return Edge(*ends, collectives, is_fused, self._space.prices.estimate(crossing.time, exchange, size))

    def _operation(self, site: Site) -> Operation:
        space, choice, start = self._space, self._choices[site.position], self.time
        tiling, origin = space.tilings(site)[choice], space.program.origins.get(site.node)
        self.time += space.times(site)[choice]
        first, end = self._lifetimes.of_buffers(site) if site.role is Role.MOVE else self._lifetimes.held[site]
        is_op = site.role in (Role.COMPUTED, Role.PREPARED)
        return Operation(
            position=self._positions[site],
            name=site.node.name,
            op=(op_name(origin) if origin else "copy") if is_op else site.role.value,
            role=site.role,
            span=origin.call.span if origin else None,
            scope=tuple(map(str, origin.callers)) if origin else (),
            type=_placed(site.node.shape, site.pattern.tensor, tiling, space.units),
            interval_ns=(start / PS_PER_NS, self.time / PS_PER_NS),
            live=(bisect.bisect_left(self._shown, first), bisect.bisect_left(self._shown, end)),
            bytes=space.sizes(site)[choice],
            cost=space.prices.estimate(self.time - start),
            tiling=tiling,
        )


@lru_cache(maxsize=1024)
def _placed(shape: Shape, tensor: Extents, tiling: Tiling, units: Units) -> TensorType:
    """A Split has equal parts, so an axis of the mesh that gives its units any others is Dynamic."""
    states: list[Cut | ShardAttr] = []
    for number, state in enumerate(tiling.states):
        if isinstance(state, Split):
            over = [at for at, each in enumerate(tiling.states) if each == state]
            extent = tensor.shape[state.axis]
            is_even = extent % units.size_of(over) == 0
            is_even &= tiling.placement.boxes[state.axis] == evenly(tiling.states, state.axis, extent, units)
            states.append(Cut(state.axis, units.size_of(over[: over.index(number)])) if is_even else Dynamic())
        else:
            states.append(state)
    return TensorType(shape, tensor.dtype, layout_of(states, shape, units.mesh))
