"""The loader. It runs a tile's program on the host, and reads the tile's time from the cycles that it counted."""

from __future__ import annotations

import ctypes
import tempfile
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from tilefoundry.codegen import Linked
from tilefoundry.ir.types import StorageKind, evaluate_dim
from tilefoundry.runtime import ClockKind, DeviceExecutable, HostFunction, HostMemory, Memory, out_of_range
from tilefoundry.target import Target
from tilefoundry.utils import Array, CompileError, TargetError

from .codegen import LIBRARY
from .facts import FabricFacts
from .sram import over_full

_ARENAS = StorageKind.GMEM, StorageKind.SMEM
_GARBAGE = 0xFF  # so that a kernel that reads what it never wrote gets NaN


class _TileState(ctypes.Structure):
    _fields_ = (
        ("gmem", ctypes.c_void_p),
        ("smem", ctypes.c_void_p),
        ("cycles", ctypes.c_int64),
        ("failure", ctypes.c_char_p),
        ("index", ctypes.c_int64),
        ("extent", ctypes.c_int64),
    )


@attrs.frozen
class _Program:
    """A host function, with the values of its scalars."""

    function: Callable[..., Any]
    host: HostFunction
    constants: Callable[[], Sequence[Any]]
    values: Mapping[Any, int]

    def __call__(self, arrays: Sequence[Array]) -> int:
        """It returns the cycles."""
        arenas = [np.full(self._arena_bytes(each), _GARBAGE, np.uint8) for each in _ARENAS]
        buffers = np.array([each.ctypes.data for each in (*arrays, *self.constants())], np.uintp)
        scalars = np.array([self.values[each] for each in self.host.scalars], np.int64)
        state = _TileState(*(each.ctypes.data for each in arenas))
        self.function(ctypes.byref(state), buffers.ctypes, scalars.ctypes)
        if state.failure:
            raise out_of_range(state.failure.decode(), state.index, state.extent)
        return int(state.cycles)

    def contents(self, arrays: Sequence[Array]) -> list[tuple[str, int]]:
        """The name and bytes of all that the tile holds meanwhile. What is updated in place counts once."""
        passed = zip(self.host.buffers, (*arrays, *self.constants()), strict=True)
        distinct = {(array.ctypes.data, array.nbytes): (buffer.name, array.nbytes) for buffer, array in passed}
        return [*distinct.values(), ("scratch", sum(map(self._arena_bytes, _ARENAS)))]

    def _arena_bytes(self, storage: StorageKind) -> int:
        return evaluate_dim(self.host.arenas.get(storage, 0), self.values)


class _Sram(HostMemory):
    """Host memory that holds no more than a tile does. Work on weights at load is the host's, and has no such limit."""

    place = "fabric"

    def __init__(self, capacity: int, tensors: Sequence[Any] = ()) -> None:
        super().__init__(tensors)
        self._capacity = capacity

    def run(self, invocation: _Program, views: Sequence[Any]) -> None:
        self.cycles_of(invocation, views)

    def cycles_of(self, program: _Program, views: Sequence[Any]) -> int:
        """A plan's tiles were placed beforehand, but a function with no plan has met no other check."""
        contents = program.contents(views)
        if (needed := sum(size for _, size in contents)) > self._capacity:
            fix = "divide the program among the tiles, with compile(..., plan=schedule(...).plan)"
            raise over_full("the one tile that runs this", contents, needed, self._capacity, fix)
        return program(views)


@attrs.frozen
class _CycleClock:
    cycle_ns: float
    kind = ClockKind.MODELLED

    def time(self, memory: Memory, invocation: _Program, views: Sequence[Any]) -> float:
        assert isinstance(memory, _Sram)
        return memory.cycles_of(invocation, views) * self.cycle_ns


class Emulator:
    """A `DeviceExecutable`. It has only the linked bytes to go on, so a package loads with no compiler."""

    def __init__(self, linked: Linked, target: Target, emulate: bool) -> None:
        self._target, self._emulate, self._tile = target, emulate, target.as_facts(FabricFacts)
        self._library = _loaded(linked.binaries[LIBRARY])
        self.clock = _CycleClock(self._tile.cycle_ns)

    def has_device(self) -> bool:
        return self._emulate

    def open(self, related: Sequence[DeviceExecutable], tensors: Sequence[Any]) -> Memory:
        if not self._emulate:
            raise TargetError(
                f"cannot run on {self._target.device.id}: {self._target.why_not_runnable()}",
                fix="compile with emulate=True (or pass --emulate)",
            )
        return _Sram(self._tile.sram_bytes, tensors)

    def bind(
        self, host: HostFunction, constants: Callable[[Memory], Sequence[Any]]
    ) -> Callable[[Mapping[Any, int]], _Program]:
        function = self._library[f"run_{host.name}"]
        return lambda values: _Program(function, host, lambda: constants(self.open((), ())), dict(values))

    def synchronize(self) -> None:
        """A call has finished when it returns."""


def _loaded(binary: bytes) -> ctypes.CDLL:
    with tempfile.NamedTemporaryFile(suffix=".so") as file:
        file.write(binary)
        file.flush()
        try:
            return ctypes.CDLL(file.name)
        except OSError as error:
            raise CompileError(f"cannot load the tiles' code: {error}") from None
