"""How a matrix product's operand lies in global memory, and so how it can be copied."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import attrs

from tilefoundry.ir.structured import Scalar, looks_up
from tilefoundry.ir.structured.scalar import Checked, Load, Loaded, loads_of, may_round_to
from tilefoundry.ir.tir.memory import Tile
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import Axis, atoms_of, terms_of
from tilefoundry.planning import Refusal
from tilefoundry.planning.tiling import strided
from tilefoundry_cuda.facts import VECTOR_BYTES
from tilefoundry_cuda.kernels.vectors import plain, width_along
from tilefoundry_cuda.tile.mma import HALVES
from tilefoundry_cuda.tile.tma import why_no_tensor_map

_NARROWEST_COPY = 4  # bytes


def half_dtype(values: Sequence[Scalar]) -> DType | None:
    """The 16-bit float to which all of `values` may be rounded, if there is one. Either holds any fp8."""
    fits = (each for each in HALVES if all(may_round_to(x, each) or may_round_to(x, DType.fp8e4m3) for x in values))
    return next(fits, None)


@attrs.frozen
class Operand:
    """`value` over the axis that the product keeps and the one that it sums over, to be staged as `dtype`.

    It is `depth_major` if its rows in shared memory run along the depth. One read takes a `run` of
    elements, and an asynchronous copy takes `copied`; with 0, they have to be computed in registers.
    """

    value: Scalar
    free: Axis
    depth: Axis
    dtype: DType
    depth_major: bool
    run: int
    copied: int

    @classmethod
    def of(cls, value: Scalar, free: Axis, depth: Axis, dtype: DType) -> Operand:
        value, most = plain(value), VECTOR_BYTES // dtype.bytes
        loads = [load for load in loads_of(value) if {free, depth} <= atoms_of(load.offset)] or loads_of(value)
        widths = [max((width_along(load, axis, most) for load in loads[:1]), default=0) for axis in (depth, free)]
        is_copy = isinstance(value, Load) and value.dtype is dtype and not _gathers(value, (free, depth))
        copied = max(widths) if is_copy and max(widths) * dtype.bytes >= _NARROWEST_COPY else 0
        # An image's windows have no vectors, and still neighbours along the free axis lie close together.
        is_close = not any(widths) and any(_has_runs(load, free) for load in loads[:1])
        return cls(value, free, depth, dtype, widths[0] >= widths[1] and not is_close, max(*widths, 1), copied)

    def laid_out(self, depth_major: bool) -> Operand:
        """In that order. If global memory has the other, it goes through registers."""
        return self if self.depth_major == depth_major else attrs.evolve(self, depth_major=depth_major, run=1, copied=0)

    @property
    def axes(self) -> tuple[Axis, Axis]:
        """The axis down a tile in shared memory, and the one along its rows."""
        return (self.free, self.depth) if self.depth_major else (self.depth, self.free)

    def tensor(self, batch: Sequence[Axis]) -> tuple[Tile, list[Axis]] | str:
        """The tensor for TMA and the batch axes that it has; or why there is none."""
        if not isinstance(self.value, Load) or self.value.dtype is not self.dtype or looks_up(self.value.offset):
            return "an operand is computed or gathered"
        outer = [axis for axis in batch if axis in atoms_of(self.value.offset)]
        parts = strided(self.value.offset, [*outer, *self.axes])
        if parts is None:
            return "an operand has no fixed strides"
        tile = Tile(self.value.source, parts[0], tuple(axis.extent for axis in (*outer, *self.axes)), parts[1])
        return why_no_tensor_map(tile) or (tile, outer)


def refusal_of_tma(operands: Iterable[Operand], batch: Sequence[Axis]) -> Refusal | None:
    reasons = (found for each in operands if isinstance(found := each.tensor(batch), str))
    return next((Refusal(f"TMA cannot take it: {reason}") for reason in reasons), None)


def _has_runs(load: Load, axis: Axis) -> bool:
    return any(monomial == (axis,) and abs(factor) <= 2 for monomial, factor in terms_of(load.offset))


def _gathers(load: Load, axes: Sequence[Axis]) -> bool:
    return any(isinstance(atom, Loaded | Checked) and not atom.atoms.isdisjoint(axes) for atom in atoms_of(load.offset))
