"""The kinds of region, and the fused function that strings them together.

In a region, every load is of a flat buffer. Operands and axes are named by position, so regions that do the same
work on different tensors are equal, and share a kernel.
"""

from __future__ import annotations

import enum
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import attrs

from tilefoundry.fusion.graph import Origin
from tilefoundry.ir.structured import Combiner, Scalar, Value
from tilefoundry.ir.structured.scalar import Load
from tilefoundry.ir.tir.builder import Names
from tilefoundry.ir.tir.memory import Buffer
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import Axis, Dim, Symbol
from tilefoundry.utils.arrays import Array
from tilefoundry.utils.graph import unique


class RegionKind(enum.StrEnum):
    MAP = "map"
    ROW = "row"
    CONTRACTION = "contraction"
    ATTENTION = "attention"
    SCAN = "scan"
    TOP_K = "top_k"
    SCATTER = "scatter"
    SEQUENTIAL = "sequential"


@attrs.frozen(kw_only=True)
class Region:
    """`constants` are the operands that are fixed at load, which a plan may therefore repack."""

    kind: ClassVar[RegionKind]
    operands: tuple[Buffer, ...] = ()
    constants: frozenset[Buffer] = frozenset()


@attrs.frozen
class MapRegion(Region):
    """`target = body` at each point of `axes` where `condition >= 0`."""

    kind: ClassVar[RegionKind] = RegionKind.MAP
    axes: tuple[Axis, ...]
    target: Load
    body: Scalar
    condition: Dim = 0


@attrs.frozen
class Stage:
    """Within one row: `target = body` over `axes`, or, given a combiner, `body` joined over them."""

    axes: tuple[Axis, ...]
    target: Load
    body: Scalar
    combiner: Combiner | None = None


@attrs.frozen
class RowRegion(Region):
    """The stages run in order for each point of `rows`. Each row has its own `locals`, of so many elements."""

    kind: ClassVar[RegionKind] = RegionKind.ROW
    rows: tuple[Axis, ...]
    stages: tuple[Stage, ...]
    locals: tuple[tuple[Buffer, Dim], ...]


@attrs.frozen
class Product:
    """`target = epilogue`, in which `Input(n)` is the sum of the region's `lhs` times `rhs[n]`."""

    columns: Axis
    rhs: tuple[Scalar, ...]
    epilogue: Scalar
    target: Load


@attrs.frozen
class ContractionRegion(Region):
    """Matrix products that share a left operand. `lhs` does not vary with columns, nor any `rhs` with rows."""

    kind: ClassVar[RegionKind] = RegionKind.CONTRACTION
    batch: tuple[Axis, ...]
    rows: Axis
    depth: Axis
    lhs: Scalar
    products: tuple[Product, ...]
    accumulator: DType


@attrs.frozen
class AttentionRegion(Region):
    """`target = epilogue`, in which `Input(0)` is the sum over `keys` of `softmax(score) * value`.

    `Input(0)` in `score` is the sum over `depth` of `query * key`. The points of `group` and `queries` share their keys
    and values. Where `visible < 0` a key is hidden; it falls by one with each key and never falls with `queries`.
    """

    kind: ClassVar[RegionKind] = RegionKind.ATTENTION
    batch: tuple[Axis, ...]
    group: Axis
    queries: Axis
    keys: Axis
    depth: Axis
    width: Axis
    query: Scalar
    key: Scalar
    value: Scalar
    score: Scalar
    visible: Dim | None
    empty_is_zero: bool
    epilogue: Scalar
    target: Load


@attrs.frozen
class ScanRegion(Region):
    """For each point of `rows`, `target` joins `body` over `along` up to and including its own position."""

    kind: ClassVar[RegionKind] = RegionKind.SCAN
    rows: tuple[Axis, ...]
    along: Axis
    target: Load
    body: Scalar
    combiner: Combiner


@attrs.frozen
class TopKRegion(Region):
    """For each point of `rows`, `target` at each of `places` is the point of `candidates` whose `body` ranks there."""

    kind: ClassVar[RegionKind] = RegionKind.TOP_K
    rows: tuple[Axis, ...]
    places: Axis
    candidates: Axis
    target: Load
    body: Scalar
    largest: bool


@attrs.frozen
class ScatterRegion(Region):
    """Joins `body` into `target` at each point of `axes`. Points that differ only on `ordered` may share a target."""

    kind: ClassVar[RegionKind] = RegionKind.SCATTER
    axes: tuple[Axis, ...]
    ordered: tuple[Axis, ...]
    target: Load
    body: Scalar
    combiner: Combiner


@attrs.frozen
class SequentialRegion(Region):
    """The steps run in order, once for each point of `axis`. Its extent may use `count`, the value of the operand."""

    kind: ClassVar[RegionKind] = RegionKind.SEQUENTIAL
    axis: Axis
    steps: tuple[Step, ...]
    count: Symbol | None = None


class Role(enum.Enum):
    ARGUMENT = enum.auto()
    RESULT = enum.auto()
    TEMPORARY = enum.auto()
    WEIGHT = enum.auto()  # read from a resource, by name
    TABLE = enum.auto()  # a constant of the program
    PREPARED = enum.auto()  # computed at load


@attrs.define(eq=False, repr=False)
class Storage:
    """The memory of one tensor, or of a chain of updates to it."""

    name: str
    dtype: DType
    size: Dim
    role: Role
    table: Array | None = None

    def __repr__(self) -> str:
        return self.name

    @property
    def is_constant(self) -> bool:
        return self.role in (Role.WEIGHT, Role.TABLE, Role.PREPARED)


@attrs.frozen
class Slot:
    """What an operand is bound to: a storage, from an offset on."""

    storage: Storage
    offset: Dim = 0


@attrs.frozen
class Step:
    """A region with its operands bound. It runs where `condition >= 0`.

    `reads` and `writes` are the nodes of the graph that it joins, by which it is traced back to the source.
    `origins` are the calls that it then comes to, which only a build for profiling works out.
    """

    region: Region
    slots: tuple[Slot, ...] = ()
    condition: Dim = 0
    reads: tuple[Value, ...] = attrs.field(default=(), eq=False, kw_only=True)
    writes: tuple[Value, ...] = attrs.field(default=(), eq=False, kw_only=True)
    origins: tuple[Origin, ...] = attrs.field(default=(), eq=False, kw_only=True)


@attrs.frozen
class Donation:
    """A result that may be an argument's own memory. The caller then sets `flag` to 1, which skips a copy."""

    argument: int
    flag: Symbol


@attrs.frozen(eq=False)
class FusedFunction:
    """`preparation` runs once, at load; `steps` run at each call. `donations` is keyed by result.

    `shapes` has those of the arguments, and then those of the results. One that has `parts` only stands for those
    functions, so that they are compiled together and share their kernels.
    """

    name: str
    arguments: tuple[Storage, ...]
    results: tuple[Storage, ...]
    preparation: tuple[Step, ...]
    steps: tuple[Step, ...]
    donations: Mapping[int, Donation]
    shapes: tuple[tuple[Dim, ...], ...]
    parts: tuple[FusedFunction, ...] = ()

    @classmethod
    def of_parts(cls, name: str, parts: tuple[FusedFunction, ...]) -> FusedFunction:
        preparation = tuple(step for part in parts for step in part.preparation)
        return cls(name, (), (), preparation, tuple(step for part in parts for step in part.steps), {}, (), parts)


def walk_steps(steps: tuple[Step, ...]) -> Iterator[Step]:
    """The steps, each followed by those inside it."""
    for step in steps:
        yield step
        if isinstance(step.region, SequentialRegion):
            yield from walk_steps(step.region.steps)


def region_names(fused: FusedFunction) -> dict[Region, str]:
    """Each distinct region's name, with which those of its kernels begin."""
    fresh_name, regions = Names(), unique(step.region for step in walk_steps(fused.preparation + fused.steps))
    return {region: fresh_name(region.kind.value) for region in regions}


def written_operands(region: Region) -> list[int]:
    """Their positions. The region must not be a loop."""
    parts: Any = getattr(region, "stages", None) or getattr(region, "products", None) or [region]
    written = {part.target.source for part in parts}
    return [number for number, buffer in enumerate(region.operands) if buffer in written]


def written_storages(step: Step) -> frozenset[Storage]:
    """The step must not be a loop."""
    return frozenset(step.slots[number].storage for number in written_operands(step.region))


def parallel_axes(region: Region) -> tuple[Axis, ...]:
    """Those whose points are independent of each other."""
    match region:
        case MapRegion():
            return region.axes
        case RowRegion() | ScanRegion() | TopKRegion():
            return region.rows
        case ContractionRegion():
            return *region.batch, region.rows, *(each.columns for each in region.products)
        case AttentionRegion():
            return *region.batch, region.group, region.queries
        case ScatterRegion():
            return tuple(axis for axis in region.axes if axis not in region.ordered)
    return ()
