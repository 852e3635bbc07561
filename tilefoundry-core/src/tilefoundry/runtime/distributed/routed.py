"""Replay on a machine whose backend places each unit's memory, and routes and times each transfer."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache, partial

import attrs
import numpy as np

from tilefoundry.ir.types.dim import dim_vars
from tilefoundry.package.units import Delivery, UnitProgram
from tilefoundry.runtime.distributed.checks import check_map, check_phases
from tilefoundry.runtime.distributed.exchanges import activities_of, exchange_step
from tilefoundry.runtime.distributed.layout import Placed, Sizes, bytes_on, in_arena, shape_at
from tilefoundry.runtime.distributed.needs import needs_of
from tilefoundry.runtime.distributed.replay import Exchange, Replay, carry, check_arrivals
from tilefoundry.runtime.distributed.unit import Unit
from tilefoundry.runtime.executable import ClockKind
from tilefoundry.runtime.profile import CycleSample, ExchangeActivity
from tilefoundry.runtime.recorder import Recorder
from tilefoundry.schedule.partition.exchange import AddressRegion, PhysicalTransfer, TransferEndpoint
from tilefoundry.schedule.partition.routing import ExchangePhase, MemoryMap, Router
from tilefoundry.utils.arrays import Array, aligned_bytes

_MOST_ROUTINGS = 8  # that are kept; each is for one set of sizes


class Routing:
    """A router's checked answers at some sizes. `transfers` is by stage and delivery, and `phases` by stage."""

    def __init__(self, program: UnitProgram, units: Sequence[Unit], router: Router, sizes: Sizes) -> None:
        self.maps = tuple(_mapped(program, unit, router, sizes) for unit in units)
        passed = [(each.tensor,) for each in program.parameters + program.results]
        sharing = [*passed, *(each.tensors for each in program.blocks)]
        self._need_of = {tensor: at for at, own in enumerate(sharing) for tensor in own}
        self._program, self._sizes = program, sizes
        self.transfers = [
            list(map(self._addressed, stage.deliveries, own))
            for stage, own in zip(program.stages, Placed(program, sizes, None).transfers, strict=True)
        ]
        self.phases = [_routed([each for own in stage for each in own], router) for stage in self.transfers]

    def address(self, tensor: int, unit: int) -> int:
        return self.maps[unit].regions[self._need_of[tensor]].start

    def _addressed(self, delivery: Delivery, transfers: Sequence[PhysicalTransfer]) -> list[PhysicalTransfer]:
        """Moved from an arena that every unit lays out alike, to where each unit's map has the tensors."""

        def region(tensor: int, unit: int, size: int) -> AddressRegion:
            return AddressRegion(self.address(tensor, unit), self.address(tensor, unit) + size)

        def moved(end: TransferEndpoint, tensor: int) -> TransferEndpoint:
            return attrs.evolve(end, region=region(tensor, end.unit, end.region.size))

        source, target = delivery.source, delivery.target
        found = [PhysicalTransfer(moved(each.source, source), moved(each.destination, target)) for each in transfers]
        sizes = (bytes_on(self._program.tensors[target], each.unit, self._sizes) for each in self.maps)
        check_arrivals(found, [region(target, unit, size) for unit, size in enumerate(sizes)])
        return found


def _mapped(program: UnitProgram, unit: Unit, router: Router, sizes: Sizes) -> MemoryMap:
    needs = needs_of(program, unit, sizes)
    memory = MemoryMap(unit.number, needs, tuple(router.place(unit.number, needs)))
    check_map(memory)
    return memory


def _routed(transfers: Sequence[PhysicalTransfer], router: Router) -> tuple[ExchangePhase, ...]:
    phases = tuple(router.route(tuple(transfers))) if transfers else ()
    check_phases(phases, transfers, router.links)
    return phases


class RoutedReplay(Replay):
    """Each unit is one block of bytes, with its tensors where its map has them.

    Constants and scratch have their room there too, but it is the executable that holds their bytes.
    """

    def __init__(self, program: UnitProgram, units: Sequence[Unit], router: Router) -> None:
        super().__init__(program, units)
        self._routings = lru_cache(_MOST_ROUTINGS)(lambda sizes: Routing(program, units, router, dict(sizes)))
        self.depends_on = dim_vars(
            [
                *(size for each in program.tensors for size in each.shape),
                *(size for unit in units for entry in unit.entries for size in entry.host.arenas.values()),
            ]
        )

    def prepare(self) -> None:
        """Ask the router now if the sizes are known, so that what does not fit is refused before any call."""
        fixed = dict(self._program.fixed)
        if all(var in fixed for var in self.depends_on):
            self.routing(fixed)

    def routing(self, sizes: Sizes) -> Routing:
        return self._routings(tuple((var, sizes[var]) for var in self.depends_on))

    def _lay_out(self, sizes: Sizes, given: Sequence[Sequence[Array]], fill: int) -> tuple[list[list[Array]], Exchange]:
        routing, program = self.routing(sizes), self._program
        held = [*(each.tensor for each in program.parameters + program.results), *in_arena(program)]
        memories, own = [aligned_bytes(each.bytes) for each in routing.maps], []
        for unit, (memory, shares) in enumerate(zip(memories, given, strict=True)):
            memory[...] = fill
            views: list[Array] = []
            for position in held:
                tensor, address = program.tensors[position], routing.address(position, unit)
                views.append(np.ndarray(shape_at(tensor.shape_on(unit), sizes), tensor.dtype.numpy, memory, address))
            for view, share in zip(views, shares, strict=False):
                view[...] = share
            own.append(views)
        return own, partial(self._follow, routing, memories)

    def _follow(self, routing: Routing, memories: Sequence[Array], number: int, recorder: Recorder | None) -> int:
        stage, phases = self._program.stages[number], routing.phases[number]
        if recorder and stage.deliveries:
            taken = sum(each.duration_ns for each in phases)
            step = exchange_step(number, stage, routing.transfers[number], taken, ClockKind.MODELLED)
            recorder.add(attrs.evolve(step, activities=tuple(_activities(phases))))
        return carry([each for each, _ in _in_time(phases)], memories)


def _in_time(phases: Sequence[ExchangePhase]) -> Iterator[tuple[PhysicalTransfer, CycleSample]]:
    """In the order in which they start, each with its time since the first phase did."""
    start = 0.0
    for phase in phases:
        for resolved, timing in sorted(zip(phase.transfers, phase.timings, strict=True), key=lambda e: e[1].start_ns):
            yield resolved.transfer, CycleSample(start + timing.start_ns, start + timing.end_ns)
        start += phase.duration_ns


def _activities(phases: Sequence[ExchangePhase]) -> Iterator[ExchangeActivity]:
    for transfer, sample in _in_time(phases):
        yield from (attrs.evolve(each, sample=sample) for each in activities_of(transfer))
