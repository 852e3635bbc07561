"""From what the passes give, to the records that are run and saved."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Any

import attrs

from tilefoundry.analysis.prediction import predict_steps
from tilefoundry.analysis.walk import op_name
from tilefoundry.driver.fingerprint import fingerprint
from tilefoundry.driver.units import LoweredUnit, UnlinkedCode
from tilefoundry.fusion.graph import Origin
from tilefoundry.fusion.regions import FusedFunction, Storage, region_names
from tilefoundry.ir.tir.prim_function import PrimFunction
from tilefoundry.ir.types.dim import DimVar, highest
from tilefoundry.package.code import (
    Code,
    Constant,
    ConstantKind,
    Entry,
    HostFunction,
    InPlace,
    LoadCall,
    Probe,
    Table,
    TileProfilePlan,
)
from tilefoundry.package.tensors import CompiledTensor, SourceLine, TensorRole
from tilefoundry.passes.products import LoweredFunction, PlannedFunction
from tilefoundry.plugins import current_manager, using
from tilefoundry.target import Target
from tilefoundry.utils.graph import unique


def record(unit: LoweredUnit, target: Target) -> UnlinkedCode:
    entries, version = _Recorder(target).entries(unit.lowered), unit.version
    code = Code({}, b"", entries, tuple(version.sizes.items()), version.assumed, checkpoints=unit.checkpoints)
    return UnlinkedCode(code, unit.emitted, record(unit.diagnostic, target) if unit.diagnostic else None)


def link(unlinked: UnlinkedCode, target: Target) -> Code:
    """This needs the target's toolchain, and no device."""
    linked = current_manager().registry("linker")[type(target)](unlinked.emitted, target)
    return attrs.evolve(
        unlinked.code,
        binaries=dict(linked.binaries),
        source=unlinked.emitted.source.encode(),
        diagnostic=link(unlinked.diagnostic, target) if unlinked.diagnostic else None,
    )


def sources_of(origins: Sequence[Origin]) -> tuple[SourceLine, ...]:
    return unique(SourceLine.of(op_name(each), each.call.span) for each in origins)


def with_predictions(code: Code, sizes: Mapping[DimVar, int]) -> Code:
    """For saving, since the model needs the program. `sizes` has every DimVar."""

    def settled(entry: Entry) -> Entry:
        if not entry.profile or not entry.profile.predict:
            return entry
        times = entry.profile.predict({**sizes, **{each.flag: 0 for each in entry.in_place}})
        probes = (attrs.evolve(each, predicted_ns=own) for each, own in zip(entry.profile.probes, times, strict=True))
        return attrs.evolve(entry, profile=TileProfilePlan(tuple(probes), entry.profile.temporaries))

    return attrs.evolve(code, entries=tuple(map(settled, code.entries)))


class _Recorder:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._tables: dict[Storage, Table] = {}
        # As text, work is recognised between a function that comes from the cache and one that does not.
        self._work = cache(lambda work: fingerprint(work) or work)

    def entries(self, lowered: LoweredFunction) -> tuple[Entry, ...]:
        planned = lowered.planned
        if planned is None:
            return (self._entry(lowered),)
        parts = lowered.apart()
        entries = [self._entry(next(parts)) for _ in planned.entries]
        for number, probes in enumerate(planned.probes):
            plan = self._profile(planned, planned.entries[number], [(each, next(parts)) for each in probes])
            entries[number] = attrs.evolve(entries[number], profile=plan)
        return tuple(entries)

    def _entry(self, lowered: LoweredFunction) -> Entry:
        used = unique([*lowered.constants, *(slot.storage for step in lowered.load_steps for slot in step.slots)])
        at = {storage: number for number, storage in enumerate(used)}
        calls = (
            LoadCall(
                step.host, tuple((at[slot.storage], highest(slot.offset)) for slot in step.slots), self._work(step.work)
            )
            for step in lowered.load_steps
        )
        donations = lowered.planned.fused.donations if lowered.planned else {}
        host, *loading = map(_host, lowered.tir.hosts)
        in_place = (InPlace(result, each.argument, each.flag) for result, each in donations.items())
        constants = tuple(map(self._constant, used))
        return Entry(host, lowered.kernels, constants, tuple(loading), tuple(calls), tuple(in_place))

    def _constant(self, storage: Storage) -> Constant:
        table = None if storage.table is None else self._tables.setdefault(storage, Table(storage.table))
        return Constant(storage.name, ConstantKind[storage.role.name], storage.dtype, highest(storage.size), table)

    def _profile(
        self, planned: PlannedFunction, entry: FusedFunction, probes: Sequence[tuple[FusedFunction, LoweredFunction]]
    ) -> TileProfilePlan:
        passed = entry.arguments + entry.results
        kept = unique(each for fused, _ in probes for each in fused.arguments if each not in passed)
        at = {storage: number for number, storage in enumerate(passed + kept)}
        records = (
            Probe(self._entry(own), tuple(at[each] for each in fused.arguments), sources_of(fused.steps[0].origins))
            for fused, own in probes
        )
        temporaries = (CompiledTensor(each.name, TensorRole.TEMPORARY, each.dtype, (each.size,)) for each in kept)
        steps = [(fused.steps[0], own.tir.hosts[0].body) for fused, own in probes]
        predict = partial(_predict, current_manager(), steps, planned, self._target)
        return TileProfilePlan(tuple(records), tuple(temporaries), predict)


def _predict(
    manager: Any, steps: Any, planned: PlannedFunction, target: Target, sizes: Mapping[Any, int]
) -> list[float | None]:
    with using(manager):
        return predict_steps(steps, planned.plans, region_names(planned.fused), target, sizes)


def _host(host: PrimFunction) -> HostFunction:
    return HostFunction(host.name, host.buffers, host.scalars, host.constants, host.arenas)
