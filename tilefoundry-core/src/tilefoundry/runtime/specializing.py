"""A function of a backend that needs every size at compile time."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tilefoundry.ir.hir.signature import Signature
from tilefoundry.ir.types.dim import DimVar
from tilefoundry.passes.products import KernelRecord
from tilefoundry.runtime.executable import DeviceExecutable, Executable
from tilefoundry.runtime.function import CompiledFunction
from tilefoundry.runtime.procedure import CompiledProcedure
from tilefoundry.runtime.profile import Profile

_MOST_SHAPES = 256


class SpecializingFunction:
    """Compiles for the sizes of a call when it first sees them. It describes the latest, or before a call `sample`."""

    def __init__(
        self,
        signature: Signature,
        build: Callable[[Mapping[DimVar, int]], CompiledFunction | CompiledProcedure],
        sample: Mapping[DimVar, int],
    ) -> None:
        self._signature, self._build = signature, build
        self._built: dict[frozenset[tuple[DimVar, int]], CompiledFunction | CompiledProcedure] = {}
        self._lock = threading.Lock()
        self._latest = self._for(sample)

    def __repr__(self) -> str:
        return repr(self._latest)

    def __call__(self, /, *args: Any, **named: Any) -> Any:
        takes_out = isinstance(self._latest, CompiledFunction)
        given = {name: value for name, value in named.items() if not (takes_out and name == "out")}
        return self._for_call(args, given)(*args, **named)

    def profile(self, /, *args: Any, repeats: int | None = None, **named: Any) -> Profile:
        return self._for_call(args, named).profile(*args, repeats=repeats, **named)

    def _for_call(self, args: Sequence[Any], named: Mapping[str, Any]) -> CompiledFunction | CompiledProcedure:
        arrays = self._signature.arrays(self._signature.arrange(args, named))
        compiled = self._latest = self._for(self._signature.bind([(array.shape, array.dtype) for array in arrays]))
        return compiled

    @property
    def source(self) -> str:
        return self._latest.source

    @property
    def kernels(self) -> tuple[KernelRecord, ...]:
        return self._latest.kernels

    @property
    def executables(self) -> tuple[Executable | DeviceExecutable, ...]:
        return self._latest.executables

    def synchronize(self) -> None:
        for compiled in tuple(self._built.values()):
            compiled.synchronize()

    def _for(self, sizes: Mapping[DimVar, int]) -> CompiledFunction | CompiledProcedure:
        key = frozenset(sizes.items())
        with self._lock:
            compiled = self._built[key] = self._built.pop(key) if key in self._built else self._build(sizes)
            if len(self._built) > _MOST_SHAPES:
                del self._built[next(iter(self._built))]  # the one that was used longest ago
        return compiled
