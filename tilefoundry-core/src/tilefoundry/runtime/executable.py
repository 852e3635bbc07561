"""What a backend's loader gives the runtime."""

from __future__ import annotations

import enum
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias, runtime_checkable

from tilefoundry.package import HostFunction
from tilefoundry.runtime.memory import Memory
from tilefoundry.runtime.views import View
from tilefoundry.utils.arrays import Array

# Runs a host function on dense, aligned arrays: one for each of its buffers but the constants.
Invocation: TypeAlias = Callable[[Sequence[Array]], None]


class ClockKind(enum.StrEnum):
    """From the most to the least telling."""

    MEASURED = "measured"  # on the machine itself
    MODELLED = "modelled"  # by a backend's model of the machine
    EMULATED = "emulated"  # the time that an emulator took


class Clock(Protocol):
    """An executable may have one as its `clock`. Without, a profile reads the host's around each run."""

    @property
    def kind(self) -> ClockKind: ...

    def time(self, memory: Memory, invocation: Any, views: Sequence[Any]) -> float:
        """Do what `memory.run` does, and return the nanoseconds that the kernels took."""


class Executable(Protocol):
    """Code that works on host memory."""

    def bind(self, host: HostFunction, constants: Sequence[Array]) -> Callable[[Mapping[Any, int]], Invocation]:
        """Tie a host function to its constants. The result takes the value of each DimVar and flag."""

    def synchronize(self) -> None:
        """Wait for the calls that have been made, and raise what they have to report."""


@runtime_checkable
class DeviceExecutable(Protocol):
    """Code that works on a device's own memory."""

    def has_device(self) -> bool:
        """Whether there is one to run on. If not, loading is put off, and `open` says why."""

    def open(self, related: Sequence[DeviceExecutable], tensors: Sequence[Any]) -> Memory:
        """The memory for a call that was given these values, which choose the device.

        `related` has the module's executables of this class. The call raises what their earlier calls have to report.
        """

    def bind(
        self, host: HostFunction, constants: Callable[[Memory], Sequence[View]]
    ) -> Callable[[Mapping[Any, int]], Any]:
        """As for an Executable, but `constants` gives those on a call's device, and `Memory.run` takes the result."""

    def synchronize(self) -> None:
        """Wait for the calls that have been made, and raise what they have to report."""
