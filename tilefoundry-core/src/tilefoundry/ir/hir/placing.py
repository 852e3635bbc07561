"""The layouts of the values that ops, calls and loops give."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import attrs

from tilefoundry.ir.core.expr import Call, Constant, Dispatch, Expr, FunctionCall, Loop, LoopVar, Tuple, TupleItem, Var
from tilefoundry.ir.core.op import Op
from tilefoundry.ir.hir.propagation import PartialError, is_partial, placed_by_form, require_placement
from tilefoundry.ir.hir.traced import Traced
from tilefoundry.ir.structured.form import transform
from tilefoundry.ir.types import TensorType, TupleType
from tilefoundry.ir.types.checks import collecting_checks
from tilefoundry.ir.types.dim import substitute
from tilefoundry.ir.types.tensor import Type, tensor_leaves, unplaced
from tilefoundry.ir.visitor import walk_exprs
from tilefoundry.utils.errors import ProgramError

if TYPE_CHECKING:
    from tilefoundry.ir.hir.function import Function
    from tilefoundry.ir.hir.trace import Trace


def is_zero(expr: Expr, trace: Trace) -> bool:
    """Whether it is plainly all zeros. Those are as much a partial sum as they are a whole value."""
    while isinstance(expr, Call) and expr.op.name in ("broadcast_to", "cast", "_convert", "reshape"):
        expr = expr.args[0]
    if isinstance(expr, Call):
        return expr.op.name == "zeros" or (expr.op.name == "full_like" and getattr(expr.op, "value", None) == 0)
    return expr in trace.zeros or (isinstance(expr, Constant) and not expr.value.any())


def placed(op: Op, operands: Sequence[TensorType], zeros: Sequence[bool], result: Type, trace: Trace) -> Type:
    """An op's result, with the layout that its operands' layouts give it."""
    if hasattr(op, "place"):
        return op.place(*operands, result)  # type: ignore[no-any-return]
    if not any(type.is_placed for type in operands):
        return result
    if hasattr(op, "expand") and (expanded := _expanded(op, operands, zeros, trace)) is not None:
        return _with_places(result, expanded)
    assert isinstance(result, TensorType)
    return placed_by_form(op, operands, zeros, result, combines=trace.combines)


def _expanded(op: Op, operands: Sequence[TensorType], zeros: Sequence[bool], trace: Trace) -> Type | None:
    """An op that goes on from a reduction of its own, as softmax does, has to finish that reduction itself."""
    from tilefoundry.ir.hir.trace import unwrap  # which calls this module

    params = [Var(type, "operand") for type in operands]
    trace.zeros.update(param for param, zero in zip(params, zeros, strict=True) if zero)
    combined, ops = trace.combines, trace.ops
    try:
        with collecting_checks():
            try:
                result = op.expand(*map(Traced, params))
            except PartialError:
                if combined or any(map(is_partial, operands)):
                    raise
                trace.combines = True
                result = op.expand(*map(Traced, params))
    except ProgramError as error:
        error.message = re.sub(r"^\w+: ", "", error.message)  # the user never wrote the op that it names
        raise
    finally:
        trace.combines, trace.ops = combined, ops
    return None if result is None else unwrap(result).type


def _with_places(type: Type, like: Type) -> Type:
    if isinstance(type, TupleType) and isinstance(like, TupleType):
        return TupleType(tuple(map(_with_places, type.fields, like.fields)))
    assert isinstance(type, TensorType) and isinstance(like, TensorType)
    return attrs.evolve(type, layout=like.layout, storage=like.storage)


def placed_call(function: Function, args: Sequence[TensorType], sizes: Mapping[Any, Any], trace: Trace) -> Type:
    """A call's result. A parameter that declares no layout takes its argument's, which then passes through the body."""
    own: dict[Expr, Type] = {}
    for param, arg in zip(function.params, args, strict=True):
        declared = own[param] = param.type.substituted(sizes)
        if not declared.is_placed:
            own[param] = _with_places(declared, arg)
        else:
            require_placement(
                arg, declared, f"{function.name}: {param.name} is {arg}, expected {declared}", may_be_unplaced=True
            )
    if all(own[param] == param.type.substituted(sizes) for param in function.params):
        return function.body.type.substituted(sizes)
    return _replay([function.body], own, frozenset(), sizes, trace)[0]


def _replay(
    roots: Sequence[Expr], types: dict[Expr, Type], bound: frozenset[LoopVar], sizes: Mapping[Any, Any], trace: Trace
) -> list[Type]:
    for node in walk_exprs(roots, types):
        if node.loop_vars <= bound:
            try:
                types[node] = _replayed(node, types, bound, sizes, trace)
            except ProgramError as error:
                error.span = error.span or node.span
                raise
    return [types[root] for root in roots]


def _replayed(
    node: Expr, types: dict[Expr, Any], bound: frozenset[LoopVar], sizes: Mapping[Any, Any], trace: Trace
) -> Any:
    match node:
        case Tuple():
            return TupleType(tuple(types[arg] for arg in node.args))
        case TupleItem():
            return types[node.args[0]].fields[node.index]
        case Call():
            op = transform(node.op, on_dim=lambda dim: substitute(dim, sizes))
            zeros = [is_zero(arg, trace) for arg in node.args]
            return placed(op, [types[arg] for arg in node.args], zeros, unplaced(node.type).substituted(sizes), trace)
        case FunctionCall():
            inner = {var: substitute(size, sizes) for var, size in node.sizes}
            return placed_call(node.function, [types[arg] for arg in node.args], inner, trace)
        case Dispatch():
            results = [_replayed(case.call, types, bound, sizes, trace) for case in node.cases]
            for result in results:
                require_same_places(result, results[0], "the variants place their results differently")
            return results[0]
        case Loop():
            starts = {var for var, initial in zip(node.carried, node.initial, strict=True) if is_zero(initial, trace)}
            state = [types[initial] for initial in node.initial]
            for is_first in (True, False):
                trace.zeros = trace.zeros | starts if is_first else trace.zeros - starts
                own = {node.index: node.index.type, **dict(zip(node.carried, state, strict=True))}
                before, state = state, _replay(node.updated, types | own, bound.union(own), sizes, trace)
            require_same_places(TupleType(tuple(state)), TupleType(tuple(before)), "a layout changes with every trip")
            return TupleType(tuple(state))
    return node.type.substituted(sizes)


def require_same_places(found: Type, expected: Type, message: str) -> None:
    for mine, theirs in zip(tensor_leaves(found), tensor_leaves(expected), strict=True):
        require_placement(mine, theirs, f"{message}: {mine} and {theirs}", may_be_unplaced=False)
