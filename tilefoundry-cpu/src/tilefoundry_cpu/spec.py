"""The schemas of CPU documents, and the documents that are installed."""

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

ISAS = ("avx512_bf16", "avx512", "avx2", "neon_bf16", "neon", "portable")  # the best first
INSTALLED_SYSTEM = "cpu.cluster"
SMALLEST_L1 = 4096  # bytes; a smaller figure is a mistake, such as one in KiB


def architecture_id(isa: str) -> str:
    return f"cpu.{isa}"


def installed_documents() -> list[Path]:
    return sorted(Path(__file__).with_name("hardware").glob("*.toml"))


def _check_device(device: Document) -> None:
    require_architectures(device, [architecture_id(isa) for isa in ISAS], "CPU")
    if not SMALLEST_L1 <= device["cache.l1.bytes"] <= device["cache.l2.bytes"]:
        raise TargetError(
            f"cache.l1.bytes must be at least {SMALLEST_L1}, and at most cache.l2.bytes", fix="give both in bytes"
        )
    if device["cache.line_bytes"].bit_count() != 1 or not 16 <= device["cache.line_bytes"] <= 256:
        raise TargetError("cache.line_bytes must be a power of two from 16 to 256")


ARCHITECTURE_SCHEMA = HardwareSchema(
    "cpu.architecture/1",
    Architecture,
    {
        "isa.machine": FactSpec(str, "name"),
        "isa.features": FactSpec(tuple, "name"),
        "isa.bf16_dot": FactSpec(bool, "flag"),
        "vector.bytes": FactSpec(int, "byte"),
        "vector.registers": FactSpec(int, "count"),
    },
)

DEVICE_SCHEMA = HardwareSchema(
    "cpu.device/1",
    Device,
    {
        "cores": FactSpec(int, "count"),
        "cache.line_bytes": FactSpec(int, "byte"),
        "cache.l1.bytes": FactSpec(int, "byte"),  # data, for each core
        "cache.l2.bytes": FactSpec(int, "byte"),  # each core's share
        "cache.l3.bytes": FactSpec(int, "byte", optional=True),
        "memory.bytes": FactSpec(int, "byte", optional=True),
        # These are of all the cores together. A rate is that of multiply-adds, at two flops each.
        **{
            f"{level}.bandwidth": FactSpec(float, "byte/s", optional=True)
            for level in ("memory", "cache.l2", "cache.l3")
        },
        **{f"rate.{dtype}": FactSpec(float, "flop/s", optional=True) for dtype in ("f32", "f64", "bf16")},
    },
    _check_device,
)

SYSTEM_SCHEMA = system_schema("cpu.system/1", "rank")
