"""Where a unit's tensors lie at some sizes, and so which bytes each exchange moves."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tilefoundry.ir.types.dim import DimVar, dim_vars, evaluate_dim
from tilefoundry.ir.types.shard import Topology
from tilefoundry.package import CompiledTensor
from tilefoundry.package.units import Delivery, UnitProgram
from tilefoundry.schedule.partition.exchange import PhysicalTransfer, Stored, TransferEndpoint, transfers_of
from tilefoundry.schedule.partition.routes import Extents, Phase, Placement
from tilefoundry.schedule.partition.units import Boxes, Ranges, Units
from tilefoundry.utils.arrays import Array

_ALIGNMENT = 256  # bytes, which suit every backend's kernels
Sizes = Mapping[DimVar, int]


class Placed:
    """The addresses in every unit's arena, and each stage's transfers; with `unit`, those that have an end there."""

    def __init__(self, program: UnitProgram, sizes: Sizes, unit: int | None) -> None:
        self.addresses, self.bytes = _place(program, sizes)
        self._program, self._units = program, mesh_of(program)
        self.transfers = [[self._of(each, sizes, unit) for each in stage.deliveries] for stage in program.stages]

    def _of(self, delivery: Delivery, sizes: Sizes, unit: int | None) -> list[PhysicalTransfer]:
        ends = delivery.source, delivery.target
        source, target = (Stored(_boxes(self._program.tensors[each]), self.addresses[each]) for each in ends)
        shape, have = (
            shape_at(delivery.held.shape, sizes),
            Placement(_boxes(delivery.held), delivery.split, delivery.partial),
        )
        phase = Phase(self._units, Extents(shape, delivery.held.dtype, ()), have, target.boxes)
        return list(transfers_of(phase, shape, source, target, unit))


def mesh_of(program: UnitProgram) -> Units:
    return Units(tuple(Topology(*axis) for axis in program.axes))


def in_arena(program: UnitProgram) -> list[int]:
    return [each for block in program.blocks for each in block.tensors]


def open_sizes(program: UnitProgram) -> list[DimVar]:
    """Those that the arena depends on."""
    return dim_vars(size for each in in_arena(program) for size in program.tensors[each].shape)


def shape_at(shape: Sequence[Any], sizes: Sizes) -> tuple[int, ...]:
    return tuple(evaluate_dim(size, sizes) for size in shape)


def bytes_on(tensor: CompiledTensor, unit: int, sizes: Sizes) -> int:
    return math.prod(shape_at(tensor.shape_on(unit), sizes)) * tensor.dtype.bytes


def view_of(arena: Array, endpoint: TransferEndpoint, start: int = 0) -> Array:
    """An endpoint's bytes, which must lie in its region. `arena` has an element for each address from `start` on."""
    counts, strides = zip(*endpoint.repeats, (endpoint.first.length, 1), strict=True)
    region = arena[endpoint.region.start - start : endpoint.region.stop - start]
    return np.ndarray(
        counts,
        arena.dtype,
        region,
        endpoint.first.offset * arena.itemsize,
        tuple(each * arena.itemsize for each in strides),
    )


def _boxes(tensor: CompiledTensor) -> Boxes:
    return tuple(Ranges(*zip(*cut, strict=True)) if cut else None for cut in tensor.shards) or (None,) * len(
        tensor.shape
    )


def _place(program: UnitProgram, sizes: Sizes) -> tuple[dict[int, int], int]:
    addresses: dict[int, int] = {}
    busy: list[tuple[int, int, int]] = []
    end = 0
    for block in program.blocks:
        busy = sorted(each for each in busy if each[2] >= block.first)
        most = max(_most_bytes(program.tensors[each], sizes) for each in block.tensors)
        size, address = -(-most // _ALIGNMENT) * _ALIGNMENT, 0
        for start, stop, _ in busy:
            address = stop if address + size > start and address < stop else address
        busy.append((address, address + size, block.last))
        addresses |= dict.fromkeys(block.tensors, address)
        end = max(end, address + size)
    return addresses, end


def _most_bytes(tensor: CompiledTensor, sizes: Sizes) -> int:
    own = (
        evaluate_dim(size, sizes) if each is None else each.longest
        for each, size in zip(_boxes(tensor), tensor.shape, strict=True)
    )
    return math.prod(own) * max(tensor.terms, 1) * tensor.dtype.bytes
