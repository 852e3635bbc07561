"""One unit in this process, which exchanges with the others through a backend's Transport."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence

import attrs

from tilefoundry.package.units import UnitProgram
from tilefoundry.runtime.distributed.exchanges import exchange_step
from tilefoundry.runtime.distributed.layout import Placed, Sizes, open_sizes, view_of
from tilefoundry.runtime.distributed.unit import Unit
from tilefoundry.runtime.executable import ClockKind
from tilefoundry.runtime.recorder import Recorder
from tilefoundry.runtime.transport import Transport
from tilefoundry.schedule.partition.exchange import PhysicalTransfer
from tilefoundry.utils.arrays import Array

_MOST_ARENAS = 4  # enough for calls that alternate between a few shapes


@attrs.frozen
class _Exchange:
    """`copies` are the transfers that stay on this unit, each as its destination and its source."""

    transfers: Sequence[Sequence[PhysicalTransfer]]
    copies: Sequence[tuple[Array, Array]]
    messages: Callable[[], None] | None

    def run(self) -> None:
        for destination, source in self.copies:
            destination[...] = source.reshape(destination.shape)
        if self.messages:
            self.messages()


class Process:
    """A call takes and gives this unit's part of each tensor that has a layout, and all of any other."""

    def __init__(self, program: UnitProgram, unit: Unit, transport: Transport) -> None:
        self._program, self._unit, self._transport, self._open = program, unit, transport, open_sizes(program)
        self._arenas: dict[tuple[int, ...], tuple[list[Array], list[_Exchange]]] = {}
        self._latest: tuple[object, list[Callable[[Sequence[Array]], None]]] = None, []
        self.bytes_sent = 0

    def run(
        self, sizes: Sizes, in_place: tuple[int, ...], arrays: Sequence[Array], recorder: Recorder | None = None
    ) -> None:
        if self._latest[0] != (sizes, in_place, recorder):
            self._latest = (sizes, in_place, recorder), self._unit.stages(sizes, in_place, recorder)
        views, exchanges = self._arena(sizes)
        held = [*arrays, *views]
        for number, (exchange, kernels) in enumerate(zip(exchanges, self._latest[1], strict=True)):
            self._record(number, exchange, recorder) if recorder else exchange.run()
            kernels(held)
        self.bytes_sent = self._transport.bytes_sent

    def _record(self, number: int, exchange: _Exchange, recorder: Recorder) -> None:
        """Its time includes that of waiting for the units that are behind."""
        start = time.perf_counter_ns()
        exchange.run()
        taken, stage = time.perf_counter_ns() - start, self._program.stages[number]
        if stage.deliveries:
            recorder.add(exchange_step(number, stage, exchange.transfers, taken, ClockKind.MEASURED, self._unit.number))

    def _arena(self, sizes: Sizes) -> tuple[list[Array], list[_Exchange]]:
        key = tuple(sizes[var] for var in self._open)
        if key not in self._arenas:
            if len(self._arenas) >= _MOST_ARENAS:
                del self._arenas[next(iter(self._arenas))]
            placed = Placed(self._program, sizes, self._unit.number)
            arena, views = self._unit.memory(placed, sizes)
            self._arenas[key] = views, [self._exchange(arena, each) for each in placed.transfers]
        return self._arenas[key]

    def _exchange(self, arena: Array, deliveries: Sequence[Sequence[PhysicalTransfer]]) -> _Exchange:
        transfers = [each for own in deliveries for each in own]
        here, remote = self._unit.number, [each for each in transfers if not each.is_local]
        sends = [(each.destination.unit, view_of(arena, each.source)) for each in remote if each.source.unit == here]
        receives = [(each.source.unit, view_of(arena, each.destination)) for each in remote if each.source.unit != here]
        copies = [
            (view_of(arena, each.destination), view_of(arena, each.source)) for each in transfers if each.is_local
        ]
        return _Exchange(deliveries, copies, self._transport.exchange(sends, receives) if remote else None)
