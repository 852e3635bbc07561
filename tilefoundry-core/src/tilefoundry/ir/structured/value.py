"""A tensor as a structured form sees its operands."""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from tilefoundry.ir.structured.scalar import Literal, Load, Loaded, Position, Scalar
from tilefoundry.ir.types.dim import Dim, product
from tilefoundry.ir.types.dtype import DType
from tilefoundry.ir.types.tensor import Shape
from tilefoundry.utils.errors import ProgramError


@attrs.define(eq=False, repr=False)
class Value:
    """Subscript it with one index for each axis to get an element."""

    name: str
    shape: Shape
    dtype: DType

    def __repr__(self) -> str:
        return self.name

    @property
    def size(self) -> Dim:
        return product(self.shape)

    def element(self, indices: tuple[Dim, ...]) -> Scalar:
        return Load(self, indices)

    def __getitem__(self, indices: Sequence[Dim] | Dim) -> Scalar:
        own = tuple(indices) if isinstance(indices, Sequence) else (indices,)
        if len(own) != len(self.shape):
            raise ProgramError(f"{self.name} has {len(self.shape)} axes, and is given {len(own)} indices")
        return self.element(own)

    def broadcast(self, indices: Sequence[Dim]) -> Scalar:
        """The element that NumPy's broadcasting puts at `indices`."""
        trailing = indices[len(indices) - len(self.shape) :]
        return self[[0 if extent == 1 else index for index, extent in zip(trailing, self.shape, strict=True)]]

    def index(self, indices: Sequence[Dim]) -> Dim:
        """An element of an integer tensor, for use in an index map."""
        match self[indices]:
            case Load() as load:
                return Loaded(load)
            case Position(index=index):
                return index
            case Literal(value=value):
                return int(value)
        return Loaded(Load(self, tuple(indices)))
