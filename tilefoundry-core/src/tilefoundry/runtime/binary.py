"""One version of a function, loaded and tied to its constants."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import attrs

from tilefoundry.fusion.regions import Donation
from tilefoundry.fusion.versions import Version
from tilefoundry.ir.core.services import Resource
from tilefoundry.passes.products import LoweredFunction
from tilefoundry.runtime.constants import ModuleState, PerDevice, make_constants
from tilefoundry.runtime.executable import DeviceExecutable, Executable
from tilefoundry.runtime.memory import HostMemory, Memory


@attrs.frozen
class Binary:
    """`open` gives the memory of a call, which can run what `specialize` gives."""

    version: Version
    donations: Mapping[int, Donation]
    executable: Executable | DeviceExecutable
    open: Callable[[Sequence[Any]], Memory]
    specialize: Callable[[Mapping[Any, int]], Any]

    @property
    def has_device(self) -> bool:
        return not isinstance(self.executable, DeviceExecutable) or self.executable.has_device()


def bind_binary(
    version: Version,
    lowered: LoweredFunction,
    executable: Executable | DeviceExecutable,
    weights: tuple[Resource, str] | None,
    shared: ModuleState,
) -> Binary:
    """Make the constants now, if there is a device to make them on."""
    entry, donations = lowered.tir.hosts[0], lowered.planned.fused.donations if lowered.planned else {}
    none: Any = (lambda _: ()) if isinstance(executable, DeviceExecutable) else ()
    steps = {host.name: executable.bind(host, none)({}) for host in lowered.tir.hosts[1:]}
    constants = PerDevice(lambda memory: make_constants(lowered, memory, steps, weights, shared), shared.lock)
    if not isinstance(executable, DeviceExecutable):
        arrays: Any = constants(HostMemory())
        return Binary(version, donations, executable, HostMemory, executable.bind(entry, arrays))
    if lowered.constants and executable.has_device():
        with executable.open((), ()) as memory:
            constants(memory)
    related = shared.executables.setdefault(type(executable), [])
    related.append(executable)
    return Binary(version, donations, executable, partial(executable.open, related), executable.bind(entry, constants))
