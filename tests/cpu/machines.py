"""The ISAs that this machine runs, and made-up CPUs in hardware documents."""

from tilefoundry.target import CpuTarget, resolve_target
from tilefoundry_cpu.spec import ISAS

DOCUMENT = """schema = "cpu.device/1"
kind = "device"
id = "acme.small"
compatible = ["cpu.portable"]

[facts]
cores = { value = 3, unit = "count", origin = "vendor", source = "Datenblatt für Acme" }
cache.line_bytes = { value = 64, unit = "byte", origin = "vendor", source = "data sheet" }
cache.l1.bytes = { value = 4096, unit = "byte", origin = "vendor", source = "data sheet" }
cache.l2.bytes = { value = 16384, unit = "byte", origin = "estimated", conditions = "a guess" }
memory.bandwidth = { status = "unavailable" }
"""
SYSTEM = """schema = "cpu.system/1"
kind = "system"
id = "acme.rack"
compatible = ["acme.small"]

[facts]
rank.per_node = { value = 4, unit = "count", origin = "vendor", source = "data sheet" }
rank.bandwidth = { value = 8e9, unit = "byte/s", origin = "estimated", conditions = "a guess" }
rank.latency = { value = 2e-5, unit = "second", origin = "estimated", conditions = "a guess" }
node.bandwidth = { value = 1e9, unit = "byte/s", origin = "estimated", conditions = "a guess" }
node.latency = { value = 1e-4, unit = "second", origin = "estimated", conditions = "a guess" }
"""
_RACKS_CPU = DOCUMENT.replace("value = 3,", "value = 8,").replace(
    'status = "unavailable"', 'value = 4e10, unit = "byte/s", origin = "vendor", source = "data sheet"'
)


def runnable_isas():
    """The best comes first."""
    return [isa for isa in ISAS if not CpuTarget(isa).why_not_runnable()]


def unrunnable_target():
    return next(each for each in map(CpuTarget, ("neon", "avx2")) if each.why_not_runnable())


def small_cpu(folder, text=DOCUMENT, encoding="utf-8"):
    """Three cores, and no known bandwidth."""
    (folder / "my cpu.toml").write_bytes(text.encode(encoding))
    return resolve_target(f"cpu:{folder / 'my cpu.toml'}")


def small_rack(folder, system=SYSTEM, **options):
    """Nodes of four ranks, each a CPU with eight cores and a known bandwidth."""
    (folder / "cpu.toml").write_text(_RACKS_CPU, encoding="utf-8")
    (folder / "system.toml").write_text(system)
    return CpuTarget(device=folder / "cpu.toml", system=folder / "system.toml", **options)
