"""Rolls, and pads that repeat a tensor's own elements. torch decomposes them into gathers, where slices will do."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from tilefoundry.frontends.torch.converters.registry import Value, converts
from tilefoundry.ir.hir.rules import with_item
from tilefoundry.ir.hir.shape.by_axis import flipped, part
from tilefoundry.ir.hir.traced import Traced, ops
from tilefoundry.ir.types import TensorType


def _are_fixed_counts(values: Sequence[Value]) -> bool:
    return all(isinstance(each, int) and each >= 0 for each in values)


def _joined(parts: Sequence[Any], axis: int) -> Any:
    return ops.concat([each for each in parts if each.shape[axis] != 0], axis)


def _by_axis(amounts: Sequence[int]) -> Iterator[tuple[int, int, int]]:
    """Each axis, with what comes before and after it. torch lists them from the last."""
    return zip(itertools.count(-1, -1), amounts[::2], amounts[1::2], strict=False)


@converts("reflection_pad1d reflection_pad2d reflection_pad3d")
def _reflection_pad(out: TensorType, x: Any, amounts: Sequence[Value]) -> Any:
    if not _are_fixed_counts([*amounts, *x.shape[-(len(amounts) // 2) :]]):
        return NotImplemented
    for axis, before, after in _by_axis(amounts):
        first, last = part(x, axis, 1, before), part(x, axis, x.shape[axis] - 1 - after, after)
        x = _joined([flipped(first, [axis]), x, flipped(last, [axis])], axis)
    return x


@converts("replication_pad1d replication_pad2d replication_pad3d")
def _replication_pad(out: TensorType, x: Any, amounts: Sequence[Value]) -> Any:
    if not _are_fixed_counts([*amounts, *x.shape[-(len(amounts) // 2) :]]):
        return NotImplemented
    for axis, before, after in _by_axis(amounts):
        first = ops.broadcast_to(part(x, axis, 0, 1), with_item(x.shape, axis, before))
        last = ops.broadcast_to(part(x, axis, x.shape[axis] - 1, 1), with_item(x.shape, axis, after))
        x = _joined([first, x, last], axis)
    return x


@converts("roll")
def _roll(out: TensorType, x: Traced, shifts: Sequence[Value], axes: Sequence[int] = ()) -> Any:
    if not axes or not x.shape or not all(isinstance(each, int) for each in shifts):
        return NotImplemented
    for shift, axis in zip(shifts, axes, strict=True):
        if not isinstance(size := x.shape[axis], int) or size == 0:
            return NotImplemented
        moved = shift % size
        x = _joined([part(x, axis, size - moved, moved), part(x, axis, 0, size - moved)], axis)
    return x
