"""The libraries whose GPU tensors a call can take. None is imported here first."""

from __future__ import annotations

import math
import sys
from functools import cache, lru_cache
from typing import Any

import numpy as np

from tilefoundry.runtime import DeviceArray
from tilefoundry.utils.arrays import numpy_dtype
from tilefoundry.utils.errors import ArgumentError
from tilefoundry_cuda.runtime import dlpack
from tilefoundry_cuda.runtime.array import CudaArray
from tilefoundry_cuda.runtime.device import LEGACY_STREAM, Allocation, Gpu
from tilefoundry_cuda.runtime.driver import DriverError, call, cu, gpu_models

ANY_GPU = -1  # for an empty tensor that does not say where it is


class Library:
    """As it stands, any producer of DLPack. `value` is always one of the library's tensors."""

    # Whether its allocator knows our stream, and so gives no one else a tensor's memory while kernels still use it.
    follows_stream = False
    # Whether it also keeps for a graph what is allocated during the capture, and so is safe for temporaries.
    serves_graphs = False

    def locate(self, value: Any) -> int | None:
        """The tensor's GPU, or None if it is on none."""
        kind, ordinal = value.__dlpack_device__()
        return int(ordinal) if kind in (dlpack.CUDA, dlpack.CUDA_MANAGED) else None

    def stream(self, value: Any, ordinal: int) -> int | None:
        """Where the library queues its work on the tensor, if it tells."""
        return None

    def view(self, value: Any, name: str, stream: int) -> DeviceArray:
        return dlpack.from_dlpack(value, stream, name)

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any], gpu: Gpu) -> DeviceArray:
        allocation = Allocation(gpu, math.prod(shape) * dtype.itemsize)
        return DeviceArray(allocation.address, shape, dtype, None, allocation)

    def deliver(self, result: DeviceArray, value: Any, gpu: Gpu, stream: int) -> Any:
        """What `empty` gave, and `stream` is computing, as a tensor like `value`."""
        if stream != LEGACY_STREAM:
            gpu.order(stream, LEGACY_STREAM)
        array = CudaArray(result, gpu)
        return value.__array_namespace__().from_dlpack(array) if hasattr(value, "__array_namespace__") else array


class _ArrayInterface(Library):
    def locate(self, value: Any) -> int | None:
        if not (address := value.__cuda_array_interface__["data"][0]):
            return ANY_GPU
        gpu_models()
        try:
            return int(
                call(cu.cuPointerGetAttribute, cu.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address)
            )
        except DriverError as error:
            raise ArgumentError(f"a {type(value).__name__} does not point to a GPU's memory: {error.message}") from None

    def stream(self, value: Any, ordinal: int) -> int | None:
        return value.__cuda_array_interface__.get("stream")  # type: ignore[no-any-return]

    def view(self, value: Any, name: str, stream: int) -> DeviceArray:
        interface = value.__cuda_array_interface__
        if interface.get("mask") is not None:
            raise ArgumentError(f"{name} has a mask, which would be lost", fix="fill in its masked elements")
        (address, read_only), strides = interface["data"], interface.get("strides")
        shape, dtype = tuple(interface["shape"]), np.dtype(interface["typestr"])
        return DeviceArray.strided(address or 0, shape, dtype, strides and tuple(strides), value, not read_only)


class _Torch(Library):
    follows_stream = serves_graphs = True

    def __init__(self, torch: Any) -> None:
        self._torch = torch
        # The public way builds a Stream object, which costs as much as a launch.
        self._current_stream = getattr(getattr(torch, "_C", None), "_cuda_getCurrentRawStream", None) or (
            lambda ordinal: torch.cuda.current_stream(ordinal).cuda_stream
        )

    def locate(self, value: Any) -> int | None:
        return value.get_device() if value.is_cuda else None

    def stream(self, value: Any, ordinal: int) -> int | None:
        return self._current_stream(ordinal) or LEGACY_STREAM

    def view(self, value: Any, name: str, stream: int) -> DeviceArray:
        try:
            if value.is_neg():
                return self._negated(value, name, stream)
            address, shape, dtype = value.data_ptr(), tuple(value.shape), _from_torch_dtype(value.dtype)
            if value.is_contiguous():
                return DeviceArray(address, shape, dtype, None, value)
            return DeviceArray(address, shape, dtype, tuple(step * dtype.itemsize for step in value.stride()), value)
        except (TypeError, RuntimeError) as error:
            raise ArgumentError(f"{name} cannot be viewed as a dense array: {error}") from None

    def _negated(self, value: Any, name: str, stream: int) -> DeviceArray:
        """A view that torch has yet to negate. What is written to the copy would never reach it."""
        view = self.view(value.resolve_neg(), name, stream)
        view.writeable = False
        return view

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any], gpu: Gpu) -> DeviceArray:
        kind, device = _torch_options(self._torch, dtype, gpu.model.ordinal)
        tensor = self._torch.empty(shape, dtype=kind, device=device)
        return DeviceArray(tensor.data_ptr(), shape, dtype, None, tensor)

    def deliver(self, result: DeviceArray, value: Any, gpu: Gpu, stream: int) -> Any:
        return result.owner


@cache
def _from_torch_dtype(dtype: Any) -> np.dtype[Any]:
    return numpy_dtype(str(dtype).removeprefix("torch."))


@cache
def _torch_options(torch: Any, dtype: np.dtype[Any], ordinal: int) -> tuple[Any, Any]:
    if not hasattr(torch, dtype.name):
        raise ArgumentError(f"torch has no dtype {dtype} for a result", fix="pass a NumPy array for it in out")
    return getattr(torch, dtype.name), torch.device("cuda", ordinal)


class _CuPy(Library):
    follows_stream = True

    def __init__(self, cupy: Any) -> None:
        self._cupy = cupy

    def locate(self, value: Any) -> int | None:
        return int(value.device.id)

    def stream(self, value: Any, ordinal: int) -> int | None:
        with value.device:
            return self._cupy.cuda.get_current_stream().ptr or LEGACY_STREAM

    def view(self, value: Any, name: str, stream: int) -> DeviceArray:
        steps = None if value.flags.c_contiguous else value.strides
        return DeviceArray(value.data.ptr, value.shape, value.dtype, steps, value)

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any], gpu: Gpu) -> DeviceArray:
        try:
            with self._cupy.cuda.Device(gpu.model.ordinal):
                array = self._cupy.empty(shape, dtype)
        except (TypeError, ValueError):
            raise ArgumentError(
                f"CuPy has no dtype {dtype} for a result", fix="pass a torch tensor or a NumPy array for it in out"
            ) from None
        return DeviceArray(array.data.ptr, shape, dtype, None, array)

    def deliver(self, result: DeviceArray, value: Any, gpu: Gpu, stream: int) -> Any:
        return result.owner


_DLPACK, _ARRAY_INTERFACE = Library(), _ArrayInterface()


def library_of(value: Any) -> Library | None:
    """None for what cannot be on a GPU."""
    known = _by_type(type(value))  # type: ignore[arg-type]
    if known is not _DLPACK:
        return known
    if hasattr(value, "__dlpack__") and hasattr(value, "__dlpack_device__"):
        return _DLPACK
    return _ARRAY_INTERFACE if hasattr(value, "__cuda_array_interface__") else None


@lru_cache(maxsize=256)
def _by_type(kind: type) -> Library | None:
    if issubclass(kind, np.ndarray | np.generic | int | float | None):
        return None
    for module_name, class_name in (("torch", "Tensor"), ("cupy", "ndarray")):
        if (module := sys.modules.get(module_name)) and issubclass(kind, getattr(module, class_name)):
            return _library(module)
    return _DLPACK


@cache
def _library(module: Any) -> Library:
    """One for all of a module's tensor types, such as torch's Parameter."""
    return _Torch(module) if module.__name__ == "torch" else _CuPy(module)
