"""The CPU's documents, restated for the algorithms that read them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import attrs

from tilefoundry.analysis import MemoryFacts, MemoryLevel, ParallelFacts, ThroughputFacts
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.storage import StorageKind
from tilefoundry.planning import TileFacts
from tilefoundry.schedule.partition import LevelFacts, Link, PartitionFacts
from tilefoundry_cpu import launcher
from tilefoundry_cpu.target import CpuTarget, node_cores

_LAUNCH_NS = 1500  # to hand tasks to threads that are spinning, and to see them finish
PANEL_VECTORS = 2  # the width of a packed panel; a wider register tile reads several panels


@attrs.frozen
class SimdFacts:
    """What the tuned families and the instructions know about a core."""

    lanes: int  # of f32
    registers: int
    bf16_dot: bool
    l1_bytes: int
    l2_bytes: int

    @property
    def panel_width(self) -> int:
        return PANEL_VECTORS * self.lanes

    @property
    def tile_vectors(self) -> int:
        """The width of the register tile of a matrix product: an eighth of the registers."""
        return self.registers // 8

    @property
    def tile_width(self) -> int:
        return self.tile_vectors * self.lanes

    @property
    def tile_rows(self) -> int:
        """Its height: all the registers but a row of the right operand, a broadcast and a spare."""
        return (self.registers - self.tile_vectors - 2) // self.tile_vectors


def _simd_facts(target: CpuTarget) -> SimdFacts:
    architecture, device = target.architecture, target.device
    return SimdFacts(
        lanes=architecture["vector.bytes"] // 4,
        registers=architecture["vector.registers"],
        bf16_dot=architecture["isa.bf16_dot"],
        l1_bytes=device["cache.l1.bytes"],
        l2_bytes=device["cache.l2.bytes"],
    )


def _tile_facts(target: CpuTarget) -> TileFacts:
    simd = _simd_facts(target)
    alignment = target.device["cache.line_bytes"]
    return TileFacts(target.threads, simd.lanes, StorageKind.SMEM, simd.l2_bytes, alignment, fast_scalars=True)


def _memory_facts(target: CpuTarget) -> MemoryFacts:
    device, cores = target.device, target.cores
    caches = {"l2": device["cache.l2.bytes"] * cores, "l3": device.get("cache.l3.bytes")}
    main = MemoryLevel("gmem", device.get("memory.bytes"))
    return MemoryFacts((main,), tuple(MemoryLevel(name, size) for name, size in caches.items() if size))


def _throughput_facts(target: CpuTarget) -> ThroughputFacts:
    from tilefoundry_cpu.rates import rates_of  # it needs the toolchain, and these Facts

    rates = rates_of(target)
    plain = {dtype: rates[f"rate.{dtype}"] for dtype in (DType.f32, DType.f64) if f"rate.{dtype}" in rates}
    # Narrow floats are widened, and multiplied as f32, unless there is an instruction for them.
    products = {dtype: plain[dtype.compute] for dtype in DType if dtype.is_float and dtype.compute in plain}
    products |= {DType.bf16: rates["rate.bf16"]} if "rate.bf16" in rates and _simd_facts(target).bf16_dot else {}
    paths = {"gmem": "memory.bandwidth", "l2": "cache.l2.bandwidth", "l3": "cache.l3.bandwidth"}
    bandwidth = {level: rates[path] for level, path in paths.items() if path in rates}
    return ThroughputFacts(products, {dtype: rate / 2 for dtype, rate in plain.items()}, bandwidth)


def _parallel_facts(target: CpuTarget) -> ParallelFacts:
    return ParallelFacts(target.cores, "core", _LAUNCH_NS)


def _partition_facts(target: CpuTarget) -> PartitionFacts:
    """Cores exchange data through the cache that they share, or else through memory, from one kernel to the next."""
    system, cores, bandwidth = target.system, target.cores, _throughput_facts(target).bandwidth
    assert system is not None  # the installed one serves any CPU
    ranks = launcher.local_ranks() if launcher.is_launched() else system["rank.per_node"]
    shared = bandwidth.get("l3") or bandwidth.get("gmem")
    levels = (
        LevelFacts("node", 1, Link(*system.link("node"))),
        LevelFacts("rank", ranks, Link(*system.link("rank")), device_parts=1),
        LevelFacts(
            "core", cores, Link(shared / cores, _LAUNCH_NS) if shared else None, device_parts=cores, share_memory=True
        ),
    )
    return PartitionFacts(levels, device_scale=node_cores(target) / cores)


PROJECTIONS: Mapping[type, Callable[[CpuTarget], Any]] = {
    SimdFacts: _simd_facts,
    TileFacts: _tile_facts,
    MemoryFacts: _memory_facts,
    ThroughputFacts: _throughput_facts,
    ParallelFacts: _parallel_facts,
    PartitionFacts: _partition_facts,
}
