"""Running compiled kernels, on a GPU or in the emulator."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tilefoundry_cuda.runtime.array import CudaArray
    from tilefoundry_cuda.runtime.driver import DriverError, why_not_runnable
    from tilefoundry_cuda.runtime.emulated import counting
    from tilefoundry_cuda.runtime.executable import Binaries, binaries

__all__ = ["Binaries", "CudaArray", "DriverError", "binaries", "counting", "why_not_runnable"]
_HOMES = {
    "Binaries": "executable",
    "CudaArray": "array",
    "DriverError": "driver",
    "binaries": "executable",
    "counting": "emulated",
    "why_not_runnable": "driver",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
