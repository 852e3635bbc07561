"""Generic traversal of HIR and TIR. Neither recurses on the length of a program."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator

import attrs

from tilefoundry.ir.core.expr import Expr
from tilefoundry.ir.tir.memory import Buffer, Tile
from tilefoundry.ir.tir.stmts import If, Sequential, Stmt
from tilefoundry.utils.graph import postorder


def walk_exprs(roots: Iterable[Expr], known: Container[Expr] = ()) -> list[Expr]:
    """The expressions under `roots`, operands first, leaving out those in `known` and what only they lead to."""
    return postorder(
        (root for root in roots if root not in known),
        lambda node: (child for child in node.children if child not in known),
    )


def walk_stmts(stmt: Stmt) -> Iterator[Stmt]:
    """A statement and all those inside it, in program order."""
    pending = [stmt]
    while pending:
        current = pending.pop()
        yield current
        pending.extend(reversed(current.children))


def buffers_of(stmt: Stmt) -> list[Buffer]:
    return [tile.buffer for tile in tiles_of(stmt)]


def tiles_of(stmt: Stmt) -> list[Tile]:
    """The tiles that a statement itself touches, leaving out those of the statements inside it."""
    fields = attrs.astuple(stmt, recurse=False)
    parts = (part for field in fields for part in (field if isinstance(field, tuple) else (field,)))
    return [part for part in parts if isinstance(part, Tile)]


def rewrite_stmts(stmt: Stmt, replace: Callable[[Stmt], Stmt | None]) -> Stmt:
    """Offer each statement to `replace`, innermost first. None keeps it."""
    match stmt:
        case Sequential(body=body):
            stmt = Sequential.of(rewrite_stmts(child, replace) for child in body)
        case If():
            stmt = If(stmt.condition, rewrite_stmts(stmt.then, replace), rewrite_stmts(stmt.otherwise, replace))
        case _ if stmt.children:  # a loop, of any kind
            stmt = attrs.evolve(stmt, body=rewrite_stmts(stmt.children[0], replace))  # type: ignore[call-arg]
    return replace(stmt) or stmt
