"""An emitted file as something that core can call. Tensors go to the device and back with each call."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from tilefoundry.codegen import Linked
from tilefoundry.ir.tir.memory import Buffer
from tilefoundry.ir.types import DType
from tilefoundry.runtime import ClockKind, DeviceExecutable, HostFunction, HostMemory, Memory, executables_of
from tilefoundry.utils.arrays import Array
from tilefoundry.utils.errors import ArgumentError, IndexRangeError, TargetError
from tilefoundry_trn import sdk
from tilefoundry_trn.codegen.interface import INTERFACE_NAME, SOURCE_NAME, Interface
from tilefoundry_trn.target import TrnTarget
from tilefoundry_trn.tile.memories import held

if TYPE_CHECKING:
    from tilefoundry_trn.simulator import Timeline


class _Staging(HostMemory):
    def run(self, invocation: Any, views: Sequence[Any]) -> None:
        invocation(self, views)

    def for_loading(self) -> Memory:
        return _Staging()


class _TimelineClock:
    kind = ClockKind.MODELLED

    def time(self, memory: Memory, invocation: Any, views: Sequence[Any]) -> float:
        kernel = invocation(memory, views)
        return float(kernel.timeline.total_ns) if kernel else 0.0


class NkiExecutable:
    def __init__(self, linked: Linked, target: TrnTarget, emulate: bool) -> None:
        self._source, self._target, self._emulate = linked.binaries[SOURCE_NAME].decode(), target, emulate
        self._interface = Interface.from_json(linked.binaries[INTERFACE_NAME])
        self._module: ModuleType | None = None
        self._lock = threading.Lock()
        self.clock = _TimelineClock() if emulate else None

    def has_device(self) -> bool:
        return self._emulate or sdk.why_unusable() is None

    def open(self, related: Sequence[DeviceExecutable], tensors: Sequence[Any]) -> Memory:
        if self._module is None and not self._emulate and (why := sdk.why_unusable()):
            raise TargetError(
                f"cannot run on {self._target.device.id}: {why}",
                fix="compile with emulate=True (or pass --emulate) to run in the NKI simulator",
            )
        return _Staging(tensors)

    def bind(
        self, host: HostFunction, constants: Callable[[Memory], Sequence[Any]]
    ) -> Callable[[Mapping[Any, int]], Any]:
        return lambda values: lambda memory, arrays: self._run(host, [*arrays, *constants(memory)])

    def synchronize(self) -> None:
        """A call has finished when it returns."""

    def timeline(self) -> Timeline | None:
        return self._module.entry.timeline if self._emulate and self._module else None

    def _kernel(self, name: str) -> Any:
        with self._lock:
            if self._module is None and self._emulate:
                from tilefoundry_trn import simulator

                self._module = simulator.load(self._source, self._target)
            self._module = self._module or sdk.imported(self._source)
        return getattr(self._module, name)

    def _run(self, host: HostFunction, arrays: Sequence[Array]) -> Any:
        """Nothing of the caller's changes until the kernel has finished, and is known to have met no bad index.

        It returns the kernel, if there was one to run.
        """
        entry = self._interface.entries[host.name]
        if not entry.returns:
            return None
        taken = {number: _as_held(arrays[number], host.buffers[number]) for number in entry.takes}
        given = [array.copy() if number in entry.returns else array for number, array in taken.items()]
        try:
            returned = self._kernel(host.name)(*given)
        except AssertionError as error:
            if not str(error).endswith("is out of range"):
                raise
            raise IndexRangeError(str(error)) from None
        results = [np.asarray(each) for each in (returned if isinstance(returned, tuple | list) else [returned])]
        if entry.may_fail and (failed := np.flatnonzero((results.pop() > 0).any(0))).size:
            raise IndexRangeError(self._interface.messages[failed[0]])
        for number, result in zip(entry.returns, results, strict=True):
            target = arrays[number]
            values = result if host.buffers[number].dtype is DType.i64 else result.view(target.dtype)
            target[...] = values.reshape(target.shape)
        return self._kernel(host.name)


def _as_held(array: Array, buffer: Buffer) -> Array:
    array = array.reshape(array.shape or 1)
    if buffer.dtype is not DType.i64:
        return array.view(held(buffer.dtype).numpy)
    narrow = array.astype(np.int32)
    if (narrow != array).any():
        name = re.sub(r"^[a-z]+\d+_", "", buffer.name)
        raise ArgumentError(
            f"{name} holds {array[narrow != array][0]}, which is out of range: Trainium keeps an i64 in 32 bits",
            fix="keep its values within those of i32",
        )
    return narrow


def timeline_of(compiled: Any) -> Timeline:
    """The modelled timeline of this thread's latest call of a function that was compiled with `emulate=True`."""
    timelines = [each.timeline() for each in executables_of(compiled) if isinstance(each, NkiExecutable)]
    found = next((each for each in timelines if each is not None), None)
    if found is None:
        raise ArgumentError(
            f"{compiled!r} has not run in the NKI simulator",
            fix='compile it with target="trn", emulate=True, and call it',
        )
    return found
