"""Makes a procedure one body: calls, launches and intrinsics are put in place, and every name is made afresh."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import Any

import attrs

from tilefoundry.ir.structured.form import delinearize, is_value_record
from tilefoundry.ir.tir.builder import Names
from tilefoundry.ir.tir.memory import Buffer, Tile
from tilefoundry.ir.tir.procedure import PROGRAM_IDS, IntrinsicCall, Invoke, Parallel, Procedure
from tilefoundry.ir.tir.stmts import Allocate, CheckIndex, For, If, Let, Sequential, Stmt, While
from tilefoundry.ir.types import limits
from tilefoundry.ir.types.checks import collecting_checks
from tilefoundry.ir.types.dim import LARGEST_SIZE, Axis, Dim, DimExpr, Symbol, bounds_of, highest, product, substitute
from tilefoundry.ir.visitor import walk_stmts
from tilefoundry.parser.tir.values import View
from tilefoundry.parser.tir.writer import Writer, writing
from tilefoundry.target import Target
from tilefoundry.utils.errors import CompileError, TileFoundryError

_Scope = dict[Any, Any]  # each integer's expression, and each buffer's place as a Tile


class Inliner:
    """A name's bounds are worked out afresh, so that no claim in the source can make a stray access look safe."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self._names = Names(suffix="_u")
        self._depth = self._count = 0

    def name(self, hint: object) -> str:
        return self._names("v_" + re.sub(r"[^A-Za-z0-9]+", "_", str(hint))[:32])

    def body(self, stmt: Stmt, scope: _Scope) -> Stmt:
        self._count += 1
        limits.require_size(self._count)
        match stmt:
            case Sequential():
                own = dict(scope)
                return Sequential.of([self.body(child, own) for child in stmt.body])
            case For() | Parallel():
                axis = Axis(self.name(stmt.axis), _moved(stmt.axis.extent, scope))
                return attrs.evolve(stmt, axis=axis, body=self.body(stmt.body, scope | {stmt.axis: axis}))
            case If():
                return If(_moved(stmt.condition, scope), self.body(stmt.then, scope), self.body(stmt.otherwise, scope))
            case While():
                return While(self.body(stmt.body, scope))
            case Let():
                value = _moved(stmt.value, scope)
                low, high = value.dtype.limits if isinstance(value, Tile) else bounds_of(value)
                scope[stmt.name] = Symbol(self.name(stmt.name), int(low), int(high))
                return Let(scope[stmt.name], value)
            case CheckIndex():
                index, extent = _moved((stmt.index, stmt.extent), scope)
                scope[stmt.name] = Symbol(self.name(stmt.name), 0, max(highest(extent) - 1, 0))
                return CheckIndex(scope[stmt.name], index, extent, stmt.wraps, stmt.what)
            case Allocate(buffer=buffer):
                scope[buffer] = Tile(Buffer(self.name(buffer), buffer.dtype, buffer.storage), 0)
                return Allocate(scope[buffer].buffer, _moved(stmt.requirements, scope))
            case Invoke():
                return self._invoke(stmt, scope)
            case IntrinsicCall() if self.target.backend not in stmt.intrinsic.emitters:
                return self._intrinsic(stmt, scope)
        return _moved(stmt, scope)  # type: ignore[no-any-return]

    def _deeper(self, body: Stmt, scope: _Scope) -> Stmt:
        self._depth += 1
        limits.Depth(loops=self._depth)  # raises if that is too deep
        result = self.body(body, scope)
        self._depth -= 1
        return result

    def _invoke(self, call: Invoke, scope: _Scope) -> Stmt:
        callee = call.procedure
        own: _Scope = {var: _moved(size, scope) for var, size in call.sizes}
        own |= dict(zip(callee.tir.buffers, _moved(call.args, scope), strict=True))
        if call.grid is None:
            return self._deeper(callee.tir.body, own | {each: scope[each] for each in PROGRAM_IDS if each in scope})
        grid, threads = _moved(call.grid, scope), math.prod(call.block)
        meshes = [stmt.mesh.size for stmt in walk_stmts(callee.tir.body) if isinstance(stmt, Parallel) and stmt.mesh]
        if meshes and not uses_program_id(callee):
            if product(grid) * threads not in (1, *meshes, math.prod(meshes[:2])):
                message = (
                    f"{callee.name} opens a mesh of {meshes[0]} units, and is launched on {product(grid) * threads}"
                )
                raise CompileError(message, fix="make grid and block match it", span=callee.span)
            return self._deeper(callee.tir.body, own)
        if threads != 1 and threads not in meshes:
            message = f"{callee.name} is launched with {threads} threads to a block, and opens no mesh of that many"
            raise CompileError(message, fix="leave out block, and share out the work with grid", span=callee.span)
        point = Axis(self.name("program"), product(grid))
        own |= dict(zip(PROGRAM_IDS, (*delinearize(point, grid), 0, 0), strict=False))
        # Points that cannot tell themselves apart would all write the same places.
        return (Parallel if uses_program_id(callee) else For)(point, self._deeper(callee.tir.body, own))

    def _intrinsic(self, call: IntrinsicCall, scope: _Scope) -> Stmt:
        name, lowering = call.intrinsic.name, call.intrinsic.lowering
        if lowering is None:
            fix = f'say what it does with @{name}.lower, or give its text with @{name}.emit("{self.target.backend}")'
            raise CompileError(f"the intrinsic {name} has no meaning on {self.target.backend}", fix=fix)
        with collecting_checks() as checks, writing(Writer()) as writer:
            for known in scope:
                writer.declare(known)
            try:
                lowering(*(View(arg) if isinstance(arg, Tile) else arg for arg in call.args))
            except TileFoundryError:
                raise
            except Exception as error:
                raise CompileError(f"the lowering of {name} raised {type(error).__name__}: {error}") from error
            body = writer.finish()
        slacks = ((check.right - check.left, 1 if check.equal else LARGEST_SIZE, check.message) for check in checks)
        guards = [
            CheckIndex(Symbol(self.name("margin"), 0, 0), slack, most, False, f"{name}: {why}; the margin")
            for slack, most, why in slacks
        ]
        return self._deeper(Sequential.of([*guards, body]), scope)


def uses_program_id(procedure: Procedure) -> bool:
    called = (
        stmt.procedure for stmt in walk_stmts(procedure.tir.body) if isinstance(stmt, Invoke) and stmt.grid is None
    )
    return not set(PROGRAM_IDS).isdisjoint(procedure.tir.scalars) or any(map(uses_program_id, set(called)))


def _moved(part: Any, scope: Mapping[Any, Any]) -> Any:
    """A statement, or a part of one, with each integer and each buffer as `scope` has it."""
    if isinstance(part, DimExpr):
        return substitute(part, scope)
    if isinstance(part, tuple):
        return tuple(_moved(item, scope) for item in part)
    if isinstance(part, Tile):
        home = scope.get(part.buffer, Tile(part.buffer, 0))
        return Tile(home.buffer, home.offset + _moved(part.offset, scope), *_moved((part.shape, part.strides), scope))
    if is_value_record(part):
        return type(part)(*_moved(attrs.astuple(part, recurse=False), scope))
    return part


def relocated(stmt: Stmt, homes: Mapping[Any, Tile | Dim]) -> Stmt:
    """`stmt` with some buffers moved into others, and some integers replaced."""
    return _moved(stmt, homes)  # type: ignore[no-any-return]
