"""The functions of `nki.language` that compute a new tile, each built from instructions."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tilefoundry_trn.simulator import dtypes
from tilefoundry_trn.simulator.api import api
from tilefoundry_trn.simulator.dtypes import DType
from tilefoundry_trn.simulator.enums import PSUM
from tilefoundry_trn.simulator.errors import SimulatorError
from tilefoundry_trn.simulator.isa.activations import activation
from tilefoundry_trn.simulator.isa.checks import tensor
from tilefoundry_trn.simulator.isa.elementwise import reciprocal, tensor_copy, tensor_scalar, tensor_tensor
from tilefoundry_trn.simulator.isa.issue import Issue
from tilefoundry_trn.simulator.isa.reductions import tensor_reduce, trailing_axes
from tilefoundry_trn.simulator.isa.selection import tensor_copy_predicated
from tilefoundry_trn.simulator.language.creation import assign, broadcast_to, in_sbuf, ndarray
from tilefoundry_trn.simulator.operators import ACTIVATIONS, BITWISE, OPS, REDUCERS, V4_ONLY, Op
from tilefoundry_trn.simulator.tensor import NkiTensor
from tilefoundry_trn.simulator.values import is_constant

# NKI does not say which instructions these become, so each is computed directly, as one pass of the Vector engine.
_DIRECT = ("sin", "cos", "tan", "floor", "ceil", "trunc", "mod", "fmod")
_WITH_A_CONSTANT = {"negative": ("multiply", -1.0), "logical_not": ("equal", 0.0), "invert": ("invert", None)}


def call(op: Op, *args: Any, **kwargs: Any) -> NkiTensor:
    """`nl.add(x, y)`, `nl.exp(x)`, `nl.sum(x, axis)` and their like."""
    if op.name in V4_ONLY:
        raise SimulatorError(f"{op!r} needs NeuronCore v4", fix="build it from other operators")
    return _FUNCTIONS[op.name](*args, **kwargs)


def _function(name: str) -> Callable[..., NkiTensor]:
    def unary(x: Any, dtype: Any = None) -> NkiTensor:
        return _unary(name, tensor(x, "x"), dtype)

    def binary(x: Any, y: Any, dtype: Any = None) -> NkiTensor:
        return _binary(name, x, y, dtype)

    def reduction(x: Any, axis: Any, dtype: Any = None, keepdims: bool = False) -> NkiTensor:
        return _reduced(name, tensor(x, "x"), axis, dtype, keepdims)

    is_unary = name in (*ACTIVATIONS, *_WITH_A_CONSTANT, *_DIRECT) and name not in ("mod", "fmod")
    function: Callable[..., NkiTensor] = reduction if name in REDUCERS else unary if is_unary else binary
    function.__name__ = name
    return api(function)


_FUNCTIONS = {name: _function(name) for name in OPS}


def _directly(name: str, result: NkiTensor, *inputs: Any) -> None:
    issue = Issue(name, "vector")
    values = [each if is_constant(each) else issue.floats(issue.operand(each, "x"), "x") for each in inputs]
    issue.write_floats(result, getattr(np, name)(*values, dtype=np.float32))


def _unary(name: str, x: NkiTensor, dtype: Any) -> NkiTensor:
    result = ndarray(x.shape, dtype or x.dtype)
    if name in _DIRECT:
        _directly(name, result, x)
    elif name in _WITH_A_CONSTANT:
        operator, constant = _WITH_A_CONSTANT[name]
        tensor_scalar(result, x, OPS[operator], constant)
    elif name == "copy":
        tensor_copy(result, x)
    else:
        activation(result, OPS[name], x)
    return result


def _result_of(dtype: Any, **inputs: Any) -> NkiTensor:
    """A tile of the shape that the inputs broadcast to and, by default, of the widest dtype among them."""
    tiles = [tensor(each, role) for role, each in inputs.items() if not is_constant(each)]
    if not tiles:
        raise SimulatorError("one input must be a tile", fix="compute with constants in Python")
    rank = max(tile.ndim for tile in tiles)
    try:
        shape = np.broadcast_shapes(*(tile.shape + (1,) * (rank - tile.ndim) for tile in tiles))
    except ValueError:
        shapes = " and ".join(str(tile.shape) for tile in tiles)
        raise SimulatorError(f"the shapes {shapes} do not broadcast", fix="slice them to match") from None
    widest: DType = max((tile.dtype for tile in tiles), key=lambda each: (not each.is_integer, each.itemsize))
    return ndarray(shape, dtype or widest)


def _spread(value: Any, like: NkiTensor) -> Any:
    if is_constant(value):
        return value
    while value.ndim < like.ndim:
        value = value.expand_dim(value.ndim)
    return broadcast_to(value, like.shape)


def _binary(name: str, x: Any, y: Any, dtype: Any) -> NkiTensor:
    result = _result_of(dtype, x=x, y=y)
    if name in _DIRECT:
        _directly(name, result, _spread(x, result), _spread(y, result))
        return result
    if name == "divide":
        name, y = "multiply", _inverse(y)
    for tile, other, reverse in ((x, y, False), (y, x, True)):
        is_column = not is_constant(other) and other.shape == (result.shape[0], 1) and result.layout.free > 1
        if is_constant(other) or (is_column and not is_constant(tile) and not other.dtype.is_integer):
            operand = other if is_constant(other) or name in BITWISE else in_sbuf(other, dtypes.float32)
            tensor_scalar(result, _spread(tile, result), OPS[name], operand, reverse)
            return result
    if x.buffer is PSUM and y.buffer is PSUM:
        y = in_sbuf(y)
    tensor_tensor(result, _spread(x, result), _spread(y, result), OPS[name])
    return result


def _inverse(value: Any) -> Any:
    if is_constant(value):
        return np.float64(1) / value
    result = ndarray(value.shape, dtypes.float32)
    reciprocal(result, value)
    return result


def _reduced(name: str, x: NkiTensor, axis: Any, dtype: Any, keepdims: bool) -> NkiTensor:
    first = trailing_axes(x, axis)
    ones = x.ndim - first if keepdims else int(first == 1)  # a tile has at least one free axis
    result = ndarray(x.shape[:first] + (1,) * ones, dtype or x.dtype)
    tensor_reduce(result, OPS[name], x, axis)
    return result


@api
def mean(x: Any, axis: Any, dtype: Any = None, keepdims: bool = False) -> NkiTensor:
    total = _reduced("add", tensor(x, "x"), axis, dtypes.float32, keepdims)
    return _binary("divide", total, math.prod(x.shape[trailing_axes(x, axis) :]), dtype or x.dtype)


@api
def var(x: Any, axis: Any, dtype: Any = None, keepdims: bool = False) -> NkiTensor:
    """As in NKI, it keeps the axes whatever `keepdims` says."""
    deviations = _binary("subtract", x, mean(x, axis, dtypes.float32, True), dtypes.float32)
    return mean(_unary("square", deviations, None), axis, dtype or x.dtype, True)


@api
def all(x: Any, axis: Any, dtype: Any = None) -> NkiTensor:
    return _reduced("logical_and", tensor(x, "x"), axis, dtype, False)


@api
def softmax(x: Any, axis: Any = -1, dtype: Any = None) -> NkiTensor:
    largest = _reduced("maximum", tensor(x, "x"), axis, dtypes.float32, True)
    weights = _unary("exp", _binary("subtract", x, largest, dtypes.float32), None)
    return _binary("divide", weights, _reduced("add", weights, axis, None, True), dtype or x.dtype)


@api
def rms_norm(
    x: Any, w: Any, axis: Any, n: int, epsilon: float = 1e-6, dtype: Any = None, compute_dtype: Any = None
) -> NkiTensor:
    squares = _unary("square", tensor(x, "x"), compute_dtype or dtypes.float32)
    mean_square = _binary("divide", _reduced("add", squares, axis, None, True), n, None)
    scale = _unary("rsqrt", _binary("add", mean_square, epsilon, None), None)
    return _binary("multiply", _binary("multiply", x, scale, squares.dtype), w, dtype or x.dtype)


@api
def where(condition: Any, x: Any, y: Any, dtype: Any = None) -> NkiTensor:
    chosen = tensor(condition, "condition")
    dtype = dtype or next((each.dtype for each in (x, y) if isinstance(each, NkiTensor)), dtypes.float32)
    result, source = _result_of(dtype, condition=chosen, x=x, y=y), _result_of(dtype, condition=chosen, x=x, y=y)
    assign(result, _spread(y, result))
    assign(source, _spread(x, result))
    tensor_copy_predicated(result, source, _binary("not_equal", _spread(chosen, result), 0.0, dtypes.uint8))
    return result
