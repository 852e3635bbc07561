"""What a tensor is along one axis of a mesh."""

from __future__ import annotations

import attrs

from tilefoundry.utils.errors import ProgramError, suggest

_REDUCTIONS = ("sum", "prod", "max", "min")


@attrs.frozen(repr=False)
class ShardAttr:
    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, attrs.astuple(self)))})"


@attrs.frozen(repr=False)
class Split(ShardAttr):
    """Each unit has an equal run of one axis of the layout. Axes are counted as if the shape did not nest."""

    axis: int

    def __attrs_post_init__(self) -> None:
        if type(self.axis) is not int:
            raise ProgramError(f"Split takes the number of a layout axis, not {self.axis!r}")


@attrs.frozen(repr=False)
class Partial(ShardAttr):
    """Each unit has a tensor of the full shape, and the value is their sum, or other reduction."""

    reduction: str = attrs.field(default="sum", converter=str)

    def __attrs_post_init__(self) -> None:
        if self.reduction not in _REDUCTIONS:
            raise ProgramError(f"unknown reduction {self.reduction!r}", fix=suggest(self.reduction, _REDUCTIONS))


@attrs.frozen(repr=False)
class Broadcast(ShardAttr):
    """Every unit has the same."""


@attrs.frozen(repr=False)
class Dynamic(ShardAttr):
    """The units share it out in a way that the type does not say."""


S, P, B = Split, Partial, Broadcast
