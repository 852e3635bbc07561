"""What Trainium's kernel families have in common."""

from __future__ import annotations

import abc
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar

import attrs

from tilefoundry.ir.tir.prim_function import PrimFunction
from tilefoundry.ir.tir.stmts import Stmt
from tilefoundry.ir.types.dim import Dim, highest
from tilefoundry.ir.types.storage import StorageKind
from tilefoundry.planning import (
    Candidate,
    CostEstimate,
    GemmPlanConstraint,
    KernelFamily,
    MemoryUse,
    OperatorPlan,
    PlanMetrics,
    SizeRange,
    ring_depth,
)
from tilefoundry.planning.allocation import place_buffers
from tilefoundry.planning.lowering import Lowering
from tilefoundry.target import Target
from tilefoundry.utils.errors import CompileError
from tilefoundry_trn.engines.core import SLOTS, Core, core_kernel
from tilefoundry_trn.facts import CoreFacts
from tilefoundry_trn.kernels.profile import Profile, profile
from tilefoundry_trn.kernels.registers import with_registers_read
from tilefoundry_trn.kernels.streaming import LOADED
from tilefoundry_trn.tile.memories import PARTITIONS, PSUM, SBUF

# The columns of a tile, from the widest down. At 2,048 a DMA is near its peak and an instruction's start is lost in it.
TILE_COLUMNS = (2048, 512, 128, 16)
_FAILURE_BYTES = 1024  # of each partition, for the record of failed checks


@attrs.frozen
class StreamPlan(OperatorPlan):
    """Tiles of up to so many `columns` pass through SBUF, each loaded while those before it are computed.

    With a third slot, a load is not held up by the store before it, which waits for its trip's last instruction.
    """

    columns: int
    slots: int = ring_depth(LOADED, 3)


def capacities(facts: CoreFacts) -> dict[StorageKind, int]:
    return {SBUF: (facts.sbuf_bytes - _FAILURE_BYTES) * PARTITIONS, PSUM: facts.psum_bytes * PARTITIONS}


def fits(arenas: Mapping[StorageKind, Dim], facts: CoreFacts) -> bool:
    return all(highest(arenas.get(storage, 0)) <= room for storage, room in capacities(facts).items())


def arenas_of(body: Stmt) -> Mapping[StorageKind, Dim]:
    return place_buffers(PrimFunction("trial", (), (), body)).arenas


class CoreFamily(KernelFamily):
    """One kernel on one core. It takes the first of its plans whose tiles fit, which it learns by placing them."""

    name: ClassVar[str] = "trn"
    replaces_general: ClassVar[bool] = True

    def plans(self, region: Any, facts: CoreFacts) -> Iterable[OperatorPlan]:
        """From the fastest to the smallest."""
        return map(StreamPlan, TILE_COLUMNS)

    @abc.abstractmethod
    def write(self, core: Core, region: Any, plan: Any) -> None:
        """Emit the kernel's body."""

    def pinned(self, region: Any, facts: CoreFacts, constraint: GemmPlanConstraint) -> Iterable[OperatorPlan]:
        """More plans, which meet a constraint."""
        return ()

    def trial(self, region: Any, plan: OperatorPlan, target: Target) -> Trial:
        lowering = Lowering(target, lambda: "trial")
        self.lower(region, plan, lowering)
        return Trial(self, plan, [place_buffers(kernel) for kernel in lowering.kernels], target.as_facts(CoreFacts))

    def propose(self, region: Any, target: Target, sizes: SizeRange) -> Sequence[Candidate]:
        for plan in self.plans(region, target.as_facts(CoreFacts)):
            for own in dict.fromkeys((plan, shallowest(plan))):
                if (trial := self.trial(region, own, target)).fits:
                    return [trial.candidate]
        raise CompileError(
            f"this {region.kind} region does not fit in the SBUF and PSUM of {target.device.id}, even in small tiles",
            fix="split it into several functions",
        )

    def lower(self, region: Any, plan: Any, lowering: Lowering) -> None:
        with core_kernel(lowering, plan.depths.get(LOADED, SLOTS)) as core:
            self.write(core, with_registers_read(core, region), plan)


def shallowest(plan: OperatorPlan) -> OperatorPlan:
    return plan.with_depths(dict.fromkeys(plan.depths, SLOTS))


@attrs.frozen(eq=False)
class Trial:
    """A plan, lowered and placed. Any `kernels` before the last run at load."""

    family: CoreFamily
    plan: OperatorPlan
    kernels: Sequence[PrimFunction]
    facts: CoreFacts

    @property
    def fits(self) -> bool:
        return all(fits(each.arenas, self.facts) for each in self.kernels)

    @cached_property
    def profile(self) -> Profile:
        return profile(self.kernels[-1].body, self.facts)

    @property
    def candidate(self) -> Candidate:
        memory = MemoryUse(*(highest(self.kernels[-1].arenas.get(storage, 0)) for storage in (SBUF, StorageKind.GMEM)))
        return Candidate(self.family, self.plan, PlanMetrics(CostEstimate(self.profile.cycles), memory))
