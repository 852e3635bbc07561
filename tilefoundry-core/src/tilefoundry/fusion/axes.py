"""Reshaping an iteration space so that its index maps are as plain as they can be."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TypeVar

from tilefoundry.ir.structured.access import dims_in, substituted
from tilefoundry.ir.structured.form import delinearize, indices_of
from tilefoundry.ir.types.dim import Atom, Axis, Dim, FloorDiv, atoms_of, divide_terms, linear_in, product

_T = TypeVar("_T")


def _divisor_of(axis: Axis, dims: Iterable[Dim]) -> Dim | None:
    """A factor of the axis's extent by which some index map divides it."""
    found = set()
    for atom in frozenset().union(*map(atoms_of, dims)):
        if isinstance(atom, FloorDiv) and axis in atom.atoms and (parts := linear_in(atom.numerator, axis)):
            factor, uneven = divide_terms(atom.denominator, parts[0])
            if uneven == 0 and factor not in (0, 1, axis.extent) and divide_terms(axis.extent, factor)[1] == 0:
                found.add(factor)
    return min(
        (each for each in found if not isinstance(each, int) or each > 1),
        key=lambda each: (len(str(each)), str(each)),
        default=None,
    )


def split_axes(axes: Sequence[Axis], record: _T, only: Iterable[Atom] | None = None) -> tuple[list[Axis], _T]:
    """Split each axis that an index map divides, so that the division goes away. Axes of one point are dropped."""
    done: list[Axis] = []
    pending = [axis for axis in reversed(axes) if axis.extent != 1]
    splittable: set[Atom] = set(axes if only is None else only)
    while pending:
        axis = pending.pop()
        factor = _divisor_of(axis, dims_in(record)) if axis in splittable else None
        if factor is None:
            done.append(axis)
            continue
        outer, inner = Axis(f"{axis.name}o", axis.extent // factor), Axis(f"{axis.name}i", factor)
        record = substituted(record, {axis: outer * factor + inner})
        splittable |= {outer, inner}
        pending += [inner, outer]
    return done, record


def can_merge(outer: Axis, inner: Axis, dims: Iterable[Dim]) -> bool:
    """Whether one step of `outer` is a whole run of `inner`, in every index map."""
    for dim in dims:
        slow, fast = linear_in(dim, outer), linear_in(dim, inner)
        if slow is None or fast is None or slow[0] != fast[0] * inner.extent:
            return False
    return True


def merge_axes(axes: Sequence[Axis], record: _T) -> tuple[list[Axis], _T]:
    """Merge neighbouring axes wherever the index maps allow."""
    merged: list[Axis] = []
    for axis in axes:
        if merged and can_merge(merged[-1], axis, dims_in(record)):
            outer = merged.pop()
            both = Axis(axis.name, outer.extent * axis.extent)
            record = substituted(record, {outer: 0, axis: both})
            axis = both
        merged.append(axis)
    return merged, record


def flatten_axes(axes: Sequence[Axis], record: _T, name: str) -> tuple[Axis, _T]:
    """Make one axis of any number, at the price of divisions where they do not merge."""
    extents = [axis.extent for axis in axes]
    flat = Axis(name, product(extents))
    return flat, substituted(record, dict(zip(axes, delinearize(indices_of([flat])[0], extents), strict=True)))


def renamed_axes(axes: Sequence[Axis], record: _T, prefix: str) -> tuple[tuple[Axis, ...], _T]:
    """Name the axes by position."""
    new = tuple(Axis(f"{prefix}{number}", axis.extent) for number, axis in enumerate(axes))
    return new, substituted(record, dict(zip(axes, new, strict=True)))


def simplified_axes(axes: Sequence[Axis], record: _T, prefix: str) -> tuple[tuple[Axis, ...], _T]:
    """Split, merge and rename."""
    return renamed_axes(*merge_axes(*split_axes(axes, record)), prefix)
