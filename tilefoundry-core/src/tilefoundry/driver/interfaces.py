"""A function's tensors, as a package records them."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

from tilefoundry.analysis.walk import name_of_op
from tilefoundry.fusion.checkpoints import Watched
from tilefoundry.ir.core.expr import Call
from tilefoundry.ir.core.module import ModuleFunction
from tilefoundry.ir.hir.function import Function
from tilefoundry.ir.tir.uses import written_by
from tilefoundry.ir.types.dim import DimVar
from tilefoundry.ir.types.tensor import TensorType, Type, tensor_leaves, unplaced
from tilefoundry.package import Checkpoint, CompiledTensor, Interface, SourceLine, TensorRole


def interface_of(function: ModuleFunction, sizes: Mapping[DimVar, int]) -> Interface:
    own, is_bound = function.function, function.weights() is not None
    signature = own.signature_at(sizes)
    parameters = tuple(
        _tensor(each.name, TensorRole.WEIGHT if each.is_weight else TensorRole.ARGUMENT, each.type)
        for each in signature.params
    )
    if not isinstance(own, Function):
        changed = written_by(own.tir.body)
        written = tuple(
            each.name for each, buffer in zip(own.params, own.tir.buffers, strict=True) if buffer in changed
        )
        return Interface(own.name, parameters, (), None, written, signature.checks, is_bound)
    result = unplaced(own.body.type).substituted(sizes)
    results = tuple(_tensor(f"out{at}", TensorRole.RESULT, each) for at, each in enumerate(tensor_leaves(result)))
    return Interface(own.name, parameters, results, _nesting(result, itertools.count()), (), signature.checks, is_bound)


def checkpoint_of(watched: Watched) -> Checkpoint:
    expr = watched.expr
    source = SourceLine.of(name_of_op(expr.op) if isinstance(expr, Call) else "loop", expr.span)
    tensor = _tensor(
        f"{source.op}{watched.step}" + f".{watched.result}" * bool(watched.result), TensorRole.RESULT, watched.type
    )
    scope = tuple(f"{name} {count}" for name, count in watched.callers)
    return Checkpoint(tensor, source, scope, watched.step, watched.result)


def _tensor(name: str, role: TensorRole, type: TensorType) -> CompiledTensor:
    return CompiledTensor(name, role, type.dtype, tuple(type.shape))


def _nesting(type: Type, numbers: Iterator[int]) -> Any:
    return next(numbers) if isinstance(type, TensorType) else [_nesting(each, numbers) for each in type.fields]
