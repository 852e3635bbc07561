"""Control flow, names and allocation. A name is in scope to the end of the block that declares it."""

from __future__ import annotations

from collections.abc import Iterable

import attrs

from tilefoundry.ir.tir.memory import Buffer, Tile
from tilefoundry.ir.types.dim import Atom, Axis, Dim, ceildiv


@attrs.frozen
class Stmt:
    @property
    def children(self) -> tuple[Stmt, ...]:
        return ()


@attrs.frozen
class Sequential(Stmt):
    body: tuple[Stmt, ...] = ()

    @classmethod
    def of(cls, stmts: Iterable[Stmt]) -> Sequential:
        """One flat sequence."""
        return cls(tuple(inner for stmt in stmts for inner in (stmt.body if isinstance(stmt, Sequential) else (stmt,))))

    @property
    def children(self) -> tuple[Stmt, ...]:
        return self.body


@attrs.frozen
class For(Stmt):
    """Runs `body` at each point of `axis`, in order."""

    axis: Axis
    body: Stmt

    @property
    def children(self) -> tuple[Stmt, ...]:
        return (self.body,)


@attrs.frozen
class While(Stmt):
    """Runs `body` again and again, until it breaks."""

    body: Stmt

    @property
    def children(self) -> tuple[Stmt, ...]:
        return (self.body,)


@attrs.frozen
class Break(Stmt):
    """Leaves the innermost loop."""


@attrs.frozen
class Continue(Stmt):
    """Starts the next trip of the innermost loop."""


@attrs.frozen
class If(Stmt):
    """Runs `then` if `condition >= 0`."""

    condition: Dim
    then: Stmt
    otherwise: Stmt = Sequential()

    @property
    def children(self) -> tuple[Stmt, ...]:
        return self.then, self.otherwise


@attrs.frozen
class Let(Stmt):
    """Names an integer: an expression, or the one element of a tile."""

    name: Atom
    value: Dim | Tile


@attrs.frozen
class CheckIndex(Stmt):
    """Names `index` once it is known to lie in [0, extent), after adding `extent` to a negative one if it `wraps`.

    Otherwise the unit stops, and the call fails with a message that starts with `what`.
    """

    name: Atom
    index: Dim
    extent: Dim
    wraps: bool
    what: str


@attrs.frozen
class AllocationRequirements:
    """What a buffer needs. The estimator and the allocator both read this record."""

    bytes: Dim
    alignment: int

    @property
    def padded_bytes(self) -> Dim:
        return ceildiv(self.bytes, self.alignment) * self.alignment


@attrs.frozen
class Allocate(Stmt):
    """Declares an uninitialised buffer. Placement gives it an `offset`, in bytes, into its storage's arena."""

    buffer: Buffer
    requirements: AllocationRequirements
    offset: Dim | None = None


@attrs.frozen
class Barrier(Stmt):
    """What the unit's threads wrote before it, they can all read after it."""
