"""DLPack capsules of GPU memory, in both directions."""

from __future__ import annotations

import ctypes
from types import SimpleNamespace
from typing import Any

import numpy as np

from tilefoundry.runtime import DeviceArray
from tilefoundry.utils.arrays import numpy_dtype
from tilefoundry.utils.errors import ArgumentError

CUDA, CUDA_MANAGED = 2, 13  # kinds of device
_READ_ONLY = 1
_DTYPES = {
    **{(0, bits): f"int{bits}" for bits in (8, 16, 32, 64)},
    **{(1, bits): f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{(2, bits): f"float{bits}" for bits in (16, 32, 64)},
    (4, 16): "bfloat16",
    (6, 8): "bool",
    (10, 8): "float8_e4m3fn",
    (14, 8): "float8_e8m0fnu",
}
_CODES = {name: code for (code, _), name in _DTYPES.items()}
_is_valid = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_char_p)(("PyCapsule_IsValid", ctypes.pythonapi))
_contents = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


def from_dlpack(value: Any, stream: int, name: str) -> DeviceArray:
    """The producer makes it ready for `stream`. Its owner is the capsule, left unused so that it frees itself."""
    try:
        try:
            capsule = value.__dlpack__(stream=stream, max_version=(1, 0))
        except TypeError:  # a producer from before there were versions
            capsule = value.__dlpack__(stream=stream)
    except (BufferError, RuntimeError, TypeError) as error:
        raise ArgumentError(f"{name} cannot be read through DLPack: {error}") from None
    if _is_valid(capsule, b"dltensor"):
        tensor, writeable = _Tensor.from_address(_contents(capsule, b"dltensor")), True
    elif _is_valid(capsule, b"dltensor_versioned") and (
        (managed := _Versioned.from_address(_contents(capsule, b"dltensor_versioned"))).major == 1
    ):
        tensor, writeable = managed.tensor, not managed.flags & _READ_ONLY
    else:
        raise ArgumentError(f"{name} gave something other than a capsule of DLPack 0 or 1")
    if tensor.lanes != 1 or (tensor.code, tensor.bits) not in _DTYPES:
        raise ArgumentError(
            f"{name} has a dtype that kernels cannot take (DLPack's code {tensor.code}, of {tensor.bits} bits)"
        )
    dtype, axes = numpy_dtype(_DTYPES[tensor.code, tensor.bits]), range(tensor.rank)
    shape = tuple(tensor.shape[axis] for axis in axes)
    strides = tuple(tensor.strides[axis] * dtype.itemsize for axis in axes) if tensor.strides else None
    return DeviceArray.strided((tensor.data or 0) + tensor.byte_offset, shape, dtype, strides, capsule, writeable)


def to_dlpack(array: DeviceArray, ordinal: int) -> Any:
    """A capsule of a dense array.

    Its deleter may be called from any thread, which Python code cannot allow for. So NumPy makes the capsule, for
    integers at the same address that it never reads, and only the device and the type are then set right.
    """
    if array.dtype.name not in _CODES:
        raise BufferError(f"DLPack has no type for {array.dtype} with a byte to each element")
    layout = {"shape": array.shape, "typestr": f"<u{array.dtype.itemsize}", "data": (array.address, False)}
    capsule = np.asarray(SimpleNamespace(array=array, __array_interface__={"version": 3, **layout})).__dlpack__()
    tensor = _Tensor.from_address(_contents(capsule, b"dltensor"))
    tensor.device_type, tensor.device_id, tensor.code = CUDA, ordinal, _CODES[array.dtype.name]
    return capsule
