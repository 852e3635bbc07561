"""Reductions, scans and rankings."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tilefoundry.frontends.torch.converters.registry import Value, as_dtype, converts, known, promoted
from tilefoundry.ir.hir.rules import widen
from tilefoundry.ir.hir.traced import Traced, ops
from tilefoundry.ir.types import DType, TensorType
from tilefoundry.ir.types.dim import Dim, product


def _axes_of(x: Any, dims: int | Sequence[int] | None) -> tuple[int, ...]:
    """To torch, a scalar has the axis 0, and no axes at all mean every one."""
    dims = [dims] if isinstance(dims, int) else dims
    return tuple(sorted(dim % len(x.shape) for dim in dims)) if dims and x.shape else tuple(range(len(x.shape)))


def _reduced(out: TensorType, x: Any, dims: Any, kind: str) -> Any:
    if x.dtype is DType.bool:
        kind = {"sum": "max", "prod": "min"}.get(kind, kind)
    axes = _axes_of(x, dims)
    return ops.reduce(x, axes, out.rank == len(x.shape), kind) if axes else x


def _reduction(kind: str) -> Callable[..., Any]:
    return lambda out, x, dims=None, keepdim=False, **_: _reduced(out, as_dtype(x, out.dtype), dims, kind)


def _truth(kind: str) -> Callable[..., Any]:
    def convert(out: TensorType, x: Traced, dims: Any = None, keepdim: bool = False) -> Any:
        flags = as_dtype(x, DType.bool)
        return flags if dims == [] else _reduced(out, flags, dims, kind)

    return convert


def _position(name: str) -> Callable[..., Any]:
    def convert(out: TensorType, x: Traced, dim: int | None = None, keepdim: bool = False) -> Any:
        x = as_dtype(x, DType.i32) if x.dtype is DType.bool else x
        x, dim = (ops.reshape(x, (product(x.shape),)), 0) if dim is None or not x.shape else (x, dim)
        return ops.reshape(getattr(ops, name)(x, dim), out.shape)

    return convert


def _with_position(kind: str) -> Callable[..., Any]:
    return lambda outs, x, dim, keepdim=False: (
        _reduced(outs[0], x, dim, kind),
        _position(f"arg{kind}")(outs[1], x, dim),
    )


for _kind in ("sum", "prod", "mean"):
    converts(_kind)(_reduction(_kind))
for _kind in ("max", "min"):
    converts(f"a{_kind} {_kind}.default")(_reduction(_kind))
    converts(f"arg{_kind}")(_position(f"arg{_kind}"))
    converts(f"{_kind}.dim")(_with_position(_kind))
converts("any")(_truth("max"))
converts("all")(_truth("min"))


def _primitive(kind: str) -> Callable[..., Any]:
    return lambda out, x, dims, **_: _reduced(out, as_dtype(x, out.dtype), dims, kind) if dims else x


for _name in ("sum", "prod", "amax", "amin"):
    converts(f"prims.{_name}")(_primitive(_name.removeprefix("a")))


@converts("var_mean.correction")
def _var_mean(
    outs: Sequence[TensorType], x: Traced, dims: Any = None, *, correction: Value = None, keepdim: bool = False
) -> Any:
    wide, axes = widen(x), _axes_of(x, dims)
    mean = ops.reduce(wide, axes, kind="mean") if axes else wide
    count = as_dtype(product(x.shape[axis] for axis in axes), wide.dtype)
    freedom = ops.maximum(count - as_dtype(1 if correction is None else correction, wide.dtype), 0)
    return _reduced(outs[0], ops.square(wide - mean), dims, "sum") / freedom, ops.reshape(mean, outs[0].shape)


converts("var.correction")(lambda out, *args, **keywords: _var_mean([out], *args, **keywords)[0])


@converts("cumsum")
def _cumsum(out: TensorType, x: Traced, dim: int) -> Any:
    return ops.cumsum(as_dtype(x, out.dtype), dim) if x.shape else x


@converts("topk")
def _topk(outs: Any, x: Traced, k: Dim, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    if not x.shape or 0 in x.shape:
        return x, 0
    return ops.topk(as_dtype(x, DType.i32) if x.dtype is DType.bool else x, outs[0].shape[dim], dim, largest)


@converts("sort.default sort.stable")
def _sort(outs: Any, x: Traced, dim: int = -1, descending: bool = False, stable: bool | None = None) -> Any:
    return _topk(outs, x, 0, dim, descending)


@converts("_softmax")
def _softmax(out: TensorType, x: Traced, dim: int, half_to_float: bool) -> Any:
    x = as_dtype(x, out.dtype)
    return ops.softmax(x, dim) if x.shape else ops.softmax(x[None], 0)[0]


@converts("_safe_softmax")
def _safe_softmax(out: TensorType, x: Traced, dim: int, dtype: Any = None) -> Any:
    """It is spelled as in `tf.attention`, so that fusion knows it between two products."""
    wide = as_dtype(x, out.dtype.compute)
    kept = TensorType(x.shape, wide.dtype)
    peak = _reduced(kept, wide, dim, "max")
    weights = ops.exp(wide - ops.where(peak == -math.inf, 0, peak))
    mass = _reduced(kept, weights, dim, "sum")
    return weights / ops.where(mass == 0, 1, mass)


@converts("_log_softmax")
def _log_softmax(out: TensorType, x: Traced, dim: int, half_to_float: bool) -> Any:
    shifted = widen(x) - _reduced(out, widen(x), dim, "max")
    return shifted - ops.log(_reduced(out, ops.exp(shifted), dim, "sum"))


@converts("_softmax_backward_data")
def _softmax_backward(out: TensorType, grad: Traced, y: Traced, dim: int, dtype: Any) -> Any:
    return widen(y) * (widen(grad) - _reduced(out, widen(grad) * widen(y), dim, "sum"))


def _distances(differences: Any, power: float) -> Any:
    sizes = abs(differences)
    if power in (0, 1, math.inf):
        sizes = ops.minimum(ops.ceil(sizes), 1) if power == 0 else sizes  # unlike a comparison, it keeps a NaN
        return ops.reduce(sizes, -1, False, "max" if power == math.inf else "sum")
    if power == 2:
        return ops.sqrt(ops.reduce(sizes * sizes, -1, False, "sum"))
    return ops.reduce(sizes**power, -1, False, "sum") ** (1 / power)


@converts("_cdist_forward")
def _cdist(out: TensorType, a: Traced, b: Traced, power: float, mode: Any) -> Any:
    if a.shape[-1] == 0:
        return 0
    return _distances(widen(a)[..., None, :] - widen(b)[..., None, :, :], known(power, "power"))


@converts("_pdist_forward")
def _pdist(out: TensorType, x: Traced, power: float = 2) -> Any:
    first, second = (ops.gather(widen(x), each) for each in np.triu_indices(known(x.shape[0], "number of rows"), 1))
    return _distances(first - second, known(power, "power")) if x.shape[-1] != 0 else 0


@converts("bucketize.Tensor")
def _bucketize(out: TensorType, x: Traced, edges: Traced, *, out_int32: bool = False, right: bool = False) -> Any:
    x, edges = (as_dtype(each, promoted(x, edges)) for each in (x[..., None], edges))
    return ops.reduce(ops.cast(~(edges > x if right else edges >= x), out.dtype), -1, False, "sum")
