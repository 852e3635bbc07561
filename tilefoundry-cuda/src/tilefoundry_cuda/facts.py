"""A GPU's documents, restated for the algorithms that read them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import attrs

from tilefoundry.analysis import MemoryFacts, MemoryLevel, ParallelFacts, ThroughputFacts
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.storage import StorageKind
from tilefoundry.planning import TileFacts
from tilefoundry.schedule.partition import LevelFacts, Link, PartitionFacts, system_levels
from tilefoundry_cuda.target import CudaTarget

WARP, WARPGROUP = 32, 128  # threads
VECTOR_BYTES = 16  # of the widest load or store
LINE_BYTES = 128  # of a cache line, and of one pass through the banks of shared memory
LAUNCH_CYCLES = 4000  # a rough figure, which has not been measured
L2_BYTES = 32  # that one SM can read in a cycle; as rough
_REGISTER_BYTES = 4
_RESERVED_SHARED = 1024  # bytes that the driver takes for each CTA


@attrs.frozen
class GpuFacts:
    """What the tuned families and the instructions know. Rates are for one SM in one cycle."""

    sms: int
    tma: bool
    wgmma: bool
    tf32: bool
    registers: int
    warps: int
    ctas: int
    shared_bytes: int
    cta_shared_bytes: int
    cta_threads: int
    memory_bytes: float
    f32_fmas: float
    f64_fmas: float
    f16_tensor_fmas: float
    tf32_tensor_fmas: float

    def resident_ctas(self, threads: int, registers: int, shared_bytes: int) -> int:
        """How many CTAs an SM holds at once, given the registers of a thread."""
        by_memory = self.shared_bytes // (shared_bytes + _RESERVED_SHARED)
        return min(self.ctas, self.warps * WARP // threads, self.registers // (threads * registers), by_memory)

    def shared_bytes_for(self, ctas: int) -> int:
        """The most that each may have, if an SM is to hold so many."""
        return min(self.shared_bytes // ctas - _RESERVED_SHARED, self.cta_shared_bytes)


def _sm_cycles(target: CudaTarget) -> float:
    """In a second, over all the SMs."""
    return float(target.device["rate.f32"] / 2 / target.architecture["sm.f32_lanes"])


def cycle_ns(target: CudaTarget) -> float:
    return float(1e9 * target.device["sms"] / _sm_cycles(target))


def _gpu_facts(target: CudaTarget) -> GpuFacts:
    architecture, device, sm_cycles = target.architecture, target.device, _sm_cycles(target)
    most_shared = min(
        architecture["cta.shared_bytes"], device.get("cta.shared_bytes") or architecture["cta.shared_bytes"]
    )
    return GpuFacts(
        sms=device["sms"],
        tma=architecture["isa.tma"],
        wgmma=architecture["isa.wgmma"],
        tf32=target.tf32,
        registers=architecture["sm.registers"],
        warps=architecture["sm.warps"],
        ctas=architecture["sm.ctas"],
        shared_bytes=min(architecture["sm.shared_bytes"], most_shared + _RESERVED_SHARED),
        cta_shared_bytes=most_shared,
        cta_threads=architecture["cta.threads"],
        memory_bytes=device["memory.bandwidth"] / sm_cycles,
        f32_fmas=architecture["sm.f32_lanes"],
        f64_fmas=device["rate.f64"] / 2 / sm_cycles,
        f16_tensor_fmas=device["tensor_rate.f16"] / 2 / sm_cycles,
        tf32_tensor_fmas=device["tensor_rate.tf32"] / 2 / sm_cycles,
    )


def _tile_facts(target: CudaTarget) -> TileFacts:
    """A unit is a CTA, whose threads share out each statement."""
    gpu = _gpu_facts(target)
    return TileFacts(gpu.sms, WARP, StorageKind.SMEM, gpu.cta_shared_bytes, alignment=LINE_BYTES)


def _memory_facts(target: CudaTarget) -> MemoryFacts:
    gpu, device = _gpu_facts(target), target.device
    sizes = {"gmem": device["memory.bytes"], "smem": gpu.cta_shared_bytes, "rmem": gpu.registers * _REGISTER_BYTES}
    return MemoryFacts(
        tuple(MemoryLevel(*each) for each in sizes.items()), (MemoryLevel("l2", device["cache.l2.bytes"]),)
    )


def _throughput_facts(target: CudaTarget) -> ThroughputFacts:
    paths = {
        DType.f64: "tensor_rate.f64" if target.device.get("tensor_rate.f64") else "rate.f64",
        DType.f32: "tensor_rate.tf32" if target.tf32 else "rate.f32",
        **dict.fromkeys((DType.f16, DType.bf16), "tensor_rate.f16"),
        DType.fp8e4m3: "tensor_rate.fp8",
        **dict.fromkeys((DType.i8, DType.u8), "tensor_rate.i8"),
    }
    products = {dtype: rate for dtype, path in paths.items() if (rate := target.device.get(path))}
    elementwise = {dtype: target.device[f"rate.{dtype}"] / 2 for dtype in (DType.f32, DType.f64)}
    return ThroughputFacts(products, elementwise, {"gmem": target.device["memory.bandwidth"]}, overlap=True)


def _parallel_facts(target: CudaTarget) -> ParallelFacts:
    return ParallelFacts(target.device["sms"], "SM", LAUNCH_CYCLES * cycle_ns(target), cycle_ns(target))


def _partition_facts(target: CudaTarget) -> PartitionFacts:
    """CTAs exchange data through L2, from one kernel to the next."""
    sms = target.device["sms"]
    through_l2 = Link(L2_BYTES * 1e9 / cycle_ns(target), LAUNCH_CYCLES * cycle_ns(target))
    within = LevelFacts("cta", sms, through_l2, device_parts=sms, share_memory=True)
    return PartitionFacts((*system_levels(target.system, "gpu"), within))


PROJECTIONS: Mapping[type, Callable[[CudaTarget], Any]] = {
    GpuFacts: _gpu_facts,
    TileFacts: _tile_facts,
    MemoryFacts: _memory_facts,
    ThroughputFacts: _throughput_facts,
    ParallelFacts: _parallel_facts,
    PartitionFacts: _partition_facts,
}
