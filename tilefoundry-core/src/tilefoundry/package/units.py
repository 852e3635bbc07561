"""The program that the units of a plan follow, once its kernels are compiled. Tensors go by their positions."""

from __future__ import annotations

import math
from collections.abc import Mapping

import attrs

from tilefoundry.ir.types.dim import DimVar
from tilefoundry.package.tensors import CompiledTensor, SourceLine


@attrs.frozen
class Delivery:
    """Each unit gets its shard of `target` from the nearest units that have it, as `source` or as a part of that.

    They have the shards of `held`. Those that differ on the mesh axes in `split` have different ones, and on those in
    `partial` different terms. It is part of a collective of some `kind`, over a link of the mesh's `level`.
    """

    source: int
    target: int
    held: CompiledTensor
    split: tuple[int, ...]
    partial: tuple[int, ...]
    kind: str
    level: str
    bandwidth: float
    latency_ns: float
    sources: tuple[SourceLine, ...] = ()


@attrs.frozen
class Stage:
    """An exchange, and then on each unit an entry, which is handed `inputs` and then `outputs`."""

    deliveries: tuple[Delivery, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


@attrs.frozen
class Passed:
    """An argument or a result. If it is partial, the units that are `idle` have only the identity of `combiner`."""

    tensor: int
    idle: tuple[int, ...] = ()
    combiner: str | None = None


@attrs.frozen
class Block:
    """Memory in each unit's arena, which `tensors` have in turn, from the tick `first` to the tick `last`."""

    tensors: tuple[int, ...]
    first: int
    last: int


@attrs.frozen(eq=False)
class UnitProgram:
    """`axes` are the mesh's, each with its level's name. There is code for the units in `built`.

    `owners` has for each tensor the one whose memory it has. Each of `updates` is a result that may be written over an
    argument, and that argument, by their places in the call. `fixed` has the sizes that the signature lacks.
    A constant whose name is in `weight_parts` is those ranges of the weight that is named there.
    """

    axes: tuple[tuple[str, int], ...]
    built: tuple[int, ...]
    tensors: tuple[CompiledTensor, ...]
    owners: tuple[int, ...]
    parameters: tuple[Passed, ...]
    results: tuple[Passed, ...]
    stages: tuple[Stage, ...]
    blocks: tuple[Block, ...]
    updates: tuple[tuple[int, int], ...] = ()
    fixed: tuple[tuple[DimVar, int], ...] = ()
    weight_parts: Mapping[str, tuple[str, tuple[tuple[int, int], ...]]] = attrs.Factory(dict)

    @property
    def count(self) -> int:
        return math.prod(size for _, size in self.axes)
