"""A device whose memory is the host's, and whose launches run in the PTX emulator."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

import numpy as np

from tilefoundry.runtime import HostMemory, Memory
from tilefoundry.utils.arrays import Array
from tilefoundry.utils.errors import InternalError, TileFoundryError
from tilefoundry_cuda import emulator
from tilefoundry_cuda.runtime.executable import ALIGNMENT, WORKSPACE_ALIGNMENT, CudaExecutable, Invocation
from tilefoundry_cuda.runtime.failures import RECORD_BYTES, FailureRecords
from tilefoundry_cuda.runtime.program import (
    ARENA,
    FAILURES,
    SCRATCH,
    ZEROS,
    ZEROS_BYTES,
    Launch,
    Pointer,
    Read,
    TensorMap,
)

_GARBAGE = 0xFF  # NaN in every float type, and -1 as an index
_collectors: ContextVar[tuple[list[tuple[str, emulator.Counters]], ...]] = ContextVar("collectors", default=())


@contextmanager
def counting() -> Iterator[list[tuple[str, emulator.Counters]]]:
    """Collect the kernel's name and the counters of each launch that this thread emulates inside the `with`."""
    launches: list[tuple[str, emulator.Counters]] = []
    token = _collectors.set((*_collectors.get(), launches))
    try:
        yield launches
    finally:
        _collectors.reset(token)


class EmulatedExecutable(CudaExecutable):
    def has_device(self) -> bool:
        return True

    def open(self, related: Sequence[Any], tensors: Sequence[Any]) -> Memory:
        return _EmulatedMemory(tensors)

    def synchronize(self) -> None:
        """An emulated call returns only when it is done."""


class _EmulatedMemory(HostMemory):
    """A host array that a GPU's kernels could take, were it on the GPU, is used where it is."""

    place = "emulator"

    def can_use(self, view: Any) -> bool:
        return bool(view.flags.c_contiguous and view.ctypes.data % ALIGNMENT == 0)

    def temporary(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        return _fresh(math.prod(shape) * dtype.itemsize).view(dtype).reshape(shape)

    def lasting(self, size: int) -> Array:
        return _fresh(size)

    def for_loading(self) -> Memory:
        return self

    def run(self, invocation: Invocation, views: Sequence[Array]) -> None:
        arrays = [view.reshape(-1).view(np.uint8) for view in (*views, *invocation.constants(self))]
        with _as_allocated(arrays) if _collectors.get() else nullcontext(arrays) as placed:
            self._run(invocation, dict(enumerate(placed)))

    def _run(self, invocation: Invocation, bases: dict[int, Array]) -> None:
        executable, schedule = invocation.executable, invocation.schedule
        checks = executable.program.failures
        failures = FailureRecords(checks, _fresh(len(checks) * RECORD_BYTES))
        bases |= {ARENA: _fresh(schedule.arena_bytes), FAILURES: failures.memory, ZEROS: _fresh(ZEROS_BYTES, 0)}

        def read(request: Read) -> int:
            failures.report()
            return int(np.frombuffer(_reach(request.pointer, bases).data, request.dtype, count=1)[0])

        try:
            for batch in schedule.batches(read):
                for launch in batch.launches:
                    bases[SCRATCH] = _fresh(launch.ctas * launch.scratch_bytes)
                    _launch(executable.binaries.ptx, launch, bases)
        finally:
            failures.report()  # it is the cause of whatever else went wrong after it


@contextmanager
def _as_allocated(arrays: Sequence[Array]) -> Iterator[list[Array]]:
    """Stand-ins that start where a GPU's allocations do, so that sectors fall alike. An array given twice has one."""
    places = [(each.ctypes.data, each.size) for each in arrays]
    moved = {place: each for place, each in zip(places, arrays, strict=True) if place[0] % WORKSPACE_ALIGNMENT}
    copies = {place: _fresh(each.size) for place, each in moved.items()}
    for place, each in moved.items():
        copies[place][:] = each
    try:
        yield [copies.get(place, each) for place, each in zip(places, arrays, strict=True)]
    finally:
        for place, each in moved.items():
            if not np.array_equal(each, copies[place]):
                each[:] = copies[place]


def _launch(ptx: str, launch: Launch, bases: Mapping[int, Array]) -> None:
    scratch, failures = bases[SCRATCH], bases[FAILURES]
    args = [
        *(_tensor_map(each, bases) for each in launch.maps),
        *(_reach(pointer, bases) for pointer in launch.pointers),
        *map(np.int64, launch.numbers),
        scratch if scratch.size else None,
        failures if failures.size else None,
    ]
    collectors = _collectors.get()
    counters = emulator.launch(
        ptx,
        launch.kernel,
        grid=launch.ctas,
        block=launch.threads,
        args=args,
        shared_bytes=launch.shared_bytes,
        count=bool(collectors),
    )
    for collector in collectors:
        collector.append((launch.kernel, counters))


def _reach(pointer: Pointer, bases: Mapping[int, Array]) -> Array:
    """The bytes that a pointer may be used for."""
    if pointer.offset < 0:
        raise InternalError(f"the host program points {-pointer.offset} bytes before a buffer")
    return bases[pointer.base][pointer.offset : pointer.end]


def _tensor_map(spec: TensorMap, bases: Mapping[int, Array]) -> emulator.TensorMap:
    memory = _reach(spec.pointer, bases)
    try:
        array: Array = np.ndarray(spec.shape, f"u{spec.itemsize}", memory, strides=spec.strides)
    except (TypeError, ValueError):
        raise InternalError(f"{spec} reaches beyond the {memory.size} bytes of its buffer") from None
    return emulator.TensorMap(array, spec.box, spec.swizzle)


def _fresh(size: int, fill: int = _GARBAGE) -> Array:
    try:
        block = np.full(size + WORKSPACE_ALIGNMENT, fill, np.uint8)
    except (MemoryError, ValueError):
        message = f"there is not enough memory to emulate {size:,} bytes of a GPU's"
        raise TileFoundryError(message, fix="pass smaller tensors") from None
    start = -block.ctypes.data % WORKSPACE_ALIGNMENT
    return block[start : start + size]
