"""What a kernel family is."""

from __future__ import annotations

import abc
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

import attrs

from tilefoundry.fusion.regions import RegionKind
from tilefoundry.ir.types.dim import Dim
from tilefoundry.planning.lowering import Lowering
from tilefoundry.planning.metrics import RegionMetrics
from tilefoundry.planning.plans import OperatorPlan
from tilefoundry.target import Target

_TYPICAL_SIZE = 512  # what a size is planned for when its range says no better


def typical(size: Dim) -> int:
    """The number to plan for, in place of a size that is known only at the call."""
    if isinstance(size, int):
        return max(size, 1)
    low, high = size.bounds
    return max(low, min(high, _TYPICAL_SIZE), 1)


@attrs.frozen
class SizeRange:
    """The rows of a contraction, or the queries of attention, that one plan serves. Both ends are included."""

    lowest: int
    highest: int

    @property
    def typical(self) -> int:
        return max(self.lowest, min(self.highest, _TYPICAL_SIZE, 4 * self.lowest + 16), 1)


@attrs.frozen
class Refusal:
    reason: str


@attrs.frozen
class Candidate:
    family: KernelFamily
    plan: OperatorPlan
    metrics: RegionMetrics


class KernelFamily(abc.ABC):
    """One way to run one kind of region. One that `replaces_general` leaves that family only what it refuses."""

    name: ClassVar[str]
    kind: ClassVar[RegionKind]
    replaces_general: ClassVar[bool] = False

    def size_breaks(self, target: Target) -> Iterable[int]:
        """The sizes from which on another plan may be better."""
        return ()

    @abc.abstractmethod
    def propose(self, region: Any, target: Target, sizes: SizeRange) -> Sequence[Candidate] | Refusal:
        """Plans that are right for every size in `sizes`, or why there are none."""

    @abc.abstractmethod
    def lower(self, region: Any, plan: Any, lowering: Lowering) -> None:
        """Write the kernels for one of this family's plans."""
