"""A CPU's peak rates: those of its document, or for the host, measured once and kept in the cache."""

from __future__ import annotations

import json
import platform
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from tilefoundry.codegen import Linkable
from tilefoundry.codegen.cache import cached
from tilefoundry.codegen.toolchain import find_compiler
from tilefoundry.runtime.native import foreign_interface, load_library
from tilefoundry.utils import progress
from tilefoundry.utils.arrays import aligned_bytes
from tilefoundry_cpu.codegen.generator import RUNTIME, prelude, runtime_headers
from tilefoundry_cpu.codegen.linker import compiler_flags
from tilefoundry_cpu.host import model_name
from tilefoundry_cpu.target import HOST, CpuTarget

_PATHS = ("rate.f32", "rate.f64", "rate.bf16", "memory.bandwidth", "cache.l2.bandwidth", "cache.l3.bandwidth")
_DECLARATIONS = "".join(
    [f"int64_t multiply_{dtype}(char *, int64_t);" for dtype in ("f32", "f64", "bf16")]
    + [f"int64_t {verb}_bytes(char *, int64_t, int64_t);" for verb in ("read", "copy")]
)
_TRIES = 12  # of which the best counts, since other work can only slow one down
_TRIPS = 2_000_000  # about 6 ms of arithmetic
_MOVED = 256 << 20  # bytes that each thread takes through a cache in one try
_BEYOND_CACHES = (256 << 20, 1 << 30)  # the least and the most bytes


def rates_of(target: CpuTarget) -> dict[str, float]:
    """By the paths that a document has them under, for the target's threads. What is unavailable is left out."""
    device = target.device
    if device.id != HOST or any(map(device.get, _PATHS)):
        share = target.cores / device["cores"]
        return {
            path: device[path] * (1 if path == "memory.bandwidth" else share) for path in _PATHS if device.get(path)
        }
    if target.why_not_runnable():
        return {}
    key = ["rates", platform.node(), model_name(), device.digest, target.isa, target.cores, _source()]
    return dict(json.loads(cached(key, lambda: json.dumps(_measure(target)).encode())))


def _source() -> str:
    return (RUNTIME / "probe.c").read_text(encoding="utf-8")


def _measure(target: CpuTarget) -> dict[str, float]:
    progress.report("measuring this machine's rates")
    probes, rates = probes_of(target), dict[str, float]()
    for path, probe in probes * _TRIES:  # in turns, so that each meets a quiet moment
        rates[path] = max(rates.get(path, 0), probe())
    return rates


def probes_of(target: CpuTarget) -> list[tuple[str, Callable[[], float]]]:
    """Functions that each measure a rate of the host once, with its path. A bandwidth has two: to read and to copy."""
    text = f"{prelude(target)}\n#define TF_REGISTERS {target.architecture['vector.registers']}\n{_source()}"
    ffi, cores = foreign_interface(_DECLARATIONS), target.cores
    library = load_library(
        ffi, find_compiler().shared_library(Linkable(text, runtime_headers()), compiler_flags(target))
    )
    l2, l3 = target.device["cache.l2.bytes"], target.device.get("cache.l3.bytes") or 0
    sizes = {"cache.l2": l2 // 2, "memory": min(max(8 * l3, _BEYOND_CACHES[0]), _BEYOND_CACHES[1]) // cores}
    sizes |= {"cache.l3": min(4 * l2, l3 // 2 // cores)} if l3 > 4 * l2 * cores else {}
    arrays = [aligned_bytes(max(sizes.values())) for _ in range(cores)]
    for array in arrays:
        array[...] = 0  # or every page would be the system's one page of zeros
    dtypes = ("f32", "f64", *["bf16"] * target.architecture["isa.bf16_dot"])
    calls: list[tuple[str, str, tuple[int, ...]]] = [(f"rate.{each}", f"multiply_{each}", (_TRIPS,)) for each in dtypes]
    for level, size in sizes.items():
        times = 1 if level == "memory" else _MOVED // size
        calls += [(f"{level}.bandwidth", name, (times, size)) for name in ("read_bytes", "copy_bytes")]
    memories = [ffi.from_buffer(array) for array in arrays]
    return [(path, partial(_rate, library, name, memories, arguments)) for path, name, arguments in calls]


def _rate(library: Any, name: str, memories: list[Any], arguments: tuple[int, ...]) -> float:
    """Of a thread for each memory, all at once, in what the library's function counts for each second."""
    together, function = threading.Barrier(len(memories)), getattr(library, name)

    def timed(memory: Any) -> tuple[float, int, float]:
        together.wait()
        return time.perf_counter(), function(memory, *arguments), time.perf_counter()

    with ThreadPoolExecutor(len(memories)) as pool:
        starts, counts, ends = zip(*pool.map(timed, memories), strict=True)
    return float(sum(counts) / (max(ends) - min(starts)))
