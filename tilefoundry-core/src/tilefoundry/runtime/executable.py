"""What a backend's loader gives the runtime."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

from tilefoundry.ir.tir.prim_function import PrimFunction
from tilefoundry.utils.arrays import Array

# Runs a host function on dense, aligned arrays: one for each of its buffers but the constants.
Invocation: TypeAlias = Callable[[Sequence[Array]], None]


class Executable(Protocol):
    def bind(self, host: PrimFunction, constants: Sequence[Array]) -> Callable[[Mapping[Any, int]], Invocation]:
        """Tie a host function to its constants. The result takes the value of each DimVar and flag."""

    def synchronize(self) -> None:
        """Wait for the calls that have been made, and raise what they have to report."""
