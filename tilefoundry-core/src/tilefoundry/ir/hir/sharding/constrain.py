from __future__ import annotations

from typing import Any

import attrs

from tilefoundry.ir.core.op import Op, register_op
from tilefoundry.ir.hir.traced import Traced
from tilefoundry.ir.types import TensorType
from tilefoundry.ir.types.checks import require_equal
from tilefoundry.ir.types.dim import as_dim
from tilefoundry.ir.types.shard import Mesh, Split
from tilefoundry.ir.types.shard.mesh import AxisState, Level, MeshAxis, SplitExtent
from tilefoundry.ir.types.storage import StorageKind, resolve_storage
from tilefoundry.utils.arrays import Array
from tilefoundry.utils.errors import ProgramError


def _to_entries(layout: Any) -> tuple[Any, ...] | None:
    """The entries, with the set of states as a sorted tail."""
    if layout is None:
        return None
    items = list(layout) if isinstance(layout, tuple | list) else [layout]
    states = sorted(items.pop(), key=str) if items and isinstance(items[-1], set | frozenset) else []
    if len(items) == 1 and isinstance(items[0], tuple):
        items = list(items[0])
    if not all(isinstance(state, AxisState) and not isinstance(state.attr, Split) for state in states):
        raise ProgramError(f"a layout's set holds states other than Split, not {states}", fix="write {cta @ B()}")
    own = (item if isinstance(item, SplitExtent | AxisState | None) else as_dim(item, "an extent") for item in items)
    return (*own, *states)


@register_op("_constrain")
@attrs.frozen
class Constrain(Op):
    """`x` itself, which a schedule must place as this says. `name: where(...) = x` makes one.

    `layout` has an entry for each axis (None for any, an extent for whole, or a split one), and then any states.
    """

    moves = True
    layout: tuple[Any, ...] | None = attrs.field(default=None, converter=_to_entries)
    mesh: Mesh | None = None
    storage: StorageKind | None = attrs.field(default=None, converter=attrs.converters.optional(resolve_storage))

    def __attrs_post_init__(self) -> None:
        if (self.layout, self.mesh, self.storage) == (None, None, None):
            raise ProgramError("where() constrains nothing", fix="give layout=, mesh= or storage=")
        if not isinstance(self.mesh, Mesh | None):
            raise ProgramError(f"mesh must be a Mesh, not {self.mesh!r}")
        if len(set(self.axes)) < len(self.axes):
            raise ProgramError(f"the layout {self.layout} uses a level twice")

    @property
    def axes(self) -> list[MeshAxis | Level]:
        """The levels, and the axes of meshes, that the layout names."""
        own = (
            item.axes if isinstance(item, SplitExtent) else (item.axis,)
            for item in self.layout or ()
            if isinstance(item, SplitExtent | AxisState)
        )
        return [axis for axes in own for axis in axes]

    def infer(self, x: TensorType) -> TensorType:
        entries = [item for item in self.layout or () if not isinstance(item, AxisState)]
        if (entries or self.layout == ()) and len(entries) != x.rank:
            raise ProgramError(f"the layout has {len(entries)} entries, and {x} needs one for each axis")
        for axis, (entry, size) in enumerate(zip(entries, x.shape, strict=False)):
            if isinstance(entry, SplitExtent) and entry.extent not in (None, size):
                left = size % entry.extent if entry.extent != 0 else 1
                require_equal(left, 0, f"{entry} does not divide axis {axis}, of {size}")
            elif not isinstance(entry, SplitExtent | None):
                require_equal(entry, size, f"the layout gives axis {axis} another extent than it has")
        return x

    def place(self, x: TensorType, result: TensorType) -> TensorType:
        return x

    def reference(self, x: Array) -> Array:
        return x

    def expand(self, x: Traced) -> Traced:
        return x
