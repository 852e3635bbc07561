"""A NeuronCore's documents, restated for the algorithms that read them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import attrs

from tilefoundry.analysis import MemoryFacts, MemoryLevel, ParallelFacts, ThroughputFacts
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.storage import StorageKind
from tilefoundry.planning import TileFacts
from tilefoundry.schedule.partition import LevelFacts, Link, PartitionFacts, system_levels
from tilefoundry_trn.spec import ENGINES
from tilefoundry_trn.target import TrnTarget

_HBM_ALIGNMENT = 64


@attrs.frozen
class CoreFacts:
    """What the kernel families and the instructions know of one core. Capacities are of one partition."""

    version: int
    partitions: int
    sbuf_bytes: int
    psum_banks: int
    bank_bytes: int
    matmul_depth: int
    matmul_rows: int
    matmul_columns: int
    free_axes: int
    transposing_dma: bool
    tf32: bool
    f32_matmul_factor: int
    dma_bytes: float  # in one cycle of the tensor engine
    dma_start: float  # in those cycles
    dma_partitions: int  # that one DMA engine serves
    slowness: Mapping[str, float] = attrs.field(hash=False)  # each engine's cycle, in those cycles
    cycles: Mapping[str, int] = attrs.field(hash=False)  # the constants of AWS's formulas

    @property
    def psum_bytes(self) -> int:
        return self.psum_banks * self.bank_bytes

    @property
    def has_constant_bias(self) -> bool:
        """Whether an activation's bias may be a number, and not only a column."""
        return self.version >= 3


def _core_facts(target: TrnTarget) -> CoreFacts:
    architecture, device = target.architecture, target.device
    return CoreFacts(
        version=target.version,
        partitions=architecture["partitions"],
        sbuf_bytes=architecture["sbuf.usable_partition_bytes"],
        psum_banks=architecture["psum.banks"],
        bank_bytes=architecture["psum.bank_bytes"],
        matmul_depth=architecture["matmul.max_k"],
        matmul_rows=architecture["matmul.max_m"],
        matmul_columns=architecture["matmul.max_n"],
        free_axes=architecture["pattern.max_dims"],
        transposing_dma=architecture.get("dma.transpose_share.hbm") is not None,
        tf32=target.tf32,
        f32_matmul_factor=architecture["cycles.f32_matmul_factor"],
        dma_bytes=architecture["dma.engines"] * device["dma.engine_bandwidth"] / device["clock.tensor"],
        dma_start=device["dma.start_time"] * device["clock.tensor"],
        dma_partitions=architecture["partitions"] // architecture["dma.engines"],
        slowness={engine: device["clock.tensor"] / device[f"clock.{engine}"] for engine in ENGINES},
        cycles={
            path.partition(".")[2]: architecture[path] for path in architecture.facts if path.startswith("cycles.")
        },
    )


def _tile_facts(target: TrnTarget) -> TileFacts:
    """Neutral statements work on HBM. The selectors take each one through SBUF, where tiles have partitions."""
    return TileFacts(
        1, target.architecture["partitions"], StorageKind.GMEM, target.device["memory.bytes"], _HBM_ALIGNMENT
    )


def cycle_ns(target: TrnTarget) -> float:
    return float(1e9 / target.device["clock.tensor"])


def _memory_facts(target: TrnTarget) -> MemoryFacts:
    core = _core_facts(target)
    on_chip = {"sbuf": core.sbuf_bytes * core.partitions, "psum": core.psum_bytes * core.partitions}
    return MemoryFacts(tuple(MemoryLevel(*each) for each in {"gmem": target.device["memory.bytes"], **on_chip}.items()))


def _throughput_facts(target: TrnTarget) -> ThroughputFacts:
    """The sum of the cores' own rates, which is less than AWS quotes for the chip."""
    device, cores = target.device, target.device["cores"]
    names = {DType.bf16: "bf16", DType.f16: "bf16", DType.f32: "bf16" if target.tf32 else "f32", DType.fp8e4m3: "fp8"}
    products = {dtype: cores * device[f"tensor_rate.{name}"] for dtype, name in names.items()}
    # Vector and Scalar each take an element of each partition in a cycle, and do up to two operations on it.
    plain = cores * target.architecture["partitions"] * 2 * (device["clock.vector"] + device["clock.scalar"])
    return ThroughputFacts(products, {DType.f32: plain}, {"gmem": device["memory.bandwidth"]}, overlap=True)


def _parallel_facts(target: TrnTarget) -> ParallelFacts:
    return ParallelFacts(target.device["cores"], "core", cycle_ns=cycle_ns(target))


def _partition_facts(target: TrnTarget) -> PartitionFacts:
    """Each core runs a program of its own, and reaches the others' data by DMA."""
    cores, core = target.device["cores"], _core_facts(target)
    by_dma = Link(core.dma_bytes * 1e9 / cycle_ns(target), core.dma_start * cycle_ns(target))
    within = LevelFacts("core", cores, by_dma, most=cores, device_parts=cores)
    return PartitionFacts((*system_levels(target.system, "chip"), within))


PROJECTIONS: Mapping[type, Callable[[TrnTarget], Any]] = {
    CoreFacts: _core_facts,
    TileFacts: _tile_facts,
    MemoryFacts: _memory_facts,
    ThroughputFacts: _throughput_facts,
    ParallelFacts: _parallel_facts,
    PartitionFacts: _partition_facts,
}
