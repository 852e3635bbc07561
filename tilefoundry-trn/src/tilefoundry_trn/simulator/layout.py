"""The shape and strides of a view, and what follows from them alone."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable
from typing import NamedTuple

Shape = tuple[int, ...]


class Run(NamedTuple):
    stride: int
    length: int


class Layout:
    """Everything is in elements, from the view's first. Get one from `layout_of`, so that it is worked out once.

    `low` and `high` bound the elements that it reaches, with `high` exclusive, and it is `dense` if it reaches each of
    those once. The names with `free` say the same of one partition: that is, of all axes but the first. `runs` is
    the fewest that walk a partition.
    """

    def __init__(self, shape: Shape, strides: Shape) -> None:
        self.shape = shape
        self.strides = strides
        self.size = math.prod(shape)
        self.free = math.prod(shape[1:])
        axes = list(zip(strides, shape, strict=True))
        self.runs = merged(axes[1:])
        self.low, self.high, self.dense = _reach(axes)
        self.free_low, self.free_high, self.free_dense = _reach(axes[1:])
        self.free_contiguous = are_contiguous(self.runs)
        self.longest_axis = max(shape[1:], default=1)
        # A stride is held in two's complement, which reaches one further down than up.
        self.longest_stride = max((max(run.stride, -run.stride - 1) for run in self.runs), default=0)


layout_of = functools.lru_cache(maxsize=1 << 12)(Layout)


@functools.lru_cache(maxsize=1 << 12)
def row_major(shape: Shape) -> Layout:
    return layout_of(shape, tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape))))


def merged(axes: Iterable[tuple[int, int]]) -> tuple[Run, ...]:
    """(stride, count) pairs, without those of one element and with neighbours joined where they can be."""
    runs: list[Run] = []
    for stride, count in axes:
        if count == 1:
            continue
        if runs and runs[-1].stride == stride * count:
            count *= runs.pop().length
        runs.append(Run(stride, count))
    return tuple(runs)


def are_contiguous(runs: tuple[Run, ...]) -> bool:
    return not runs or (len(runs) == 1 and runs[0].stride == 1)


def restrided(shape: Shape, strides: Shape, new_shape: Shape) -> Shape | None:
    """Strides with which `new_shape` walks the same elements in the same order, if there are any."""
    runs = list(merged(zip(strides, shape, strict=True)))
    result = []
    stride, left = 1, 1
    for size in reversed(new_shape):
        if left == 1 and size > 1:
            stride, left = runs.pop()
        if left % size:
            return None
        result.append(stride)
        stride, left = stride * size, left // size
    return tuple(reversed(result))


def _reach(axes: list[tuple[int, int]]) -> tuple[int, int, bool]:
    low = sum(stride * (count - 1) for stride, count in axes if stride < 0)
    high = sum(stride * (count - 1) for stride, count in axes if stride > 0) + 1
    runs = merged(sorted(((abs(stride), count) for stride, count in axes), reverse=True))
    return low, high, are_contiguous(runs)
