"""The pipeline of one SM: its instructions, and each family's plans as loops over its engines."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator

from tilefoundry.fusion.regions import Region
from tilefoundry.ir.types import DType
from tilefoundry.planning import GemmPlanConstraint, proposals
from tilefoundry.schedule import AtomFact
from tilefoundry.schedule.pipeline import Loop, Option, PipelineFacts, Ring, Store, Task
from tilefoundry.target import Target
from tilefoundry_cuda.facts import L2_BYTES, LAUNCH_CYCLES, WARP, GpuFacts, cycle_ns
from tilefoundry_cuda.kernels.family import MEMORY_LATENCY
from tilefoundry_cuda.kernels.gemm.mma import mma_rate
from tilefoundry_cuda.kernels.main_loop import LoopCandidate, MainLoop
from tilefoundry_cuda.target import CudaTarget
from tilefoundry_cuda.tile.atoms import WGMMA_COLUMNS
from tilefoundry_cuda.tile.mma import HALVES, MMA_DEPTH_BYTES, MMA_M, MMA_N
from tilefoundry_cuda.tile.wgmma import WGMMA_K, WGMMA_M

_TENSOR, _CORES, _SHARED = "tensor cores", "cuda cores", "shared memory"


def pipeline_facts(target: CudaTarget) -> PipelineFacts:
    gpu = target.as_facts(GpuFacts)
    return PipelineFacts(gpu.cta_threads, cycle_ns(target), tuple(_atoms(gpu).values()), _options)


@functools.cache
def _atoms(gpu: GpuFacts) -> dict[tuple[str, DType, int], AtomFact]:
    """By instruction, dtype and columns. Those of the tensor cores have the names that they have under `T`."""
    found = {}

    def add(kind: str, name: str, dtype: DType, shape: tuple[int, int, int], rate: float) -> None:
        found[kind, dtype, shape[1]] = AtomFact(
            name, _CORES if kind == "fma" else _TENSOR, dtype, shape, math.prod(shape) / rate
        )

    for dtype in (DType.f32, DType.f64, DType.i32, DType.i64):
        add("fma", f"fma_{dtype}", dtype, (WARP, 1, 1), gpu.f64_fmas if dtype.bytes == 8 else gpu.f32_fmas)
    for dtype in (*HALVES, *[DType.f32] * gpu.tf32):
        depth, suffix = MMA_DEPTH_BYTES // dtype.bytes, "tf32" if dtype is DType.f32 else dtype
        add("mma", f"cuda.mma.m{MMA_M}n{MMA_N}k{depth}_{suffix}", dtype, (MMA_M, MMA_N, depth), mma_rate(gpu, dtype))
    for dtype in HALVES if gpu.wgmma else ():
        for n in WGMMA_COLUMNS:
            add(
                "wgmma", f"cuda.mma.m{WGMMA_M}n{n}k{WGMMA_K}_{dtype}", dtype, (WGMMA_M, n, WGMMA_K), gpu.f16_tensor_fmas
            )
    return found


@functools.lru_cache(maxsize=256)
def _options(region: Region, target: Target, constraint: GemmPlanConstraint | None) -> tuple[Option, ...]:
    """If the compiler's own choice has no main loop, it stands, unless a constraint asks for another."""
    gpu, candidates = target.as_facts(GpuFacts), proposals(region, target)
    if not isinstance(candidates[0], LoopCandidate) and not (constraint and constraint.pinned):
        return (Option.whole(candidates[0], "sm"),)
    found = [option for each in candidates if isinstance(each, LoopCandidate) for option in _by_residency(each, gpu)]
    return tuple(found) or (Option.whole(candidates[0], "sm"),)


def _by_residency(candidate: LoopCandidate, gpu: GpuFacts) -> Iterator[Option]:
    """More CTAs on an SM hide each other's waits, and leave each less memory for its rings."""
    main, depths = candidate.loop, candidate.plan.depths
    columns = {"wgmma": main.columns, "mma": MMA_N, "fma": 1}[main.instruction]
    atom = _atoms(gpu).get((main.instruction, main.dtype, columns)) or _atoms(gpu)["fma", DType.i32, 1]
    fixed = candidate.metrics.memory.scratch - sum(depths[each.name] * each.bytes for each in main.fetches)
    tasks, readers = _tasks(main, atom)
    for copies in range(max(min(main.resident, main.rounds), 1), 0, -1):
        rings = tuple(
            Ring(each.name, "smem", each.bytes, each.depths, f"load {each.name}", own, each.spare, copies)
            for each, own in zip(main.fetches, readers, strict=True)
        )
        store = Store("smem", gpu.shared_bytes_for(copies), fixed)
        overhead = LAUNCH_CYCLES + main.more_cycles + main.rounds * main.end_cycles / min(copies, 2)
        loop = Loop(tasks, rings, (store,), trips=main.rounds * main.trips, overhead=round(overhead))
        yield Option(candidate, loop, atom, main.geometry, main.threads)


def _tasks(main: MainLoop, atom: AtomFact) -> tuple[tuple[Task, ...], list[tuple[str, ...]]]:
    """One trip, and for each fetch the tasks that read it. A load is no faster than L2, or than its share of memory."""
    engine, trip_bytes = "tma" if main.instruction == "wgmma" else "copies", sum(each.bytes for each in main.fetches)
    per_byte = max(1 / L2_BYTES, main.memory_cycles / (main.rounds * main.trips * trip_bytes))
    waiting = 0 if main.is_asynchronous else MEMORY_LATENCY
    loads = [
        Task(f"load {each.name}", engine, each.bytes * per_byte + waiting, latency=MEMORY_LATENCY - waiting)
        for each in main.fetches
    ]
    cycles = [max(atom.cycles_for(count), count / main.most_rate) for count in main.multiply_adds]
    if len(loads) == 1:
        after = (loads[0].name,)
        reader = _CORES if atom.engine == _CORES else _SHARED
        reading = Task("read fragments", reader, main.other_cycles + main.staging_cycles, after)
        return (*loads, reading, Task("multiply", atom.engine, cycles[0], after)), [(reading.name, "multiply")]
    steps = (
        Task("score", atom.engine, cycles[0], (loads[0].name,)),
        Task("softmax", _CORES, main.other_cycles, ("score",)),
        Task("gather", atom.engine, cycles[1], ("softmax", loads[1].name)),
    )
    return (*loads, *steps), [("score",), ("gather",)]
