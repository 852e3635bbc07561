"""The tensors of a compiled function. Like every record of a package, their fields are the format of its manifest."""

from __future__ import annotations

import enum
import linecache

import attrs

from tilefoundry.ir.types import DType, TensorType
from tilefoundry.ir.types.dim import Dim, product
from tilefoundry.utils.errors import Span


class TensorRole(enum.StrEnum):
    ARGUMENT = "argument"
    WEIGHT = "weight"
    RESULT = "result"
    TEMPORARY = "temporary"


@attrs.frozen
class CompiledTensor:
    """If any axis is cut, `shards` has for each axis every unit's half-open range, or None if all have the whole.

    A unit holds `terms` of its shard one after another, if that is not 0, which have yet to be joined.
    """

    name: str
    role: TensorRole
    dtype: DType
    shape: tuple[Dim, ...]
    shards: tuple[tuple[tuple[int, int], ...] | None, ...] = ()
    terms: int = 0

    @property
    def type(self) -> TensorType:
        return TensorType(self.shape, self.dtype)

    def ranges_on(self, unit: int) -> tuple[tuple[int, Dim], ...]:
        cuts = self.shards or (None,) * len(self.shape)
        return tuple((0, size) if cut is None else cut[unit] for cut, size in zip(cuts, self.shape, strict=True))

    def shape_on(self, unit: int) -> tuple[Dim, ...]:
        return (self.terms,) * bool(self.terms) + tuple(stop - start for start, stop in self.ranges_on(unit))


@attrs.frozen
class Binding:
    """A dense, row-major tensor that a host function is handed, at `position` among its buffers."""

    position: int
    tensor: CompiledTensor
    is_written: bool

    @property
    def bytes(self) -> Dim:
        return product(self.tensor.shape) * self.tensor.dtype.bytes


@attrs.frozen
class SourceLine:
    """An op, and the line that calls it."""

    op: str
    span: Span | None = None
    text: str = ""

    @classmethod
    def of(cls, op: str, span: Span | None) -> SourceLine:
        return cls(op, span, linecache.getline(span.file, span.line).strip() if span else "")

    @property
    def place(self) -> str:
        """As in `mlp.py:12`."""
        return f"{self.span.file_name}:{self.span.line}" if self.span else ""
