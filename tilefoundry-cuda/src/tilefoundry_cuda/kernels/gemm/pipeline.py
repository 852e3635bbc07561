"""The loop of a product whose threads both fetch and multiply: a ring of stages, and two sets of fragments."""

from __future__ import annotations

import abc
from collections.abc import Callable, Mapping, Sequence

import attrs

from tilefoundry.fusion.regions import ContractionRegion, Product
from tilefoundry.ir.structured.access import substituted
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import Dim, ceildiv, highest
from tilefoundry.planning import GemmGeometry, OperatorPlan, most_factors, ring_depth
from tilefoundry.planning.lowering import Lowering
from tilefoundry.planning.plans import product_blocks
from tilefoundry_cuda.facts import L2_BYTES, LAUNCH_CYCLES, VECTOR_BYTES, GpuFacts
from tilefoundry_cuda.kernels.cta import Cta, thread_kernel
from tilefoundry_cuda.kernels.family import MEMORY_LATENCY, likely, likely_points, memory_cycles, overlapped
from tilefoundry_cuda.kernels.fragments import Output
from tilefoundry_cuda.kernels.gemm.family import Tiles, likely_columns, likely_tiles
from tilefoundry_cuda.kernels.main_loop import Fetch, MainLoop
from tilefoundry_cuda.kernels.operands import Operand
from tilefoundry_cuda.kernels.staging import Staged
from tilefoundry_cuda.tile import COPY_COMMIT, COPY_WAIT

# For an SM to stage an operand that is not copied in whole vectors: for each read, and for each element.
_READ_CYCLES, _ELEMENT_CYCLES = 1 / 8, 1 / 32
_MOST_STAGES = 8
_STORE_CYCLES = 1 / 12  # for an SM to write one result


@attrs.frozen
class StagedGemmPlan(OperatorPlan):
    """A CTA makes `block_m` by `block_n` results for each factor, from a ring of `stages` blocks, `block_k` deep.

    Its workers, which are threads, warps or warpgroups as the family has it, are `workers_m` by `workers_n`.
    """

    dtype: DType
    block_m: int
    block_n: int
    block_k: int
    stages: int = ring_depth("operands")
    workers_m: int = 1
    workers_n: int = 1

    def blocks(self, region: ContractionRegion) -> dict[str, int]:
        return product_blocks(region, self.block_m, self.block_n)

    def stage_bytes(self, factors: int) -> int:
        return (self.block_m + factors * self.block_n) * self.block_k * self.dtype.bytes


@attrs.frozen
class Operands:
    """A contraction's left operand, and the right ones of each product."""

    lhs: Operand
    rights: Mapping[Product, Sequence[Operand]]

    @classmethod
    def of(cls, region: ContractionRegion, dtype: DType) -> Operands:
        rights = {
            each: [Operand.of(rhs, each.columns, region.depth, dtype) for rhs in each.rhs] for each in region.products
        }
        return cls(Operand.of(region.lhs, region.rows, region.depth, dtype), rights)

    @property
    def every(self) -> list[Operand]:
        return [self.lhs, *(each for group in self.rights.values() for each in group)]

    def blocks(self, output: Product, plan: StagedGemmPlan) -> list[tuple[Operand, int]]:
        """Those of one product, each with the size of its block along its free axis."""
        return [(self.lhs, plan.block_m), *((each, plan.block_n) for each in self.rights[output])]


def fitted(plan: StagedGemmPlan, region: ContractionRegion, room: int) -> StagedGemmPlan | None:
    """The plan with no more stages than the depth can use, or than fit in `room` bytes."""
    trips = highest(ceildiv(region.depth.extent, plan.block_k))
    stages = min(plan.stages, max(trips + 1, 2), room // plan.stage_bytes(most_factors(region)))
    return attrs.evolve(plan, stages=stages) if stages >= 2 else None


def main_loop(
    region: ContractionRegion,
    plan: StagedGemmPlan,
    operands: Operands,
    gpu: GpuFacts,
    rows: int,
    *,
    instruction: str,
    threads: int,
    registers: int,
    reading: float,
) -> MainLoop:
    """For so many rows. A CTA has `threads` that multiply, each with its `registers`, or 0 if it takes a whole SM.

    `reading` is the cycles in which a trip's operands get from shared memory to the multiplier.
    """
    factors, blocks = most_factors(region), operands.blocks(region.products[0], plan)
    slow = [(each, size * plan.block_k) for each, size in blocks if each.copied * plan.dtype.bytes < VECTOR_BYTES]
    trips, is_copied = -(-likely(region.depth.extent) // plan.block_k), all(each.copied for each, _ in blocks)
    # Threads that stage an operand themselves wait for it, so more stages would hide nothing.
    deepest = min(max(trips + 1, plan.stages), _MOST_STAGES) if is_copied else 2
    size = likely_points((*region.batch, region.depth)) * (rows + likely_columns(region)) * plan.dtype.bytes
    return MainLoop(
        instruction=instruction,
        dtype=plan.dtype,
        columns=plan.block_n,
        threads=threads,
        fetches=(Fetch("operands", plan.stage_bytes(factors), range(2, deepest + 1), spare=int(not registers)),),
        multiply_adds=(plan.block_m * plan.block_n * factors * plan.block_k,),
        other_cycles=reading,
        staging_cycles=sum(count * (_READ_CYCLES / each.run + _ELEMENT_CYCLES) for each, count in slow),
        is_asynchronous=is_copied,
        trips=trips,
        rounds=-(-likely_tiles(region, rows, plan.block_m, plan.block_n) // gpu.sms),
        resident=gpu.resident_ctas(threads, registers, 0) if registers else 1,
        end_cycles=MEMORY_LATENCY + plan.block_m * plan.block_n * factors * _STORE_CYCLES,
        memory_cycles=memory_cycles(gpu, size),
        geometry=GemmGeometry(plan.block_m, plan.block_n, plan.block_k, plan.block_m // plan.workers_m),
    )


def staged_cycles(loop: MainLoop, plan: StagedGemmPlan, gpu: GpuFacts, shared: int, math_cycles: float) -> float:
    """An estimate in closed form. `math_cycles` is for multiplying one block of depth, with its reads."""
    (fetch,), resident = loop.fetches, min(loop.resident, gpu.resident_ctas(loop.threads, 1, shared), loop.rounds)
    in_flight = resident * (plan.stages - 1 if loop.is_asynchronous else 0.5)
    trip = overlapped(math_cycles + loop.staging_cycles, max(fetch.bytes / L2_BYTES, MEMORY_LATENCY / in_flight))
    tile = loop.trips * trip + loop.end_cycles / min(resident, 2)
    return LAUNCH_CYCLES + overlapped(loop.rounds * tile, loop.memory_cycles)


class Rings:
    """The shared memory of a contraction's operands. Products take turns with it, since a tile is in only one."""

    def __init__(self, cta: Cta, region: ContractionRegion, plan: StagedGemmPlan) -> None:
        self._cta, self._plan = cta, plan
        self._operands = Operands.of(region, plan.dtype)
        sizes = [plan.block_m, *[plan.block_n] * most_factors(region)]
        self._memory = [cta.shared("stages", plan.dtype, plan.stages * size * plan.block_k) for size in sizes]

    def of(self, output: Product) -> tuple[Staged, list[Staged]]:
        plan, blocks = self._plan, self._operands.blocks(output, self._plan)
        lhs, *rights = (
            Staged(self._cta, operand, size, plan.block_k, plan.stages, memory)
            for (operand, size), memory in zip(blocks, self._memory, strict=False)
        )
        return lhs, rights


class Multiplier(abc.ABC):
    """How threads multiply one tile's staged blocks, in an even number of `steps`."""

    steps: int

    @abc.abstractmethod
    def start(self, lhs: Staged, rights: Sequence[Staged]) -> None:
        """Make the registers for one product, with its sums at 0."""

    @abc.abstractmethod
    def load(self, stage: Dim, step: Dim, slot: Dim) -> None:
        """Read a step's operands into one of two sets of registers."""

    @abc.abstractmethod
    def multiply(self, slot: Dim) -> None: ...

    @abc.abstractmethod
    def finish(self, output: Output, row: Dim, column: Dim) -> None:
        """Write the tile that starts at (row, column)."""


def write_pipeline(
    region: ContractionRegion,
    plan: StagedGemmPlan,
    lowering: Lowering,
    threads: int,
    make: Callable[[Cta], Multiplier],
) -> None:
    tiles = Tiles(region, plan.block_m, plan.block_n)
    with thread_kernel(lowering, tiles.grid, threads) as (cta, point):
        rings, multiplier = Rings(cta, region, plan), make(cta)
        for output, batch, row, column in tiles.visit(cta, point):
            lhs, rights = rings.of(output)
            for each in (lhs, *rights):
                each.at(batch)
            multiplier.start(lhs, rights)
            starts = [(lhs, row), *((each, column) for each in rights)]
            _write_trips(cta, plan, ceildiv(region.depth.extent, plan.block_k), starts, multiplier)
            target, epilogue = substituted((output.target, output.epilogue), batch)
            multiplier.finish(Output(target, epilogue, region.rows, output.columns), row, column)


def _write_trips(
    cta: Cta, plan: StagedGemmPlan, trips: Dim, starts: Sequence[tuple[Staged, Dim]], multiplier: Multiplier
) -> None:
    """Each step reads the next one's fragments before it multiplies, so the one barrier comes before a trip's last."""
    builder, steps = cta.builder, multiplier.steps

    def fetch(wanted: Dim) -> None:
        with cta.below("turn", wanted, trips) as trip:
            stage = cta.named("stage", trip % plan.stages, plan.stages)
            for staged, start in starts:
                staged.fetch(stage, start, trip * plan.block_k)
        builder.emit(COPY_COMMIT())  # even an empty group, so that the waits can count on one for each trip

    def await_stage() -> None:
        builder.emit(COPY_WAIT(pending=plan.stages - 2))
        cta.barrier()

    with builder.loop("ahead", plan.stages - 1) as ahead:
        fetch(ahead)
    await_stage()
    with builder.when(trips - 1):
        multiplier.load(0, 0, 0)
    with builder.loop("turn", trips) as trip, builder.loop("step", steps) as step:
        with builder.when(step - steps + 1):
            await_stage()
        with cta.below("turn", trip + (step + 1) // steps, trips) as following:
            stage = cta.named("stage", following % plan.stages, plan.stages)
            multiplier.load(stage, cta.named("step", (step + 1) % steps, steps), (step + 1) % 2)
        with builder.when(-step):
            fetch(trip + plan.stages - 1)
        multiplier.multiply(step % 2)
