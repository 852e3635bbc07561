"""The schemas of Trainium documents, and the documents that are installed."""

from __future__ import annotations

from pathlib import Path

from tilefoundry.target.hardware import (
    Architecture,
    Device,
    Document,
    FactSpec,
    HardwareSchema,
    require_architectures,
    system_schema,
)
from tilefoundry.utils.errors import TargetError

ARCHITECTURES = ("aws.neuroncore_v2", "aws.neuroncore_v3")
DEFAULT_DEVICE = "aws.trainium2"
NKI_RELEASE = "0.6.0"  # that the emitted source is written for, and that the simulator models
ENGINES = ("tensor", "vector", "scalar", "gpsimd")


def installed_documents() -> list[Path]:
    return sorted(Path(__file__).with_name("hardware").glob("*.toml"))


def _check_architecture(architecture: Document) -> None:
    if architecture["sbuf.usable_partition_bytes"] > architecture["sbuf.partition_bytes"]:
        raise TargetError("sbuf.usable_partition_bytes is more than sbuf.partition_bytes")


def _check_device(device: Document) -> None:
    require_architectures(device, ARCHITECTURES, "NeuronCore")


ARCHITECTURE_SCHEMA = HardwareSchema(
    "trn.architecture/1",
    Architecture,
    {
        "isa.version": FactSpec(int, "version"),
        "isa.platform": FactSpec(str, "name"),  # as the Neuron SDK knows it
        "partitions": FactSpec(int, "count"),
        "quadrant_partitions": FactSpec(int, "count"),  # an engine's operand starts at a multiple of this
        "sbuf.partition_bytes": FactSpec(int, "byte"),
        "sbuf.usable_partition_bytes": FactSpec(int, "byte"),
        "sbuf.max_free_elements": FactSpec(int, "count"),  # of one Vector or Scalar operand
        "psum.banks": FactSpec(int, "count"),
        "psum.bank_bytes": FactSpec(int, "byte"),  # in each partition
        "psum.max_free_elements": FactSpec(int, "count"),
        "pattern.max_dims": FactSpec(int, "count"),  # free axes of an engine's operand
        "pattern.max_count": FactSpec(int, "count"),
        "pattern.max_stride": FactSpec(int, "count"),
        "matmul.max_k": FactSpec(int, "count"),
        "matmul.max_m": FactSpec(int, "count"),
        "matmul.max_n": FactSpec(int, "count"),
        "matmul.double_row": FactSpec(bool, "flag"),
        "vector.max_transpose": FactSpec(int, "count"),
        "vector.max_statistics": FactSpec(int, "count"),
        "vector.max_search": FactSpec(int, "count"),
        "dma.max_sources": FactSpec(int, "count"),
        "dma.engines": FactSpec(int, "count"),
        "dma.hardware_descriptors": FactSpec(bool, "flag"),
        "dma.transpose_share.hbm": FactSpec(float, "ratio", optional=True),
        "dma.transpose_share.sbuf": FactSpec(float, "ratio", optional=True),
        "cycles.minimum": FactSpec(int, "cycle"),
        "cycles.dependent": FactSpec(int, "cycle"),
        "cycles.accumulator_read": FactSpec(int, "cycle"),
        "cycles.gpsimd_start": FactSpec(int, "cycle"),
        "cycles.f32_matmul_factor": FactSpec(int, "ratio"),
        "cycles.two_tile_factor": FactSpec(int, "ratio"),
        "cycles.reciprocal_factor": FactSpec(int, "ratio"),
        "cycles.gpsimd_rsqrt_factor": FactSpec(int, "ratio"),
        "vector.packed_speedup": FactSpec(int, "ratio"),
        "vector.half_speedup.contiguous": FactSpec(int, "ratio"),
        "vector.half_speedup.other": FactSpec(int, "ratio"),
        "vector.full_rate_stride": FactSpec(int, "byte", optional=True),  # left out if no stride is slower
        "serialises.vector_gpsimd_on_sbuf": FactSpec(bool, "flag"),
        "serialises.vector_scalar_on_psum": FactSpec(bool, "flag"),
    },
    _check_architecture,
)
DEVICE_SCHEMA = HardwareSchema(
    "trn.device/1",
    Device,
    {
        "cores": FactSpec(int, "count"),
        **{f"clock.{engine}": FactSpec(float, "hertz") for engine in ENGINES},
        # These are of one core.
        **{f"tensor_rate.{name}": FactSpec(float, "flop/s") for name in ("bf16", "f32", "fp8")},
        "dma.engine_bandwidth": FactSpec(float, "byte/s"),
        "dma.start_time": FactSpec(float, "second"),
        "dma.hardware_descriptor_time": FactSpec(float, "second", optional=True),
        # And these are of the chip.
        "memory.bytes": FactSpec(int, "byte"),
        "memory.bandwidth": FactSpec(float, "byte/s"),
        "neuronlink.bandwidth": FactSpec(float, "byte/s", optional=True),
    },
    _check_device,
)
SYSTEM_SCHEMA = system_schema("trn.system/1", "chip")
