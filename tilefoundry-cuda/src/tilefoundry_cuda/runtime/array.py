"""A result for a library that cannot be asked to allocate one."""

from __future__ import annotations

from typing import Any

import numpy as np

from tilefoundry.runtime import DeviceArray
from tilefoundry_cuda.runtime import dlpack
from tilefoundry_cuda.runtime.device import LEGACY_STREAM, Gpu

_NO_ORDERING = -1  # DLPack's stream for a consumer that sees to the order itself


class CudaArray:
    """A dense tensor on a GPU, which other libraries take without a copy. It is ready on the default stream."""

    def __init__(self, array: DeviceArray, gpu: Gpu) -> None:
        self._array, self._gpu = array, gpu

    def __repr__(self) -> str:
        return f"<CudaArray {self.shape} of {self.dtype} on GPU {self._gpu.model.ordinal}>"

    @property
    def shape(self) -> tuple[int, ...]:
        return self._array.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._array.dtype

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        data = self._array.address if self._array.size else 0, False
        return {"version": 3, "shape": self.shape, "typestr": self.dtype.str, "data": data, "stream": LEGACY_STREAM}

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.CUDA, self._gpu.model.ordinal

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if copy or (dl_device is not None and tuple(dl_device) != self.__dlpack_device__()):
            raise BufferError("a CudaArray can only be shared where it is, not copied")
        if stream and stream not in (LEGACY_STREAM, _NO_ORDERING):
            with self._gpu.current():
                self._gpu.order(LEGACY_STREAM, stream)
        return dlpack.to_dlpack(self._array, self._gpu.model.ordinal)
