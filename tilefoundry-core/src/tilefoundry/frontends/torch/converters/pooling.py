"""Pooling over the last two or three axes, and its gradients."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import attrs

from tilefoundry.frontends.torch.converters.convolution import per_axis
from tilefoundry.frontends.torch.converters.indexing import scattered
from tilefoundry.frontends.torch.converters.pointwise import truncated_quotient
from tilefoundry.frontends.torch.converters.registry import as_dtype, converts
from tilefoundry.ir.hir.nn.filters import Filter
from tilefoundry.ir.hir.rules import widen
from tilefoundry.ir.hir.shape.by_axis import along, padded, part, swapped
from tilefoundry.ir.hir.traced import Traced, ops
from tilefoundry.ir.types import DType, TensorType
from tilefoundry.ir.types.dim import Dim, ceildiv, highest, maximum, product


@attrs.frozen
class _Window:
    """Along one `axis`, which counts from the end."""

    axis: int
    taps: int
    stride: int
    padding: int
    dilation: int


def _windows(count: int, taps: Any, stride: Any = (), padding: Any = 0, dilation: Any = 1) -> list[_Window]:
    settings = (per_axis(each, count) for each in (taps, stride or taps, padding, dilation))
    return [_Window(*each) for each in zip(range(-count, 0), *settings, strict=True)]


def _unfolded(x: Any, windows: Sequence[_Window], shape: Sequence[Dim], filler: float) -> Any:
    """[..., the result's positions, the taps]."""
    rank = len(x.shape)
    for own in windows:
        axis = rank + own.axis
        within = max(highest(x.shape[axis]), 1) + own.padding  # a window may be far larger, to mean all of the image
        taps = min(own.taps, -(-within // own.dilation))
        reach = own.dilation * (taps - 1) + 1
        needed = (shape[own.axis] - 1) * own.stride + reach - own.padding - x.shape[axis]
        x = padded(x, axis, own.padding, maximum(needed, 0), filler)
        x = part(ops.unfold(x, axis, taps, own.stride, own.dilation), axis, 0, shape[own.axis])
    return x


def _max_pool(count: int, outs: Sequence[TensorType], x: Traced, *settings: Any) -> Any:
    windows, shape, taps = _windows(count, *settings[:4]), outs[0].shape, range(-count, 0)
    values = _unfolded(x, windows, shape, x.dtype.limits[0])
    peak = ops.reduce(values, taps, False, "max")
    area = product(x.shape[-count:])
    counter = ops.arange(area, DType.i32 if highest(area) < 2**31 else DType.i64)
    places = _unfolded(ops.reshape(counter, x.shape[-count:]), windows, shape, -1)
    # The first of the largest wins, unless there is a NaN. Then the last of those does.
    is_peak = (values == peak[..., *[None] * count]) & (places >= 0)
    first = ops.reduce(ops.where(is_peak, places, area), taps, False, "min")
    last = ops.reduce(ops.where(values != values, places, -1), taps, False, "max")
    return peak, ops.where(last < 0, first, last)


def _max_pool_backward(count: int, out: TensorType, grad: Traced, x: Traced, *settings: Any) -> Any:
    grad, places, zeros = (
        ops.reshape(each, (product(each.shape[:-count]), product(each.shape[-count:])))
        for each in (grad, settings[-1], ops.zeros(x.shape, out.dtype))
    )
    return ops.reshape(scattered(zeros, 1, places, grad, "SUM"), x.shape)


def _divisor(windows: Sequence[_Window], sizes: Any, shape: Any, with_padding: bool, fixed: int | None) -> Any:
    def count(own: _Window) -> Any:
        start, margin = ops.arange(shape[own.axis]) * own.stride - own.padding, own.padding * with_padding
        taps = ops.minimum(start + own.taps, sizes[own.axis] + margin) - ops.maximum(start, -margin)
        return along(taps, own.axis, len(windows))

    return fixed or functools.reduce(operator.mul, map(count, windows))


def _average(
    count: int,
    out: TensorType,
    x: Traced,
    taps: Any,
    stride: Any = (),
    padding: Any = 0,
    rounds_up: bool = False,
    with_padding: bool = True,
    fixed: int | None = None,
) -> Any:
    windows = _windows(count, taps, stride, padding)
    sums = ops.reduce(_unfolded(widen(x), windows, out.shape, 0), range(-count, 0), False, "sum")
    return _shared(sums, _divisor(windows, x.shape, out.shape, with_padding, fixed))


def _shared(x: Any, divisor: Any) -> Any:
    divisor = as_dtype(divisor, x.dtype)
    return x / divisor if x.dtype.is_float else truncated_quotient(x, divisor)


def _average_backward(count: int, out: TensorType, grad: Traced, x: Traced, *settings: Any) -> Any:
    taps, stride, padding, _, with_padding, fixed = settings
    windows = _windows(count, taps, stride, padding)
    shares = _shared(widen(grad), _divisor(windows, x.shape, grad.shape, with_padding, fixed))
    ones = ops.broadcast_to(as_dtype(1, shares.dtype), (1, 1, *(each.taps for each in windows)))
    own = Filter([each.stride for each in windows], [each.padding for each in windows], [1] * count, 1)
    planes = ops.reshape(shares, (product(grad.shape[:-count]), 1, *grad.shape[-count:]))
    return ops.reshape(own.apply_transposed(planes, ones, x.shape[-count:]), x.shape)


def _bins(size: Dim, count: Dim, dtype: DType) -> tuple[Any, Any]:
    """For adaptive pooling: whether each position lies in each bin, and each bin's length."""
    bins, places = ops.arange(count)[:, None], ops.arange(size)
    start, stop = bins * size // count, ceildiv((bins + 1) * size, count)
    return (places >= start) & (places < stop), as_dtype(stop - start, dtype)


def _along_last(x: Any, axis: int, function: Callable[[Any], Any]) -> Any:
    return swapped(function(swapped(x, axis, -1)), axis, -1)


def _adaptive(count: int, out: TensorType, x: Traced, sizes: Any) -> Any:
    def pooled(rows: Any, bins: Dim) -> Any:
        if rows.shape[-1] % bins == 0:
            return ops.reduce(ops.reshape(rows, (*rows.shape[:-1], bins, rows.shape[-1] // bins)), -1, False, "mean")
        inside, lengths = _bins(rows.shape[-1], bins, rows.dtype)
        return ops.reduce(ops.where(inside, rows[..., None, :], 0), -1, False, "sum") / lengths[:, 0]

    x = widen(x)
    for axis in range(-count, 0):
        x = _along_last(x, axis, functools.partial(pooled, bins=out.shape[axis]))
    return x


def _adaptive_backward(count: int, out: TensorType, grad: Traced, x: Traced) -> Any:
    def shared(rows: Any, size: Dim) -> Any:
        inside, lengths = _bins(size, rows.shape[-1], rows.dtype)
        return ops.reduce(ops.where(inside, rows[..., None] / lengths, 0), -2, False, "sum")

    grad = widen(grad)
    for axis in range(-count, 0):
        grad = _along_last(grad, axis, functools.partial(shared, size=x.shape[axis]))
    return grad


_CONVERTERS: dict[str, Callable[..., Any]] = {
    "max_pool{}d_with_indices": _max_pool,
    "max_pool{}d_with_indices_backward": _max_pool_backward,
    "avg_pool{}d": _average,
    "avg_pool{}d_backward": _average_backward,
    "_adaptive_avg_pool{}d": _adaptive,
    "_adaptive_avg_pool{}d_backward": _adaptive_backward,
}
for _count in (2, 3):
    for _name, _convert in _CONVERTERS.items():
        converts(_name.format(_count))(functools.partial(_convert, _count))
