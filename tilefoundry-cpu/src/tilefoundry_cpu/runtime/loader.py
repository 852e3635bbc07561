"""Loads a built library, and calls its host functions."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from time import perf_counter_ns
from typing import Any

from tilefoundry.codegen import Linked
from tilefoundry.ir.types.dim import evaluate_dim
from tilefoundry.ir.types.storage import StorageKind
from tilefoundry.runtime import ClockKind, HostFunction, Invocation, Memory, out_of_range
from tilefoundry.runtime.native import foreign_interface, load_library
from tilefoundry.utils.arrays import Array, aligned_bytes
from tilefoundry.utils.errors import IndexRangeError, TargetError, TileFoundryError
from tilefoundry_cpu.codegen.generator import runtime_headers
from tilefoundry_cpu.target import CpuTarget

_SCRATCH_ALIGNMENT = 128  # threads' scratch memories share no pair of cache lines
_lock = threading.Lock()
_pools: dict[bytes, Any] = {}  # by binary: a package brings its own, which may be of another release


def load(linked: Linked, target: CpuTarget, emulate: bool) -> CpuExecutable:
    """`emulate` changes nothing: the host is the machine."""
    if reason := target.why_not_runnable():
        raise TargetError(
            f"code for {target} cannot run here: {reason}", fix="leave out isa, to get the best one that can"
        )
    pool = linked.binaries["pool"]
    with _lock:
        if pool not in _pools:  # its threads outlive any module
            _pools[pool] = load_library(_ffi(), pool, _ffi().RTLD_NODELETE)
    return CpuExecutable(load_library(_ffi(), linked.binaries["kernels"]), _pools[pool], target.threads)


@cache
def _ffi() -> Any:
    return foreign_interface(re.sub(r"^#.*", "", runtime_headers()["tf_call.h"], flags=re.MULTILINE))


class _Clock:
    """It reads the time right around the native call, so that Python's part is left out."""

    kind = ClockKind.MEASURED

    def time(self, memory: Memory, invocation: Any, views: Sequence[Any]) -> float:
        times: list[int] = []

        def timed(function: Any, *arguments: Any) -> Any:
            start = perf_counter_ns()
            failed = function(*arguments)
            times.append(perf_counter_ns() - start)
            return failed

        invocation(views, timed)
        return times[0]


class CpuExecutable:
    clock = _Clock()

    def __init__(self, library: Any, pool: Any, threads: int) -> None:
        self._library, self._pool, self._threads = library, pool, threads

    def synchronize(self) -> None:
        """A call returns only when it is done."""

    def bind(self, host: HostFunction, constants: Sequence[Array]) -> Callable[[Mapping[Any, int]], Invocation]:
        return _Entry(self._library, self._pool, host, constants, self._threads).specialize


class _Workspace:
    """The memory of one call in progress. It only grows, so calls in a steady state allocate nothing."""

    def __init__(self, pool: Any, constants: Any, threads: int) -> None:
        self.call = _ffi().new("tf_call *", {"launch": pool.tf_launch, "constants": constants, "threads": threads})
        self.arena = self.scratch = -1

    def grow(self, arena: int, scratch: int) -> None:
        arena, scratch = (
            -(-max(pair) // _SCRATCH_ALIGNMENT) * _SCRATCH_ALIGNMENT
            for pair in ((arena, self.arena), (scratch, self.scratch))
        )
        size = arena + scratch * self.call.threads
        try:
            self._memory = _ffi().from_buffer(aligned_bytes(size))
        except (MemoryError, ValueError):
            raise TileFoundryError(
                f"there is not enough memory for {size:,} bytes of temporaries", fix="pass smaller tensors"
            ) from None
        self.call.arena, self.call.scratch, self.call.scratch_bytes = self._memory, self._memory + arena, scratch
        self.arena, self.scratch = arena, scratch

    def take_error(self) -> IndexRangeError:
        call = self.call
        what, call.failure = _ffi().string(call.failure).decode(), _ffi().NULL
        return out_of_range(what, call.index, call.extent)


class _Entry:
    def __init__(self, library: Any, pool: Any, host: HostFunction, constants: Sequence[Array], threads: int) -> None:
        ffi = _ffi()
        self._library, self._pool, self._host, self._threads = library, pool, host, threads
        self._function = library.tf_find(host.name.encode())
        self._constants = [ffi.from_buffer(array) for array in constants]
        self._table = ffi.new("void *[]", self._constants)
        self._idle: list[_Workspace] = []

    def specialize(self, values: Mapping[Any, int]) -> Invocation:
        ffi, function, idle = _ffi(), self._function, self._idle
        scalars = ffi.new("int64_t[]", [values[name] for name in self._host.scalars])
        arena, scratch = (
            evaluate_dim(self._host.arenas.get(kind, 0), values) for kind in (StorageKind.GMEM, StorageKind.SMEM)
        )
        from_buffer = ffi.from_buffer

        def invoke(arrays: Sequence[Array], timed: Any = None) -> None:
            try:
                workspace = idle.pop()
            except IndexError:  # the first call, or another thread is in one
                workspace = _Workspace(self._pool, self._table, self._threads)
            if arena > workspace.arena or scratch > workspace.scratch:
                workspace.grow(arena, scratch)
            buffers, call = [*map(from_buffer, arrays)], workspace.call
            failed = timed(function, buffers, scalars, call) if timed else function(buffers, scalars, call)
            error = workspace.take_error() if failed else None
            idle.append(workspace)
            if error:
                raise error

        return invoke
