"""A layout together with its state on each axis of a mesh, and the sugar that spells one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import attrs

from tilefoundry.ir.types.dim import Dim, as_dim
from tilefoundry.ir.types.shard.layout import ComposedLayout, Layout, leaves
from tilefoundry.ir.types.shard.mesh import AxisState, Mesh, MeshAxis, SplitExtent
from tilefoundry.ir.types.shard.shard_attr import Broadcast, Partial, ShardAttr, Split
from tilefoundry.utils.errors import ProgramError

_define = attrs.frozen(init=False, repr=False)  # inside the class, `attrs` is a field


@_define
class ShardLayout:
    """`layout` has the tensor's elements in row-major order, perhaps with its axes cut into factors.

    `attrs` has the state on each axis of `mesh`; those that are left out broadcast.
    """

    layout: Layout | ComposedLayout
    attrs: tuple[ShardAttr, ...]
    mesh: Mesh

    def __init__(self, layout: Any, attrs: Any, mesh: Mesh) -> None:
        layout = layout if isinstance(layout, Layout | ComposedLayout) else Layout(layout)
        states = list(attrs) if isinstance(attrs, tuple | list) else [attrs]
        if not isinstance(mesh, Mesh) or not all(isinstance(state, ShardAttr) for state in states):
            raise ProgramError(
                "ShardLayout takes a layout, attrs and a Mesh", fix="write ShardLayout(layout, (S(0),), m)"
            )
        if len(states) > len(mesh.shape):
            raise ProgramError(f"there are {len(states)} attrs, and the mesh has {len(mesh.shape)} axes")
        left = list(leaves(layout.shape))
        for number, state in enumerate(states):
            if isinstance(state, Split):
                if not -len(left) <= state.axis < len(left):
                    raise ProgramError(f"{state} names no axis of the layout {layout.shape}")
                states[number] = Split(state.axis % len(left))
                left[state.axis] = _share(left[state.axis], mesh.axes[number])
        states += [Broadcast()] * (len(mesh.shape) - len(states))
        self.__attrs_init__(layout, tuple(states), mesh)  # type: ignore[attr-defined]

    def __repr__(self) -> str:
        return f"ShardLayout({self.layout}, {self.attrs}, {self.mesh})"

    @property
    def shape(self) -> Any:
        return self.layout.shape

    @property
    def size(self) -> Dim:
        return self.layout.size

    @property
    def is_partial(self) -> bool:
        return any(isinstance(state, Partial) for state in self.attrs)

    def factors(self) -> Iterator[tuple[Dim, int | None]]:
        """The extents of the layout, cut so that each is whole or is one mesh axis; and that axis's number."""
        for axis, extent in enumerate(leaves(self.shape)):
            for number, state in enumerate(self.attrs):
                if state == Split(axis):
                    yield self.mesh.shape[number], number
                    extent //= self.mesh.shape[number]
            if extent != 1:
                yield extent, None


AnyLayout: TypeAlias = Layout | ComposedLayout | ShardLayout


def _share(extent: Dim, axis: MeshAxis) -> Dim:
    if isinstance(extent, int) and extent % axis.size:
        raise ProgramError(
            f"{extent} does not split evenly over the {axis.size} units of {axis}", fix="pad it, or use another mesh"
        )
    return extent // axis.size


def to_layout(value: Any) -> AnyLayout | None:
    """A layout, from one or from the sugar: `(a, n @ m.x)` or `(axes, strides)`, perhaps with `{m.t @ P()}` last."""
    if value is None or isinstance(value, AnyLayout):
        return value
    items = list(value) if isinstance(value, tuple | list) else [value]
    states = sorted(items.pop(), key=str) if items and isinstance(items[-1], set | frozenset) else []
    strides = None
    if len(items) in (1, 2) and all(isinstance(item, tuple | list) for item in items):
        items, strides = list(items[0]), items[1] if len(items) == 2 else None
    if not states and not any(isinstance(item, SplitExtent) for item in leaves(tuple(items))):
        return Layout(tuple(items), strides)
    if not all(isinstance(state, AxisState) for state in states):
        raise ProgramError(f"a layout's set holds states, not {states}", fix='write {m.x @ P("sum")}')

    runs = [_cut(item) for item in leaves(tuple(items))]
    flat = [factor for run in runs for factor in run]
    named = [(axis, Split(number)) for number, (_, axis) in enumerate(flat) if axis]
    named += [(state.axis, state.attr) for state in states]
    if not all(isinstance(axis, MeshAxis) for axis, _ in named) or len({axis.mesh for axis, _ in named}) != 1:
        raise ProgramError("a layout's axes must all be of one mesh", fix="make one Mesh over all the levels")
    if len(dict(named)) < len(named):
        raise ProgramError(f"the layout {value} uses an axis of its mesh twice")
    mesh = named[0][0].mesh
    layout = Layout(tuple(extent for extent, _ in flat), strides and _cut_strides(runs, leaves(tuple(strides))))
    return ShardLayout(layout, [dict(named).get(axis, Broadcast()) for axis in mesh.axes], mesh)


def _cut(item: Any) -> list[tuple[Dim, Any]]:
    if not isinstance(item, SplitExtent):
        return [(as_dim(item, "a layout's extent"), None)]
    rest = as_dim(item.extent, "a split extent")
    for axis in item.axes:
        if not isinstance(axis, MeshAxis):
            raise ProgramError(f"{axis} is a level, and a layout needs an axis of a mesh")
        rest = _share(rest, axis)
    return [*((axis.size, axis) for axis in item.axes), *[(rest, None)] * (rest != 1)]  # type: ignore[union-attr]


def _cut_strides(runs: Sequence[Sequence[tuple[Dim, Any]]], strides: tuple[Any, ...]) -> tuple[Any, ...]:
    """Strides may be given for the axes as they are written, or for their factors."""
    if len(strides) != len(runs):
        return strides
    own = (Layout(tuple(extent for extent, _ in run)).strides for run in runs)
    return tuple(
        step * as_dim(stride, "a stride") for steps, stride in zip(own, strides, strict=True) for step in steps
    )
