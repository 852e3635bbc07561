"""One GPU: its primary context, and what all modules on it share."""

from __future__ import annotations

import sys
import threading
import weakref
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from tilefoundry_cuda.runtime.driver import GpuModel, call, cu, failure, gpu_models, is_usable
from tilefoundry_cuda.runtime.program import ZEROS_BYTES

LEGACY_STREAM = 1  # the handle that means the default stream, however the bindings are configured
_lock = threading.Lock()
_gpus: dict[int, Gpu] = {}


def gpu_at(ordinal: int) -> Gpu:
    models = gpu_models()
    if ordinal not in _gpus:
        with _lock:
            if ordinal not in _gpus:
                _gpus[ordinal] = Gpu(models[ordinal])
    return _gpus[ordinal]


def current_ordinal() -> int | None:
    """The GPU that this thread has made current, through whichever library."""
    return int(call(cu.cuCtxGetDevice)) if int(call(cu.cuCtxGetCurrent)) else None


class Allocation:
    """Device memory that is freed when this goes."""

    def __init__(self, gpu: Gpu, size: int) -> None:
        with gpu.outside_capture():
            self.address = int(call(cu.cuMemAlloc, max(size, 1)))
        gpu.release_with(self, [(cu.cuMemFree, self.address)])  # which waits for the kernels that may use it


class Gpu:
    """It lasts as long as the process. `stream` is for work that has no caller's stream, and waits for no other."""

    def __init__(self, model: GpuModel) -> None:
        self.model = model
        self.context = call(cu.cuDevicePrimaryCtxRetain, call(cu.cuDeviceGet, model.ordinal))
        self.captured: set[Any] = set()  # a graph may be replayed at any time, so what it points to is never freed
        self._held: deque[tuple[Any, Any]] = deque()
        self._unreleased: deque[Sequence[tuple[Any, ...]]] = deque()
        with self.outside_capture():
            self.stream = int(call(cu.cuStreamCreate, cu.CUstream_flags.CU_STREAM_NON_BLOCKING))
            self.pool = _create_pool(model.ordinal)
            self.zeros = Allocation(self, ZEROS_BYTES)
            call(cu.cuMemsetD8Async, self.zeros.address, 0, ZEROS_BYTES, self.stream)
            call(cu.cuStreamSynchronize, self.stream)

    @contextmanager
    def current(self) -> Iterator[None]:
        call(cu.cuCtxPushCurrent, self.context)
        try:
            yield
        finally:
            call(cu.cuCtxPopCurrent)

    @contextmanager
    def outside_capture(self) -> Iterator[None]:
        """For work that no graph should repeat, which the driver otherwise forbids while any thread captures one."""
        with self.current():
            mode = call(cu.cuThreadExchangeStreamCaptureMode, cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED)
            try:
                yield
            finally:
                call(cu.cuThreadExchangeStreamCaptureMode, mode)

    def release_with(self, owner: object, calls: Sequence[tuple[Any, ...]]) -> None:
        """Make some calls of the driver, as the list is by then, when `owner` goes. That may be on any thread."""
        weakref.finalize(owner, self._release, calls).atexit = False

    def _release(self, calls: Sequence[tuple[Any, ...]]) -> None:
        if is_usable():
            self._unreleased.append(calls)
            self._release_all()

    def _release_all(self) -> None:
        """Freeing waits for the GPU, so it is put off during a capture that the garbage collector has interrupted."""
        while self._unreleased and not _library_is_capturing():
            try:
                calls = self._unreleased.popleft()
            except IndexError:  # another thread took it
                return
            with self.outside_capture():
                for each in calls:
                    call(*each)

    def order(self, first: int, second: int) -> None:
        """What is queued on the stream `second` from now on waits for what `first` has now. The host does not."""
        event = call(cu.cuEventCreate, cu.CUevent_flags.CU_EVENT_DISABLE_TIMING)
        try:
            call(cu.cuEventRecord, event, first)
            call(cu.cuStreamWaitEvent, second, event, 0)
        finally:
            call(cu.cuEventDestroy, event)

    def hold(self, owners: Any, stream: int) -> None:
        """Keep `owners` alive until `let_go` finds that the stream has done what it has now."""
        event = call(cu.cuEventCreate, cu.CUevent_flags.CU_EVENT_DISABLE_TIMING)
        self._held.append((event, owners))
        call(cu.cuEventRecord, event, stream)

    def let_go(self) -> None:
        """Drop what is no longer in use."""
        self._release_all()
        if not self._held:
            return
        with self.outside_capture():
            for _ in range(len(self._held)):  # each step is one atomic operation, since other threads do this too
                try:
                    event, owners = self._held.popleft()
                except IndexError:
                    return
                (status,) = cu.cuEventQuery(event)
                if status == cu.CUresult.CUDA_ERROR_NOT_READY:
                    self._held.appendleft((event, owners))
                    return
                call(cu.cuEventDestroy, event)
                if status:
                    raise failure("cuEventQuery", status)


def _library_is_capturing() -> bool:
    """The driver can say whether one stream is being captured, but not whether any is."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch and torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():
        return True
    return bool(cupy and current_ordinal() is not None and cupy.cuda.get_current_stream().is_capturing())


def _create_pool(ordinal: int) -> Any:
    """The default pool gives its memory back at each synchronisation, and its settings are the whole process's."""
    properties = cu.CUmemPoolProps()
    properties.allocType = cu.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
    properties.location.type = cu.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
    properties.location.id = ordinal
    pool = call(cu.cuMemPoolCreate, properties)
    threshold = cu.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
    call(cu.cuMemPoolSetAttribute, pool, threshold, cu.cuuint64_t(2**64 - 1))
    return pool
