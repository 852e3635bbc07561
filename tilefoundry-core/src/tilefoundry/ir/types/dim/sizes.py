"""The sizes that a user writes: integers, DimVars, and expressions over those."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import Any

import attrs

from tilefoundry.ir.types.dim.algebra import Atom, Dim, DimExpr, atoms_of
from tilefoundry.utils.errors import ProgramError

LARGEST_SIZE = 2**62  # so that the sum of two sizes below it still fits in an i64


@attrs.frozen(repr=False, cache_hash=True)
class DimVar(Atom):
    """A size that is known at call time: at least `lo`, and below `hi`."""

    name: str
    lo: int
    hi: int

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name:
            raise ProgramError(f"a DimVar's name must be a string, not {self.name!r}")
        if not (isinstance(self.lo, int) and isinstance(self.hi, int) and 0 <= self.lo < self.hi <= LARGEST_SIZE):
            raise ProgramError(
                f"DimVar {self.name!r} has the range [{self.lo}, {self.hi})",
                fix="give integers with 0 <= lo < hi; hi is excluded",
            )

    @property
    def text(self) -> str:
        return self.name

    @property
    def bounds(self) -> tuple[int, int]:
        return self.lo, self.hi - 1


def dim_vars(dims: Iterable[Dim]) -> list[DimVar]:
    """The DimVars in `dims`, by name."""
    return sorted({atom for dim in dims for atom in atoms_of(dim) if isinstance(atom, DimVar)}, key=str)


def is_fixed_by_call(dim: Dim) -> bool:
    """Whether it follows from the DimVars alone."""
    return all(isinstance(atom, DimVar) or atom.operands for atom in atoms_of(dim))


def as_dim(value: Any, what: str) -> Dim:
    """Check that a user's value is an integer or a dim expression."""
    if isinstance(value, DimExpr):
        return value
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise ProgramError(f"{what} must be an integer or a dim expression, not {value!r}")
    return operator.index(value)
