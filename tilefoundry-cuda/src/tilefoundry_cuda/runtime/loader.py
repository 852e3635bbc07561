"""Chooses what a linked module runs on. Neither the driver nor the emulator is imported until it is wanted."""

from __future__ import annotations

from tilefoundry.codegen import Linked
from tilefoundry.runtime import DeviceExecutable
from tilefoundry_cuda.target import CudaTarget


def load(linked: Linked, target: CudaTarget, emulate: bool) -> DeviceExecutable:
    """This needs no driver and no GPU."""
    if emulate:
        from tilefoundry_cuda.runtime.emulated import EmulatedExecutable

        return EmulatedExecutable(linked)
    from tilefoundry_cuda.runtime.gpu import GpuExecutable

    return GpuExecutable(linked, target.capability)
