"""Windows of axes, and the offsets that are affine in them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

import attrs

from tilefoundry.ir.structured.access import substituted
from tilefoundry.ir.structured.form import indices_of
from tilefoundry.ir.types.dim import (
    Axis,
    Dim,
    atoms_of,
    linear_in,
)

_T = TypeVar("_T")


@attrs.frozen
class Window:
    start: Dim
    size: Dim


Windows = Mapping[Axis, Window]


def whole(axes: Sequence[Axis]) -> dict[Axis, Window]:
    return {axis: Window(0, axis.extent) for axis in axes}


def counted_from_starts(windows: Windows, record: _T, fresh_name: Callable[[str], str]) -> tuple[list[Axis], _T]:
    """A fresh axis for each window, which counts from its start; and `record` in terms of those."""
    axes = [Axis(fresh_name(axis.name), window.size) for axis, window in windows.items()]
    pairs = zip(windows.items(), indices_of(axes), strict=True)
    return axes, substituted(record, {axis: window.start + index for (axis, window), index in pairs})


def localized(windows: Windows, record: _T, fresh_name: Callable[[str], str]) -> tuple[list[Axis], _T]:
    """`counted_from_starts`, without the axes of one point."""
    axes, record = counted_from_starts(windows, record, fresh_name)
    return [axis for axis in axes if axis.extent != 1], record


def strided(offset: Dim, axes: Sequence[Axis]) -> tuple[Dim, tuple[Dim, ...]] | None:
    """(start, strides), if `offset` is affine in `axes`."""
    strides = []
    for axis in axes:
        parts = linear_in(offset, axis)
        if parts is None or not atoms_of(parts[0]).isdisjoint(axes):
            return None
        strides.append(parts[0])
        offset = parts[1]
    return offset, tuple(strides)
