"""Drops the names that nothing uses, and the blocks that this leaves empty."""

from __future__ import annotations

from typing import Any

import attrs

from tilefoundry.ir.tir.stmts import Allocate, For, If, Let, Sequential, Stmt
from tilefoundry.ir.tir.uses import declared_by, names_in


def pruned(stmt: Stmt, used: set[Any]) -> Stmt:
    """`used` has the names that later statements need, and gains those that this one does."""
    match stmt:
        case Sequential():
            return Sequential.of(reversed([pruned(child, used) for child in reversed(stmt.body)]))
        case Let() | Allocate() if declared_by(stmt) not in used:
            return Sequential()
        case If():
            stmt = If(stmt.condition, pruned(stmt.then, used), pruned(stmt.otherwise, used))
        case _ if stmt.children:
            stmt = attrs.evolve(stmt, body=pruned(stmt.children[0], used))  # type: ignore[call-arg]
    if isinstance(stmt, If | For) and all(child == Sequential() for child in stmt.children):
        return Sequential()
    used |= names_in(stmt)
    return stmt
