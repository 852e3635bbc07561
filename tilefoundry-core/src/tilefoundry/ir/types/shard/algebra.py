"""CuTe's algebra, over layouts of plain integers.

A tiler is a layout; an integer `n`, which is `Layout(n, 1)`; or a tuple of tilers, one for each leading mode.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import attrs

from tilefoundry.ir.types.shard.layout import ComposedLayout, Layout, Swizzle
from tilefoundry.utils.errors import ProgramError


def _flat(layout: Any) -> list[tuple[int, int]]:
    if not isinstance(layout, Layout) or not all(isinstance(each, int) for mode in layout.flat for each in mode):
        raise ProgramError(f"the layout algebra needs a Layout of plain integers, not {layout!r}")
    if layout.size == 0:
        raise ProgramError(f"{layout} is empty, and the layout algebra needs at least one coordinate")
    return layout.flat


def _from_flat(modes: Iterable[tuple[int, int]]) -> Layout:
    kept = [mode for mode in modes if mode[0] != 1] or [(1, 0)]
    return Layout(*kept[0]) if len(kept) == 1 else Layout(*zip(*kept, strict=True))


def _size(layout: Layout) -> int:
    _flat(layout)
    assert isinstance(layout.size, int)
    return layout.size


def _tiled(layout: Any, tiler: Any, apply: Callable[[Layout, Layout], Layout], *, keep_rest: bool = True) -> Any:
    if isinstance(layout, ComposedLayout):
        return attrs.evolve(layout, outer=_tiled(layout.outer, tiler, apply, keep_rest=keep_rest))
    _flat(layout)
    if not isinstance(tiler, tuple):
        return apply(layout, tiler if isinstance(tiler, Layout) else Layout(tiler, 1))
    if len(tiler) > len(layout.modes):
        raise ProgramError(f"the tiler {tiler} has more modes than {layout}")
    done = [_tiled(mode, own, apply, keep_rest=keep_rest) for mode, own in zip(layout.modes, tiler, strict=False)]
    return Layout.of([*done, *layout.modes[len(done) :] * keep_rest])


def coalesce(layout: Any) -> Any:
    """The same function of a single index, in the fewest modes."""
    if isinstance(layout, ComposedLayout):
        return attrs.evolve(layout, outer=coalesce(layout.outer))
    merged: list[tuple[int, int]] = []
    for extent, stride in _flat(layout):
        if merged and merged[-1][0] * merged[-1][1] == stride:
            merged[-1] = merged[-1][0] * extent, merged[-1][1]
        elif extent != 1:
            merged.append((extent, stride))
    return _from_flat(merged)


def composition(layout: Any, tiler: Any) -> Any:
    """The layout that gives `layout(tiler(c))`. With a Swizzle first, it is a ComposedLayout."""
    if isinstance(layout, Swizzle) or isinstance(tiler, ComposedLayout):
        return ComposedLayout(layout, 0, tiler)
    return _tiled(layout, tiler, _compose, keep_rest=False)


def _compose(outer: Layout, inner: Layout) -> Layout:
    if isinstance(inner.shape, tuple):
        return Layout.of([_compose(outer, mode) for mode in inner.modes])
    ((count, step),) = _flat(inner)
    if step == 0 or count == 1:
        return Layout(count, 0)
    *leading, (_, last) = coalesce(outer).flat
    modes: list[tuple[int, int]] = []
    for extent, stride in leading:
        if 0 < (count - 1) * step < extent:
            return _from_flat([*modes, (count, step * stride)])
        taken = max(extent // step, 1)
        if step < 0 or (extent % step and step % extent) or (count > 1 and count % taken):
            raise ProgramError(f"{outer} after {inner} is not a layout", fix="choose extents that divide each other")
        modes.append((min(taken, count), step * stride))
        count, step = count // modes[-1][0], -(-step // extent)
    return _from_flat([*modes, (count, step * last)])


def complement(layout: Layout, size: int = 1) -> Layout:
    """The ordered layout of the places at which `layout` repeats, to cover the offsets below `size`."""
    modes, covered = [], 1
    for stride, extent in sorted((stride, extent) for extent, stride in _flat(layout) if stride and extent != 1):
        if stride < 0 or stride % covered:
            raise ProgramError(
                f"{layout} has no complement", fix="make each stride a multiple of the smaller modes' span"
            )
        modes.append((stride // covered, covered))
        covered = stride * extent
    result: Layout = coalesce(_from_flat([*modes, (max(-(-size // covered), 1), covered)]))
    return result


def logical_divide(layout: Any, tiler: Any) -> Any:
    """Each tiled mode as (within a tile, which tile)."""
    return _tiled(layout, tiler, lambda whole, tile: _compose(whole, Layout.of([tile, complement(tile, _size(whole))])))


def zipped_divide(layout: Any, tiler: Any) -> Any:
    """`logical_divide`, gathered into two modes: all that is within a tile, and all that picks a tile."""
    if isinstance(layout, ComposedLayout):
        return attrs.evolve(layout, outer=zipped_divide(layout.outer, tiler))
    divided = logical_divide(layout, tiler)
    if not isinstance(tiler, tuple):
        return divided
    pairs = [zipped_divide(mode, own).modes for mode, own in zip(layout.modes, tiler, strict=False)]
    rest = [*(pair[1] for pair in pairs), *layout.modes[len(pairs) :]]
    return Layout.of([Layout.of([pair[0] for pair in pairs]), Layout.of(rest)])


def logical_product(layout: Layout, tiler: Any) -> Any:
    """(within a copy, which copy), for copies of `layout` that are arranged as `tiler` says."""
    return _tiled(layout, tiler, lambda tile, grid: Layout.of([tile, _copies(tile, grid)]))


def blocked_product(layout: Layout, grid: Layout) -> Layout:
    """`logical_product`, with each mode of `layout` beside the same mode of `grid`."""
    _flat(grid)
    copies = _copies(layout, Layout.of(grid.modes)).modes
    if len(copies) != len(layout.modes):
        raise ProgramError(f"{layout} and {grid} have different numbers of modes")
    return Layout.of([Layout.of(pair) for pair in zip(layout.modes, copies, strict=True)])


def _copies(tile: Layout, grid: Layout) -> Layout:
    span = sum((extent - 1) * abs(stride) for extent, stride in _flat(grid)) + 1
    return _compose(complement(tile, _size(tile) * span), grid)
