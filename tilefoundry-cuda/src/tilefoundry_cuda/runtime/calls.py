"""One call's use of a GPU: the stream that it queues on, its temporaries, and its copies."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from tilefoundry.runtime import DeviceArray, Memory
from tilefoundry.runtime.views import View
from tilefoundry.utils.arrays import Array, as_array, has_torch_tensor, to_torch
from tilefoundry.utils.errors import ArgumentError
from tilefoundry_cuda.runtime.copies import copy_on_gpu
from tilefoundry_cuda.runtime.device import LEGACY_STREAM, Allocation, Gpu
from tilefoundry_cuda.runtime.driver import call, cu
from tilefoundry_cuda.runtime.executable import ALIGNMENT, WORKSPACE_ALIGNMENT, Invocation
from tilefoundry_cuda.runtime.launches import Launches
from tilefoundry_cuda.runtime.libraries import Library
from tilefoundry_cuda.runtime.module import Module
from tilefoundry_cuda.runtime.program import ARENA, FAILURES, SCRATCH, ZEROS, Batch, Read

_BYTE = np.dtype(np.uint8)
_MEMSETS = {1: cu.cuMemsetD8Async, 2: cu.cuMemsetD16Async, 4: cu.cuMemsetD32Async}


class Call:
    """Work on one stream, in the GPU's primary context. `related` are the executables whose failures it reports.

    Temporaries are allocated and freed in the order of the stream. So no two streams, threads or graphs share any,
    and none has to be grown while something still points to it.
    """

    def __init__(self, gpu: Gpu, stream: int, related: Sequence[Any]) -> None:
        self.place = self._gpu = gpu
        self._related = related
        self._stream, self._handle = stream, cu.CUstream(stream)
        self._is_capturing = False
        self._touches_host = False
        self._pooled: list[int] = []
        self._kept: list[Any] = []

    def __enter__(self) -> Memory:
        call(cu.cuCtxPushCurrent, self._gpu.context)
        try:
            self._is_capturing = bool(call(cu.cuStreamIsCapturing, self._handle))
            if not self._is_capturing:
                self._gpu.let_go()
                self._report()
        except BaseException:
            call(cu.cuCtxPopCurrent)
            raise
        return self

    def __exit__(self, *error: Any) -> None:
        try:
            self._finish()
            if self._touches_host and error[0] is None:
                self._report()
        finally:
            call(cu.cuCtxPopCurrent)

    def _finish(self) -> None:
        try:
            while self._pooled:
                call(cu.cuMemFreeAsync, self._pooled.pop(), self._handle)
        finally:
            if self._touches_host:
                self._wait()

    def _wait(self) -> None:
        with self._gpu.outside_capture():  # another thread may be capturing
            call(cu.cuStreamSynchronize, self._handle)

    def _report(self) -> None:
        for executable in self._related:
            module = executable.modules.get(self._gpu.model.ordinal)
            if module is not None and module.failures.are_set():
                self._wait()  # or the kernel's other threads would report it again
                module.failures.report()

    def view(self, value: Any, name: str) -> View:
        return as_array(value, name)

    def can_use(self, view: Any) -> bool:
        return type(view) is DeviceArray and view.steps is None and view.address % ALIGNMENT == 0

    def temporary(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> DeviceArray:
        if not (size := math.prod(shape) * dtype.itemsize):
            return DeviceArray(0, shape, dtype)
        self._pooled.append(int(call(cu.cuMemAllocFromPoolAsync, size, self._gpu.pool, self._handle)))
        return DeviceArray(self._pooled[-1], shape, dtype)

    def result(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> DeviceArray:
        return self.temporary(shape, dtype)

    def lasting(self, size: int) -> DeviceArray:
        allocation = Allocation(self._gpu, size)
        return DeviceArray(allocation.address, (size,), _BYTE, None, allocation)

    def deliver(self, result: Any) -> Any:
        return self._download(result, np.empty(result.shape, result.dtype))

    def for_loading(self) -> Memory:
        return _Loading(self._gpu, self._gpu.stream, ())

    def copy(self, target: Any, source: Any) -> None:
        if not target.size:
            return
        if not isinstance(target, DeviceArray):
            if target.flags.c_contiguous:
                self._download(source, target)
            else:
                target[...] = self._download(source, np.empty(target.shape, target.dtype))
        elif isinstance(source, DeviceArray):
            copy_on_gpu(self._gpu, target, source, self._handle)
        elif source.ndim == 0:
            self._store(target, source)
        else:
            self._upload(target, source)

    def _store(self, target: DeviceArray, scalar: Array) -> None:
        """The value travels in the command itself, so there is nothing to wait for, and a graph can hold it."""
        width = min(scalar.itemsize, max(_MEMSETS))
        for number, part in enumerate(np.frombuffer(scalar.tobytes(), f"<u{width}").tolist()):
            call(_MEMSETS[width], target.address + number * width, part, 1, self._handle)

    def _upload(self, target: DeviceArray, source: Array) -> None:
        self._use_host("copy an array from the host", "put it on the GPU first")
        self._kept.append(dense := np.ascontiguousarray(source))
        call(cu.cuMemcpyHtoDAsync, target.address, dense.ctypes.data, dense.nbytes, self._handle)

    def _download(self, source: DeviceArray, target: Array) -> Array:
        self._use_host("copy a result to the host", "give it a tensor on the GPU")
        if target.size:
            self._kept.append(target)
            call(cu.cuMemcpyDtoHAsync, target.ctypes.data, source.address, target.nbytes, self._handle)
            self._wait()
        return target

    def _use_host(self, action: str, fix: str) -> None:
        if self._is_capturing:
            raise ArgumentError(f"a call cannot {action} while its stream is captured into a CUDA graph", fix=fix)
        self._touches_host = True

    def run(self, invocation: Invocation, views: Sequence[DeviceArray]) -> None:
        executable, schedule, constants = invocation
        module, addresses = executable.module_on(self._gpu), [view.address for view in views]
        if self._is_capturing:
            self._gpu.captured.update((module, *(each.owner for each in constants(self))))
            self._gpu.captured.update(view.owner for view in views if isinstance(view.owner, Allocation))
        if (batch := schedule.fixed) is not None:
            scratch = -(-schedule.arena_bytes // WORKSPACE_ALIGNMENT) * WORKSPACE_ALIGNMENT
            arena = self._workspace(scratch + batch.scratch_bytes)
            if (launches := batch.prepared.get(module)) is None:
                launches = batch.prepared[module] = _prepare(batch, module, len(views), constants(self))
            launches.queue([*addresses, arena, arena + scratch], self._handle)
        else:
            self._run_in_steps(invocation, module, addresses)

    def _run_in_steps(self, invocation: Invocation, module: Module, addresses: list[int]) -> None:
        constants, arena = invocation.constants(self), self._workspace(invocation.schedule.arena_bytes)
        bases = dict(enumerate([*addresses, *(each.address for each in constants)])) | {ARENA: arena}

        def read(request: Read) -> int:
            self._use_host(
                "read a loop's count or a branch's condition from the GPU",
                "make it a size, which is known at the call; or call this outside the graph",
            )
            source = DeviceArray(bases[request.pointer.base] + request.pointer.offset, (), np.dtype(request.dtype))
            value = int(self._download(source, np.empty((), source.dtype)))
            module.failures.report()
            return value

        scratch = scratch_bytes = 0
        for batch in invocation.schedule.batches(read):
            if batch.scratch_bytes > scratch_bytes:
                scratch_bytes = max(batch.scratch_bytes, 2 * scratch_bytes)
                scratch = self._workspace(scratch_bytes)
            _prepare(batch, module, len(addresses), constants).queue([*addresses, arena, scratch], self._handle)

    def _workspace(self, size: int) -> int:
        return self.temporary((size,), _BYTE).address if size else 0


def _prepare(batch: Batch, module: Module, passed: int, constants: Sequence[DeviceArray]) -> Launches:
    fixed = {base: each.address for base, each in enumerate(constants, passed)}
    fixed |= {FAILURES: module.failures_address, ZEROS: module.gpu.zeros.address}
    moving = {base: number for number, base in enumerate([*range(passed), ARENA, SCRATCH])}
    return Launches(batch, module.functions, fixed, moving)


class _PrivateCall(Call):
    """On the GPU's own stream, which no graph captures. All of it is done when it ends."""

    def __enter__(self) -> Memory:
        with ExitStack() as stack:
            stack.enter_context(self._gpu.outside_capture())
            super().__enter__()
            self._exit = stack.pop_all()
        self._touches_host = True
        return self

    def __exit__(self, *error: Any) -> None:
        with self._exit:
            super().__exit__(*error)


class HostCall(_PrivateCall):
    """A call whose `values` are all in host memory."""

    def __init__(self, gpu: Gpu, related: Sequence[Any], values: Sequence[Any]) -> None:
        super().__init__(gpu, gpu.stream, related)
        self._values = values

    def deliver(self, result: Any) -> Any:
        array = super().deliver(result)
        return to_torch(array) if has_torch_tensor(self._values) else array


class _Loading(_PrivateCall):
    """It waits after each step, so that neither side keeps a weight for longer than the step needs it."""

    def temporary(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> DeviceArray:
        block = self.lasting(math.prod(shape) * dtype.itemsize)
        return DeviceArray(block.address, shape, dtype, None, block.owner)

    def _workspace(self, size: int) -> int:
        self._kept.append(block := self.lasting(size) if size else DeviceArray(0, (0,), _BYTE))
        return block.address

    def copy(self, target: Any, source: Any) -> None:
        super().copy(target, source)
        self._settle()

    def run(self, invocation: Invocation, views: Sequence[DeviceArray]) -> None:
        super().run(invocation, views)
        self._settle()
        invocation.executable.module_on(self._gpu).failures.report()

    def _settle(self) -> None:
        self._wait()
        self._kept.clear()


class LibraryCall(Call):
    """A call with tensors on the GPU. It queues on their library's stream, and waits only if it copies host arrays.

    `libraries` has the library of each such tensor, by its id. The stream and the results are those of `leader`'s.
    """

    def __init__(self, gpu: Gpu, related: Sequence[Any], libraries: Mapping[int, Library], leader: Any) -> None:
        self._libraries, self._leader, self._library = libraries, leader, libraries[id(leader)]
        super().__init__(gpu, self._library.stream(leader, gpu.model.ordinal) or LEGACY_STREAM, related)
        self._other_streams: set[int] = set()
        self._unprotected: list[Any] = []  # what its library may free while the kernels are still queued

    def view(self, value: Any, name: str) -> View:
        library = self._libraries.get(id(value))
        if library is None:
            return as_array(value, name)
        if library is self._library and library.follows_stream:
            return library.view(value, name, self._stream)
        view = library.view(value, name, self._stream)
        self._unprotected.append((value, view))
        stream = library.stream(value, self._gpu.model.ordinal)
        if stream and stream != self._stream and stream not in self._other_streams:
            if self._is_capturing:
                raise ArgumentError(
                    f"{name} is in use on a stream other than the one that is being captured into a CUDA graph",
                    fix="make the captured stream its library's current one",
                )
            self._gpu.order(stream, self._stream)
            self._other_streams.add(stream)
        return view

    def temporary(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> DeviceArray:
        if not self._library.serves_graphs:
            return super().temporary(shape, dtype)
        self._kept.append(block := self._library.empty((math.prod(shape) * dtype.itemsize,), _BYTE, self._gpu))
        return DeviceArray(block.address, shape, dtype)

    def result(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> DeviceArray:
        if not self._library.follows_stream and self._is_capturing:
            raise ArgumentError(
                f"a result for a {type(self._leader).__name__} cannot be allocated in a CUDA graph",
                fix="pass its memory as out",
            )
        result = self._library.empty(shape, dtype, self._gpu)
        if not self._library.follows_stream:
            self._unprotected.append(result)
        return result

    def deliver(self, result: Any) -> Any:
        return self._library.deliver(result, self._leader, self._gpu, self._stream)

    def _finish(self) -> None:
        super()._finish()
        for stream in self._other_streams:
            self._gpu.order(self._stream, stream)
        if self._unprotected and not (self._is_capturing or self._touches_host):
            self._gpu.hold(self._unprotected, self._stream)
