"""Every unit in this one process. The transfers are carried out as they are listed, and checked."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np

from tilefoundry.ir.structured import Combiner
from tilefoundry.package import CompiledTensor
from tilefoundry.package.units import Passed, UnitProgram
from tilefoundry.runtime.distributed.exchanges import exchange_step
from tilefoundry.runtime.distributed.layout import Placed, Sizes, bytes_on, shape_at, view_of
from tilefoundry.runtime.distributed.unit import Unit
from tilefoundry.runtime.executable import ClockKind
from tilefoundry.runtime.recorder import Recorder
from tilefoundry.schedule import PlanVerificationError
from tilefoundry.schedule.partition.exchange import AddressRegion, PhysicalTransfer, TransferEndpoint
from tilefoundry.utils.arrays import Array

_GARBAGE = 0xFF  # NaN in every float type, and -1 as an index
# Carries out the exchange of the stage that has some number, and returns the bytes that were sent.
Exchange: TypeAlias = Callable[[int, Recorder | None], int]


def replay(transfers: Sequence[PhysicalTransfer], arenas: Sequence[Array], filled: Sequence[AddressRegion]) -> int:
    """Carry out transfers that must bring each byte of a region on each unit once, and count the bytes sent."""
    check_arrivals(transfers, filled)
    return carry(transfers, arenas)


def check_arrivals(transfers: Sequence[PhysicalTransfer], filled: Sequence[AddressRegion]) -> None:
    arrivals = [np.zeros(region.size, np.uint16) for region in filled]
    for each in transfers:
        source, destination = each.source, each.destination
        if source.bytes != destination.bytes or destination.region != filled[destination.unit]:
            raise PlanVerificationError(f"{each} does not fit its destination")
        _bytes_of(each, arrivals[destination.unit], destination, destination.region.start)[...] += 1
    for unit, (counts, region) in enumerate(zip(arrivals, filled, strict=True)):
        if (wrong := np.flatnonzero(counts != 1)).size:
            raise PlanVerificationError(
                f"the byte at {region.start + wrong[0]} of unit {unit} arrives {counts[wrong[0]]} times, and not once"
            )


def carry(transfers: Sequence[PhysicalTransfer], arenas: Sequence[Array]) -> int:
    """In order. It returns the bytes that left their units."""
    for each in transfers:
        sent, received = (_bytes_of(each, arenas[end.unit], end) for end in (each.source, each.destination))
        received[...] = sent.reshape(received.shape)
    return sum(each.source.bytes for each in transfers if not each.is_local)


def _bytes_of(transfer: PhysicalTransfer, arena: Array, end: TransferEndpoint, start: int = 0) -> Array:
    try:
        return view_of(arena, end, start)
    except (TypeError, ValueError):
        raise PlanVerificationError(f"{transfer} reaches beyond its regions") from None


class Replay:
    """A call takes and gives whole tensors, whatever their layouts."""

    def __init__(self, program: UnitProgram, units: Sequence[Unit]) -> None:
        self._program, self._units = program, units
        self.bytes_sent = 0

    def run(
        self, sizes: Sizes, in_place: tuple[int, ...], arrays: Sequence[Array], recorder: Recorder | None = None
    ) -> None:
        program, parameters = self._program, list(zip(self._program.parameters, arrays, strict=False))
        given = [[self._share(*each, unit.number, sizes) for each in parameters] for unit in self._units]
        # A probe may check what it is about to overwrite.
        own, exchange = self._lay_out(sizes, given, 0 if recorder else _GARBAGE)
        kernels, sent = [unit.stages(sizes, (), recorder) for unit in self._units], 0
        for number in range(len(program.stages)):
            sent += exchange(number, recorder)
            for stages, held in zip(kernels, own, strict=True):
                stages[number](held)
        for at, result in enumerate(program.results, len(parameters)):
            tensor = program.tensors[result.tensor]
            whole = arrays[at].reshape(shape_at(tensor.shape, sizes))
            for unit, held in zip(self._units, own, strict=True):
                if unit.number not in result.idle:
                    whole[_window(tensor, unit.number, sizes)] = held[at]
        self.bytes_sent = sent

    def _lay_out(self, sizes: Sizes, given: Sequence[Sequence[Array]], fill: int) -> tuple[list[list[Array]], Exchange]:
        """Each unit's arrays for one call, from its shares of the arguments; and the exchange among them."""
        program, placed = self._program, Placed(self._program, sizes, None)
        results = [program.tensors[each.tensor] for each in program.results]
        arenas, own = [], []
        for unit, shares in zip(self._units, given, strict=True):
            arena, views = unit.memory(placed, sizes)
            arena[...] = fill
            made = [np.zeros(shape_at(each.shape_on(unit.number), sizes), each.dtype.numpy) for each in results]
            arenas.append(arena)
            own.append([*shares, *made, *views])
        return own, partial(self._exchange, placed, sizes, arenas)

    def _exchange(
        self, placed: Placed, sizes: Sizes, arenas: Sequence[Array], number: int, recorder: Recorder | None
    ) -> int:
        stage, transfers, start = self._program.stages[number], placed.transfers[number], time.perf_counter_ns()
        sent = sum(
            replay(own, arenas, self._regions(delivery.target, placed, sizes))
            for delivery, own in zip(stage.deliveries, transfers, strict=True)
        )
        if recorder and stage.deliveries:
            recorder.add(exchange_step(number, stage, transfers, time.perf_counter_ns() - start, ClockKind.EMULATED))
        return sent

    def _share(self, parameter: Passed, array: Array, unit: int, sizes: Sizes) -> Array:
        tensor = self._program.tensors[parameter.tensor]
        part: Array = np.require(array[_window(tensor, unit, sizes)], requirements=["C", "A"])
        if parameter.combiner and unit in parameter.idle:
            return np.full_like(part, Combiner[parameter.combiner.upper()].identity(tensor.dtype).value)  # type: ignore[attr-defined]
        return part

    def _regions(self, position: int, placed: Placed, sizes: Sizes) -> list[AddressRegion]:
        tensor, start = self._program.tensors[position], placed.addresses[position]
        return [AddressRegion(start, start + bytes_on(tensor, each.number, sizes)) for each in self._units]


def _window(tensor: CompiledTensor, unit: int, sizes: Sizes) -> tuple[slice, ...]:
    return tuple(slice(*shape_at(ends, sizes)) for ends in tensor.ranges_on(unit))
