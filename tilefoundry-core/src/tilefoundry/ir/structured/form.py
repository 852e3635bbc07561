"""The forms that say how each element of a tensor is computed."""

from __future__ import annotations

import enum
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import attrs

from tilefoundry.ir.structured.kinds import BinaryKind
from tilefoundry.ir.structured.scalar import Scalar, literal, rewrite
from tilefoundry.ir.types.dim import Axis, Dim, DimExpr, product, total
from tilefoundry.ir.types.dtype import DType

_T = TypeVar("_T")


class Combiner(enum.Enum):
    """How a reduction joins two values."""

    SUM = BinaryKind.ADD
    PROD = BinaryKind.MUL
    MAX = BinaryKind.MAX
    MIN = BinaryKind.MIN

    def identity(self, dtype: DType) -> Scalar:
        lowest, highest = dtype.limits
        return literal({"SUM": 0, "PROD": 1, "MAX": lowest, "MIN": highest}[self.name], dtype)


@attrs.frozen
class StructuredForm:
    """The element at `axes` is `body`, joined over the `reducing` axes by `combiner` if there is one.

    The index maps are the indices of the loads in `body`.
    """

    axes: tuple[Axis, ...]
    body: Scalar
    reducing: tuple[Axis, ...] = ()
    combiner: Combiner | None = None


@attrs.frozen
class UpdateForm:
    """A copy of `base` whose element at `target` is `body`, for each point of `axes` where `condition >= 0`.

    With a `combiner`, several points may have one target, and each is joined into what is there.
    """

    base: Any
    axes: tuple[Axis, ...]
    target: tuple[Dim, ...]
    body: Scalar
    condition: Dim = 0
    combiner: Combiner | None = None


@attrs.frozen
class ScanForm:
    """The element at `axes` joins `body` over the axis `along`, up to and including its own position there."""

    axes: tuple[Axis, ...]
    body: Scalar
    along: Axis
    combiner: Combiner


@attrs.frozen
class RankForm:
    """The last of `axes` counts off the points of `candidates`, from the largest `body` down or from the smallest up.

    NaN is the largest, and of equals the earlier comes first.
    """

    axes: tuple[Axis, ...]
    body: Scalar
    candidates: Axis
    largest: bool


def axes_over(shape: Iterable[Dim], prefix: str = "i") -> tuple[Axis, ...]:
    """One axis for each size. They are named by position, so that equal forms compare equal."""
    return tuple(Axis(f"{prefix}{number}", extent) for number, extent in enumerate(shape))


def indices_of(axes: Iterable[Axis]) -> tuple[Dim, ...]:
    """The axes as indices; one that has a single point is 0."""
    return tuple(0 if axis.extent == 1 else axis for axis in axes)


def row_major(shape: Sequence[Dim]) -> tuple[Dim, ...]:
    """The strides of a dense tensor whose last axis is contiguous."""
    return tuple(product(shape[axis + 1 :]) for axis in range(len(shape)))


def linearize(indices: Sequence[Dim], strides: Sequence[Dim]) -> Dim:
    return total(index * stride for index, stride in zip(indices, strides, strict=True))


def delinearize(offset: Dim, shape: Sequence[Dim]) -> tuple[Dim, ...]:
    """The indices of the element at a row-major offset."""
    quotients = [offset // stride if stride != 0 else 0 for stride in row_major(shape)]
    return tuple(
        0 if extent == 1 else quotient - (quotients[axis - 1] * extent if axis else 0)
        for axis, (quotient, extent) in enumerate(zip(quotients, shape, strict=True))
    )


def transform(
    record: _T, on_node: Callable[[Scalar], Scalar] | None = None, on_dim: Callable[[Dim], Dim] | None = None
) -> _T:
    """Rewrite every scalar and integer expression in a record, through its tuples and nested value records."""
    result: Any = record
    if isinstance(record, Scalar):
        result = rewrite(record, on_node, on_dim)
    elif isinstance(record, DimExpr):
        result = on_dim(record) if on_dim else record
    elif isinstance(record, tuple):
        items = tuple(transform(item, on_node, on_dim) for item in record)
        result = record if all(map(operator.is_, items, record)) else items
    elif is_value_record(record):
        fields = attrs.fields(type(record))  # type: ignore[arg-type]
        old = tuple(getattr(record, each.name) for each in fields)
        if (new := transform(old, on_node, on_dim)) is not old:
            result = type(record)(**{each.alias: part for each, part in zip(fields, new, strict=True)})
    return result  # type: ignore[no-any-return]


def contents(record: object) -> tuple[list[Scalar], list[Dim]]:
    """The scalar expressions in a record, and the integer expressions that stand outside them."""
    scalars: list[Scalar] = []
    dims: list[Dim] = []
    pending = [record]
    while pending:
        item = pending.pop()
        if isinstance(item, Scalar):
            scalars.append(item)
        elif isinstance(item, DimExpr):
            dims.append(item)
        elif isinstance(item, tuple):
            pending.extend(reversed(item))
        elif is_value_record(item):
            pending.extend(getattr(item, each.name) for each in reversed(attrs.fields(type(item))))  # type: ignore[arg-type]
    return scalars, dims


def is_value_record(item: object) -> bool:
    """Whether it is a record of its own parts. One that compares by identity refers to something, such as a tensor."""
    return attrs.has(type(item)) and type(item).__eq__ is not object.__eq__
