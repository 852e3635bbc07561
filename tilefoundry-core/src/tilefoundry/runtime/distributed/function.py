"""A compiled function whose work is divided among units. It keeps the calling rules of any other."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any, Protocol

import numpy as np

from tilefoundry.fusion.versions import Version
from tilefoundry.ir.types.dim import DimVar, Symbol
from tilefoundry.package import Interface
from tilefoundry.package.code import InPlace
from tilefoundry.package.units import UnitProgram
from tilefoundry.passes.products import KernelRecord
from tilefoundry.runtime.binary import Binary
from tilefoundry.runtime.distributed.layout import Placed, Sizes, open_sizes
from tilefoundry.runtime.distributed.routed import RoutedReplay, Routing
from tilefoundry.runtime.executable import DeviceExecutable, Executable
from tilefoundry.runtime.function import CompiledFunction, Diagnostics
from tilefoundry.runtime.memory import HostMemory
from tilefoundry.runtime.profiling import Setup
from tilefoundry.runtime.recorder import Recorder
from tilefoundry.schedule.partition.exchange import PhysicalTransfer
from tilefoundry.utils.arrays import Array
from tilefoundry.utils.errors import ArgumentError


class Runner(Protocol):
    """`bytes_sent` is what left a unit of this process in the latest call."""

    bytes_sent: int

    def run(
        self, sizes: Sizes, in_place: tuple[int, ...], arrays: Sequence[Array], recorder: Recorder | None = None
    ) -> None:
        """The arrays are the arguments and then the results, of which those at `in_place` are an argument's memory."""


class DistributedFunction(CompiledFunction):
    """Calls take turns, since the units must meet in one order."""

    def __init__(
        self,
        interface: Interface,
        program: UnitProgram,
        runner: Runner,
        setup: Setup,
        *,
        executable: Executable | DeviceExecutable,
        source: str,
        kernels: tuple[KernelRecord, ...],
        surround: Callable[[], AbstractContextManager[None]],
        diagnostics: Diagnostics,
    ) -> None:
        self._program, self._runner, self._surround, self._lock = program, runner, surround, threading.Lock()
        self._sizes = fixed = dict(program.fixed)
        donations = {at: InPlace(at, argument, Symbol(f"in_place{at}", 0, 1)) for at, argument in program.updates}

        def specialize(values: Mapping[Any, int]) -> Any:
            sizes = {**fixed, **{var: size for var, size in values.items() if isinstance(var, DimVar)}}
            return partial(self._run, sizes, tuple(number for number, each in donations.items() if values[each.flag]))

        binary = Binary(Version(), donations, executable, HostMemory, specialize)
        super().__init__(interface.signature, interface.result, [binary], source, kernels, setup, diagnostics)

    def __call__(self, /, *args: Any, out: Any = None, **named: Any) -> Any:
        with self._lock, self._surround():
            return super().__call__(*args, out=out, **named)

    @property
    def bytes_sent(self) -> int:
        return self._runner.bytes_sent

    @property
    def transfers(self) -> tuple[PhysicalTransfer, ...]:
        """Those of all the units, at the sizes of the latest call."""
        if isinstance(self._runner, RoutedReplay):
            stages = self.routing.transfers
        else:
            stages = Placed(self._program, self._known(open_sizes(self._program)), None).transfers
        return tuple(each for stage in stages for delivery in stage for each in delivery)

    @property
    def routing(self) -> Routing:
        """At the sizes of the latest call."""
        if not isinstance(self._runner, RoutedReplay):
            raise ArgumentError(
                f"no router has placed the memory or routed the transfers of {self._signature.name}",
                fix="compile it with emulate=True, for a backend that registers a router",
            )
        return self._runner.routing(self._known(self._runner.depends_on))

    def _known(self, wanted: Sequence[DimVar]) -> Sizes:
        if missing := [var.name for var in wanted if var not in self._sizes]:
            raise ArgumentError(f"the transfers depend on {', '.join(missing)}", fix="call the function first")
        return self._sizes

    def _run(self, sizes: dict[DimVar, int], in_place: tuple[int, ...], arrays: Sequence[Array]) -> None:
        self._sizes = sizes
        self._runner.run(sizes, in_place, arrays)

    @contextmanager
    def _rehearse(self, args: list[Any]) -> Iterator[tuple[Sizes, Callable[[Recorder], None]]]:
        with self._surround():  # so that a unit whose arguments are wrong tells the others
            arrays = [np.require(each, requirements=["C", "A"]) for each in self._signature.arrays(args)]
            frame = self._frame(arrays)
        arrays += [np.zeros(shape, dtype) for _, shape, dtype in frame.results]
        sizes = {**dict(self._program.fixed), **frame.sizes}

        def call(recorder: Recorder) -> None:
            with self._lock, self._surround():
                self._runner.run(sizes, (), arrays, recorder)

        yield frame.sizes, call
