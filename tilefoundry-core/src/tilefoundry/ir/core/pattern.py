"""The patterns that choose a function's variant."""

from __future__ import annotations

from typing import Any

import attrs

from tilefoundry.ir.types.dim import DimVar
from tilefoundry.utils.errors import ProgramError


def _to_name(name: Any) -> Any:
    return name.name if isinstance(name, DimVar) else name


@attrs.frozen(repr=False)
class DimVarRangePat:
    """The calls in which the DimVar called `name` is at least `lo`, and below `hi`."""

    name: str = attrs.field(converter=_to_name)
    lo: int
    hi: int

    def __attrs_post_init__(self) -> None:
        if not (isinstance(self.name, str) and type(self.lo) is type(self.hi) is int and 0 <= self.lo < self.hi):
            raise ProgramError(
                f"{self} is not a range", fix="give a name and integers with 0 <= lo < hi; hi is excluded"
            )

    def __repr__(self) -> str:
        return f"DimVarRangePat({self.name!r}, {self.lo!r}, {self.hi!r})"
