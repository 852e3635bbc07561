"""`profile`, which every kind of compiled function has."""

from __future__ import annotations

import abc
import numbers
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any, TypeAlias

import attrs

from tilefoundry.ir.hir.signature import Signature
from tilefoundry.ir.types.dim import DimVar
from tilefoundry.package import PackageError, ProfilingConfig
from tilefoundry.plugins import current_manager
from tilefoundry.runtime.executable import ClockKind
from tilefoundry.runtime.profile import Profile
from tilefoundry.runtime.recorder import Recorder
from tilefoundry.target import Target
from tilefoundry.utils.errors import ArgumentError

_REPEATS = 15
# The sizes of a call whose arguments are ready, and a function that makes it once under a recorder.
Rehearsal: TypeAlias = AbstractContextManager[tuple[Mapping[DimVar, int], Callable[[Recorder], None]]]


@attrs.frozen
class Setup:
    """How a function was built. `instrumented` builds it again for a full profile, where the compiler is at hand."""

    target: Target
    emulate: bool
    profiling: ProfilingConfig
    instrumented: Callable[[], Any] | None = None
    is_emulated: bool = attrs.field(init=False)

    @is_emulated.default
    def _is_emulated(self) -> bool:
        return self.emulate and not current_manager().registry("backend")[self.target.backend].is_host


class Profiled(abc.ABC):
    _signature: Signature
    _setup: Setup

    def profile(self, /, *args: Any, repeats: int | None = None, **named: Any) -> Profile:
        """Time calls with these arguments, which it leaves as they are. By default it makes 15; emulated, one."""
        setup = self._setup
        if repeats is not None and (not isinstance(repeats, numbers.Integral) or repeats < 1):
            raise ArgumentError(f"repeats is {repeats!r}", fix="give a whole number from 1 up")
        values = self._signature.arrange(args, named)
        if setup.profiling is ProfilingConfig.Disabled:
            profile: Profile = self._instrumented.profile(*values, repeats=repeats)
            return profile
        repeats = repeats or (1 if setup.is_emulated else _REPEATS)
        wall = ClockKind.EMULATED if setup.is_emulated else ClockKind.MEASURED
        calls, kernels = Recorder(False, wall), Recorder(True, wall)
        with self._rehearse(values) as (sizes, call):
            for _ in range(repeats + (not setup.is_emulated)):  # the first warms the caches
                calls.record(call)  # in turns, so that both meet the same noise
                if setup.profiling is ProfilingConfig.Full:
                    kernels.record(call)
        whole, steps = calls.medians(repeats), kernels.medians(repeats)
        clock = max((each.clock for each in whole), key=list(ClockKind).index)
        dims, total = {var.name: size for var, size in sizes.items()}, max(each.sample.end_ns for each in whole)
        return Profile(self._signature.name, str(setup.target), dims, repeats, total, clock, steps)

    @abc.abstractmethod
    def _rehearse(self, args: list[Any]) -> Rehearsal: ...

    @cached_property
    def _instrumented(self) -> Any:
        if self._setup.instrumented is None:
            raise PackageError(
                f"{self._signature.name} was saved with profiling disabled",
                fix="save it again from CompilerOptions(profiling=ProfilingConfig.Full), or `compile --profiling full`",
            )
        return self._setup.instrumented()
