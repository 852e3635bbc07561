"""Separates what a region does from the tensors that it does it to."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import attrs

from tilefoundry.fusion.regions import MapRegion, Region, Slot, Step, Storage
from tilefoundry.ir.structured import indices_of
from tilefoundry.ir.structured.access import loads_in, rewrite_loads
from tilefoundry.ir.structured.scalar import Load
from tilefoundry.ir.tir.memory import Buffer
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import Axis, Dim, DimVar, from_terms, is_nonnegative, terms_of
from tilefoundry.ir.types.storage import StorageKind

OPERAND_ALIGNMENT = 16  # bytes: an operand starts on such a boundary if its storage does, so it can be read in vectors


def bind_operands(region: Region, storage_of: Callable[[Any], Storage], *, at_load: bool = False) -> Step:
    """Number the region's operands. The fixed part of their offsets moves into the step, so equal work is equal."""
    offsets: dict[Any, list[Dim]] = {}
    for load in loads_in(region):
        if not isinstance(load.source, Buffer):
            offsets.setdefault(load.source, []).append(load.offset)
    slots = {source: Slot(storage_of(source), _common_start(own, source.dtype)) for source, own in offsets.items()}
    buffers = {source: Buffer(f"arg{number}", source.dtype, StorageKind.GMEM) for number, source in enumerate(slots)}

    def rebase(load: Load) -> Load:
        return buffers[load.source][load.offset - slots[load.source].offset] if load.source in slots else load

    constants = frozenset(buffers[source] for source, slot in slots.items() if slot.storage.is_constant and not at_load)
    bound = attrs.evolve(rewrite_loads(region, rebase), operands=tuple(buffers.values()), constants=constants)
    return Step(bound, tuple(slots.values()))


def copy_step(dst: Storage, src: Storage) -> Step:
    axis = Axis("i0", dst.size)
    return bind_operands(
        MapRegion((axis,), Load(dst, indices_of([axis])), Load(src, indices_of([axis]))), lambda each: each
    )


def _fixed_part(offset: Dim, step: int) -> Dim:
    fixed = (term for term in terms_of(offset) if all(isinstance(atom, DimVar) for atom in term[0]))
    return from_terms((monomial, coefficient // step * step) for monomial, coefficient in fixed)


def _common_start(offsets: list[Dim], dtype: DType) -> Dim:
    """An aligned start that leaves every offset at 0 or above."""
    parts = (_fixed_part(offset, OPERAND_ALIGNMENT // dtype.bytes) for offset in offsets)
    starts = (start for start in parts if start != 0 and is_nonnegative(start))
    return next((start for start in starts if all(is_nonnegative(offset - start) for offset in offsets)), 0)
