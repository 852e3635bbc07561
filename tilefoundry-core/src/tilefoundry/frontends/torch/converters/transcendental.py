"""Functions that no backend has, from those that all do."""

from __future__ import annotations

import math
from typing import Any

from tilefoundry.frontends.torch.converters.pointwise import is_negative, pointwise
from tilefoundry.ir.hir.traced import ops
from tilefoundry.ir.types import DType

_LARGE = 1e9  # from here on, x * x + 1 is x * x
_ARC_GUESS = 0.28  # t / (1 + this * t * t) is within 0.005 of atan(t), on [0, 1]


def _with_sign_of(magnitude: Any, x: Any) -> Any:
    return ops.where(is_negative(x), -magnitude, magnitude)


def _atan2(y: Any, x: Any) -> Any:
    small, large = ops.minimum(abs(y), abs(x)), ops.maximum(abs(y), abs(x))
    slope = ops.where(large == 0, 0, ops.where(small == large, 1, small / large))
    angle = slope / (1 + _ARC_GUESS * slope * slope)
    for _ in range(2 if x.dtype is DType.f64 else 1):  # each step adds the tangent of the error, and so cubes it
        sine, cosine = ops.sin(angle), ops.cos(angle)
        angle = angle + (slope * cosine - sine) / (cosine + slope * sine)
    angle = ops.where(abs(y) > abs(x), math.pi / 2 - angle, angle)
    return _with_sign_of(ops.where(is_negative(x), math.pi - angle, angle), y)


def _half_exp(x: Any) -> Any:
    """It overflows no sooner than the result does."""
    root = ops.exp(abs(x) / 2)
    return root / 2 * root


def _asinh(x: Any) -> Any:
    near = ops.log1p(abs(x) + x * x / (1 + ops.sqrt(x * x + 1)))
    return _with_sign_of(ops.where(abs(x) > _LARGE, ops.log(abs(x)) + math.log(2), near), x)


def _acosh(x: Any) -> Any:
    return ops.where(x > _LARGE, ops.log(x) + math.log(2), ops.log1p(x - 1 + ops.sqrt(x - 1) * ops.sqrt(x + 1)))


def _hypot(x: Any, y: Any) -> Any:
    small, large = ops.minimum(abs(y), abs(x)), ops.maximum(abs(y), abs(x))
    finite = ops.where(large == 0, 0, large * ops.sqrt(1 + ops.square(small / large)))
    return ops.where((abs(x) == math.inf) | (abs(y) == math.inf), math.inf, finite)


pointwise("log10 prims.log10", lambda x: ops.log(x) / math.log(10))
pointwise("tan prims.tan", lambda x: ops.sin(x) / ops.cos(x))
pointwise("atan2 prims.atan2", _atan2)
pointwise("atan prims.atan", lambda x: _atan2(x, ops.constant(1, x.dtype)))
pointwise("asin prims.asin", lambda x: _atan2(x, ops.sqrt((1 - x) * (1 + x))))
pointwise("acos prims.acos", lambda x: _atan2(ops.sqrt((1 - x) * (1 + x)), x))
pointwise("sinh prims.sinh", lambda x: _with_sign_of(_half_exp(x) * -ops.expm1(-2 * abs(x)), x))
pointwise("cosh prims.cosh", lambda x: _half_exp(x) + ops.exp(-abs(x)) / 2)
pointwise("asinh prims.asinh", _asinh)
pointwise("acosh prims.acosh", _acosh)
pointwise("atanh prims.atanh", lambda x: (ops.log1p(x) - ops.log1p(-x)) / 2)
pointwise("hypot prims.hypot", _hypot)
