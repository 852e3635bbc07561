from __future__ import annotations

import math
import numbers
import os

import attrs

from tilefoundry.package import ProfilingConfig
from tilefoundry.utils.errors import ArgumentError


def _as_profiling(value: ProfilingConfig | str) -> ProfilingConfig:
    if not isinstance(value, str) or value.lower() not in tuple(ProfilingConfig):
        raise ArgumentError(f"profiling is {value!r}", fix="give ProfilingConfig.Disabled, Overall or Full")
    return ProfilingConfig(value.lower())


@attrs.frozen(kw_only=True)
class CompilerOptions:
    """`tune` measures each region's plans on this machine, for about `tune_seconds` in all, and remembers the fastest.

    `tf32` lets a target that has tf32 use it for f32 products. `dump_dir` gets each pass's result as text.
    `profiling` is what a saved package can time. `checkpoints` adds code that gives the result of every op.
    """

    tune: bool = False
    tune_seconds: float = 20.0
    tf32: bool = False
    profiling: ProfilingConfig = attrs.field(default=ProfilingConfig.Disabled, converter=_as_profiling)
    checkpoints: bool = False
    dump_dir: str | os.PathLike[str] | None = None

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.tune_seconds, numbers.Real) or not 0 < float(self.tune_seconds) < math.inf:
            raise ArgumentError(f"tune_seconds is {self.tune_seconds!r}", fix="give a positive number")
