"""Planned regions to TIR: each distinct region's kernels once, and a host function that launches them in order."""

from __future__ import annotations

import re
from collections.abc import Hashable, Mapping, Sequence

import attrs

from tilefoundry.fusion.regions import FusedFunction, Region, Role, SequentialRegion, Slot, Step, Storage, region_names
from tilefoundry.ir.tir.builder import Names, StmtBuilder
from tilefoundry.ir.tir.memory import Buffer, Tile
from tilefoundry.ir.tir.prim_function import Launch, PrimFunction, TirModule
from tilefoundry.ir.tir.stmts import Allocate, If, Let, Sequential, Stmt
from tilefoundry.ir.types.storage import StorageKind
from tilefoundry.ir.visitor import rewrite_stmts
from tilefoundry.passes.pass_base import Pass, PassContext
from tilefoundry.passes.products import KernelRecord, LoadStep, LoweredFunction, PlannedFunction
from tilefoundry.planning import TileFacts
from tilefoundry.planning.lowering import Lowering, RunStep, free_atoms
from tilefoundry.planning.tiling import requirements
from tilefoundry.utils.graph import unique

_PREFIXES = {
    Role.ARGUMENT: "in",
    Role.RESULT: "out",
    Role.TEMPORARY: "tmp",
    Role.WEIGHT: "weight",
    Role.TABLE: "table",
    Role.PREPARED: "packed",
}


def lower_regions(planned: PlannedFunction, context: PassContext) -> LoweredFunction:
    assembler = _Assembler(planned, context)
    entries = [assembler.entry(each, f"entry{number or ''}") for number, each in enumerate(planned.entries)]
    probes = (each for own in planned.probes for each in own)
    entries += [assembler.entry(each, f"probe{number}") for number, each in enumerate(probes)]
    kernels = tuple(kernel for _, lowering in assembler.lowered.values() for kernel in lowering.kernels)
    tir = TirModule(
        kernels,
        (*(each.tir.hosts[0] for each in entries), *assembler.load_hosts.values()),
        {buffer: shape for each in entries for buffer, shape in each.tir.shapes.items()},
        tuple(buffer for each in entries for buffer in each.tir.results),
        len(entries),
    )
    return attrs.evolve(entries[0], planned=planned, tir=tir, entries=tuple(entries))


class _Assembler:
    def __init__(self, planned: PlannedFunction, context: PassContext) -> None:
        self.planned, self.target = planned, context.target
        self.facts = context.target.as_facts(TileFacts)
        self.fresh_name, self.names = Names(), region_names(planned.fused)
        self.lowered: dict[Region, tuple[str, Lowering]] = {}
        self.load_hosts: dict[Hashable, PrimFunction] = {}

    def entry(self, fused: FusedFunction, name: str) -> LoweredFunction:
        """Its module has only its own host function."""
        self.buffers: dict[Storage, Buffer] = {}
        self.prepared: dict[Hashable, Storage] = {}
        self.load_steps: list[LoadStep] = []
        for step in fused.preparation:
            self._at_load(step.region, step.region.operands, self._lower(step.region).host.finish(), step.slots)
        passed = tuple(map(self._buffer, fused.arguments + fused.results))
        body = Sequential.of(map(self._step, fused.steps))
        constants = tuple(storage for storage in self.buffers if storage.is_constant)
        buffers = passed + tuple(map(self._buffer, constants))
        entry = PrimFunction(name, buffers, tuple(free_atoms(body)), body, constants=len(constants))
        records = tuple(
            KernelRecord(self.lowered[step.region][0], step.region.kind.value, self._launches(step))
            for step in fused.steps
        )
        shapes = dict(zip(buffers, (*fused.shapes, *((storage.size,) for storage in constants)), strict=True))
        tir = TirModule((), (entry,), shapes, passed[len(fused.arguments) :])
        planned = PlannedFunction(fused, self.planned.plans)
        return LoweredFunction(planned, tir, constants, tuple(self.load_steps), records)

    def _lower(self, region: Region) -> Lowering:
        if region not in self.lowered:
            name = self.names[region]
            lowering = Lowering(self.target, lambda: f"{name}_{len(lowering.kernels)}")
            self.lowered[region] = name, lowering
            plan = self.planned.plans[region]
            chain: Stmt | None = None
            for each in reversed(plan.ranges):
                with lowering.host.block() as launches:
                    each.chosen.family.lower(region, each.chosen.plan, lowering)
                own = Sequential.of(launches)
                chain = own if chain is None else If(each.sizes.highest - plan.size, own, chain)
            lowering.host.emit(chain or Sequential())
        return self.lowered[region][1]

    def _buffer(self, storage: Storage) -> Buffer:
        if storage not in self.buffers:
            name = self.fresh_name(_PREFIXES[storage.role])
            if storage.role in (Role.ARGUMENT, Role.WEIGHT):
                name += "_" + re.sub(r"[^A-Za-z0-9]+", "_", storage.name)[:40]
            self.buffers[storage] = Buffer(name, storage.dtype, StorageKind.GMEM)
        return self.buffers[storage]

    def _step(self, step: Step) -> Stmt:
        builder = StmtBuilder()
        for storage in unique(slot.storage for slot in step.slots):
            if storage.role is Role.TEMPORARY and storage not in self.buffers:
                builder.emit(Allocate(self._buffer(storage), requirements(self.facts, storage.dtype, storage.size)))
        lowering = self._lower(step.region)
        slots = dict(zip(step.region.operands, step.slots, strict=True))
        for preparation in lowering.preparations.values():
            source = slots[preparation.source]
            if (preparation.key, source) not in self.prepared:
                packed = Storage(f"{source.storage}_packed", preparation.buffer.dtype, preparation.size, Role.PREPARED)
                self.prepared[preparation.key, source] = packed
                self._at_load(
                    preparation.key,
                    (preparation.source, preparation.buffer),
                    preparation.launches,
                    (source, Slot(packed)),
                )
            slots[preparation.buffer] = Slot(self.prepared[preparation.key, source])
        builder.branch(step.condition, self._instantiate(lowering.host.finish(), slots))
        return builder.finish()

    def _instantiate(self, launches: Stmt, slots: Mapping[Buffer, Slot]) -> Stmt:
        """A region's host statements, on one step's tensors and with workspaces of its own."""
        workspaces: dict[Buffer, Buffer] = {}

        def bind(tile: Tile) -> Tile:
            if tile.buffer in workspaces:
                return Tile(workspaces[tile.buffer], tile.offset)
            return Tile(self._buffer(slots[tile.buffer].storage), slots[tile.buffer].offset + tile.offset)

        def replace(stmt: Stmt) -> Stmt | None:
            match stmt:
                case RunStep():
                    return self._step(stmt.step)
                case Allocate(buffer=buffer):
                    workspaces[buffer] = Buffer(self.fresh_name("workspace"), buffer.dtype, buffer.storage)
                    return attrs.evolve(stmt, buffer=workspaces[buffer])
                case Let(value=Tile() as tile):
                    return attrs.evolve(stmt, value=bind(tile))
                case Launch():
                    return attrs.evolve(stmt, buffers=tuple(map(bind, stmt.buffers)))
            return None

        return rewrite_stmts(launches, replace)

    def _at_load(self, work: Hashable, buffers: Sequence[Buffer], body: Stmt, slots: Sequence[Slot]) -> None:
        if work not in self.load_hosts:
            self.load_hosts[work] = PrimFunction(self.fresh_name("load"), tuple(buffers), (), body)
        self.load_steps.append(LoadStep(self.load_hosts[work].name, tuple(slots), work))

    def _launches(self, step: Step) -> int:
        if isinstance(step.region, SequentialRegion):
            return sum(map(self._launches, step.region.steps))
        return _most_launches(self.lowered[step.region][1].host.finish())


def _most_launches(stmt: Stmt) -> int:
    counts = [_most_launches(child) for child in stmt.children]
    return max(counts) if isinstance(stmt, If) else sum(counts) + isinstance(stmt, Launch)


LOWER_REGIONS = Pass("lower_regions", lower_regions, LoweredFunction.show)
