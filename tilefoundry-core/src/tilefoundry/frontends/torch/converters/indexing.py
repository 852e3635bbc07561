"""Reading and writing at positions that tensors give."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

from tilefoundry.frontends.torch.converters.pointwise import scaled
from tilefoundry.frontends.torch.converters.registry import Value, as_dtype, converts
from tilefoundry.frontends.torch.errors import CannotConvertError
from tilefoundry.frontends.torch.types import inverse
from tilefoundry.ir.hir.rules import broadcast_shapes, with_item
from tilefoundry.ir.hir.shape.by_axis import along, padded, part, swapped
from tilefoundry.ir.hir.traced import Traced, ops
from tilefoundry.ir.types import DType, TensorType
from tilefoundry.ir.types.dim import Dim, product

_KINDS = {"sum": "SUM", "add": "SUM", "mean": "SUM", "prod": "PROD", "multiply": "PROD", "amax": "MAX", "amin": "MIN"}
_BAG_MEAN, _BAG_MAX = 1, 2  # torch's numbers for the modes of an embedding bag; 0 is the sum


def _unwrapped(index: Any, size: Dim) -> Any:
    """Where torch takes no negative index, one is moved out of range, so that the call fails."""
    return ops.where(index < 0, index - as_dtype(size, index.dtype), index)


def _flat(indices: Sequence[Any], sizes: Sequence[Dim]) -> Any:
    """One index for several axes. It is out of range if one of them is."""
    if len(indices) == 1:
        return indices[0]
    offset: Any = 0
    outside = []
    for index, size in zip((as_dtype(each, DType.i64) for each in indices), sizes, strict=True):
        outside.append((index >= size) | (index < -size))
        offset = ops.where(index < 0, index + size, index) + offset * size
    return ops.where(functools.reduce(operator.or_, outside), product(sizes), offset)


def _at_least_vector(x: Any) -> Any:
    return x if x.shape else x[None]


def _put(rows: Any, index: Any, new: Any, kind: str | None) -> Any:
    """Along the first axis. Without a combiner, the last entry for a row wins."""
    if 0 in new.shape:
        return rows
    if kind is not None:
        wide = DType.i32 if rows.dtype is DType.bool else rows.dtype
        return as_dtype(ops._index_reduce(as_dtype(rows, wide), index, as_dtype(new, wide), 0, kind), rows.dtype)
    count, rest = product(index.shape), rows.shape[1:]
    none = ops.broadcast_to(as_dtype(-1, DType.i32), rows.shape[:1])
    winners = ops._index_reduce(none, ops.reshape(index, (count,)), ops.arange(count, DType.i32), 0, "MAX")
    return ops.where(along(winners >= 0, 0, 1 + len(rest)), ops.gather(ops.reshape(new, (count, *rest)), winners), rows)


@converts("embedding")
def _embedding(out: TensorType, table: Traced, index: Traced, *settings: Any) -> Any:
    return ops._strict_gather(table, index, 0)


@converts("embedding_dense_backward")
def _embedding_backward(out: TensorType, grad: Any, index: Traced, rows: Dim, padding: int, by_count: bool) -> Any:
    if by_count:
        ones = ops.broadcast_to(as_dtype(1, grad.dtype), index.shape)
        grad = grad / ops.gather(_put(ops.zeros((rows,), grad.dtype), index, ones, "SUM"), index)[..., None]
    return _put(ops.zeros(out.shape, out.dtype), index, ops.where((index == padding)[..., None], 0, grad), "SUM")


@converts("_embedding_bag _embedding_bag_forward_only")
def _embedding_bag(
    outs: Any,
    table: Traced,
    index: Traced,
    starts: Traced,
    by_count: bool = False,
    mode: int = 0,
    sparse: bool = False,
    factors: Any = None,
    has_last_offset: bool = False,
    padding: int = -1,
) -> Any:
    """Its other results serve torch's own gradient, and so training leaves it in eager."""
    out, places = outs[0], ops.arange(index.shape[0], starts.dtype)
    bags = ops.reduce(ops.cast(places[:, None] >= starts, DType.i32), 1, False, "sum") - 1
    is_kept = (index != padding) & (bags < out.shape[0])
    bags, rows = ops.where(is_kept, bags, 0), as_dtype(_embedding(out, table, index), out.dtype.compute)
    counts = _put(ops.zeros(out.shape[:1], rows.dtype), bags, ops.cast(is_kept, rows.dtype), "SUM")[:, None]
    rows = rows if factors is None else rows * as_dtype(factors, rows.dtype)[:, None]
    kind, nothing = ("MAX", rows.dtype.limits[0]) if mode == _BAG_MAX else ("SUM", 0)
    empty = ops.broadcast_to(as_dtype(nothing, rows.dtype), out.shape)
    joined = _put(empty, bags, ops.where(is_kept[:, None], rows, nothing), kind)
    return ops.where(counts == 0, 0, joined / counts if mode == _BAG_MEAN else joined), None, None, None


converts("take")(lambda out, x, index: ops.gather(ops.reshape(x, (product(x.shape),)), index))


@converts("index_select")
def _index_select(out: TensorType, x: Traced, axis: int, index: Traced) -> Any:
    return ops.reshape(ops._strict_gather(_at_least_vector(x), _at_least_vector(index), axis), out.shape)


def _cropped(x: Any, shape: Sequence[Dim], but: int | None = None) -> Any:
    for axis, size in enumerate(shape):
        x = x if axis == but or size == x.shape[axis] else part(x, axis, 0, size)
    return x


@converts("gather")
def _gather(out: TensorType, x: Traced, axis: int, index: Traced, *, sparse_grad: bool = False) -> Any:
    if 0 in out.shape:
        return 0
    x, index = map(_at_least_vector, (x, index))
    axis, last = axis % len(x.shape), len(x.shape) - 1
    rows, index = swapped(_cropped(x, index.shape, axis), axis, last), swapped(index, axis, last)
    return ops.reshape(swapped(ops._strict_gather(rows, index, last, last), axis, last), out.shape)


def scattered(x: Any, axis: int, index: Any, new: Value, kind: str | None) -> Any:
    """The inverse of torch's `gather`."""
    if 0 in index.shape:
        return x
    shape, (x, index) = x.shape, map(_at_least_vector, (x, index))
    new, rank = as_dtype(new, x.dtype), len(x.shape)
    new = _cropped(new, index.shape) if new.shape else ops.broadcast_to(new, index.shape)
    places = [along(ops.arange(size), own, rank) for own, size in enumerate(index.shape)]
    flat = _flat(with_item(places, axis, _unwrapped(index, x.shape[axis])), x.shape)
    return ops.reshape(_put(ops.reshape(x, (product(shape),)), flat, new, kind), shape)


@converts("scatter")
def _scatter(out: TensorType, x: Traced, axis: int, index: Traced, new: Value, *, reduce: str | None = None) -> Any:
    return scattered(x, axis, index, new, reduce and _KINDS[reduce])


converts("scatter_add")(lambda out, x, axis, index, new: scattered(x, axis, index, new, "SUM"))


@converts("scatter_reduce")
def _scatter_reduce(
    out: TensorType, x: Traced, axis: int, index: Traced, new: Traced, reduce: str, *, include_self: bool = True
) -> Any:
    kind, (low, high) = _KINDS[reduce], x.dtype.limits
    counts = scattered(ops.zeros(x.shape, DType.i32), axis, index, 1, "SUM")
    identity = as_dtype({"SUM": 0, "PROD": 1, "MAX": low, "MIN": high}[kind], x.dtype)
    result = scattered(x if include_self else ops.where(counts > 0, identity, x), axis, index, new, kind)
    if reduce != "mean":
        return result
    counts = as_dtype(ops.maximum(counts + int(include_self), 1), x.dtype)
    return result / counts if x.dtype.is_float else result // counts


def _along_axis(x: Any, axis: int, index: Any, new: Any, kind: str | None) -> Any:
    rows, new = (swapped(_at_least_vector(each), 0, axis) for each in (x, new))
    result = _put(rows, _unwrapped(_at_least_vector(index), rows.shape[0]), new, kind)
    return ops.reshape(swapped(result, 0, axis), x.shape)


converts("index_copy")(lambda out, x, axis, index, new: _along_axis(x, axis, index, new, None))
converts("index_add")(lambda out, x, axis, index, new, alpha=1: _along_axis(x, axis, index, scaled(new, alpha), "SUM"))


class _Subscript:
    """NumPy's advanced indexing, as one `index` into the `rows` of the tensor. `order` turns those into torch's."""

    def __init__(self, x: Traced, indices: Sequence[Any]) -> None:
        axes = [axis for axis, each in enumerate(indices) if each is not None]
        if any(indices[axis].dtype in (DType.bool, DType.u8) for axis in axes):
            raise CannotConvertError("the size of what a mask selects depends on its values")
        self.moved = [*axes, *(axis for axis in range(len(x.shape)) if axis not in axes)]
        self.shape = [x.shape[axis] for axis in self.moved]
        sizes, rest = self.shape[: len(axes)], self.shape[len(axes) :]
        self.rows = ops.reshape(ops.transpose(x, self.moved), (product(sizes), *rest))
        self.index = _flat([indices[axis] for axis in axes], sizes)
        count = len(broadcast_shapes(*(indices[axis].shape for axis in axes)))
        # The indices' own axes stand where the indexed ones did, if those were neighbours, and otherwise first.
        before = axes[0] if axes[-1] - axes[0] == len(axes) - 1 else 0
        self.order = [*range(count, count + before), *range(count), *range(count + before, count + len(rest))]


def _own_shapes(indices: Sequence[Any]) -> list[tuple[Dim, ...]] | None:
    """If the indices make a grid, as those that resize an image do: each one's axes, which follow the last one's."""
    shapes, rank = [], 0
    for index in reversed(indices):
        own = len(index.shape) - rank
        if index.dtype in (DType.bool, DType.u8) or own <= 0 or any(size != 1 for size in index.shape[own:]):
            return None
        shapes.append(index.shape[:own])
        rank += own
    return shapes[::-1]


@converts("index.Tensor _unsafe_index")
def _index(out: TensorType, x: Traced, indices: Sequence[Any]) -> Any:
    given = [each for each in indices if each is not None]
    is_last = all(each is not None for each in indices[-len(given) :])
    if is_last and 0 not in out.shape and (shapes := _own_shapes(given)):
        for axis, index, shape in zip(range(len(indices) - 1, -1, -1), given[::-1], shapes[::-1], strict=False):
            x = ops.gather(x, ops.reshape(index, shape), axis)
        return x
    subscript = _Subscript(x, indices)
    return ops.transpose(ops.gather(subscript.rows, subscript.index, 0), subscript.order)


@converts("index_put _unsafe_index_put")
def _index_put(out: TensorType, x: Traced, indices: Sequence[Any], new: Any, accumulate: bool = False) -> Any:
    new, masks = as_dtype(new, x.dtype), [each for each in indices if each is not None]
    if len(masks) == 1 and masks[0].dtype is DType.bool and product(new.shape) == 1:
        mask, value = masks[0], ops.reshape(new, ())
        after = len(x.shape) - len(mask.shape) - [each is mask for each in indices].index(True)
        return ops.where(mask[..., *[None] * after], x + value if accumulate else value, x)
    subscript = _Subscript(x, indices)
    shape = (*subscript.index.shape, *subscript.rows.shape[1:])
    new = ops.reshape(new, new.shape[max(len(new.shape) - len(shape), 0) :])
    new = ops.transpose(ops.broadcast_to(new, [shape[axis] for axis in subscript.order]), inverse(subscript.order))
    rows = _put(subscript.rows, subscript.index, new, "SUM" if accumulate else None)
    return ops.transpose(ops.reshape(rows, subscript.shape), inverse(subscript.moved))


@converts("masked_scatter")
def _masked_scatter(out: TensorType, x: Traced, mask: Traced, source: Traced) -> Any:
    mask = ops.reshape(ops.broadcast_to(mask, out.shape), (out.size,))
    source = padded(ops.reshape(source, (product(source.shape),)), 0, 1, 0)
    taken = ops.gather(source, ops.cumsum(ops.cast(mask, DType.i64), 0))
    return ops.where(ops.reshape(mask, out.shape), ops.reshape(taken, out.shape), x)
