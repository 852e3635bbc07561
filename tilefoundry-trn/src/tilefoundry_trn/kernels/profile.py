"""How long a kernel keeps each engine, read off its TIR by AWS's formulas. Cycles are those of the tensor engine."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import TypeAlias

import attrs

from tilefoundry.ir.tile import TensorCall
from tilefoundry.ir.tir.memory import Tile
from tilefoundry.ir.tir.stmts import For, If, Let, Stmt
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import Atom, Axis, Dim, evaluate_dim, highest
from tilefoundry_trn.engines.core import OVERLAPPED
from tilefoundry_trn.facts import CoreFacts
from tilefoundry_trn.tile.memories import ON_CHIP, PSUM

LOAD, STORE = "load", "store"  # both are the DMA engines' work
_EDGE = 4  # trips at each end of an overlapped loop, in which it fills and drains
_EXPOSED = 0.25  # of the other engines' time, outside an overlapped loop
_ON_GPSIMD = ("iota", "affine_select", "partition_reduce")
_TWO_TILES = ("tensor_tensor", "scalar_tensor_tensor", "copy_predicated", "scan")


_Busy: TypeAlias = defaultdict[str, float]  # cycles, by engine


@attrs.frozen
class SteadyLoop:
    """An overlapped loop that runs so many times. `trip` is in the order in which the engines first work."""

    trip: Mapping[str, float]
    trips: int
    runs: float

    @property
    def cycles(self) -> float:
        return self.runs * ((self.trips - 1) * _longest(self.trip) + sum(self.trip.values()))


@attrs.frozen
class Profile:
    """The loop that takes longest, if there is one; and the cycles of all else."""

    loop: SteadyLoop | None
    rest: float

    @property
    def cycles(self) -> float:
        return self.rest + (self.loop.cycles if self.loop else 0)


def profile(body: Stmt, facts: CoreFacts) -> Profile:
    walk = _Walk(facts)
    outside: _Busy = defaultdict(float)
    walk.add(body, 1, outside, inside=False)
    loops = sorted(walk.loops(), key=lambda each: each.cycles)
    longest = _longest(outside)
    rest = longest + _EXPOSED * (sum(outside.values()) - longest) + walk.once + sum(each.cycles for each in loops[:-1])
    return Profile(loops[-1] if loops else None, rest)


def _longest(busy: Mapping[str, float]) -> float:
    return max([busy.get(LOAD, 0) + busy.get(STORE, 0), *busy.values()])


def _samples(count: int, edge: int) -> Iterator[tuple[int, int]]:
    """Some trips of a loop, each with how many it stands for."""
    if count <= 2 * edge + 1:
        yield from ((trip, 1) for trip in range(count))
        return
    yield from ((trip, 1) for trip in range(edge))
    yield count // 2, count - 2 * edge
    yield from ((trip, 1) for trip in range(count - edge, count))


@attrs.define
class _Totals:
    """Of one overlapped loop, over all of its runs."""

    busy: _Busy = attrs.Factory(lambda: defaultdict(float))
    runs: float = 0
    trips: float = 0


class _Walk:
    def __init__(self, facts: CoreFacts) -> None:
        self.facts, self.once = facts, 0.0
        self.values: dict[Atom, int] = {}
        self._totals: dict[Axis, _Totals] = {}

    def loops(self) -> Iterator[SteadyLoop]:
        for each in self._totals.values():
            if each.trips:
                trip = {name: cycles / each.trips for name, cycles in each.busy.items()}
                yield SteadyLoop(trip, max(round(each.trips / each.runs), 1), each.runs)

    def add(self, stmt: Stmt, times: float, busy: _Busy, inside: bool) -> None:
        match stmt:
            case TensorCall():
                engine, cycles = self._cost(stmt)
                busy[engine] += times * cycles
            case Let(name=name, value=value) if not isinstance(value, Tile):
                self.values[name] = self._value(value)
            case If():
                self.add(stmt.then if self._value(stmt.condition) >= 0 else stmt.otherwise, times, busy, inside)
            case For() if stmt.axis.name.startswith(OVERLAPPED) and not inside:
                self._add_overlapped(stmt, times)
            case For():
                for trip, count in _samples(self._value(stmt.axis.extent), 1):
                    self.values[stmt.axis] = trip
                    self.add(stmt.body, times * count, busy, inside)
            case _:
                for child in stmt.children:
                    self.add(child, times, busy, inside)

    def _add_overlapped(self, loop: For, times: float) -> None:
        """What its first trip loads beyond the usual, such as a block of weights, is waited for."""
        totals = self._totals.setdefault(loop.axis, _Totals())
        trips: list[_Busy] = []
        counts: list[int] = []
        for trip, count in _samples(self._value(loop.axis.extent), _EDGE):
            self.values[loop.axis] = trip
            trips.append(defaultdict(float))
            counts.append(count)
            self.add(loop.body, 1, trips[-1], inside=True)
        if len(trips) > 1 and (more := trips[0].get(LOAD, 0) - trips[1].get(LOAD, 0)) > 0:
            trips[0][LOAD] -= more
            self.once += times * more
        sampled = list(zip(trips, counts, strict=True))
        for own, count in sampled:
            for name, cycles in own.items():
                totals.busy[name] += cycles * count * times
        working = (sum(count for own, count in sampled if own.get(name)) for name in totals.busy if name != LOAD)
        totals.runs += times
        totals.trips += times * max(working, default=0)

    def _value(self, dim: Dim) -> int:
        """What comes from outside the kernel, such as the index of a loop around it, is taken at its highest."""
        try:
            return evaluate_dim(dim, self.values)
        except KeyError:
            return highest(dim)

    def _cost(self, call: TensorCall) -> tuple[str, float]:
        facts, name, constants = self.facts, call.name.rpartition(".")[2], self.facts.cycles
        tiles = [each for each in call.operands if isinstance(each, Tile)]
        near = next((each for each in tiles if each.buffer.storage in ON_CHIP), tiles[0])
        partitions, columns = self._value(near.shape[0]), max(self._columns(each) for each in tiles[:3])
        if name in ("load", "load_transposed", "gather", "store", "scatter"):
            share = -(-partitions // facts.dma_partitions) * facts.dma_partitions / facts.partitions
            moving = partitions * self._columns(near) * near.dtype.bytes / (facts.dma_bytes * share or 1)
            return STORE if name in ("store", "scatter") else LOAD, facts.dma_start + moving
        if name in ("matmul", "transpose"):
            is_slow = name == "matmul" and tiles[1].dtype is DType.f32 and not facts.tf32
            cycles = max(min(constants["minimum"], partitions), self._columns(near))
            return "tensor", cycles * (facts.f32_matmul_factor if is_slow else 1)
        if name in _ON_GPSIMD or (name == "tensor_tensor" and near.dtype is DType.i32):
            passes = constants["two_tile_factor"] if name in _TWO_TILES else 1
            return "gpsimd", (constants["gpsimd_start"] + passes * columns) * facts.slowness["gpsimd"]
        engine = "scalar" if name.startswith("activation") else "vector"
        if name in _TWO_TILES and all(each.buffer.storage != PSUM for each in tiles):
            columns *= constants["two_tile_factor"]
        columns *= constants["reciprocal_factor"] if name == "reciprocal" else 1
        start = constants["dependent"] if columns < constants["minimum"] else 0
        return engine, (max(columns, constants["minimum"]) + start) * facts.slowness[engine]

    def _columns(self, tile: Tile) -> int:
        return math.prod(map(self._value, tile.shape[1:]))
