"""The neutral statements over whole tiles. A backend that can emit these can run every program."""

from __future__ import annotations

import attrs

from tilefoundry.ir.structured.form import Combiner
from tilefoundry.ir.structured.scalar import Input, Scalar
from tilefoundry.ir.tir.memory import Ramp, Tile
from tilefoundry.ir.tir.stmts import Stmt
from tilefoundry.ir.types.dim import Dim


@attrs.frozen
class Map(Stmt):
    """`dst = body`, elementwise. Each `Input(n)` in the body is `operands[n]`; all have the shape of `dst`."""

    dst: Tile
    body: Scalar
    operands: tuple[Tile | Ramp, ...]


@attrs.frozen
class Copy(Stmt):
    """`dst = src`, of one dtype. With a `token` it may finish as late as the `Wait` for that token."""

    dst: Tile
    src: Tile
    token: str | None = None

    def as_map(self) -> Map:
        return Map(self.dst, Input(0, self.src.dtype), (self.src,))


@attrs.frozen
class Wait(Stmt):
    token: str


@attrs.frozen
class Fill(Stmt):
    dst: Tile
    value: Scalar

    def as_map(self) -> Map:
        return Map(self.dst, self.value, ())


@attrs.frozen
class Iota(Stmt):
    dst: Tile
    ramp: Ramp

    def as_map(self) -> Map:
        return Map(self.dst, Input(0, self.ramp.dtype), (self.ramp,))


@attrs.frozen
class Reduce(Stmt):
    """Joins `body` into what `dst` holds already. `dst` has the operands' shape, and stride 0 on the reduced axes."""

    dst: Tile
    body: Scalar
    operands: tuple[Tile | Ramp, ...]
    combiner: Combiner


@attrs.frozen
class Mma(Stmt):
    """`acc[m, n] = lhs[m, k] @ rhs[k, n]` in the dtype of `acc`, plus the old `acc` where `accumulate >= 0`."""

    acc: Tile
    lhs: Tile
    rhs: Tile
    accumulate: Dim


@attrs.frozen
class Gather(Stmt):
    """`dst = src.buffer[src.offset + offsets]`. Where an offset is negative, nothing is read and the result is 0."""

    dst: Tile
    src: Tile
    offsets: Tile


@attrs.frozen
class Scatter(Stmt):
    """Joins each element of `src`, in order, into `dst.buffer[dst.offset + offsets]`. Offsets may repeat."""

    dst: Tile
    src: Tile
    offsets: Tile
    combiner: Combiner


@attrs.frozen
class Scan(Stmt):
    """For each `n` in order: `carry[m]` is joined with `src[m, n]`, and `dst[m, n]` is the result."""

    dst: Tile
    src: Tile
    carry: Tile
    combiner: Combiner


@attrs.frozen
class TopK(Stmt):
    """`dst[m, k]` is the position in `src[m, :]` of its k-th largest, or smallest, element. Rows are contiguous.

    NaN is the largest, and of equals the earlier comes first.
    """

    dst: Tile
    src: Tile
    largest: bool
