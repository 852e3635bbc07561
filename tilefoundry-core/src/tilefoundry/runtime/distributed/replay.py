"""Every unit in this one process. The transfers are carried out as they are listed, and checked."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence

import numpy as np

from tilefoundry.ir.structured import Combiner
from tilefoundry.package import CompiledTensor
from tilefoundry.package.units import Passed, UnitProgram
from tilefoundry.runtime.distributed.exchanges import exchange_step
from tilefoundry.runtime.distributed.layout import Placed, Sizes, shape_at, view_of
from tilefoundry.runtime.distributed.unit import Unit
from tilefoundry.runtime.executable import ClockKind
from tilefoundry.runtime.recorder import Recorder
from tilefoundry.schedule import PlanVerificationError
from tilefoundry.schedule.partition.exchange import AddressRegion, PhysicalTransfer
from tilefoundry.utils.arrays import Array

_GARBAGE = 0xFF  # NaN in every float type, and -1 as an index


def replay(transfers: Sequence[PhysicalTransfer], arenas: Sequence[Array], filled: Sequence[AddressRegion]) -> int:
    """Carry out transfers that must bring each byte of a region on each unit once, and count the bytes sent."""
    arrivals = [np.zeros(region.size, np.uint16) for region in filled]
    for each in transfers:
        source, destination = each.source, each.destination
        if source.bytes != destination.bytes or destination.region != filled[destination.unit]:
            raise PlanVerificationError(f"{each} does not fit its destination")
        try:
            sent, received = view_of(arenas[source.unit], source), view_of(arenas[destination.unit], destination)
        except (TypeError, ValueError):
            raise PlanVerificationError(f"{each} reaches beyond its regions") from None
        received[...] = sent.reshape(received.shape)
        view_of(arrivals[destination.unit], destination, destination.region.start)[...] += 1
    for unit, (counts, region) in enumerate(zip(arrivals, filled, strict=True)):
        if (wrong := np.flatnonzero(counts != 1)).size:
            raise PlanVerificationError(
                f"the byte at {region.start + wrong[0]} of unit {unit} arrives {counts[wrong[0]]} times, and not once"
            )
    return sum(each.source.bytes for each in transfers if not each.is_local)


class Replay:
    """A call takes and gives whole tensors, whatever their layouts."""

    def __init__(self, program: UnitProgram, units: Sequence[Unit]) -> None:
        self._program, self._units = program, units
        self.bytes_sent = 0

    def run(
        self, sizes: Sizes, in_place: tuple[int, ...], arrays: Sequence[Array], recorder: Recorder | None = None
    ) -> None:
        program, placed = self._program, Placed(self._program, sizes, None)
        results = [program.tensors[each.tensor] for each in program.results]
        arenas, own = [], []
        for unit in self._units:
            arena, views = unit.memory(placed, sizes)
            arena[...] = 0 if recorder else _GARBAGE  # a probe may check what it is about to overwrite
            given = [self._share(*each, unit.number, sizes) for each in zip(program.parameters, arrays, strict=False)]
            made = [np.zeros(shape_at(each.shape_on(unit.number), sizes), each.dtype.numpy) for each in results]
            arenas.append(arena)
            own.append([*given, *made, *views])
        kernels, sent = [unit.stages(sizes, (), recorder) for unit in self._units], 0
        for number in range(len(program.stages)):
            sent += self._exchange(number, placed, sizes, arenas, recorder)
            for stages, held in zip(kernels, own, strict=True):
                stages[number](held)
        for at, (result, tensor) in enumerate(zip(program.results, results, strict=True), len(program.parameters)):
            whole = arrays[at].reshape(shape_at(tensor.shape, sizes))
            for unit, held in zip(self._units, own, strict=True):
                if unit.number not in result.idle:
                    whole[_window(tensor, unit.number, sizes)] = held[at]
        self.bytes_sent = sent

    def _exchange(
        self, number: int, placed: Placed, sizes: Sizes, arenas: Sequence[Array], recorder: Recorder | None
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
        counts = (math.prod(shape_at(tensor.shape_on(each.number), sizes)) for each in self._units)
        return [AddressRegion(start, start + count * tensor.dtype.bytes) for count in counts]


def _window(tensor: CompiledTensor, unit: int, sizes: Sizes) -> tuple[slice, ...]:
    return tuple(slice(*shape_at(ends, sizes)) for ends in tensor.ranges_on(unit))
