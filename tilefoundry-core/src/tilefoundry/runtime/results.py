"""Memory for large results.

Fresh pages cost more to touch than a bandwidth-bound kernel costs to run, so the blocks of the last few results that
the caller has dropped are used again.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from tilefoundry.utils.arrays import Array, aligned_bytes

_SMALLEST_KEPT = 1 << 18  # bytes; below this, the C library's allocator already reuses memory
_LARGEST_KEPT = 1 << 26
_dropped: deque[tuple[Array, dict[str, Any]]] = deque(maxlen=4)


def allocator(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Callable[..., Array]:
    """The best `empty(shape, dtype)` for results of this size."""
    return _recycled if _SMALLEST_KEPT <= math.prod(shape) * dtype.itemsize <= _LARGEST_KEPT else np.empty


class _Lease:
    """The base of a result and of all its views. When the last of them goes, the block is free."""

    def __init__(self, block: Array, interface: dict[str, Any]) -> None:
        self._block, self.__array_interface__, self._give_back = block, interface, _dropped.append

    def __del__(self) -> None:
        self._give_back((self._block, self.__array_interface__))


def _recycled(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    size = math.prod(shape) * dtype.itemsize
    return np.ndarray(shape, dtype, np.asarray(_take(size)))


def _take(size: int) -> _Lease:
    # Each step is one atomic operation on the deque, since other threads and finalisers use it too.
    for _ in range(len(_dropped)):
        try:
            block, interface = _dropped.pop()
        except IndexError:
            break
        if size <= block.size <= size + size // 4:
            return _Lease(block, interface)
        _dropped.appendleft((block, interface))
    block = aligned_bytes(size)
    return _Lease(block, block.__array_interface__)
