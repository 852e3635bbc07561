"""Indexed sums without atomics. Each position has an owner, which reads every index and adds its own in order."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import attrs

from tilefoundry.fusion.regions import RegionKind, ScatterRegion
from tilefoundry.ir.structured import BinaryKind, Combiner, apply, literal, looks_up
from tilefoundry.ir.structured.access import substituted
from tilefoundry.ir.structured.form import delinearize
from tilefoundry.ir.structured.scalar import position, select
from tilefoundry.ir.tir.memory import Tile
from tilefoundry.ir.tir.stmts import Break, Let, Sequential, While
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import Atom, Axis, Dim, Symbol, ceildiv, highest, product, substitute, terms_of
from tilefoundry.planning import Candidate, OperatorPlan, Refusal, SizeRange
from tilefoundry.planning.lowering import Lowering
from tilefoundry.target import Target
from tilefoundry_cuda.facts import WARP, GpuFacts
from tilefoundry_cuda.kernels.cta import Cta, thread_kernel
from tilefoundry_cuda.kernels.family import BUSY_THREADS, GpuFamily, likely_points, streaming_cycles
from tilefoundry_cuda.kernels.vectors import assign_vector, vector_for, width_along

_THREADS = 128


@attrs.frozen
class OwnedScatterPlan(OperatorPlan):
    """A position belongs to the owner numbered by its remainder. An owner has a lane for each `vector` of a slice."""

    owners: int
    vector: int


def _position(region: ScatterRegion) -> Atom | None:
    """The looked-up index, if the target depends on the ordered axes through one, and that on no other axis."""
    factors = {atom for monomial, _ in terms_of(region.target.offset) for atom in monomial}
    found = [atom for atom in factors if not atom.atoms.isdisjoint(region.ordered)]
    is_plain = len(found) == 1 and looks_up(found[0]) and found[0].atoms.isdisjoint(_free(region))
    return found[0] if is_plain else None


def _free(region: ScatterRegion) -> list[Axis]:
    return [axis for axis in region.axes if axis not in region.ordered] or [Axis("only", 1)]


class OwnedScatter(GpuFamily):
    name = "owned_scatter"
    kind = RegionKind.SCATTER

    def propose(self, region: ScatterRegion, target: Target, sizes: SizeRange) -> Sequence[Candidate] | Refusal:
        if (index := _position(region)) is None:
            return Refusal("the target's position is not one looked-up index")
        gpu, free = target.as_facts(GpuFacts), _free(region)
        most = vector_for(region.target, region.body, free[-1])
        vector = max(width_along(region.target, free[-1], most), 1)
        warps = -(-likely_points(free) // (vector * WARP))
        owners = min(BUSY_THREADS // WARP * gpu.sms // warps, highest(index) + 1, likely_points(region.ordered))
        cycles = streaming_cycles(gpu, 3 * likely_points(region.axes) * region.target.dtype.bytes)
        return [self.candidate(OwnedScatterPlan(max(owners, 1), vector), cycles)]

    def lower(self, region: ScatterRegion, plan: OwnedScatterPlan, lowering: Lowering) -> None:
        *outer, last = _free(region)
        extents = [*(axis.extent for axis in outer), ceildiv(last.extent, plan.vector)]
        warps, lane = [plan.owners, ceildiv(product(extents), WARP)], Axis("element", plan.vector)
        sizes = [axis.extent for axis in region.ordered]
        with (
            thread_kernel(lowering, [ceildiv(product(warps), _THREADS // WARP)], _THREADS) as (cta, (block,)),
            cta.below("unit", block * (_THREADS // WARP) + cta.warp, product(warps)) as unit,
        ):
            owner, stretch = cta.split("owner", unit, warps)
            with (
                _owned_entries(cta, region, plan.owners, owner) as entry,
                cta.below("index", stretch * WARP + cta.lane, product(extents)) as index,
            ):
                *point, run = cta.split("i", index, extents)
                moved = dict(zip((*outer, *region.ordered), (*point, *cta.split("entry", entry, sizes)), strict=True))
                moved[last] = run * plan.vector + lane
                target, body = substituted((region.target, region.body), moved)
                joined = apply(region.combiner.value, target, body)
                assign_vector(cta.builder, target, joined, lane, where=last.extent - 1 - moved[last])


@contextmanager
def _owned_entries(cta: Cta, region: ScatterRegion, owners: int, owner: Dim) -> Iterator[Dim]:
    """Loop, in order and with the whole warp, over the entries that are the owner's. Each lane tests one at a time."""
    builder, index, sizes = cta.builder, _position(region), [axis.extent for axis in region.ordered]
    assert index is not None
    none = literal(WARP, DType.i32)
    with builder.loop("turn", ceildiv(product(sizes), WARP)) as trip:
        mine, first = cta.registers("mine", DType.i32, 1, WARP), cta.registers("first", DType.i32, 1)
        with cta.below("entry", trip * WARP + cta.lane, product(sizes)) as entry:
            own = substitute(index, dict(zip(region.ordered, delinearize(entry, sizes), strict=True)))
            is_owned = apply(BinaryKind.CMP_EQ, position(own % owners), position(owner))
            assign_vector(builder, mine[0], select(is_owned, position(cta.lane, DType.i32), none), Axis("element", 1))
        with builder.block() as body:
            builder.assign(first[0], mine[0], {})
            cta.all_reduce(first, 1, Combiner.MIN, WARP)
            builder.emit(Let(chosen := Symbol(builder.fresh_name("chosen"), 0, WARP), Tile(first, 0)))
            builder.branch(chosen - WARP, Sequential((Break(),)))
            with cta.equal(chosen, cta.lane):
                builder.assign(mine[0], none, {})
            yield cta.named("entry", trip * WARP + chosen, product(sizes))
        builder.emit(While(Sequential.of(body)))
