"""The rules that TIR keeps: when it is written by hand, and after every pass."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tilefoundry.ir.structured.scalar import Apply, Input, Literal, nodes_of
from tilefoundry.ir.tir.memory import Ramp, Tile
from tilefoundry.ir.tir.prim_function import Launch, PrimFunction, TirModule
from tilefoundry.ir.tir.stmts import Break, Continue, For, If, Sequential, Stmt, While
from tilefoundry.ir.tir.tile_stmts import Copy, Fill, Iota, Map, Mma, Reduce, Scan
from tilefoundry.ir.tir.uses import declared_by, names_in
from tilefoundry.utils.errors import InternalError


def verify(module: TirModule) -> None:
    """Raise InternalError unless every name is declared once before its use, and every statement's operands agree."""
    kernels = {kernel.name: kernel for kernel in module.kernels}
    for function in (*module.kernels, *module.hosts):
        known = {*function.buffers, *function.scalars, function.task}
        if problem := _first_problem(function.body, known, False, kernels):
            raise InternalError(f"{function.name}: {problem}")


def _first_problem(stmt: Stmt, known: set[Any], in_loop: bool, kernels: Mapping[str, PrimFunction]) -> str | None:
    if isinstance(stmt, Break | Continue) and not in_loop:
        return f"{type(stmt).__name__} is outside any loop"
    if problem := problem_with(stmt, known) or (isinstance(stmt, Launch) and _misfit(stmt, kernels[stmt.kernel])):
        return problem
    known.add(declared_by(stmt))
    for child in stmt.children:
        scope = known if isinstance(stmt, Sequential) else known | {getattr(stmt, "axis", None)}
        inside = isinstance(stmt, For | While) or (in_loop and isinstance(stmt, If | Sequential))
        if problem := _first_problem(child, scope, inside, kernels):
            return problem
    return None


def problem_with(stmt: Stmt, known: set[Any]) -> str | None:
    """What is wrong with one statement where the names in `known` are in scope, leaving out those inside it."""
    if (declared := declared_by(stmt)) is not None and declared in known:
        return f"{declared} is declared twice"
    if unknown := names_in(stmt) - known:
        return f"{', '.join(sorted(map(str, unknown)))} is used outside the block that declares it"
    problem = _mismatch(stmt.as_map() if isinstance(stmt, Fill | Iota) else stmt)
    return problem and f"{type(stmt).__name__}: {problem}"


def _mismatch(stmt: Stmt) -> str | None:
    match stmt:
        case Map() | Reduce():
            if any(not isinstance(each, Tile | Ramp) or each.shape != stmt.dst.shape for each in stmt.operands):
                return "the operands' shapes differ"
            inputs = {Input(number, operand.dtype) for number, operand in enumerate(stmt.operands)}
            if any(not isinstance(node, Apply | Literal) and node not in inputs for node in nodes_of(stmt.body)):
                return "the body reads something that is not an operand"
            if stmt.body.dtype is not stmt.dst.dtype and stmt.body.dtype.compute is not stmt.dst.dtype.compute:
                return f"the body is {stmt.body.dtype}, and the target {stmt.dst.dtype}"
        case Copy(dst=dst, src=src) if (dst.shape, dst.dtype) != (src.shape, src.dtype):
            return "the two sides differ"
        case Scan(dst=dst, src=src) if dst.shape != src.shape or stmt.carry.shape != dst.shape[:1]:
            return "the operands' shapes differ"
        case Mma(acc=acc, lhs=lhs, rhs=rhs):
            is_matrix = len(acc.shape) == len(lhs.shape) == len(rhs.shape) == 2
            if not is_matrix or (*acc.shape, lhs.shape[1]) != (lhs.shape[0], rhs.shape[1], rhs.shape[0]):
                return f"{lhs.shape} @ {rhs.shape} is not {acc.shape}"
    return None


def _misfit(launch: Launch, kernel: PrimFunction) -> str | None:
    dtypes = [[each.dtype for each in side.buffers] for side in (launch, kernel)]
    fits = dtypes[0] == dtypes[1] and len(launch.scalars) == len(kernel.scalars)
    return None if fits else f"the arguments do not fit {kernel.name}"
