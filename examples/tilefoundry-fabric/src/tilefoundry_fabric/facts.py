"""The documents, restated for each algorithm that reads them: first the plugin's own, and then core's."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import attrs

from tilefoundry.analysis import MemoryFacts, MemoryLevel, ParallelFacts, ThroughputFacts
from tilefoundry.ir.types import DType, StorageKind
from tilefoundry.planning import TileFacts
from tilefoundry.schedule.partition import LevelFacts, Link, PartitionFacts
from tilefoundry.target import Target

MATRIX_DTYPES = (DType.f32, DType.bf16, DType.f16)  # of the matrix unit's operands
_SCRATCH_SHARE = 4  # a plan leaves one part in so many of each SRAM to its kernels' scratch


@attrs.frozen
class FabricFacts:
    """One tile. Each `start` is in cycles."""

    cycle_ns: float
    lanes: int
    matrix_size: int
    matrix_start: int
    mover_width: int
    mover_start: int
    task_start: int
    sram_bytes: int
    sram_alignment: int

    @property
    def scratch_bytes(self) -> int:
        return self.sram_bytes // _SCRATCH_SHARE

    @property
    def mover_bandwidth(self) -> float:
        return self.mover_width / self.cycle_ns * 1e9


def _fabric_facts(target: Target) -> FabricFacts:
    tile, chip = target.architecture, target.device
    return FabricFacts(
        cycle_ns=1e9 / chip["clock"],
        lanes=tile["vector.lanes"],
        matrix_size=tile["matrix.size"],
        matrix_start=tile["matrix.start"],
        mover_width=tile["mover.width"],
        mover_start=tile["mover.start"],
        task_start=tile["task.start"],
        sram_bytes=chip["sram.bytes"],
        sram_alignment=tile["sram.alignment"],
    )


def _tile_facts(target: Target) -> TileFacts:
    """A kernel has one tile to itself. Core's gmem and smem are both that tile's SRAM, so nothing is staged."""
    tile = target.as_facts(FabricFacts)
    return TileFacts(1, tile.lanes, StorageKind.SMEM, tile.scratch_bytes, tile.sram_alignment)


def _parallel_facts(target: Target) -> ParallelFacts:
    tile = target.as_facts(FabricFacts)
    return ParallelFacts(1, "tile", launch_ns=tile.task_start * tile.cycle_ns)


def _throughput_facts(target: Target) -> ThroughputFacts:
    """Those of one tile, since that is what runs a kernel. `PartitionFacts.device_scale` makes them a chip's."""
    tile, clock = target.as_facts(FabricFacts), target.device["clock"]
    products = dict.fromkeys(MATRIX_DTYPES, 2 * tile.matrix_size**2 * clock)
    return ThroughputFacts(products, {DType.f32: tile.lanes * clock}, {"gmem": tile.mover_bandwidth})


def _memory_facts(target: Target) -> MemoryFacts:
    """gmem is the whole chip's, which a plan shares out among the tiles."""
    tile = target.as_facts(FabricFacts)
    for_tensors = target.device["tiles"] * (tile.sram_bytes - tile.scratch_bytes)
    return MemoryFacts((MemoryLevel("gmem", for_tensors), MemoryLevel("smem", tile.scratch_bytes)))


def _partition_facts(target: Target) -> PartitionFacts:
    """A chip that no rack is described for stands alone."""
    chip, rack, tiles = target.device, target.system, target.device["tiles"]
    outer = [LevelFacts(name, 1, None) for name in ("board", "chip")]
    if rack:
        outer = [
            LevelFacts(name, rack[count], Link(*rack.link(name)), most=rack[count])
            for name, count in (("board", "board.per_rack"), ("chip", "chip.per_board"))
        ]
    port = Link(chip["tile.bandwidth"], 1e9 * chip["tile.latency"])
    return PartitionFacts((*outer, LevelFacts("tile", tiles, port, most=tiles, device_parts=tiles)), device_scale=tiles)


PROJECTIONS: Mapping[type, Callable[[Target], Any]] = {
    FabricFacts: _fabric_facts,
    TileFacts: _tile_facts,
    ParallelFacts: _parallel_facts,
    ThroughputFacts: _throughput_facts,
    MemoryFacts: _memory_facts,
    PartitionFacts: _partition_facts,
}
