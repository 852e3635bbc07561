"""The rules that TIR keeps: when it is written by hand, and after every pass."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import attrs

from tilefoundry.ir.structured.access import dims_in
from tilefoundry.ir.structured.scalar import Apply, Input, Literal, nodes_of
from tilefoundry.ir.tile import TensorCall
from tilefoundry.ir.tir.memory import Buffer, Ramp, Tile
from tilefoundry.ir.tir.prim_function import Launch, PrimFunction, TirModule
from tilefoundry.ir.tir.procedure import IntrinsicCall, Invoke, Parallel
from tilefoundry.ir.tir.stmts import Allocate, Break, CheckIndex, Continue, For, If, Let, Sequential, Stmt, While
from tilefoundry.ir.tir.tile_stmts import Copy, Fill, Iota, Map, Mma, Reduce, Scan
from tilefoundry.ir.types.dim import atoms_of
from tilefoundry.ir.visitor import buffers_of, walk_stmts
from tilefoundry.plugins import current_manager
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
