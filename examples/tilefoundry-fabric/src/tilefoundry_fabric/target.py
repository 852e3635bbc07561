"""The Target, and what the machine's documents may say."""

from __future__ import annotations

import os
from typing import ClassVar, Self

import attrs

from tilefoundry.target import Architecture, Device, System, Target
from tilefoundry.target.hardware import FactSpec, HardwareSchema

DEFAULT_DEVICE = "fabric.grid16"
_COUNT, _BYTES, _CYCLES = FactSpec(int, "count"), FactSpec(int, "byte"), FactSpec(int, "cycle")


def _link(level: str) -> dict[str, FactSpec]:
    return {f"{level}.bandwidth": FactSpec(float, "byte/s"), f"{level}.latency": FactSpec(float, "second")}


_TILE = HardwareSchema(
    "fabric.architecture/1",
    Architecture,
    {
        "vector.lanes": _COUNT,
        "matrix.size": _COUNT,
        "matrix.start": _CYCLES,
        "mover.width": _BYTES,
        "mover.start": _CYCLES,
        "task.start": _CYCLES,
        "sram.alignment": _BYTES,
    },
)
_CHIP = HardwareSchema(
    "fabric.device/1",
    Device,
    {"tiles": _COUNT, "clock": FactSpec(float, "hertz"), "sram.bytes": _BYTES, **_link("tile")},
)
_RACK = HardwareSchema(
    "fabric.system/1", System, {"board.per_rack": _COUNT, "chip.per_board": _COUNT, **_link("board"), **_link("chip")}
)
SCHEMAS = _TILE, _CHIP, _RACK


@attrs.frozen(init=False)
class FabricTarget(Target):
    """A chip, and the rack that it is in. Each is a document, its ID or its path."""

    backend: ClassVar[str] = "fabric"
    levels: ClassVar[tuple[str, ...]] = ("board", "chip", "tile")
    system_schema: ClassVar[str | None] = _RACK.name

    def __init__(
        self,
        device: str | os.PathLike[str] | Device = DEFAULT_DEVICE,
        *,
        system: str | os.PathLike[str] | System | None = None,
    ) -> None:
        architecture, chip = self.documents_for(device, _CHIP.name, "a chip of the fabric")
        self.__attrs_init__(architecture, chip, system=self.system_for(system, chip))

    @classmethod
    def for_device(cls, device: str) -> Self:
        return cls(device)

    def why_not_runnable(self) -> str:
        return "the fabric is an invented machine, so there is none to run on"
