"""The memory that a call works in. The calling rules are written once, over this protocol."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, Protocol

import numpy as np

from tilefoundry.runtime.results import allocator
from tilefoundry.runtime.views import View
from tilefoundry.utils.arrays import aligned_bytes, as_array, has_torch_tensor, to_torch

DENSE = 0x101  # NumPy's flags for C-contiguous and aligned


class Memory(Protocol):
    """One call's use of one device, inside a `with`. Its copies and runs happen in order, and may finish later."""

    @property
    def place(self) -> Hashable:
        """The device, as something that equals no other backend's. Constants are made once for each."""

    def __enter__(self) -> Memory: ...

    def __exit__(self, *error: Any) -> None:
        """Give up the temporaries, and finish whatever reads or writes host memory."""

    def view(self, value: Any, name: str) -> View:
        """The memory of a caller's tensor, not copied."""

    def can_use(self, view: Any) -> bool:
        """Whether kernels can take a view as it is."""

    def temporary(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> View:
        """Usable memory, until the end of the call."""

    def result(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> View:
        """Usable memory, for `deliver`."""

    def lasting(self, size: int) -> View:
        """Usable bytes, for as long as a view of them lives."""

    def copy(self, target: Any, source: Any) -> None:
        """Between views of one shape and dtype that do not overlap. At least one of them is usable."""

    def run(self, invocation: Any, views: Sequence[Any]) -> None:
        """Run a specialised host function on usable views: one for each of its buffers but the constants."""

    def deliver(self, result: Any) -> Any:
        """A `result`, as the kind of tensor that the caller passed."""

    def for_loading(self) -> Memory:
        """Another use of this device, for making constants. All of its work is done when its `with` ends."""


def usable_copy(memory: Memory, view: View) -> View:
    copy = memory.temporary(view.shape, view.dtype)
    memory.copy(copy, view)
    return copy


class HostMemory:
    """The memory of a backend whose kernels work on NumPy arrays. `tensors` are those of the call."""

    place: Hashable = "host"

    def __init__(self, tensors: Sequence[Any] = ()) -> None:
        self._tensors = tensors

    def __enter__(self) -> Memory:
        return self

    def __exit__(self, *error: Any) -> None:
        """Nothing is left to finish."""

    def view(self, value: Any, name: str) -> View:
        return as_array(value, name)

    def can_use(self, view: Any) -> bool:
        return view.flags.num & DENSE == DENSE  # type: ignore[no-any-return]

    def temporary(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> View:
        return allocator(shape, dtype)(shape, dtype)

    def result(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> View:
        return self.temporary(shape, dtype)

    def lasting(self, size: int) -> View:
        return aligned_bytes(size)

    def copy(self, target: Any, source: Any) -> None:
        target[...] = source

    def run(self, invocation: Any, views: Sequence[Any]) -> None:
        invocation(views)

    def deliver(self, result: Any) -> Any:
        return to_torch(result) if has_torch_tensor(self._tensors) else result

    def for_loading(self) -> Memory:
        return _HostLoading()


class _HostLoading(HostMemory):
    def temporary(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> View:
        return np.empty(shape, dtype)  # no call will want a block of this size again
