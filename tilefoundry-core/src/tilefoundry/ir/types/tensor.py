"""The types of values."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import attrs

from tilefoundry.ir.types.checks import SizeCheck, require_equal
from tilefoundry.ir.types.dim import Dim, DimExpr, as_dim, highest, product, substitute
from tilefoundry.ir.types.dtype import DType
from tilefoundry.ir.types.limits import require_rank
from tilefoundry.ir.types.shard.shard_layout import AnyLayout, to_layout
from tilefoundry.ir.types.storage import StorageKind, resolve_storage
from tilefoundry.utils.errors import ProgramError

Shape: TypeAlias = tuple[Dim, ...]
Type: TypeAlias = "TensorType | TupleType"


def _as_shape(shape: Sequence[Dim]) -> Shape:
    if not isinstance(shape, tuple | list):
        raise ProgramError(f"a shape must be a tuple, not {shape!r}", fix=f"write ({shape},)")
    require_rank(len(shape))
    dims = tuple(as_dim(dim, "a size") for dim in shape)
    if any(highest(dim) < 0 for dim in dims):
        raise ProgramError(f"the shape {dims} has a negative size")
    return dims


def _as_dtype(dtype: str | DType) -> DType:
    return DType.from_name(dtype)


@attrs.frozen
class TensorType:
    """`layout` and `storage` say where the elements are. They never change what the values are."""

    shape: Shape = attrs.field(converter=_as_shape)
    dtype: DType = attrs.field(converter=_as_dtype)
    layout: AnyLayout | None = attrs.field(default=None, converter=to_layout)
    storage: StorageKind = attrs.field(default=StorageKind.GMEM, converter=resolve_storage)

    def __attrs_post_init__(self) -> None:
        if self.layout is not None and (check := self.layout_check()).verdict() is False:
            raise ProgramError(check.explain())

    def __str__(self) -> str:
        parts = [self.shape, f'"{self.dtype}"', self.layout, f'"{self.storage}"']
        count = 4 if self.storage != StorageKind.GMEM else 2 if self.layout is None else 3
        return f"Tensor[{', '.join(map(str, parts[:count]))}]"

    def layout_check(self) -> SizeCheck:
        """The condition that the layout has a place for each element."""
        size = self.size if self.layout is None else self.layout.size
        message = f"the layout {getattr(self.layout, 'shape', None)} does not hold the elements of {self.shape}"
        return SizeCheck(size, self.size, True, message)

    @property
    def is_placed(self) -> bool:
        """Whether it says anything of where its elements are."""
        return self.layout is not None or self.storage is not StorageKind.GMEM

    @property
    def unplaced(self) -> TensorType:
        return TensorType(self.shape, self.dtype) if self.is_placed else self

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Dim:
        """The number of elements."""
        return product(self.shape)

    def substituted(self, values: Mapping[Any, Dim]) -> TensorType:
        shape = tuple(substitute(dim, values) for dim in self.shape)
        return TensorType(shape, self.dtype, self.layout and _substituted(self.layout, values), self.storage)


def _substituted(part: Any, values: Mapping[Any, Dim]) -> Any:
    if isinstance(part, tuple):
        return tuple(_substituted(item, values) for item in part)
    if isinstance(part, AnyLayout):
        return type(part)(*_substituted(attrs.astuple(part, recurse=False), values))  # type: ignore[arg-type]
    return substitute(part, values) if isinstance(part, DimExpr) else part


@attrs.frozen
class TupleType:
    fields: tuple[Type, ...]

    def __str__(self) -> str:
        return f"tuple[{', '.join(map(str, self.fields))}]"

    def substituted(self, values: Mapping[Any, Dim]) -> TupleType:
        return TupleType(tuple(field.substituted(values) for field in self.fields))


@attrs.frozen
class UnitType:
    """The type of a statement that is run for its effect."""


@attrs.frozen
class CallableType:
    parameters: tuple[TensorType, ...]
    result: Type


def tensor_leaves(type: Type) -> list[TensorType]:
    """The tensors of a type, in order, however its tuples nest."""
    return [type] if isinstance(type, TensorType) else [leaf for field in type.fields for leaf in tensor_leaves(field)]


def unplaced(type: Type) -> Type:
    return type.unplaced if isinstance(type, TensorType) else TupleType(tuple(map(unplaced, type.fields)))


def require_same_type(found: Type, expected: Type, message: str) -> None:
    """Demand the same tuples, dtypes and sizes. Layouts are not compared."""

    def outline(type: Type) -> Any:
        return (type.rank, type.dtype) if isinstance(type, TensorType) else list(map(outline, type.fields))

    if outline(found) != outline(expected):
        raise ProgramError(message)
    for actual, wanted in zip(tensor_leaves(found), tensor_leaves(expected), strict=True):
        for size, wanted_size in zip(actual.shape, wanted.shape, strict=True):
            require_equal(size, wanted_size, message)


def nest_like(type: Type, leaves: Sequence[Any]) -> Any:
    """Arrange one value per tensor leaf into the tuples of `type`."""
    return _take(type, iter(leaves))


def _take(type: Type, leaves: Iterator[Any]) -> Any:
    # Not a closure: one that calls itself is a cycle, and would keep a call's results alive until the next collection.
    return next(leaves) if isinstance(type, TensorType) else tuple(_take(field, leaves) for field in type.fields)


def flatten(value: Any) -> list[Any]:
    """The leaves of nested tuples."""
    return [leaf for item in value for leaf in flatten(item)] if isinstance(value, tuple | list) else [value]
