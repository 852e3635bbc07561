"""Meshes: the units of one or more levels, arranged along axes."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from types import MappingProxyType
from typing import Any

import attrs

from tilefoundry.ir.types.dim import Dim, as_dim, highest
from tilefoundry.ir.types.shard.layout import Layout
from tilefoundry.ir.types.shard.shard_attr import ShardAttr
from tilefoundry.ir.types.shard.topology import Topology
from tilefoundry.utils.errors import ProgramError, suggest

_POSITIONAL = ("x", "y", "z")


class _NoSuchAxisError(ProgramError, AttributeError):
    pass


@attrs.frozen(init=False, repr=False)
class Mesh:
    """The unit at the coordinate `c` is number `offset + layout(c)`. Only a sub-mesh has an `offset`.

    `topology` is a Topology, several from the outermost in, or a level's name. `layout` is a Layout or a shape.
    Axes are `m.<name>`, or `m.x`, `m.y` and `m.z` by position. A mesh of one axis stands for that axis.
    """

    topologies: tuple[Topology, ...]
    layout: Layout
    names: tuple[str, ...]
    offset: int | None

    def __init__(self, topology: Any, layout: Any, names: Any = (), *, offset: int | None = None) -> None:
        layout = Layout.of((layout if isinstance(layout, Layout) else Layout(layout)).modes)
        if not all(isinstance(each, int) for mode in layout.flat for each in mode) or layout.size == 0:
            raise ProgramError(f"a mesh needs plain positive extents, and got {layout}")
        levels = tuple(topology) if isinstance(topology, tuple | list) else (topology,)
        if len(levels) == 1 and isinstance(levels[0], str):
            levels = (Topology(levels[0], highest(layout.size)),)
        if not levels or not all(isinstance(level, Topology) for level in levels):
            raise ProgramError(f"a mesh is over a level's name or Topology values, not {topology!r}")
        if not isinstance(names, str | tuple | list):
            raise ProgramError(f"a mesh's names must be strings, not {names!r}")
        self.__attrs_init__(levels, layout, (names,) if isinstance(names, str) else tuple(names), offset)
        self._check_names()
        self._check_units()

    def _check_names(self) -> None:
        names = self.names
        if not all(isinstance(name, str) and name.isidentifier() for name in names) or len(set(names)) < len(names):
            raise ProgramError(f"a mesh's names must be distinct identifiers, not {names}")
        if names and len(names) != len(self.shape):
            raise ProgramError(f"the mesh has {len(self.shape)} axes and {len(names)} names")
        for name in names:
            if hasattr(Mesh, name):
                raise ProgramError(f"every mesh has an attribute {name!r} already", fix="give the axis another name")

    def _check_units(self) -> None:
        units, reach = math.prod(level.size for level in self.topologies), 1
        if self.offset is None and self.size != units:
            raise ProgramError(
                f"the mesh {self.shape} has {self.size} units, and its topology has {units}",
                fix="arrange them all, and take a sub-mesh with m[...]",
            )
        for stride, extent in sorted((stride, extent) for extent, stride in self.layout.flat if extent > 1):
            if stride < reach:
                raise ProgramError(f"{self.layout} names some unit twice")
            reach += stride * (extent - 1)
        if not 0 <= (self.offset or 0) <= units - reach:
            raise ProgramError(f"{self.layout} reaches beyond the {units} units of its topology")

    def __repr__(self) -> str:
        topology = self.topologies[0] if len(self.topologies) == 1 else self.topologies
        parts = [repr(topology), repr(self.shape if self.layout == Layout(self.shape) else self.layout)]
        if self.names:
            parts.append(repr(self.names))
        if self.offset is not None:
            parts.append(f"offset={self.offset}")
        return f"Mesh({', '.join(parts)})"

    def __enter__(self) -> Mesh:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def __getattr__(self, name: str) -> MeshAxis:
        if name.startswith("_") or hasattr(Mesh, name):
            raise AttributeError(name)
        known = dict(zip(_POSITIONAL, self.axes, strict=False)) | dict(zip(self.names, self.axes, strict=False))
        if name not in known:
            raise _NoSuchAxisError(f"the mesh has no axis {name!r}", fix=suggest(name, known))
        return known[name]

    def __getitem__(self, key: Any) -> Mesh:
        """A sub-mesh. A slice keeps its axis, and an integer drops it."""
        items = key if isinstance(key, tuple) else (key,)
        if len(items) > len(self.shape):
            raise ProgramError(f"there are too many subscripts for a mesh of {len(self.shape)} axes")
        modes, offset = [], self.offset or 0
        names: list[str] = []
        for axis, mode in enumerate(self.layout.modes):
            item = items[axis] if axis < len(items) else slice(None)
            try:
                chosen = range(self.shape[axis])[item]
            except (IndexError, TypeError, ValueError):
                chosen = range(0)
            if chosen == range(0) or (isinstance(chosen, range) and chosen.step < 0):
                raise ProgramError(f"{item!r} picks no rising run of the {self.shape[axis]} units on axis {axis}")
            offset += highest(mode(chosen if isinstance(chosen, int) else chosen.start))
            if isinstance(chosen, range):
                if len(chosen) != self.shape[axis] and isinstance(mode.shape, tuple):
                    raise ProgramError(f"axis {axis} of the mesh is nested, and cannot be sliced")
                modes.append(
                    mode if len(chosen) == self.shape[axis] else Layout(len(chosen), mode.strides * chosen.step)
                )
                names += self.names[axis : axis + 1]
        layout = Layout.of(modes)
        return self if layout == self.layout else Mesh(self.topologies, layout, names, offset=offset)

    def __iter__(self) -> Any:
        raise ProgramError("a mesh cannot be unpacked", fix="write m.axes")

    def __rmatmul__(self, extent: Any) -> SplitExtent:
        return split_over(extent, self)

    def __matmul__(self, attr: Any) -> AxisState:
        return AxisState(_only_axis(self), attr)

    @property
    def topology(self) -> Topology:
        """The innermost level."""
        return self.topologies[-1]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(highest(mode.size) for mode in self.layout.modes)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def axes(self) -> tuple[MeshAxis, ...]:
        return tuple(MeshAxis(self, index) for index in range(len(self.shape)))


coordinates: ContextVar[Mapping[MeshAxis, Dim]] = ContextVar("coordinates", default=MappingProxyType({}))


def _on_coordinates(apply: Callable[[Any, Any], Any]) -> tuple[Callable[[Any, Any], Any], Callable[[Any, Any], Any]]:
    def plain(value: Any) -> Any:
        return value.coordinate if isinstance(value, MeshAxis) else value

    return lambda x, y: apply(plain(x), plain(y)), lambda x, y: apply(plain(y), plain(x))


@attrs.frozen(repr=False)
class MeshAxis:
    """`n @ axis` splits an extent over it, and `axis @ P("sum")` gives its state.

    Inside its mesh's block in a `@prim_func`, it is also an integer: the unit's coordinate.
    """

    mesh: Mesh
    index: int

    __add__, __radd__ = _on_coordinates(operator.add)
    __sub__, __rsub__ = _on_coordinates(operator.sub)
    __mul__, __rmul__ = _on_coordinates(operator.mul)
    __floordiv__, __rfloordiv__ = _on_coordinates(operator.floordiv)
    __mod__, __rmod__ = _on_coordinates(operator.mod)

    @property
    def coordinate(self) -> Dim:
        if self not in coordinates.get():
            raise ProgramError(f"{self} is a number only inside its mesh's `with` block, in a @prim_func")
        return coordinates.get()[self]

    def __repr__(self) -> str:
        names = self.mesh.names or _POSITIONAL
        return f"{self.mesh.topology.name}.{names[self.index] if self.index < len(names) else self.index}"

    def __rmatmul__(self, extent: Any) -> SplitExtent:
        return split_over(extent, self)

    def __matmul__(self, attr: Any) -> AxisState:
        return AxisState(self, attr)

    @property
    def size(self) -> int:
        return self.mesh.shape[self.index]


@attrs.frozen(repr=False)
class Level:
    """A level by name alone, as `where` has it. Its size is left to the schedule."""

    name: str

    def __repr__(self) -> str:
        return self.name

    __rmatmul__, __matmul__ = MeshAxis.__rmatmul__, MeshAxis.__matmul__


@attrs.frozen(repr=False)
class SplitExtent:
    """`extent @ axes`. In `where`, an extent of None is any."""

    extent: Dim | None
    axes: tuple[MeshAxis | Level, ...]

    def __repr__(self) -> str:
        return " @ ".join(map(str, ("_" if self.extent is None else self.extent, *self.axes)))

    def __matmul__(self, axis: Any) -> SplitExtent:
        return split_over(self.extent, (*self.axes, axis))


@attrs.frozen(repr=False)
class AxisState:
    """`axis @ attr`."""

    axis: MeshAxis | Level
    attr: ShardAttr

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.attr, ShardAttr):
            raise ProgramError(
                f"{self.axis} @ {self.attr!r} is not a state", fix=f'write {self.axis} @ P("sum"), or B()'
            )

    def __repr__(self) -> str:
        return f"{self.axis} @ {self.attr}"


def split_over(extent: Any, axes: Any) -> SplitExtent:
    """`extent @ axes`, for one axis or a tuple of them."""
    own = tuple(
        _only_axis(each) if isinstance(each, Mesh) else each for each in (axes if isinstance(axes, tuple) else (axes,))
    )
    if not own or not all(isinstance(each, MeshAxis | Level) for each in own):
        raise ProgramError(f"an extent can be split over axes of a mesh, not over {axes!r}")
    if isinstance(extent, SplitExtent):
        return SplitExtent(extent.extent, extent.axes + own)
    return SplitExtent(None if extent is None else as_dim(extent, "a split extent"), own)


def _only_axis(mesh: Mesh) -> MeshAxis:
    if len(mesh.shape) != 1:
        raise ProgramError(
            f"the mesh has {len(mesh.shape)} axes, so it cannot stand for one", fix="name one, as in m.x"
        )
    return mesh.axes[0]
