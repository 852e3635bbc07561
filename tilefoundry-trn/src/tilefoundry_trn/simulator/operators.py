"""The operators and activations that instructions take, as functions of float32 or of bits."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import attrs
import numpy as np

from tilefoundry_trn.simulator.dtypes import Array
from tilefoundry_trn.simulator.errors import SimulatorError


@attrs.frozen(eq=False, repr=False)
class Op:
    """`nl.add` and its kin: an argument of instructions, and also a function of tiles."""

    name: str

    def __repr__(self) -> str:
        return f"nl.{self.name}"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        from tilefoundry_trn.simulator.language.arithmetic import call

        return call(self, *args, **kwargs)


class _ValidRange(NamedTuple):
    low: float
    high: float
    text: str


def _on_each(function: Callable[[float], float]) -> Callable[[Array], Array]:
    return lambda x: np.fromiter(map(function, x.ravel().tolist()), np.float64, x.size).reshape(x.shape)


def _sigmoid(x: Any) -> Any:
    return 1 / (1 + np.exp(-x))


def _gate_derivative(x: Any) -> Any:
    """Of x * sigmoid(x)."""
    return _sigmoid(x) * (1 + x * _sigmoid(-x))


def _in_float64(function: Callable[[Any], Any]) -> Callable[[Array], Array]:
    return lambda x: np.asarray(function(x.astype(np.float64)), np.float32)


_erf, _erfc = _on_each(math.erf), _on_each(math.erfc)  # NumPy has neither
_ROOT_2, _ROOT_PI = math.sqrt(2), math.sqrt(math.pi)
_GELU_SLOPE = 1.702  # of the sigmoid that stands in for the normal distribution
_GELU_CUBIC = 0.044715  # in the approximation by tanh
_COMPOUND: dict[str, Callable[[Any], Any]] = {
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sigmoid": _sigmoid,
    "erf": _erf,
    "erf_dx": lambda x: 2 / _ROOT_PI * np.exp(-x * x),
    "gelu": lambda x: x * _erfc(-x / _ROOT_2) / 2,
    "gelu_dx": lambda x: _erfc(-x / _ROOT_2) / 2 + x * np.exp(-x * x / 2) / (_ROOT_2 * _ROOT_PI),
    "gelu_apprx_tanh": lambda x: x * _sigmoid(2 * _ROOT_2 / _ROOT_PI * (x + _GELU_CUBIC * x * x * x)),
    "gelu_apprx_sigmoid": lambda x: x * _sigmoid(_GELU_SLOPE * x),
    "gelu_apprx_sigmoid_dx": lambda x: _gate_derivative(_GELU_SLOPE * x),
    "silu": lambda x: x * _sigmoid(x),
    "silu_dx": _gate_derivative,
    "softplus": lambda x: np.logaddexp(x, 0),
    "mish": lambda x: x * np.tanh(np.logaddexp(x, 0)),
}
ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "copy": lambda x: x,
    "relu": lambda x: np.maximum(x, np.float32(0)),
    **{name: getattr(np, name) for name in ("square", "abs", "sign", "tanh", "exp", "log", "sqrt", "sin", "arctan")},
    "reciprocal": np.reciprocal,
    **{name: _in_float64(function) for name, function in _COMPOUND.items()},
}
# Outside these, the Scalar engine's tables give wrong answers. The reciprocal's is of the magnitude.
_VALID_RANGES = {
    "log": _ValidRange(2.0**-64, 2.0**64, "[2**-64, 2**64]"),
    "sqrt": _ValidRange(2.0**-116, 2.0**118, "[2**-116, 2**118]"),
    "rsqrt": _ValidRange(2.0**-87, 2.0**97, "[2**-87, 2**97]"),
    "reciprocal": _ValidRange(2.0**-42, 2.0**42, "[2**-42, 2**42] in magnitude"),
    "sin": _ValidRange(-math.pi, math.pi, "[-pi, pi]"),
    "arctan": _ValidRange(-math.pi / 2, math.pi / 2, "[-pi/2, pi/2]"),
}
COMPARISONS = ("equal", "not_equal", "greater", "greater_equal", "less", "less_equal")
_REDUCING = ("add", "subtract", "multiply", "maximum", "minimum", "logical_and", "logical_or", "logical_xor")
ARITHMETIC = (*_REDUCING, *COMPARISONS, "power")
UNARY = ("abs", "rsqrt", "reciprocal")
REDUCING_BITS = ("bitwise_and", "bitwise_or", "bitwise_xor")
BITWISE = (*REDUCING_BITS, "left_shift", "right_shift")
REDUCTIONS = (*_REDUCING, *REDUCING_BITS)
UFUNCS: dict[str, np.ufunc] = {name: getattr(np, name) for name in (*ARITHMETIC, *BITWISE, "invert")}
V4_ONLY = ("abs_max", "abs_min", "prelu", "log1p", "bypass")
# Functions of tiles that NKI builds from several instructions, or that only name a reduction.
_COMPOSITE = ("divide", "mod", "fmod", "negative", "logical_not", "floor", "ceil", "trunc", "cos", "tan")
REDUCERS = {"sum": "add", "prod": "multiply", "max": "maximum", "min": "minimum"}
OPS = {name: Op(name) for name in (*ACTIVATIONS, *UFUNCS, *V4_ONLY, *_COMPOSITE, *REDUCERS)}


def name_of(op: Any, role: str, allowed: tuple[str, ...]) -> str:
    """The name of an operator, which must be one of `allowed`."""
    name = REDUCERS.get(op.name, op.name) if isinstance(op, Op) else None
    if name is not None and name in allowed:
        return name
    choices = f"choose from: {', '.join(f'nl.{each}' for each in allowed)}"
    if name in V4_ONLY or (name in ("square", "relu") and "abs" in allowed):
        raise SimulatorError(f"{op!r} needs NeuronCore v4 as {role}", fix=choices)
    if name in ("divide", "mod", "fmod"):
        raise SimulatorError(f"no instruction computes {op!r}", fix="multiply by the result of nisa.reciprocal")
    raise SimulatorError(f"{role} cannot be {op!r}", fix=choices)


def apply(name: str, left: Any, right: Any, reverse: bool = False) -> Array:
    """An operator, in the dtype of `left`. A unary one ignores `right`."""
    if name in UNARY:
        return ACTIVATIONS[name](left)
    if name == "invert":
        return np.asarray(~left)
    result: Array = UFUNCS[name](right, left) if reverse else UFUNCS[name](left, right)
    return result.astype(left.dtype, copy=False)


def reduce(name: str, values: Array, axis: int) -> Array:
    return np.asarray(UFUNCS[name].reduce(values, axis=axis), values.dtype)


def activate(name: str, x: Array) -> Array:
    """An activation on the Scalar engine."""
    if name in _VALID_RANGES:
        low, high, text = _VALID_RANGES[name]
        checked = np.abs(x) if name == "reciprocal" else x
        outside = (checked < np.float32(low)) | (checked > np.float32(high))
        if outside.any():
            raise SimulatorError(
                f"nl.{name} is valid on {text}, and one input is {x[outside][0]}",
                fix="clamp or scale the input into that range",
            )
    return ACTIVATIONS[name](x)
