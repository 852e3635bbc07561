"""The names that statements declare, use and write."""

from __future__ import annotations

from typing import Any

import attrs

from tilefoundry.ir.structured.access import dims_in
from tilefoundry.ir.tile import TensorCall
from tilefoundry.ir.tir.memory import Buffer, Tile
from tilefoundry.ir.tir.procedure import IntrinsicCall, Invoke, Parallel
from tilefoundry.ir.tir.stmts import Allocate, CheckIndex, For, Let, Sequential, Stmt
from tilefoundry.ir.types.dim import atoms_of
from tilefoundry.ir.visitor import buffers_of, walk_stmts
from tilefoundry.plugins import current_manager


def declared_by(stmt: Stmt) -> Any:
    """The buffer or the integer that a statement names for the rest of its block, if it does."""
    return stmt.buffer if isinstance(stmt, Allocate) else stmt.name if isinstance(stmt, Let | CheckIndex) else None


def names_in(stmt: Stmt) -> set[Any]:
    """The buffers and the integers that a statement itself uses."""
    if isinstance(stmt, For | Parallel):
        dims = [stmt.axis.extent]
    elif isinstance(stmt, Invoke):
        dims = dims_in((stmt.args, tuple(size for _, size in stmt.sizes), stmt.grid))
    else:
        parts = () if isinstance(stmt, Sequential) else attrs.astuple(stmt, recurse=False)
        dims = dims_in(
            tuple(part for part in parts[isinstance(stmt, Let | CheckIndex) :] if not isinstance(part, Stmt))
        )
    return {*buffers_of(stmt), *(atom for dim in dims for atom in atoms_of(dim) if not atom.operands)}


def written_by(body: Stmt) -> set[Buffer]:
    """The buffers that some statement in `body` changes."""
    tiles: list[Any] = []
    for stmt in walk_stmts(body):
        match stmt:
            case TensorCall():
                instruction = current_manager().registry("instruction").find(stmt.name)
                roles = [each.role for each in instruction.operands] if instruction else ["write"] * len(stmt.operands)
                tiles += (each for each, role in zip(stmt.operands, roles, strict=True) if role != "read")
            case Invoke(procedure=callee):
                inner = written_by(callee.tir.body)
                tiles += (arg for arg, buffer in zip(stmt.args, callee.tir.buffers, strict=True) if buffer in inner)
            case IntrinsicCall():
                tiles += (arg for number, arg in enumerate(stmt.args) if number in stmt.intrinsic.writes)
            case _:
                tiles += (getattr(stmt, part, None) for part in ("dst", "acc", "carry"))
    return {tile.buffer for tile in tiles if isinstance(tile, Tile)}
