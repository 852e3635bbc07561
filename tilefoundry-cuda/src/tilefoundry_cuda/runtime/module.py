"""A function's kernels, loaded on one GPU."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

from tilefoundry.utils.errors import TargetError
from tilefoundry_cuda.runtime.device import Gpu
from tilefoundry_cuda.runtime.driver import call, cu
from tilefoundry_cuda.runtime.executable import Binaries
from tilefoundry_cuda.runtime.failures import RECORD_BYTES, FailureRecords
from tilefoundry_cuda.runtime.program import Program
from tilefoundry_cuda.spec import DEFAULT_SHARED_BYTES


class Module:
    """`failures` lie in host memory that the GPU can write to at `failures_address`, so looking at them is free."""

    def __init__(self, gpu: Gpu, binaries: Binaries, program: Program, capability: int) -> None:
        self.gpu = gpu
        for kernel, size in program.shared_bytes.items():
            if size > gpu.model.most_shared_bytes:
                raise TargetError(
                    f"{kernel} needs {size:,} bytes of shared memory, and {gpu.model} has "
                    f"{gpu.model.most_shared_bytes:,}",
                    fix="compile for a target whose document describes this GPU",
                )
        image = binaries.cubin if gpu.model.runs_cubin(capability) else binaries.ptx.encode() + b"\0"
        self._releases: list[tuple[Any, ...]] = []
        gpu.release_with(self, self._releases)
        with gpu.outside_capture():
            # Unloading need not wait for running kernels. Freeing does, and unlike synchronising spoils no capture.
            self._releases.append((cu.cuMemFree, call(cu.cuMemAlloc, 1)))
            self.failures_address, memory = self._mapped(len(program.failures) * RECORD_BYTES)
            self.failures = FailureRecords(program.failures, memory)
            handle = call(cu.cuModuleLoadData, image)
            self._releases += [(cu.cuModuleUnload, handle), (cu.cuMemPoolTrimTo, gpu.pool, 0)]
            self.functions = {name: _function(handle, name, size) for name, size in program.shared_bytes.items()}

    def _mapped(self, size: int) -> tuple[int, Any]:
        if not size:
            return 0, np.empty(0, np.uint8)
        address = int(call(cu.cuMemHostAlloc, size, cu.CU_MEMHOSTALLOC_DEVICEMAP))
        self._releases.append((cu.cuMemFreeHost, address))
        memory = np.asarray((ctypes.c_uint8 * size).from_address(address))
        return int(call(cu.cuMemHostGetDevicePointer, address, 0)), memory


def _function(module: Any, name: str, shared_bytes: int) -> Any:
    function = call(cu.cuModuleGetFunction, module, name.encode())
    if shared_bytes > DEFAULT_SHARED_BYTES:
        attribute = cu.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        call(cu.cuFuncSetAttribute, function, attribute, shared_bytes)
    return function
