"""The schemas of GPU documents, and the documents that are installed."""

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

ARCHITECTURES = ("nvidia.sm_80", "nvidia.sm_90", "nvidia.sm_100")
DEFAULT_DEVICE = "nvidia.h200_sxm"
DEFAULT_SHARED_BYTES = 48 << 10  # that every GPU gives a CTA; a kernel has to ask for more


def installed_documents() -> list[Path]:
    return sorted(Path(__file__).with_name("hardware").glob("*.toml"))


def _check_device(device: Document) -> None:
    require_architectures(device, ARCHITECTURES, "GPU")
    if (device.get("cta.shared_bytes") or DEFAULT_SHARED_BYTES) < DEFAULT_SHARED_BYTES:
        raise TargetError(f"cta.shared_bytes must be at least {DEFAULT_SHARED_BYTES}", fix="give it in bytes")


ARCHITECTURE_SCHEMA = HardwareSchema(
    "cuda.architecture/1",
    Architecture,
    {
        "isa.capability": FactSpec(int, "version"),
        "isa.name": FactSpec(str, "name"),  # as the compiler knows it
        "isa.tma": FactSpec(bool, "flag"),
        "isa.wgmma": FactSpec(bool, "flag"),
        "sm.f32_lanes": FactSpec(int, "count"),
        "sm.registers": FactSpec(int, "count"),
        "sm.warps": FactSpec(int, "count"),
        "sm.ctas": FactSpec(int, "count"),
        "sm.shared_bytes": FactSpec(int, "byte"),
        "cta.shared_bytes": FactSpec(int, "byte"),
        "cta.threads": FactSpec(int, "count"),
        "thread.registers": FactSpec(int, "count"),
    },
)
DEVICE_SCHEMA = HardwareSchema(
    "cuda.device/1",
    Device,
    {
        "sms": FactSpec(int, "count"),
        "cta.shared_bytes": FactSpec(int, "byte", optional=True),  # for a chip with less than its architecture's
        "cache.l2.bytes": FactSpec(int, "byte"),
        "memory.bytes": FactSpec(int, "byte"),
        "memory.bandwidth": FactSpec(float, "byte/s"),
        "nvlink.bandwidth": FactSpec(float, "byte/s", optional=True),  # both directions added
        "rate.f32": FactSpec(float, "flop/s"),
        "rate.f64": FactSpec(float, "flop/s"),
        # Dense rates: half those that are quoted with sparsity.
        "tensor_rate.f16": FactSpec(float, "flop/s"),  # and bf16
        "tensor_rate.tf32": FactSpec(float, "flop/s"),
        **{f"tensor_rate.{name}": FactSpec(float, "flop/s", optional=True) for name in ("f64", "fp8", "i8", "fp4")},
    },
    _check_device,
)
SYSTEM_SCHEMA = system_schema("cuda.system/1", "gpu")
