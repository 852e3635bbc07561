"""What this machine can do at best, as the CPU backend measures it."""

import os
import statistics
import tempfile
from collections.abc import Callable, Mapping
from functools import cache
from unittest import mock

from benchmarks.harness import race
from tilefoundry.target import CpuTarget
from tilefoundry_cpu.rates import probes_of, rates_of


@cache
def _rates() -> dict[str, float]:
    """Afresh, since what the cache has may be from a busier hour."""
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, TILEFOUNDRY_CACHE_DIR=folder):
        return rates_of(CpuTarget())


def peak(dtype: str) -> float:
    """In flop/s. Without an instruction for bf16, it is multiplied as f32."""
    return _rates().get(f"rate.{dtype}", _rates()["rate.f32"])


@cache
def _probes() -> dict[str, Callable[[], float]]:
    return dict(probes_of(CpuTarget()))


def race_with_peak(contenders: Mapping[str, Callable[[], object]], dtype: str) -> tuple[dict[str, float], float]:
    """`race`, and the median flop/s of bare multiply-adds that take turns with the rest, and so meet the same noise."""
    probe, rates = _probes().get(f"rate.{dtype}", _probes()["rate.f32"]), []
    seconds = race({**contenders, "peak": lambda: rates.append(probe())})
    del seconds["peak"]
    return seconds, statistics.median(rates)


def bandwidth() -> float:
    """Of main memory, in bytes a second. What stays in a cache can pass it."""
    return _rates()["memory.bandwidth"]


def describe() -> str:
    rates = (f"{peak(dtype) / 1e9:.0f} GFLOP/s in {dtype}" for dtype in ("f32", "bf16"))
    return f"Its limits: {', '.join(rates)}, and {bandwidth() / 1e9:.1f} GB/s from memory."
