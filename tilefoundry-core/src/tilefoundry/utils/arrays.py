"""Views of other libraries' host tensors as NumPy arrays, and back. torch is never imported here first."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from functools import cache
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from tilefoundry.utils.errors import ArgumentError

Array: TypeAlias = npt.NDArray[Any]
_CACHE_LINE = 128
_DLPACK_HOST_DEVICES = (1, 3)  # plain and page-locked host memory


# The dtypes that ml_dtypes adds to NumPy. Where torch has one, it has the same name, and crosses as this integer.
_EXTENDED = {"bfloat16": "int16", "float8_e4m3fn": "uint8", "float8_e8m0fnu": "uint8", "float4_e2m1fn": None}


@cache
def numpy_dtype(name: str) -> np.dtype[Any]:
    if name not in _EXTENDED:
        return np.dtype(name)
    import ml_dtypes  # can take longer to import than all the rest, and only its own arrays need it

    dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
    return dtype


def has_torch_tensor(values: Iterable[object]) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and any(isinstance(value, torch.Tensor) for value in values)


def is_on_device(value: Any) -> bool:
    """Whether it is a torch tensor whose elements are outside host memory."""
    return has_torch_tensor((value,)) and not (value.is_cpu or value.is_meta)


def as_array(value: Any, name: str) -> Array:
    """An array over the same memory as `value`, the argument called `name`."""
    if isinstance(value, np.ndarray | np.generic):
        if "numpy.ma" in sys.modules and isinstance(value, np.ma.MaskedArray):  # it is slow to import
            raise ArgumentError(f"{name} is a masked array, whose mask would be lost", fix="pass its .filled()")
        return np.asarray(value)
    if has_torch_tensor((value,)):
        return _from_torch(value, name)
    if not hasattr(value, "__dlpack__"):
        raise ArgumentError(
            f"{name} is a {type(value).__name__}, not a tensor",
            fix="pass a NumPy array, a torch tensor or an object with DLPack",
        )
    if value.__dlpack_device__()[0] not in _DLPACK_HOST_DEVICES:
        raise ArgumentError(f"{name} is on another device, not in host memory", fix="copy it to the host")
    try:
        return np.from_dlpack(value)
    except (BufferError, RuntimeError, TypeError) as error:
        if hasattr(value, "__array__"):  # NumPy's DLPack importer has no bfloat16
            return np.asarray(value)
        raise ArgumentError(f"{name} cannot be read through DLPack: {error}") from None


def _from_torch(tensor: Any, name: str) -> Array:
    torch = sys.modules["torch"]
    if not tensor.is_cpu:
        raise ArgumentError(f"{name} is on the device {tensor.device}, not in host memory", fix="pass its .cpu()")
    if tensor.requires_grad or tensor.is_neg():
        tensor = tensor.detach().resolve_neg()
    try:
        name_in_both = str(tensor.dtype).removeprefix("torch.")
        if bits := _EXTENDED.get(name_in_both):
            return tensor.view(getattr(torch, bits)).numpy().view(numpy_dtype(name_in_both))  # type: ignore[no-any-return]
        return tensor.numpy()  # type: ignore[no-any-return]
    except (TypeError, RuntimeError) as error:
        raise ArgumentError(f"{name} cannot be viewed as a dense array: {error}") from None


def aligned_bytes(size: int) -> Array:
    """Uninitialised bytes that start on a cache line."""
    block = np.empty(size + _CACHE_LINE, np.uint8)
    start = -block.__array_interface__["data"][0] % _CACHE_LINE
    return block[start : start + size]


def to_torch(array: Array) -> Any:
    """A torch tensor over the same memory; or the array itself, if torch has no such dtype."""
    torch, name = sys.modules["torch"], array.dtype.type.__name__
    if name not in _EXTENDED:
        return torch.from_numpy(array)
    bits = _EXTENDED[name]
    return torch.from_numpy(array.view(bits)).view(getattr(torch, name)) if bits else array
