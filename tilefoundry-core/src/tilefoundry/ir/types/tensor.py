"""The types of values."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import attrs

from tilefoundry.ir.types.dim import Dim, as_dim, highest, product, substitute
from tilefoundry.ir.types.dtype import DType
from tilefoundry.utils.errors import ProgramError

Shape: TypeAlias = tuple[Dim, ...]
Type: TypeAlias = "TensorType | TupleType"


def _as_shape(shape: Sequence[Dim]) -> Shape:
    if not isinstance(shape, tuple | list):
        raise ProgramError(f"a shape must be a tuple, not {shape!r}", fix=f"write ({shape},)")
    dims = tuple(as_dim(dim, "a size") for dim in shape)
    if any(highest(dim) < 0 for dim in dims):
        raise ProgramError(f"the shape {dims} has a negative size")
    return dims


def _as_dtype(dtype: str | DType) -> DType:
    return DType.from_name(dtype)


@attrs.frozen
class TensorType:
    shape: Shape = attrs.field(converter=_as_shape)
    dtype: DType = attrs.field(converter=_as_dtype)

    def __str__(self) -> str:
        return f'Tensor[{self.shape}, "{self.dtype}"]'

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Dim:
        """The number of elements."""
        return product(self.shape)

    def substituted(self, values: Mapping[Any, Dim]) -> TensorType:
        return TensorType(tuple(substitute(dim, values) for dim in self.shape), self.dtype)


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


def nest_like(type: Type, leaves: Sequence[Any]) -> Any:
    """Arrange one value per tensor leaf into the tuples of `type`."""
    return _take(type, iter(leaves))


def _take(type: Type, leaves: Iterator[Any]) -> Any:
    # Not a closure: one that calls itself is a cycle, and would keep a call's results alive until the next collection.
    return next(leaves) if isinstance(type, TensorType) else tuple(_take(field, leaves) for field in type.fields)


def flatten(value: Any) -> list[Any]:
    """The leaves of nested tuples."""
    return [leaf for item in value for leaf in flatten(item)] if isinstance(value, tuple | list) else [value]
