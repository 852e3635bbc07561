"""All that one unit keeps in its memory during a call."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence

from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import evaluate_dim
from tilefoundry.package import Constant
from tilefoundry.package.units import UnitProgram
from tilefoundry.runtime.distributed.layout import Sizes, bytes_on
from tilefoundry.runtime.distributed.unit import Unit
from tilefoundry.schedule.partition.routing import MemoryNeed, NeedKind

_WIDEST = max(each.bytes for each in DType)  # an arena holds every dtype in turn


def needs_of(program: UnitProgram, unit: Unit, sizes: Sizes) -> tuple[MemoryNeed, ...]:
    """First one for each argument, result and block of the program, in that order; then those of the kernels."""
    names, end = _names(program), 2 * len(program.stages) - 1

    def need(name: str, kind: NeedKind, positions: Sequence[int], first: int = 0, last: int = end) -> MemoryNeed:
        tensors = [program.tensors[each] for each in positions]
        size = max(bytes_on(each, unit.number, sizes) for each in tensors)
        return MemoryNeed(name, kind, size, max(each.dtype.bytes for each in tensors), first, last)

    return (
        *(need(names[each.tensor], NeedKind.ARGUMENT, [each.tensor]) for each in program.parameters),
        *(need(f"out{at}", NeedKind.RESULT, [each.tensor]) for at, each in enumerate(program.results)),
        *(
            need(names[each.tensors[0]], NeedKind.INTERMEDIATE, each.tensors, each.first, each.last)
            for each in program.blocks
        ),
        *(
            MemoryNeed(each.name, NeedKind.WEIGHT, each.size * each.dtype.bytes, each.dtype.bytes, 0, end)
            for each in _constants(unit)
        ),
        *_scratch(unit, sizes),
    )


def _names(program: UnitProgram) -> list[str]:
    """A tensor that is exchanged also has the op that it comes from, since its own name is not the user's."""
    names = [each.name for each in program.tensors]
    for delivery in (each for stage in program.stages for each in stage.deliveries if each.sources):
        origin = " at ".join(filter(None, (delivery.sources[-1].op, delivery.sources[-1].place)))
        for at in (delivery.source, delivery.target):
            names[at] = f"{program.tensors[at].name} of {origin}"
    return names


def _constants(unit: Unit) -> list[Constant]:
    """Stages that make one in the same way share it."""
    found: dict[Hashable, Constant] = {}
    for entry in unit.entries:
        found |= zip(entry.recipes(""), entry.constants[: entry.host.constants], strict=False)
    return list(found.values())


def _scratch(unit: Unit, sizes: Sizes) -> Iterator[MemoryNeed]:
    for number, entry in enumerate(unit.entries):
        for storage, size in entry.host.arenas.items():
            if count := evaluate_dim(size, sizes):
                tick = 2 * number + 1
                yield MemoryNeed(f"stage{number}.{storage}", NeedKind.SCRATCH, count, _WIDEST, tick, tick)
