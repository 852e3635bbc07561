"""The short way between torch tensors and arrays, for calls in which every tensor is dense and in host memory."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from tilefoundry.utils.arrays import Array, as_array, to_torch
from tilefoundry.utils.errors import ArgumentError


def plain_arrays(values: Sequence[Any]) -> list[Array] | None:
    """Arrays over the same memory. None if any is no torch tensor, or needs more care, as one with a gradient does."""
    if (torch := sys.modules.get("torch")) is None:
        return None
    arrays = []
    try:
        for value in values:
            if type(value) is not torch.Tensor:
                return None
            bits, dtype = _numpy_side(value.dtype)
            arrays.append(value.numpy() if bits is None else value.view(bits).numpy().view(dtype))
    except (TypeError, RuntimeError, ArgumentError):
        return None
    return arrays


def plain_tensor(array: Array) -> Any:
    """`to_torch`, sooner."""
    torch = sys.modules["torch"]
    if array.dtype.isbuiltin == 1:
        return torch.from_numpy(array)
    bits, dtype = _torch_side(array.dtype)
    return array if dtype is None else torch.from_numpy(array.view(bits)).view(dtype)


@cache
def _numpy_side(dtype: Any) -> tuple[Any, np.dtype[Any]]:
    """The integer that it crosses as, if NumPy itself lacks it, and the dtype that it then is."""
    torch = sys.modules["torch"]
    own = as_array(torch.empty(0, dtype=dtype, device="cpu"), "a tensor").dtype
    return None if own.isbuiltin == 1 else getattr(torch, f"int{8 * own.itemsize}"), own


@cache
def _torch_side(dtype: np.dtype[Any]) -> tuple[np.dtype[Any], Any]:
    tensor = to_torch(np.empty(0, dtype))
    return np.dtype(f"i{dtype.itemsize}"), None if isinstance(tensor, np.ndarray) else tensor.dtype
