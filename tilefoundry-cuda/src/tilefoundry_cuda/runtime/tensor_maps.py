"""TMA descriptors, as the driver encodes them."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np

from tilefoundry.utils.arrays import Array, aligned_bytes
from tilefoundry_cuda.runtime.driver import DriverError, cu, failure
from tilefoundry_cuda.runtime.program import TensorMap

MAP_WORDS = 16
_ENCODE = "cuTensorMapEncodeTiled"
_ENCODE_VERSION = 12000  # of CUDA, which fixes the function's parameters
_MOST_AXES = 5
_TYPES = {1: "UINT8", 2: "UINT16", 4: "UINT32", 8: "UINT64"}  # a copy that fills with zero needs only the size
_SWIZZLES = {0: "NONE", 32: "32B", 64: "64B", 128: "128B"}
_MOST_KEPT = 1 << 13  # a large model's maps, at a few sets of addresses


@lru_cache(maxsize=_MOST_KEPT)
def encoded(base: int, spec: TensorMap) -> Array:
    """The words of a map whose pointer has this base."""
    words = aligned_bytes(MAP_WORDS * 8).view(np.int64)
    status = _encoder()(
        words.ctypes.data,
        int(getattr(cu.CUtensorMapDataType, f"CU_TENSOR_MAP_DATA_TYPE_{_TYPES[spec.itemsize]}")),
        len(spec.shape),
        base + spec.pointer.offset,
        _innermost_first(ctypes.c_uint64, spec.shape),
        _innermost_first(ctypes.c_uint64, spec.strides[:-1]),
        _innermost_first(ctypes.c_uint32, spec.box),
        _innermost_first(ctypes.c_uint32, [1] * len(spec.box)),
        int(cu.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE),
        int(getattr(cu.CUtensorMapSwizzle, f"CU_TENSOR_MAP_SWIZZLE_{_SWIZZLES[spec.swizzle]}")),
        int(cu.CUtensorMapL2promotion.CU_TENSOR_MAP_L2_PROMOTION_L2_128B),
        int(cu.CUtensorMapFloatOOBfill.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
    )
    if status:
        raise failure(f"{_ENCODE} of the shape {spec.shape} and the box {spec.box}", cu.CUresult(status))
    return words


def _innermost_first(kind: Any, values: Sequence[int]) -> Any:
    return (kind * max(len(values), _MOST_AXES))(*reversed(values))


@cache
def _encoder() -> Any:
    """The driver requires a map on a 64-byte boundary, and the bindings' own wrapper puts it on one of 16."""
    status, address, _ = cu.cuGetProcAddress(_ENCODE.encode(), _ENCODE_VERSION, 0)
    if status:
        raise failure("cuGetProcAddress", status)
    if not address:
        raise DriverError(f"the driver has no {_ENCODE}")
    number, pointer = ctypes.c_int, ctypes.c_void_p
    return ctypes.CFUNCTYPE(number, pointer, number, ctypes.c_uint32, *[pointer] * 5, *[number] * 4)(int(address))
