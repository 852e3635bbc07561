"""A function's code for one target: the binaries, and all that it takes to call them."""

from __future__ import annotations

import enum
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import attrs

from tilefoundry.fusion.versions import Version
from tilefoundry.ir.tir.memory import Buffer
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import Atom, Dim, DimVar
from tilefoundry.ir.types.storage import StorageKind
from tilefoundry.package.tensors import CompiledTensor, SourceLine
from tilefoundry.package.units import UnitProgram
from tilefoundry.passes.products import KernelRecord
from tilefoundry.utils.arrays import Array

NOT_STORED = {"stored": False}


class ProfilingConfig(enum.StrEnum):
    """What `profile` can time: nothing, a whole call, or each of its kernels and exchanges too."""

    Disabled = "disabled"
    Overall = "overall"
    Full = "full"


@attrs.frozen
class HostFunction:
    """A host function as a loader sees it. The last `constants` of its buffers are the same from call to call.

    `arenas` is the bytes that it needs in each storage: for the kernels' own storages, that is per unit.
    """

    name: str
    buffers: tuple[Buffer, ...]
    scalars: tuple[Atom, ...] = ()
    constants: int = 0
    arenas: Mapping[StorageKind, Dim] = attrs.field(factory=dict, hash=False)


class ConstantKind(enum.StrEnum):
    WEIGHT = "weight"  # read from a resource, by name
    TABLE = "table"  # a constant of the program
    PREPARED = "prepared"  # computed at load


@attrs.frozen(eq=False)
class Table:
    """The elements of a constant. Entries that have the same Table share its memory."""

    data: Array = attrs.field(repr=False)


@attrs.frozen(eq=False)
class Constant:
    name: str
    kind: ConstantKind
    dtype: DType
    size: int
    table: Table | None = None


@attrs.frozen
class LoadCall:
    """A call of a host function at load. Equal `work` on equal inputs gives equal outputs.

    Each operand is the position of one of the entry's constants, and the element that it starts at.
    """

    host: str
    operands: tuple[tuple[int, int], ...]
    work: Hashable


@attrs.frozen
class InPlace:
    """A result that may be an argument's own memory. The caller then sets `flag` to 1, which skips a copy."""

    result: int
    argument: int
    flag: Atom


@attrs.frozen(eq=False)
class Entry:
    """A host function that calls run. It takes the first of `constants`; the rest serve only to make those."""

    host: HostFunction
    kernels: tuple[KernelRecord, ...] = ()
    constants: tuple[Constant, ...] = ()
    load_hosts: tuple[HostFunction, ...] = ()
    load_calls: tuple[LoadCall, ...] = ()
    in_place: tuple[InPlace, ...] = ()
    profile: TileProfilePlan | None = None

    def recipes(self, prefix: str) -> list[Hashable]:
        """For each constant, a key that says how it is made, and so is the same in another entry that could share it.

        `prefix` is that of the names of the entry's weights.
        """
        keys: list[Hashable] = [
            {ConstantKind.WEIGHT: prefix + each.name, ConstantKind.TABLE: (each.table, each.dtype)}.get(each.kind)
            for each in self.constants
        ]
        for call in self.load_calls:
            recipe = call.work, tuple((keys[at], start) for at, start in call.operands)
            for number, (at, _) in enumerate(call.operands):
                keys[at] = keys[at] or (recipe, number)
        return keys


@attrs.frozen(eq=False)
class Probe:
    """One kernel of an entry, as an entry of its own. `buffers` counts the entry's, and then the plan's temporaries."""

    entry: Entry
    buffers: tuple[int, ...]
    sources: tuple[SourceLine, ...] = ()
    predicted_ns: float | None = None


@attrs.frozen(eq=False)
class TileProfilePlan:
    """The probes, run in order, do what their entry does. `predict` gives their times at sizes that were left open."""

    probes: tuple[Probe, ...]
    temporaries: tuple[CompiledTensor, ...]
    predict: Callable[[Mapping[Any, int]], Sequence[float | None]] | None = attrs.field(
        default=None, metadata=NOT_STORED, repr=False
    )


@attrs.frozen
class Checkpoint:
    """A value on the way to the results. The evaluator makes it from its op number `step`, as that op's `result`."""

    tensor: CompiledTensor
    source: SourceLine
    scope: tuple[str, ...]
    step: int
    result: int = 0


@attrs.frozen(eq=False)
class Code:
    """One version of a function. It serves the calls whose sizes lie in `ranges`, and make nothing `assumed` negative.

    A function whose units each run a program has an entry for each stage of each unit, and any other has one.
    The entry of `diagnostic` takes the same arguments, and its results are its `checkpoints`.
    """

    binaries: Mapping[str, bytes] = attrs.field(repr=False)
    source: bytes = attrs.field(repr=False)
    entries: tuple[Entry, ...]
    ranges: tuple[tuple[DimVar, Dim], ...] = ()
    assumed: tuple[Dim, ...] = ()
    diagnostic: Code | None = None
    checkpoints: tuple[Checkpoint, ...] = ()

    @property
    def version(self) -> Version:
        return Version(dict(self.ranges), self.assumed)


@attrs.frozen(eq=False)
class Build:
    """A function's versions, for the package's target at the position `target`."""

    versions: tuple[Code, ...]
    units: UnitProgram | None = None
    target: int = 0
