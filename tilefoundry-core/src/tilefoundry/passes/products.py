"""What the passes hand each other after fusion."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping

import attrs

from tilefoundry.fusion.regions import FusedFunction, Region, Slot, Storage
from tilefoundry.ir.tir.prim_function import PrimFunction, TirModule
from tilefoundry.planning import RegionPlan
from tilefoundry.printer import print_tir


@attrs.frozen(eq=False)
class PlannedFunction:
    """In a build for profiling, `probes` has for each entry a function for each of its steps."""

    fused: FusedFunction
    plans: Mapping[Region, RegionPlan]
    probes: tuple[tuple[FusedFunction, ...], ...] = ()

    @property
    def entries(self) -> tuple[FusedFunction, ...]:
        return self.fused.parts or (self.fused,)


@attrs.frozen
class KernelRecord:
    """One fused region. `launches` is the most that one run of it makes; for a loop, one trip."""

    name: str
    kind: str
    launches: int


@attrs.frozen
class LoadStep:
    """A call of a host function at load. Equal `work` on equal inputs gives equal outputs."""

    host: str
    slots: tuple[Slot, ...]
    work: Hashable


@attrs.frozen(eq=False)
class LoweredFunction:
    """The first host function is the entry. Its buffers are the arguments, the results, and then `constants`.

    Hand-written TIR has no `planned` regions. Any other has `entries`, its parts and then their probes: see `apart`.
    """

    planned: PlannedFunction | None
    tir: TirModule
    constants: tuple[Storage, ...]
    load_steps: tuple[LoadStep, ...]
    kernels: tuple[KernelRecord, ...]
    entries: tuple[LoweredFunction, ...] = ()

    def apart(self) -> Iterator[LoweredFunction]:
        """Each entry, as if the module had been made for it alone."""
        loading = {host.name: host for host in self.tir.hosts[self.tir.entries :]}
        for entry, host in zip(self.entries, self.tir.hosts, strict=False):
            hosts = host, *{step.host: loading[step.host] for step in entry.load_steps}.values()
            yield attrs.evolve(entry, tir=attrs.evolve(entry.tir, kernels=self.tir.kernels, hosts=hosts))

    def show(self) -> str:
        return print_tir(self.tir)

    def map_functions(self, change: Callable[[PrimFunction], PrimFunction]) -> LoweredFunction:
        kernels, hosts = (tuple(map(change, each)) for each in (self.tir.kernels, self.tir.hosts))
        return attrs.evolve(self, tir=attrs.evolve(self.tir, kernels=kernels, hosts=hosts))
