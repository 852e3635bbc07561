"""Meshes over a machine's threads. Unlike other parallel blocks, they stay within a kernel and keep their barriers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeGuard

from tilefoundry.ir.tir.procedure import Parallel
from tilefoundry.ir.tir.stmts import Allocate, Barrier, Break, Continue, For, If, Let, Sequential, Stmt, While
from tilefoundry.ir.tir.uses import declared_by, names_in
from tilefoundry.ir.types.dim import Axis, highest
from tilefoundry.ir.types.shard import Layout, Mesh
from tilefoundry.ir.visitor import rewrite_stmts, walk_stmts
from tilefoundry.utils.errors import CompileError


def is_thread_block(stmt: Stmt, level: str | None) -> TypeGuard[Parallel]:
    """Whether it runs on the threads of one task, which are the units of `level`."""
    return isinstance(stmt, Parallel) and stmt.mesh is not None and [t.name for t in stmt.mesh.topologies] == [level]


def with_thread_blocks(body: Stmt, level: str | None, fresh_name: Callable[[str], str]) -> Stmt:
    """`body` with each mesh that ends in `level` as a thread block, inside a block over its other levels."""

    def split(stmt: Stmt) -> Stmt | None:
        if not isinstance(stmt, Parallel) or stmt.mesh is None or stmt.mesh.topologies[-1].name != level:
            return None
        mesh = stmt.mesh
        if mesh.offset is not None or mesh.layout != Layout(mesh.shape):
            fix = "open a mesh of them all in row-major order, and this one inside it"
            raise CompileError(f"the outermost mesh of threads must list them all in order, unlike {mesh}", fix=fix)
        if is_thread_block(stmt, level):
            _require_uniform_barriers(stmt.body, {stmt.axis}, False)
            return None
        threads = mesh.topologies[-1]
        task, thread = (
            Axis(fresh_name("task"), highest(mesh.size) // threads.size),
            Axis(fresh_name("thread"), threads.size),
        )
        own = Sequential.of([Let(stmt.axis, task * threads.size + thread), stmt.body])
        return Parallel(task, Sequential((Parallel(thread, own, Mesh(threads, (threads.size,))),)))

    return rewrite_stmts(body, split) if level else body


def _require_uniform_barriers(stmt: Stmt, varying: set[Any], may_differ: bool) -> None:
    """`varying` has what may differ between threads: their numbers, their own tensors, and what follows from those."""
    if isinstance(stmt, Barrier) and may_differ:
        fix = "keep it under `for` and `if` that depend on neither the thread nor its own tensors"
        raise CompileError("the threads of a mesh may not all reach this T.sync equally often", fix=fix)
    differs = not varying.isdisjoint(names_in(stmt))
    if (name := declared_by(stmt)) is not None and (differs or isinstance(stmt, Allocate)):
        varying.add(name)
    if isinstance(stmt, For | While):
        differs |= any(isinstance(each, Break | Continue) for each in walk_stmts(stmt))
    for child in stmt.children:
        _require_uniform_barriers(child, varying, may_differ or (differs and isinstance(stmt, For | While | If)))
