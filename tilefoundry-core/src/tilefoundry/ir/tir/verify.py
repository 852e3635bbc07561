"""The rules that TIR keeps after every pass."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import attrs

from tilefoundry.ir.structured.access import dims_in
from tilefoundry.ir.structured.scalar import Apply, Input, Literal, nodes_of
from tilefoundry.ir.tir.prim_function import Launch, PrimFunction, TirModule
from tilefoundry.ir.tir.stmts import Allocate, CheckIndex, For, If, Let, Sequential, Stmt
from tilefoundry.ir.tir.tile_stmts import Copy, Map, Mma, Reduce
from tilefoundry.ir.types.dim import atoms_of
from tilefoundry.ir.visitor import buffers_of
from tilefoundry.utils.errors import InternalError


def verify(module: TirModule) -> None:
    """Raise InternalError unless every name is declared once before its use, and every statement's operands agree."""
    kernels = {kernel.name: kernel for kernel in module.kernels}
    for function in (*module.kernels, *module.hosts):
        try:
            _verify(function.body, {*function.buffers, *function.scalars, function.task}, kernels)
        except InternalError as error:
            raise InternalError(f"{function.name}: {error.message}") from None


def _verify(stmt: Stmt, known: set[Any], kernels: Mapping[str, PrimFunction]) -> None:
    declared = stmt.buffer if isinstance(stmt, Allocate) else stmt.name if isinstance(stmt, Let | CheckIndex) else None
    if declared in known - {None}:
        raise InternalError(f"{declared} is declared twice")
    own = [part for part in attrs.astuple(stmt, recurse=False) if part is not declared and not isinstance(part, Stmt)]
    dims = [stmt.axis.extent] if isinstance(stmt, For) else [] if isinstance(stmt, Sequential) else dims_in(tuple(own))
    used = {*buffers_of(stmt), *(atom for dim in dims for atom in atoms_of(dim) if not atom.operands)}
    if used - known:
        raise InternalError(f"{type(stmt).__name__} uses the undeclared {', '.join(sorted(map(str, used - known)))}")
    if problem := _mismatch(stmt, kernels):
        raise InternalError(f"{type(stmt).__name__}: {problem}")
    known.add(declared)
    for child in stmt.children:
        scope = known | {stmt.axis} if isinstance(stmt, For) else set(known) if isinstance(stmt, If) else known
        _verify(child, scope, kernels)


def _mismatch(stmt: Stmt, kernels: Mapping[str, PrimFunction]) -> str | None:
    match stmt:
        case Map() | Reduce():
            if any(operand.shape != stmt.dst.shape for operand in stmt.operands):
                return "the operands' shapes differ"
            for node in nodes_of(stmt.body):
                if not isinstance(node, Apply | Literal | Input) or (
                    isinstance(node, Input) and node.number >= len(stmt.operands)
                ):
                    return "the body reads something that is not an operand"
            return (
                None if stmt.body.dtype.is_float == stmt.dst.dtype.is_float else "the body's dtype is not the target's"
            )
        case Copy(dst=dst, src=src) if (dst.shape, dst.dtype) != (src.shape, src.dtype):
            return "the two sides differ"
        case Mma(acc=acc, lhs=lhs, rhs=rhs) if (*acc.shape, lhs.shape[1]) != (lhs.shape[0], rhs.shape[1], rhs.shape[0]):
            return f"{lhs.shape} @ {rhs.shape} is not {acc.shape}"
        case Launch():
            kernel = kernels[stmt.kernel]
            if [each.dtype for each in stmt.buffers] != [each.dtype for each in kernel.buffers] or len(
                stmt.scalars
            ) != len(kernel.scalars):
                return f"the arguments do not fit {kernel.name}"
    return None
