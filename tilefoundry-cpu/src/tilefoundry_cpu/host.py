"""The document of the machine that this process runs on, by detection."""

from __future__ import annotations

import math
import os
import platform
import re
from functools import cache
from pathlib import Path
from typing import Any

from tilefoundry.target.hardware import Architecture, Device, document_from, find_document
from tilefoundry_cpu import launcher
from tilefoundry_cpu.spec import DEVICE_SCHEMA, ISAS, SMALLEST_L1, architecture_id

_CPUS = Path("/sys/devices/system/cpu")
_USUAL = {"line_bytes": 64, "l1": 32 << 10, "l2": 512 << 10}  # small enough for any 64-bit core of the last decade


def host_device() -> Device:
    """Its compatible architectures are those that can run here, the best first."""
    detected = _caches() | _memory()

    def size_fact(name: str) -> dict[str, Any]:
        if name in detected:
            return {"value": detected[name], "unit": "byte", "origin": "measured", "source": "reported by the system"}
        if name in _USUAL:
            return {
                "value": _USUAL[name],
                "unit": "byte",
                "origin": "estimated",
                "conditions": "not reported; a usual size",
            }
        return {"status": "unavailable"}

    facts = {
        "cores": {
            "value": usable_cores(),
            "unit": "count",
            "origin": "measured",
            "conditions": "within this process's affinity and quota",
        },
        "cache": {
            "line_bytes": size_fact("line_bytes"),
            **{level: {"bytes": size_fact(level)} for level in ("l1", "l2", "l3")},
        },
        "memory": {"bytes": size_fact("memory")},
    }
    runnable = [name for name in map(architecture_id, ISAS) if not missing_features(find_document(name, Architecture))]
    device = document_from(
        {"schema": DEVICE_SCHEMA.name, "kind": "device", "id": "host", "compatible": runnable, "facts": facts}
    )
    assert isinstance(device, Device)
    return device


def missing_features(architecture: Architecture) -> list[str]:
    """What the architecture needs and this CPU lacks."""
    if architecture["isa.machine"] not in ("any", machine()):
        return [architecture["isa.machine"]]
    return [feature for feature in architecture["isa.features"] if feature not in _features()]


def job_cores() -> int:
    """Those that the ranks on this node have between them: the launcher's, which may bind each rank to fewer."""
    try:
        return max(usable_cores(launcher.process_id() or 0), usable_cores())
    except OSError:  # the launcher has gone
        return usable_cores()


def usable_cores(process: int = 0) -> int:
    cores = len(os.sched_getaffinity(process)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quota = _read(Path("/sys/fs/cgroup/cpu.max")).split()
    if len(quota) == 2 and quota[0].isdigit():
        cores = min(cores, math.ceil(int(quota[0]) / int(quota[1])))
    return cores


def machine() -> str:
    name = platform.machine().lower()
    return {"amd64": "x86_64", "arm64": "aarch64"}.get(name, name)


@cache
def _features() -> frozenset[str]:
    listed = re.search(r"^(?:flags|Features)\s*:(.*)$", _read(Path("/proc/cpuinfo")), re.MULTILINE)
    return frozenset(listed[1].split() if listed else ["asimd"] * (machine() == "aarch64"))


@cache
def _caches() -> dict[str, int]:
    found: dict[str, int] = {}
    for folder in sorted(_CPUS.glob("cpu0/cache/index*")):
        size = re.fullmatch(r"([1-9]\d*)([KM])", _read(folder / "size"))
        if size and _read(folder / "type") != "Instruction":
            level = f"l{_read(folder / 'level')}"
            sharers = _read(folder / "shared_cpu_map").replace(",", "") if level == "l2" else ""
            found[level] = (int(size[1]) << {"K": 10, "M": 20}[size[2]]) // max(int(sharers or "1", 16).bit_count(), 1)
            if (line := _read(folder / "coherency_line_size")) in ("32", "64", "128", "256"):
                found["line_bytes"] = int(line)
    sizes = _USUAL | found
    return found if SMALLEST_L1 <= sizes["l1"] <= sizes["l2"] else {}  # some hypervisors report nonsense


def _memory() -> dict[str, int]:
    try:
        return {"memory": os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")}
    except (AttributeError, OSError, ValueError):
        return {}


def model_name() -> str:
    named = re.search(r"^model name\s*:(.*)$", _read(Path("/proc/cpuinfo")), re.MULTILINE)
    return named[1].strip() if named else platform.processor()


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""
