"""Loops whose count comes from a tensor. Any other loop is a Python loop, which NKI unrolls."""

from __future__ import annotations

from collections.abc import Sequence

from tilefoundry.fusion.regions import RegionKind, SequentialRegion
from tilefoundry.ir.structured import position
from tilefoundry.ir.structured.scalar import Loaded
from tilefoundry.ir.tir.memory import Tile
from tilefoundry.ir.tir.stmts import For, Let, Sequential
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import Axis, Symbol, highest, maximum, substitute
from tilefoundry.planning import Candidate, Refusal, SequentialPlan, SizeRange
from tilefoundry.planning.general.sequential import GeneralSequential
from tilefoundry.planning.lowering import Lowering, RunStep
from tilefoundry.target import Target
from tilefoundry_trn.engines.core import core_kernel
from tilefoundry_trn.kernels.map import Assignment, write_map
from tilefoundry_trn.kernels.registers import is_in_register, with_registers_read


class DeviceLoopFamily(GeneralSequential):
    """Registers have no arithmetic, so a kernel works out the number of trips, and the loop reads that."""

    name = "trn"
    kind = RegionKind.SEQUENTIAL
    replaces_general = True

    def propose(self, region: SequentialRegion, target: Target, sizes: SizeRange) -> Sequence[Candidate] | Refusal:  # type: ignore[override]
        return super().propose(region, target, sizes) if is_in_register(region.axis) else Refusal("its count is fixed")

    def lower(self, region: SequentialRegion, plan: SequentialPlan, lowering: Lowering) -> None:
        axis, extent, kept = region.axis, region.axis.extent, lowering.workspace("trips", DType.i32, 1)
        if region.count is not None:
            lowering.host.emit(Let(region.count, Tile(region.operands[0], 0)))
            extent = substitute(extent, {region.count: Loaded(region.operands[0][0])})
        with core_kernel(lowering) as core:
            trips = with_registers_read(core, position(maximum(extent, 0)))
            write_map(core, [], Assignment(kept[0], trips), 1)
        count = Symbol(f"{axis}_count", 0, max(highest(axis.extent), 0))
        trip = Axis(f"{axis}_register", count)
        lowering.host.emit(Let(count, Tile(kept, 0)))
        lowering.host.emit(For(trip, Sequential.of([Let(axis, trip), *map(RunStep, region.steps)])))
