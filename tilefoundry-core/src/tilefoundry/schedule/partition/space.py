"""Every choice that a plan could make: each site's tilings, and what each pair of them costs on an edge."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator
from functools import cached_property

import attrs
import numpy as np

from tilefoundry.fusion.products import is_product
from tilefoundry.schedule.partition.mapping import IMPOSSIBLE
from tilefoundry.schedule.partition.pieces import share_pieces
from tilefoundry.schedule.partition.prices import Prices
from tilefoundry.schedule.partition.program import Role, Site, SiteGraph
from tilefoundry.schedule.partition.routes import Extents, Leg, Placement, route
from tilefoundry.schedule.partition.tilings import Tiling, holdings, tilings_of
from tilefoundry.schedule.partition.units import Boxes, volumes
from tilefoundry.utils.arrays import Array
from tilefoundry.utils.graph import unique


@attrs.frozen
class Crossing:
    """What it takes to get a tensor across an edge. `buffers` is the most bytes that a unit holds for it meanwhile."""

    legs: tuple[tuple[Leg, int], ...] = ()  # each with its time
    time: int = 0
    buffers: int = 0


@attrs.frozen
class _Terms:
    """All that an edge's crossings depend on, beside the two placements."""

    tensor: Extents
    trips: int
    may_move: bool
    may_join: bool
    is_deferred: bool  # the tensor is stored only if it moves
    is_result: bool
    takes_any: bool
    sharers: int  # tensors that one meeting of the units serves


@attrs.frozen(eq=False)
class EdgeTable:
    """By the source's tiling, and then by the `column` of the reader's."""

    crossings: tuple[tuple[Crossing, ...], ...]
    column: tuple[int, ...]

    def crossing(self, source: int, reader: int) -> Crossing:
        return self.crossings[source][self.column[reader]]

    @cached_property
    def times(self) -> Array:
        """By the two tilings."""
        return np.array([[each.time for each in row] for row in self.crossings], np.int64)[:, self.column]

    @cached_property
    def buffers(self) -> Array:
        return np.array([[each.buffers for each in row] for row in self.crossings], np.int64)


class Space:
    """Sites of one `kind` have the same tilings, which are worked out once."""

    def __init__(self, program: SiteGraph, prices: Prices) -> None:
        self.program, self.prices, self.units, self.sites = program, prices, program.units, program.sites
        share_pieces(self.sites)
        self.kinds: dict[Site, int] = {}
        self._tilings: list[tuple[Tiling, ...]] = []
        self._times: list[tuple[int, ...]] = []
        self._sizes: list[tuple[int, ...]] = []
        self._tables: dict[Hashable, EdgeTable] = {}
        self._table_of: dict[tuple[Site, int], EdgeTable] = {}
        self._crossings: dict[Hashable, Crossing] = {}
        known: dict[Hashable, int] = {}
        for site in reversed(self.sites):
            readers = tuple((self.kinds[each], at) for each, at in self._reads_of(site)) * _is_free_weight(site)
            self.kinds[site] = known.setdefault(
                (site.role, site.pattern, site.constraint, site.grid, readers), len(known)
            )
            if len(known) > len(self._tilings):
                self._add_kind(site)

    def tilings(self, site: Site) -> tuple[Tiling, ...]:
        return self._tilings[self.kinds[site]]

    def times(self, site: Site) -> tuple[int, ...]:
        return self._times[self.kinds[site]]

    def sizes(self, site: Site) -> tuple[int, ...]:
        """Under each tiling, the most bytes of the tensor that a unit has."""
        return self._sizes[self.kinds[site]]

    def usages(self, site: Site) -> tuple[int, ...]:
        """Those that count against the limit: in memory that is shared, all of it, however it is divided."""
        if not self.program.share_memory:
            return self.sizes(site)
        tensor = site.pattern.tensor
        return (math.prod(tensor.shape) * tensor.dtype.bytes,) * len(self.tilings(site))

    def edges(self) -> Iterator[tuple[Site, Site, EdgeTable]]:
        """Each source, its reader and their table, in the order of the readers' operands."""
        for reader in self.sites:
            for number, source in enumerate(reader.inputs):
                yield source, reader, self.table(reader, number)

    def table(self, reader: Site, number: int) -> EdgeTable:
        if (reader, number) not in self._table_of:
            self._table_of[reader, number] = self._shared_table(reader, number)
        return self._table_of[reader, number]

    def _shared_table(self, reader: Site, number: int) -> EdgeTable:
        source = reader.inputs[number]
        terms = self._terms(source, reader, reader.pattern.operands[number].is_fused)
        key = self.kinds[source], self.kinds[reader], number, terms
        if key not in self._tables:
            needs = [each.needs[number] for each in self.tilings(reader)]
            columns = {need: at for at, need in enumerate(unique(needs))}
            rows = (
                tuple(self._crossing(terms, each.placement, need) for need in columns) for each in self.tilings(source)
            )
            self._tables[key] = EdgeTable(tuple(rows), tuple(map(columns.__getitem__, needs)))
        return self._tables[key]

    def _reads_of(self, site: Site) -> list[tuple[Site, int]]:
        return [(reader, reader.inputs.index(site)) for reader in site.readers]

    def _add_kind(self, site: Site) -> None:
        pattern, units = site.pattern, self.units
        if _is_free_weight(site):
            needs = (each.needs[at] for reader, at in self._reads_of(site) for each in self.tilings(reader))
            tilings = holdings(pattern, needs, units)
        else:
            tilings = tilings_of(site, units)
        runs = site.role in (Role.COMPUTED, Role.LOOP)
        self._tilings.append(tilings)
        self._times.append(tuple(self.prices.of_tiling(pattern, each) if runs else 0 for each in tilings))
        self._sizes.append(tuple(self._bytes(pattern.tensor, each.placement, each.placement.boxes) for each in tilings))

    def _bytes(self, tensor: Extents, have: Placement, boxes: Boxes) -> int:
        return int(volumes(boxes, tensor.shape, self.units.count).max()) * have.dtype_of(tensor).bytes

    def _terms(self, source: Site, reader: Site, is_fused: bool) -> _Terms:
        """Weights are loaded where they are read, unless the author puts them elsewhere. A kernel has one grid."""
        share_memory = self.program.share_memory
        is_fixed = (
            (source.is_constant and not (source.role is Role.WEIGHT and source.constraint))
            or reader.is_constant
            or (source.constraint is not None and source.constraint.stays)
        )
        # An epilogue that has another shape is priced as if the move that follows it came before.
        is_reshaped = is_product(source.node) and source.node.shape != reader.node.shape
        is_one_grid = share_memory and is_fused and not (source.constraint or reader.constraint or is_reshaped)
        is_result = reader.role is Role.RESULT
        served = self.program.graph.outputs if is_result else source.group.writes if source.group else [source]
        return _Terms(
            source.pattern.tensor,
            max(source.pattern.trips, 1),
            may_move=not is_fixed and not is_one_grid,
            may_join=not is_fixed,
            is_deferred=is_fused and not source.pattern.written,
            is_result=is_result,
            takes_any=share_memory and (reader.role is Role.LOOP or (is_result and not reader.constraint)),
            sharers=len(served) if share_memory else 1,
        )

    def _crossing(self, terms: _Terms, have: Placement, need: Boxes) -> Crossing:
        key = terms, have, need
        if key not in self._crossings:
            self._crossings[key] = self._cross(terms, have, have.boxes if terms.takes_any else need)
        return self._crossings[key]

    def _cross(self, terms: _Terms, have: Placement, need: Boxes) -> Crossing:
        tensor, prices = terms.tensor, self.prices
        legs = route(self.units, tensor, have, need, prices.worth)
        if not legs:
            return Crossing(time=prices.of_meeting() // terms.sharers if terms.takes_any and have.split else 0)
        if not (terms.may_join if have.partial else terms.may_move):
            return Crossing(time=IMPOSSIBLE)
        phases = [phase for leg in legs for phase in leg.phases]
        staged = sum(
            self._bytes(tensor, each.have, each.need) * self.units.size_of(each.have.partial)
            for each in phases
            if each.have.partial
        )
        stored = self._bytes(tensor, have, have.boxes) * terms.is_deferred
        arrived = self._bytes(tensor, Placement(need), need)
        times = [terms.trips * prices.of_leg(leg, self._waits(leg, terms)) for leg in legs]
        time = sum(times) + terms.trips * prices.of_traffic(staged + stored + arrived * terms.is_deferred)
        buffers = staged + stored + arrived * (not terms.is_result)
        if self.program.share_memory:  # only terms take more of it
            buffers = (
                math.prod(tensor.shape) * have.dtype_of(tensor).bytes * self.units.size_of(have.partial) * bool(staged)
            )
        return Crossing(tuple(zip(legs, times, strict=True)), time, buffers)

    def _waits(self, leg: Leg, terms: _Terms) -> float:
        """Units that share memory meet between kernels, and joining terms takes a kernel before the reader's."""
        if not self.program.share_memory:
            return len(leg.phases)
        return 2 - terms.is_result if leg.phases[0].have.partial else 1 / terms.sharers


def _is_free_weight(site: Site) -> bool:
    return site.role is Role.WEIGHT and site.constraint is None
