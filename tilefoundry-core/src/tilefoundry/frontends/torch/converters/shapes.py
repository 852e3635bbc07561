"""Views, joins, and tensors that are made from nothing."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from tilefoundry.frontends.torch.converters.registry import Value, as_dtype, converts, known
from tilefoundry.frontends.torch.errors import CannotConvertError
from tilefoundry.frontends.torch.types import inverse
from tilefoundry.ir.hir.rules import with_item
from tilefoundry.ir.hir.shape.by_axis import along, flipped, padded, part, swapped
from tilefoundry.ir.hir.traced import Traced, ops
from tilefoundry.ir.types import DType, TensorType
from tilefoundry.ir.types.dim import Dim, highest, is_nonnegative, maximum, minimum

_RESHAPES = """view.default _unsafe_view reshape _reshape_alias squeeze unsqueeze
    prims.collapse_view prims.split_dim prims.squeeze prims.reshape"""
_ZEROS = """zeros zeros_like new_zeros
    empty empty_like new_empty empty_strided new_empty_strided empty_permuted"""  # what torch leaves unwritten is 0

converts("alias clone detach lift_fresh lift_fresh_copy prims.clone prims.view_of")(lambda out, x, *_: x)
converts(_RESHAPES)(lambda out, x, *_: ops.reshape(x, out.shape))
converts("expand")(lambda out, x, size, implicit=False: x)
converts("permute prims.transpose")(lambda out, x, order: ops.transpose(x, order))
converts("flip prims.rev")(lambda out, x, axes: flipped(x, axes))
converts("t")(lambda out, x: swapped(x, 0, -1))
converts("transpose")(lambda out, x, a, b: swapped(x, a, b))
converts(_ZEROS)(lambda out, *_, **__: 0)
converts("ones ones_like new_ones")(lambda out, *_: 1)
converts("scalar_tensor prims.scalar_tensor full full_like new_full fill prims.fill")(lambda out, *args: args[-1])


def _position(index: Value, size: Dim) -> Any:
    """A negative index counts from the end."""
    if isinstance(index, Traced) or not (is_nonnegative(index) or highest(index) < 0):
        raise CannotConvertError("the sign of its index is known only at the call")
    return index + size if highest(index) < 0 else index


def _start(start: Value, size: Dim) -> Dim:
    return 0 if start is None else minimum(maximum(_position(start, size), 0), size)


@converts("slice")
def _slice(out: TensorType, x: Traced, axis: int = 0, start: Value = None, end: Value = None, step: int = 1) -> Any:
    return part(x, axis, _start(start, x.shape[axis]), out.shape[axis], known(step, "step"))


@converts("select")
def _select(out: TensorType, x: Traced, axis: int, index: Value) -> Any:
    if isinstance(index, Traced):
        return ops.gather(x, index, axis)
    return ops.reshape(part(x, axis, _position(index, x.shape[axis]), 1), out.shape)


@converts("split.Tensor split_with_sizes unsafe_split unsafe_split_with_sizes")
def _split(outs: Sequence[TensorType], x: Traced, sizes: Any, axis: int = 0) -> Any:
    starts = itertools.accumulate((each.shape[axis] for each in outs), initial=0)
    return [part(x, axis, start, each.shape[axis]) for start, each in zip(starts, outs, strict=False)]


@converts("unbind")
def _unbind(outs: Sequence[TensorType], x: Traced, axis: int = 0) -> Any:
    return [_select(each, x, axis, index) for index, each in enumerate(outs)]


@converts("slice_scatter")
def _slice_scatter(
    out: TensorType, x: Traced, new: Traced, axis: int = 0, start: Value = None, end: Value = None, step: int = 1
) -> Any:
    first, new, size = _start(start, x.shape[axis]), as_dtype(new, out.dtype), x.shape[axis]
    if 0 in new.shape:
        return x
    if known(step, "step") == 1:
        return new if new.shape == x.shape else ops.insert_slice(x, new, *with_item([0] * out.rank, axis, first))
    offsets = ops.arange(size) - first
    is_new = (offsets >= 0) & (offsets % step == 0) & (offsets // step < new.shape[axis])
    return ops.where(along(is_new, axis, out.rank), ops.gather(new, ops.where(is_new, offsets // step, 0), axis), x)


@converts("select_scatter")
def _select_scatter(out: TensorType, x: Traced, new: Traced, axis: int, index: Value) -> Any:
    new = ops.reshape(new, with_item(x.shape, axis, 1))
    return _slice_scatter(out, x, new, axis, _position(index, x.shape[axis]))


@converts("cat prims.cat")
def _cat(out: TensorType, parts: Sequence[Traced], axis: int = 0) -> Any:
    kept = [as_dtype(each, out.dtype) for each in parts if 0 not in each.shape]
    return ops.concat(kept, axis) if kept else 0


@converts("constant_pad_nd")
def _pad(out: TensorType, x: Traced, amounts: Sequence[Dim], value: Value = 0) -> Any:
    value = known(value, "value")
    value = value if x.dtype.is_float else bool(value) if x.dtype is DType.bool else int(value)
    for number in range(len(amounts) // 2):
        x = padded(x, -1 - number, amounts[2 * number], amounts[2 * number + 1], value)
    return x


@converts("repeat")
def _repeat(out: TensorType, x: Traced, counts: Sequence[Dim]) -> Any:
    shape = (1,) * (len(counts) - len(x.shape)) + x.shape
    apart = ops.reshape(x, [each for size in shape for each in (1, size)])
    return ops.reshape(ops.broadcast_to(apart, [*itertools.chain(*zip(counts, shape, strict=True))]), out.shape)


@converts("unfold")
def _unfold(out: TensorType, x: Traced, axis: int, size: int, step: int) -> Any:
    if not x.shape or size == 0:
        return x if size else 0
    return ops.unfold(x, axis, known(size, "size"), known(step, "step"))


@converts("diagonal")
def _diagonal(out: TensorType, x: Traced, offset: int = 0, first: int = 0, second: int = 1) -> Any:
    pair = [axis % len(x.shape) for axis in (first, second)]
    x = ops.transpose(x, [*(axis for axis in range(len(x.shape)) if axis not in pair), *pair])
    width, flat = x.shape[-1], ops.reshape(x, (*x.shape[:-2], x.shape[-2] * x.shape[-1]))
    start = offset if known(offset, "offset") >= 0 else -offset * width
    return ops.gather(flat, ops.arange(out.shape[-1]) * (width + 1) + start, -1) if 0 not in out.shape else 0


@converts("diagonal_scatter")
def _diagonal_scatter(out: TensorType, x: Traced, new: Traced, offset: int = 0, first: int = 0, second: int = 1) -> Any:
    if 0 in new.shape:
        return x
    rows, columns = (along(ops.arange(x.shape[axis]), axis, out.rank) for axis in (first, second))
    is_new, shorter = columns - rows == offset, first if known(offset, "offset") >= 0 else second
    others = [axis for axis in range(out.rank) if axis not in (first % out.rank, second % out.rank)]
    new = ops.gather(new, ops.minimum(ops.arange(x.shape[shorter]), new.shape[-1] - 1), -1)[..., None]
    placed = [*others, shorter % out.rank, (first + second - shorter) % out.rank]
    return ops.where(is_new, as_dtype(ops.transpose(new, inverse(placed)), out.dtype), x)


@converts("prims.broadcast_in_dim")
def _broadcast_in_dim(out: TensorType, x: Traced, shape: Any, axes: Sequence[int]) -> Any:
    return ops.reshape(x, [x.shape[axes.index(axis)] if axis in axes else 1 for axis in range(out.rank)])


@converts("arange")
def _arange(out: TensorType, *bounds: Value) -> Any:
    return _iota(out, start=bounds[0] if len(bounds) > 1 else 0, step=bounds[2] if len(bounds) > 2 else 1)


@converts("prims.iota")
def _iota(out: TensorType, *length: Value, start: Value, step: Value, requires_grad: bool = False) -> Any:
    is_whole = not any(isinstance(each, float) or getattr(each, "dtype", None) is DType.f64 for each in (start, step))
    dtype = DType.i64 if is_whole or not out.dtype.is_float else DType.f64
    steps = ops.arange(out.shape[0], dtype)
    steps = steps if isinstance(step, int) and step == 1 else steps * as_dtype(step, dtype)
    return steps if isinstance(start, int) and start == 0 else steps + as_dtype(start, dtype)


@converts("tril")
def _tril(out: TensorType, x: Traced, diagonal: Value = 0) -> Any:
    return ops.where(ops.arange(x.shape[-1]) - ops.arange(x.shape[-2])[:, None] <= diagonal, x, as_dtype(0, x.dtype))


@converts("triu")
def _triu(out: TensorType, x: Traced, diagonal: Value = 0) -> Any:
    return ops.where(ops.arange(x.shape[-1]) - ops.arange(x.shape[-2])[:, None] >= diagonal, x, as_dtype(0, x.dtype))
