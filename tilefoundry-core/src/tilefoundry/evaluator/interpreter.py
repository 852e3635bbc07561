"""Runs HIR op by op, rounding after each."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from tilefoundry.ir.core.expr import Call, Constant, Dispatch, Expr, FunctionCall, Loop, LoopVar, Tuple, TupleItem
from tilefoundry.ir.core.module import ModuleFunction, as_module
from tilefoundry.ir.core.op import Op, is_built_in
from tilefoundry.ir.hir.function import Function
from tilefoundry.ir.structured.form import transform
from tilefoundry.ir.types.conversion import cast_array
from tilefoundry.ir.types.dim import DimVar, evaluate_dim
from tilefoundry.ir.types.tensor import Type, flatten, nest_like, tensor_leaves
from tilefoundry.ir.visitor import walk_exprs
from tilefoundry.utils.arrays import has_torch_tensor, to_torch
from tilefoundry.utils.errors import IndexRangeError, InternalError, ProgramError

_Watch: TypeAlias = Callable[[Expr, Any], Any] | None


def evaluate(fn: Any, /, *inputs: Any, **named: Any) -> Any:
    """Run a Function, or a Module's entry, in NumPy. Given torch tensors, it returns torch tensors."""
    return evaluate_watched(fn, inputs, named, None)


def evaluate_watched(fn: Any, inputs: Sequence[Any], named: Mapping[str, Any], watch: _Watch) -> Any:
    """`watch` sees the results of each op and loop that is outside loops, and gives those to go on with."""
    module = as_module(fn)
    function = module.entry_function()
    if not isinstance(function, Function):
        raise ProgramError(f"{function.name} is a @prim_func, which has no reference", fix="call it, or compile it")
    bound = ModuleFunction(module, function)
    resource, prefix = bound.weights() or (None, "")
    fixed = bound.weight_sizes()
    signature = bound.call_signature(fixed)
    args = signature.arrange(inputs, named)
    arrays = signature.arrays(args)
    sizes = fixed | signature.bind([(array.shape, array.dtype) for array in arrays])
    given = iter(arrays)
    values = [
        resource.read(prefix + param.name) if resource is not None and param.is_weight else next(given)
        for param in function.params
    ]
    with np.errstate(all="ignore"):
        results = [np.array(leaf, order="C") for leaf in flatten(_call(function, values, sizes, watch))]
    return nest_like(function.body.type, [*map(to_torch, results)] if has_torch_tensor(args) else results)


def apply_reference(op: Op, operands: Sequence[Any], result: Type) -> Any:
    """An op's reference, rounded to its result type. Every size must be a number by now."""
    values, types = list(map(np.asarray, flatten(op.reference(*operands)))), tensor_leaves(result)
    found, expected = ([each.shape for each in side] for side in (values, types))
    if found != expected or any(value.dtype == object for value in values):
        error = InternalError if is_built_in(op) else ProgramError
        raise error(f"the reference of {op.name} gave arrays of the shapes {found}, and its type rule {expected}")
    return nest_like(result, [cast_array(value, type.dtype) for value, type in zip(values, types, strict=True)])


def _call(function: Function, args: Sequence[Any], sizes: Mapping[DimVar, int], watch: _Watch) -> Any:
    return _run([function.body], dict(zip(function.params, args, strict=True)), frozenset(), sizes, watch)[0]


def _run(
    roots: Sequence[Expr],
    values: dict[Expr, Any],
    bound: frozenset[LoopVar],
    sizes: Mapping[DimVar, int],
    watch: _Watch,
) -> list[Any]:
    """Evaluate `roots`, given the loop variables in `bound`. What waits for an inner loop's is left to that loop."""
    order = walk_exprs(roots, values)
    readers = Counter([*roots, *(child for node in order for child in node.children)])
    for node in order:
        if node.loop_vars <= bound:
            values[node] = _step(node, values, bound, sizes, watch)
            if watch and isinstance(node, Call | Loop):
                values[node] = watch(node, values[node])
            for child in node.children:
                readers[child] -= 1
                if not readers[child] and child.children:
                    values.pop(child, None)
    return [values[root] for root in roots]


def _step(
    node: Expr, values: dict[Expr, Any], bound: frozenset[LoopVar], sizes: Mapping[DimVar, int], watch: _Watch
) -> Any:
    match node:
        case Constant():
            return node.value
        case Tuple():
            return tuple(values[arg] for arg in node.args)
        case TupleItem():
            return values[node.args[0]][node.index]
        case FunctionCall():
            inner = {var: evaluate_dim(size, sizes) for var, size in node.sizes}
            return _call(node.function, [values[arg] for arg in node.args], inner, watch)
        case Dispatch(var=DimVar() as var):
            return _step(node.case_at(sizes[var]), values, bound, sizes, watch)
        case Call():
            op = transform(node.op, on_dim=lambda dim: evaluate_dim(dim, sizes))
            try:
                return apply_reference(op, [values[arg] for arg in node.args], node.type.substituted(sizes))
            except IndexError as error:
                raise IndexRangeError(getattr(error, "message", f"{op.name}: {error}"), span=node.span) from None
        case Loop():
            state = [values[initial] for initial in node.initial]
            stop = int(values[node.stop]) if isinstance(node.stop, Expr) else evaluate_dim(node.stop, sizes)
            for index in range(evaluate_dim(node.start, sizes), stop, node.step):
                own: dict[Any, Any] = {
                    node.index: np.array(index, np.int64),
                    **dict(zip(node.carried, state, strict=True)),
                }
                state = _run(node.updated, values | own, bound.union(own), sizes, None)
            return tuple(state)
    raise InternalError(f"{node!r} has no value")
