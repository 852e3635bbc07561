"""One entry of a function, loaded and tied to its constants."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any

import attrs

from tilefoundry.fusion.versions import Version
from tilefoundry.ir.core.services import Resource
from tilefoundry.package.code import Entry, InPlace
from tilefoundry.runtime.constants import ModuleState, PerDevice, make_constants
from tilefoundry.runtime.executable import DeviceExecutable, Executable
from tilefoundry.runtime.memory import HostMemory, Memory


@attrs.frozen(eq=False)
class Binary:
    """`open` gives the memory of a call, which can run what `specialize` gives. `donations` is keyed by result.

    `probes` gives those of the entry's profile plan, which are bound when they are first wanted.
    """

    version: Version
    donations: Mapping[int, InPlace]
    executable: Executable | DeviceExecutable
    open: Callable[[Sequence[Any]], Memory]
    specialize: Callable[[Mapping[Any, int]], Any]
    entry: Entry | None = None
    probes: Callable[[], Sequence[Binary]] = tuple

    @property
    def has_device(self) -> bool:
        return not isinstance(self.executable, DeviceExecutable) or self.executable.has_device()

    def flags(self, in_place: tuple[int, ...]) -> dict[Any, int]:
        """Their values, in a call that updates these results in place."""
        return {each.flag: int(number in in_place) for number, each in self.donations.items()}


def bind_binary(
    version: Version,
    entry: Entry,
    executable: Executable | DeviceExecutable,
    weights: tuple[Resource, str] | None,
    shared: ModuleState,
) -> Binary:
    """Make the constants now, if there is a device to make them on."""
    none: Any = (lambda _: ()) if isinstance(executable, DeviceExecutable) else ()
    steps = {host.name: executable.bind(host, none)({}) for host in entry.load_hosts}
    constants = PerDevice(lambda memory: make_constants(entry, memory, steps, weights, shared), shared.lock)
    donations, planned = {each.result: each for each in entry.in_place}, entry.profile.probes if entry.profile else ()
    probes = cache(lambda: [bind_binary(version, each.entry, executable, weights, shared) for each in planned])
    if not isinstance(executable, DeviceExecutable):
        arrays: Any = constants(HostMemory())
        return Binary(version, donations, executable, HostMemory, executable.bind(entry.host, arrays), entry, probes)
    if entry.host.constants and executable.has_device():
        with executable.open((), ()) as memory:
            constants(memory)
    related = shared.executables.setdefault(type(executable), [])
    related += [executable] * (executable not in related)
    specialize = executable.bind(entry.host, constants)
    return Binary(version, donations, executable, partial(executable.open, related), specialize, entry, probes)
