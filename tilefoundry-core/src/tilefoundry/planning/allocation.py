"""Places a function's buffers in one arena for each storage, where those never alive together share bytes."""

from __future__ import annotations

import heapq
import itertools
from collections import defaultdict
from collections.abc import Mapping

import attrs

from tilefoundry.ir.tir.memory import Buffer
from tilefoundry.ir.tir.prim_function import Launch, PrimFunction
from tilefoundry.ir.tir.procedure import Parallel
from tilefoundry.ir.tir.stmts import Allocate, For, Stmt, While
from tilefoundry.ir.types.dim import Dim, ceildiv, highest, is_nonnegative, maximum
from tilefoundry.ir.types.storage import StorageKind
from tilefoundry.ir.visitor import buffers_of, rewrite_stmts, walk_stmts
from tilefoundry.utils.graph import unique


@attrs.define
class _Lifetime:
    allocation: Allocate
    start: int
    end: int


def place_buffers(function: PrimFunction) -> PrimFunction:
    by_storage: defaultdict[StorageKind, list[_Lifetime]] = defaultdict(list)
    for lifetime in _lifetimes(function.body):
        by_storage[lifetime.allocation.buffer.storage].append(lifetime)
    offsets: dict[Buffer, Dim] = {}
    arenas = {storage: _place(lifetimes, offsets) for storage, lifetimes in by_storage.items()}

    def place(stmt: Stmt) -> Stmt | None:
        return attrs.evolve(stmt, offset=offsets[stmt.buffer]) if isinstance(stmt, Allocate) else None

    return attrs.evolve(function, body=rewrite_stmts(function.body, place), arenas=arenas)


def reserve_for_kernels(host: PrimFunction, kernels: Mapping[str, PrimFunction]) -> PrimFunction:
    """Add to a host function's arenas the most that one unit needs for any kernel that it launches."""
    arenas = dict(host.arenas)
    for name in unique(stmt.kernel for stmt in walk_stmts(host.body) if isinstance(stmt, Launch)):
        for storage, size in kernels[name].arenas.items():
            arenas[storage] = maximum(arenas.get(storage, 0), size)
    return attrs.evolve(host, arenas=arenas)


def _lifetimes(body: Stmt) -> list[_Lifetime]:
    lifetimes: dict[Buffer, _Lifetime] = {}
    clock = itertools.count()

    def visit(stmt: Stmt) -> set[Buffer]:
        start = next(clock)
        if isinstance(stmt, Allocate):
            lifetimes[stmt.buffer] = _Lifetime(stmt, start, start)
        used = {buffer for buffer in buffers_of(stmt) if buffer in lifetimes}.union(*map(visit, stmt.children))
        # A buffer from outside a loop lives through all of it, since the next trip, or thread, may read it again.
        if isinstance(stmt, For | While | Parallel) or not stmt.children:
            end = next(clock)
            for buffer in used:
                if lifetimes[buffer].start < start:
                    lifetimes[buffer].end = end
        return used

    visit(body)
    return list(lifetimes.values())


def _place(lifetimes: list[_Lifetime], offsets: dict[Buffer, Dim]) -> Dim:
    """Sizes may be symbolic, so the arena is a row of slots, and a slot is reused only where the sizes compare."""
    sizes: list[Dim] = []
    slot_of: dict[Buffer, int] = {}
    free: list[int] = []
    busy: list[tuple[int, int]] = []
    for lifetime in lifetimes:
        while busy and busy[0][0] < lifetime.start:
            free.append(heapq.heappop(busy)[1])
        needed = lifetime.allocation.requirements.padded_bytes
        fitting = sorted(
            (slot for slot in free if is_nonnegative(sizes[slot] - needed)), key=lambda s: highest(sizes[s])
        )
        growable = sorted(
            (slot for slot in free if is_nonnegative(needed - sizes[slot])), key=lambda s: -highest(sizes[s])
        )
        slot = next(iter(fitting + growable), len(sizes))
        if slot == len(sizes):
            sizes.append(needed)
        else:
            free.remove(slot)
            sizes[slot] = sizes[slot] if fitting else needed
        slot_of[lifetime.allocation.buffer] = slot
        heapq.heappush(busy, (lifetime.end, slot))
    alignments = [1] * len(sizes)
    for lifetime in lifetimes:
        slot = slot_of[lifetime.allocation.buffer]
        alignments[slot] = max(alignments[slot], lifetime.allocation.requirements.alignment)
    starts: list[Dim] = []
    end: Dim = 0
    for size, alignment in zip(sizes, alignments, strict=True):
        starts.append(ceildiv(end, alignment) * alignment)
        end = starts[-1] + size
    offsets.update({buffer: starts[slot] for buffer, slot in slot_of.items()})
    return end
