"""What this machine can do at best, as the CPU backend measures it."""

import os
import tempfile
from functools import cache
from unittest import mock

from tilefoundry.target import CpuTarget
from tilefoundry_cpu.rates import rates_of


@cache
def _rates() -> dict[str, float]:
    """Afresh, since what the cache has may be from a busier hour."""
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, TILEFOUNDRY_CACHE_DIR=folder):
        return rates_of(CpuTarget())


def peak(dtype: str) -> float:
    """In flop/s. Without an instruction for bf16, it is multiplied as f32."""
    return _rates().get(f"rate.{dtype}", _rates()["rate.f32"])


def bandwidth() -> float:
    """Of main memory, in bytes a second. What stays in a cache can pass it."""
    return _rates()["memory.bandwidth"]


def describe() -> str:
    rates = (f"{peak(dtype) / 1e9:.0f} GFLOP/s in {dtype}" for dtype in ("f32", "bf16"))
    return f"Its limits: {', '.join(rates)}, and {bandwidth() / 1e9:.1f} GB/s from memory."
