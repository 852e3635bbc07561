"""torch's dtypes, sizes and strides, in our terms."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true

from tilefoundry.evaluator import to_torch_dtype
from tilefoundry.frontends.torch.errors import CannotConvertError
from tilefoundry.ir.types import DType, TensorType
from tilefoundry.ir.types.dim import Dim, DimVar, ceildiv, floordiv, maximum, minimum, product, total

_LARGEST_SIZE = 2**31  # of a symbol that torch does not bound
_UNKNOWN_SIZE = 8192  # stands for one that depends on data; any above 1 puts the strides in the same order
# A cast to an 8-bit float saturates here and not in torch, so those stay in eager.
_DTYPES = {to_torch_dtype(each): each for each in DType if not each.is_float or each.bytes > 1}


def dtype_of(dtype: Any) -> DType:
    if dtype not in _DTYPES:
        raise CannotConvertError(f"it has a tensor of {dtype}")
    return _DTYPES[dtype]


def hint_of(size: Any) -> int:
    """The size in the call that torch traced, or a stand-in if it depends on data. It adds no guard."""
    hint = size.node.hint if isinstance(size, torch.SymInt) else size
    if hint is None:
        hint = size.node.expr.xreplace(dict.fromkeys(size.node.expr.free_symbols, _UNKNOWN_SIZE))
    return int(hint)


def memory_order(tensor: Any) -> tuple[int, ...] | None:
    """Its axes from the outermost in, if its elements fill one stretch of memory."""
    shape, strides = tensor.shape, tensor.stride()
    long = [axis for axis, size in enumerate(shape) if not statically_known_true(size == 1)]
    ranked, covered = sorted(long, key=lambda axis: -hint_of(strides[axis])), 1
    for axis in reversed(ranked):
        if hint_of(strides[axis]) != covered and all(map(hint_of, shape)):
            return None
        covered *= hint_of(shape[axis])
    return tuple(ranked[long.index(axis)] if axis in long else axis for axis in range(len(shape)))


def reordering(tensor: Any) -> tuple[int, ...] | None:
    """Its memory order, if it has one that is not simply that of its axes."""
    order = memory_order(tensor)
    return None if order == tuple(range(tensor.dim())) else order


def inverse(order: Sequence[int]) -> tuple[int, ...]:
    return tuple(sorted(range(len(order)), key=order.__getitem__))


class Sizes:
    """A DimVar for each symbol that is declared."""

    def __init__(self) -> None:
        self._variables: dict[Any, DimVar] = {}

    def declare(self, size: Any, name: str | None = None, lowest: int | None = None) -> DimVar | None:
        """The new DimVar, if `size` is a bare symbol that has none yet and cannot be negative."""
        if not isinstance(size, torch.SymInt) or not (symbol := size.node.expr).is_Symbol or symbol in self._variables:
            return None
        bounds = size.node.shape_env.bound_sympy(symbol)
        if not bounds.lower >= 0:
            return None
        # Only a traced size's bound is guarded. That of one which depends on data is at times too low.
        is_bounded = size.node.hint is not None and bounds.upper < _LARGEST_SIZE
        high = int(bounds.upper) + 1 if is_bounded else _LARGEST_SIZE
        return self._variables.setdefault(symbol, DimVar(name or symbol.name, lowest or int(bounds.lower), high))

    def dim(self, size: Any) -> Dim:
        return self._dim(size.node.expr) if isinstance(size, torch.SymInt) else int(size)

    def type(self, tensor: Any) -> TensorType:
        if tensor.layout is not torch.strided or tensor.is_nested:
            raise CannotConvertError("it has a tensor that is not dense")
        return TensorType(tuple(map(self.dim, tensor.shape)), dtype_of(tensor.dtype))

    def _dim(self, expr: Any) -> Dim:
        if expr.is_Integer:
            return int(expr)
        if expr in self._variables:
            return self._variables[expr]
        match type(expr).__name__, [self._dim(each) for each in expr.args]:
            case "Add", terms:
                return total(terms)
            case "Mul", factors:
                return product(factors)
            case "Pow" | "PowByNatural", [base, int(power)] if power >= 0:
                return product([base] * power)
            case "FloorDiv" | "CleanDiv", [a, b]:
                return floordiv(a, b)
            case "CeilDiv", [a, b]:
                return ceildiv(a, b)
            case "Mod" | "PythonMod", [a, b]:
                return a % b
            case "Max", parts:
                return functools.reduce(maximum, parts)
            case "Min", parts:
                return functools.reduce(minimum, parts)
        raise CannotConvertError(f"it has the size {expr}")
