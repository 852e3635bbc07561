"""Removes the barriers from parallel blocks, by cutting each block there into several that run one after another."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import attrs

from tilefoundry.ir.tir.memory import Buffer, Ramp, Tile
from tilefoundry.ir.tir.procedure import Parallel
from tilefoundry.ir.tir.stmts import (
    Allocate,
    AllocationRequirements,
    Barrier,
    Break,
    CheckIndex,
    Continue,
    For,
    If,
    Let,
    Sequential,
    Stmt,
    While,
)
from tilefoundry.ir.tir.tile_stmts import Iota
from tilefoundry.ir.tir.uses import declared_by, names_in
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import Dim, highest, is_fixed_by_call, maximum
from tilefoundry.ir.types.storage import StorageKind
from tilefoundry.ir.visitor import rewrite_stmts
from tilefoundry.passes.procedures.inlining import relocated
from tilefoundry.passes.procedures.threads import is_thread_block
from tilefoundry.utils.errors import CompileError

_LARGEST_VARYING = 1 << 31  # bytes to set aside for a tensor whose size varies; a higher bound is as good as none


def without_barriers(body: Stmt, fresh_name: Callable[[str], str], thread_level: str | None) -> Stmt:
    """Those between the threads of one task stay."""

    def cut(stmt: Stmt) -> Stmt | None:
        if isinstance(stmt, Parallel) and _has_barrier(stmt, thread_level):
            return Sequential.of(_Cutter(stmt, fresh_name, thread_level).block(stmt.body, []))
        return None

    return rewrite_stmts(body, cut)


def jumps_out(stmt: Stmt) -> bool:
    """Whether it has a `break` or a `continue` that is not for a loop of its own."""
    return isinstance(stmt, Break | Continue) or (
        isinstance(stmt, If | Sequential) and any(map(jumps_out, stmt.children))
    )


def room_for(allocation: Allocate) -> Dim:
    """The elements to set aside for a buffer. Memory is laid out before the call, so only DimVars may decide it."""
    size = allocation.requirements.bytes
    if not is_fixed_by_call(size) and (size := highest(size)) > _LARGEST_VARYING:
        message = f"a tensor of {allocation.requirements.bytes} bytes varies within the call, without a useful bound"
        raise CompileError(message, fix="allocate the most that it can need, and use a slice of that")
    return maximum(size, 0) // allocation.buffer.dtype.bytes


def _has_barrier(stmt: Stmt, thread_level: str | None) -> bool:
    inside = () if is_thread_block(stmt, thread_level) else stmt.children
    return isinstance(stmt, Barrier) or any(_has_barrier(child, thread_level) for child in inside)


class _Cutter:
    """What a unit keeps across a barrier moves to its own part of a shared buffer. `varying` names differ by unit."""

    def __init__(self, whole: Parallel, fresh_name: Callable[[str], str], thread_level: str | None) -> None:
        self.whole, self.fresh_name, self.thread_level = whole, fresh_name, thread_level
        self.varying: set[Any] = {whole.axis}
        self.homes: dict[Any, Tile] = {}

    def block(self, body: Stmt, reloads: list[Stmt]) -> Iterator[Stmt]:
        """`reloads` bring back the names that earlier pieces have declared."""
        if jumps_out(body):
            raise CompileError("a loop that has T.sync in it cannot be left early", fix="put the rest under an `if`")
        reloads = list(reloads)
        for is_cut, group in itertools.groupby(body.children, lambda stmt: _has_barrier(stmt, self.thread_level)):
            if not is_cut:
                yield from self._piece(list(group), reloads)
                continue
            for stmt in group:
                if isinstance(stmt, Barrier):
                    continue
                if isinstance(stmt, While) or not self.varying.isdisjoint(names_in(stmt)):
                    fix = "keep it under `for` and `if` that depend on neither the unit nor what it reads"
                    raise CompileError("the units of a mesh may not all reach this T.sync equally often", fix=fix)
                parts = [Sequential.of(self.block(child, reloads)) for child in stmt.children]
                assert isinstance(stmt, For | If)
                yield For(stmt.axis, *parts) if isinstance(stmt, For) else If(stmt.condition, *parts)

    def _piece(self, stmts: list[Stmt], reloads: list[Stmt]) -> Iterator[Stmt]:
        own = list(reloads)
        for stmt in stmts:
            name = declared_by(stmt)
            if isinstance(stmt, Allocate):
                size = room_for(stmt)
                yield self._shared(name, size)
                self.homes[name] = Tile(name, self.whole.axis * size)
            elif isinstance(stmt, Let) and not isinstance(stmt.value, Tile) and self.varying.isdisjoint(names_in(stmt)):
                yield stmt
            elif isinstance(stmt, Let | CheckIndex):
                self.varying.add(name)
                slot = Tile(Buffer(self.fresh_name("kept"), DType.i64, StorageKind.GMEM), self.whole.axis)
                yield self._shared(slot.buffer, 1)
                own += [relocated(stmt, self.homes), Iota(slot, Ramp(DType.i64, name, (), ()))]
                reloads.append(Let(name, slot))
            else:
                own.append(rewrite_stmts(stmt, lambda each: None if each.children else relocated(each, self.homes)))
        yield attrs.evolve(self.whole, body=Sequential.of(own))

    def _shared(self, buffer: Buffer, size: Dim) -> Allocate:
        return Allocate(buffer, AllocationRequirements(size * self.whole.axis.extent * buffer.dtype.bytes, 1))
