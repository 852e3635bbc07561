"""The calling rules of a compiled `@prim_func`."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from tilefoundry.ir.hir.signature import Signature
from tilefoundry.ir.types.dim import DimVar
from tilefoundry.passes.products import KernelRecord
from tilefoundry.runtime.binary import Binary
from tilefoundry.runtime.constants import PerDevice
from tilefoundry.runtime.memory import Memory, usable_copy
from tilefoundry.runtime.profiling import Profiled, Setup
from tilefoundry.runtime.recorder import Recorder
from tilefoundry.runtime.views import View, check_destination, flat_part, may_overlap, overlap
from tilefoundry.utils.arrays import Array
from tilefoundry.utils.errors import ArgumentError

_MOST_INVOCATIONS = 256


class CompiledProcedure(Profiled):
    """It writes into the arguments named in `written`, and returns None. What it only reads, it reads as it was.

    `names` has every parameter in order, and `weights` those that were bound at load.
    """

    def __init__(
        self,
        signature: Signature,
        names: list[str],
        written: Collection[str],
        weights: Mapping[str, Array],
        binary: Binary,
        source: str,
        kernels: tuple[KernelRecord, ...],
        setup: Setup,
    ) -> None:
        self._setup = setup
        self.source, self.kernels, self.synchronize = source, kernels, binary.executable.synchronize
        self.executables = (binary.executable,)
        self._signature, self._names, self._written, self._binary = signature, names, written, binary
        self._weight_names = list(weights)
        self._weights = PerDevice(partial(_place_weights, list(weights.values())), threading.Lock())
        self._invocations: dict[tuple[Any, ...], Any] = {}
        if weights and binary.has_device:
            with binary.open(()) as memory:
                self._weights(memory)

    def __repr__(self) -> str:
        return f"<compiled {self._signature.name}({', '.join(param.name for param in self._signature.params)})>"

    def __call__(self, /, *args: Any, **named: Any) -> None:
        signature = self._signature
        values = signature.arrange(args, named)
        with self._binary.open(values) as memory:
            views = signature.arrays(values, memory.view)
            given = {param.name: view for param, view in zip(signature.params, views, strict=True)}
            invocation = self._invocation(tuple((view.shape, view.dtype) for view in views))
            targets = {name: given[name] for name in self._written}
            for name, value in zip(given, values, strict=True):
                if name in targets:
                    self._check_destination(name, value, targets)
            usable = dict(zip(self._weight_names, self._weights(memory), strict=True))
            for name, view in given.items():
                usable[name] = _usable(view, () if name in targets else targets.values(), memory)
            memory.run(invocation, [usable[name] for name in self._names])
            for name, target in targets.items():
                if usable[name] is not target:
                    memory.copy(target, usable[name])

    @contextmanager
    def _rehearse(self, args: list[Any]) -> Iterator[tuple[Mapping[DimVar, int], Callable[[Recorder], None]]]:
        """Each run gets fresh copies of the destinations, which may be read too."""
        with self._binary.open(args) as memory:
            views = self._signature.arrays(args, memory.view)
            sizes = self._signature.bind([(view.shape, view.dtype) for view in views])
            given = {param.name: view for param, view in zip(self._signature.params, views, strict=True)}
            usable = dict(zip(self._weight_names, self._weights(memory), strict=True))
            usable |= {name: usable_copy(memory, view) for name, view in given.items()}

            def call(recorder: Recorder) -> None:
                for name in self._written:
                    memory.copy(usable[name], given[name])
                recorder.run(self._binary, sizes, memory, [usable[name] for name in self._names])

            yield sizes, call

    def _invocation(self, key: tuple[tuple[tuple[int, ...], np.dtype[Any]], ...]) -> Any:
        if (invocation := self._invocations.get(key)) is None:
            if len(self._invocations) >= _MOST_INVOCATIONS:
                self._invocations.clear()
            invocation = self._invocations[key] = self._binary.specialize(self._signature.bind(key))
        return invocation

    def _check_destination(self, name: str, value: Any, targets: Mapping[str, View]) -> None:
        what = f"{self._signature.name} writes to {name}, which"
        check_destination(targets[name], value, what)
        for other, held in targets.items():
            if other != name and overlap(targets[name], held):
                raise ArgumentError(f"{what} overlaps {other}, which it writes too", fix="pass separate arrays")


def _usable(view: View, written: Collection[View], memory: Memory) -> View:
    is_usable = memory.can_use(view) and not any(may_overlap(view, each) for each in written)
    return view if is_usable else usable_copy(memory, view)


def _place_weights(sources: list[Any], beside: Memory) -> list[View]:
    """Flat copies of `sources`, which then take their place: the next device gets the weights as they were at load."""
    if not sources:
        return []
    with beside.for_loading() as memory:
        copies = [flat_part(memory.lasting(each.nbytes), 0, each.size, each.dtype) for each in sources]
        for copy, source in zip(copies, sources, strict=True):
            memory.copy(copy, source.reshape(-1) if isinstance(source, np.ndarray) else source)
    sources[:] = copies
    return copies
