"""What running on a GPU and running in the emulator have in common."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import attrs

from tilefoundry.codegen import Linked
from tilefoundry.runtime import HostFunction, Memory, executables_of
from tilefoundry.utils.errors import ArgumentError
from tilefoundry_cuda.runtime.program import Program, Schedule

ALIGNMENT = 16  # kernels assume it of every buffer
WORKSPACE_ALIGNMENT = 256


@attrs.frozen(repr=False)
class Binaries:
    """One version of a compiled function: its kernels as PTX and as machine code, and the text that launches them.

    `log` is the assembler's account of each kernel's registers and spills.
    """

    ptx: str
    cubin: bytes
    host: str
    log: str


class Invocation(NamedTuple):
    """A host function at one set of sizes."""

    executable: Any
    schedule: Schedule
    constants: Callable[[Memory], Sequence[Any]]


class CudaExecutable:
    def __init__(self, linked: Linked) -> None:
        ptx, host, log = (linked.binaries.get(name, b"").decode() for name in ("ptx", "host", "log"))
        self.binaries = Binaries(ptx, linked.binaries["cubin"], host, log)
        self.program = Program(self.binaries.host)

    def bind(
        self, host: HostFunction, constants: Callable[[Memory], Sequence[Any]]
    ) -> Callable[[Mapping[Any, int]], Invocation]:
        def specialize(values: Mapping[Any, int]) -> Invocation:
            scalars = [int(values[name]) for name in host.scalars]
            return Invocation(self, self.program.schedule(host.name, len(host.buffers), scalars), constants)

        return specialize


def binaries(compiled: Any) -> list[Binaries]:
    """Those of each version of a compiled function, or of a compiled module's entry. This needs no GPU."""
    found = [each.binaries for each in executables_of(compiled) if isinstance(each, CudaExecutable)]
    if not found:
        raise ArgumentError(f"{compiled!r} was not compiled for CUDA", fix='compile it with target="cuda"')
    return found
