"""Starting NVIDIA's driver, checking what it returns, and which GPUs can run what."""

from __future__ import annotations

import importlib
import os
from functools import cache
from typing import Any

import attrs

from tilefoundry.utils.errors import TargetError, TileFoundryError

cu: Any = importlib.import_module("cuda.bindings.driver")  # this does not load the driver yet

_OLDEST_DRIVER = 13000  # what NVRTC 13 builds needs a driver for CUDA 13.0
_EXACT_ONLY = 90  # this is compiled as sm_90a, whose instructions no other GPU has
_FORKED = (
    "CUDA was started before this process was forked, and cannot be used in the child "
    '(start processes with multiprocessing.get_context("spawn"))'
)
_FIXES = {
    "CUDA_ERROR_OUT_OF_MEMORY": "free memory on the GPU, or pass smaller tensors",
    "CUDA_ERROR_UNSUPPORTED_PTX_VERSION": "compile for this GPU's own target, or update the driver",
    "CUDA_ERROR_ILLEGAL_ADDRESS": "restart the process, and call with emulate=True to look for the access",
    "CUDA_ERROR_MISALIGNED_ADDRESS": "restart the process, and call with emulate=True to look for the access",
    "CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED": "do this before the graph's capture begins, or after it ends",
}
_owner: int | None = None  # the process that started the driver
_is_forked = False


class DriverError(TileFoundryError):
    """A call of NVIDIA's driver failed. `status` is the name of what it returned."""

    def __init__(self, message: str, status: str = "") -> None:
        super().__init__(message, fix=_FIXES.get(status))
        self.status = status


def call(function: Any, *args: Any) -> Any:
    """What a function of the driver gives besides its status, which must be success."""
    returned = function(*args)
    if returned[0]:
        raise failure(function.__name__, returned[0])
    return returned[-1]


def failure(what: str, status: Any) -> DriverError:
    return DriverError(f"{what} failed with {status.name}", status.name)


@attrs.frozen
class GpuModel:
    """What the driver says of a GPU, with no context on it."""

    ordinal: int
    name: str
    capability: int
    most_shared_bytes: int

    def __str__(self) -> str:
        return f"GPU {self.ordinal} ({self.name}, sm_{self.capability})"

    def runs_cubin(self, capability: int) -> bool:
        if capability == _EXACT_ONLY:
            return self.capability == capability
        return self.capability // 10 == capability // 10 and self.capability >= capability

    def runs(self, capability: int) -> bool:
        """Whether it runs the cubin, or the driver can compile the PTX for it."""
        return self.runs_cubin(capability) or (capability != _EXACT_ONLY and self.capability >= capability)


def why_not_runnable(capability: int) -> str | None:
    """What keeps every GPU of this machine from running code for a compute capability, such as 90, if anything does."""
    found = _FORKED if _is_forked else _survey()
    if isinstance(found, str):
        return found
    return None if any(model.runs(capability) for model in found) else mismatch(capability, found)


def mismatch(capability: int, models: tuple[GpuModel, ...]) -> str:
    built = f"sm_{capability}{'a' * (capability == _EXACT_ONLY)}"
    return f"code for {built} does not run on {' or '.join(map(str, models))}"


def gpu_models() -> tuple[GpuModel, ...]:
    """There is at least one, or this raises."""
    found = _FORKED if _is_forked else _survey()
    if isinstance(found, str):
        raise TargetError(
            f"cannot run on a GPU: {found}",
            fix="compile with emulate=True (or pass --emulate) to run in the PTX emulator",
        )
    return found


def is_usable() -> bool:
    """Whether this process has started the driver itself."""
    return _owner == os.getpid()


@cache
def _survey() -> tuple[GpuModel, ...] | str:
    global _owner
    try:
        (status,) = cu.cuInit(0)
    except (OSError, RuntimeError):
        return "NVIDIA's driver is not installed"
    if status == cu.CUresult.CUDA_ERROR_NO_DEVICE:
        return "the driver finds no GPU"
    if status:
        hint = f"; it does so if {_FORKED}" if status == cu.CUresult.CUDA_ERROR_NOT_INITIALIZED else ""
        return f"{failure('cuInit', status).message}{hint}"
    _owner = os.getpid()
    try:
        if (version := call(cu.cuDriverGetVersion)) < _OLDEST_DRIVER:
            return f"the driver supports CUDA {version // 1000}.{version % 1000 // 10}, and 13.0 is needed"
        return tuple(map(_describe, range(call(cu.cuDeviceGetCount)))) or "the driver finds no GPU"
    except DriverError as error:
        return error.message


def _describe(ordinal: int) -> GpuModel:
    device = call(cu.cuDeviceGet, ordinal)
    major, minor, shared = (
        call(cu.cuDeviceGetAttribute, getattr(cu.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}"), device)
        for name in ("COMPUTE_CAPABILITY_MAJOR", "COMPUTE_CAPABILITY_MINOR", "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
    )
    name = call(cu.cuDeviceGetName, 256, device).partition(b"\0")[0].decode(errors="replace")
    return GpuModel(ordinal, name, 10 * major + minor, shared)


def _note_fork() -> None:
    global _is_forked
    _is_forked = _owner is not None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)
