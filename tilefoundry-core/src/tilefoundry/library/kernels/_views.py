"""The fewest axes under which a program can see a tensor, so that one binary serves many shapes and ranks."""

from __future__ import annotations

import itertools
from collections.abc import Collection

from tilefoundry.library.kernels.launch import Free, Operand
from tilefoundry.library.shapes import broadcast, product
from tilefoundry.library.tensors import Shape, Spec


def free_or_one(name: str, size: int) -> int | Free:
    """A size of 1 stays fixed, so that the axis can stretch."""
    return 1 if size == 1 else Free(name, size)


def flat(spec: Spec) -> Operand:
    return Operand((Free("elements", product(spec.shape)),), spec.dtype)


def rows(spec: Spec | None, rank: int = 1) -> Operand | None:
    """As a matrix, whose columns are the last `rank` axes."""
    return spec and Operand((Free("rows", product(spec.shape[:-rank])), product(spec.shape[-rank:])), spec.dtype)


def vector(spec: Spec | None) -> Operand | None:
    return spec and Operand((product(spec.shape),), spec.dtype)


def whole(spec: Spec | None) -> Operand | None:
    return spec and Operand(spec.shape, spec.dtype)


def around(spec: Spec, axes: Collection[int]) -> tuple[Operand, tuple[int, ...]]:
    """With neighbouring axes merged if both are among `axes`, or neither is; and where `axes` then are."""
    sizes: list[int | Free] = []
    chosen = []
    for is_chosen, run in itertools.groupby(range(len(spec.shape)), lambda axis: axis in axes):
        size = product([spec.shape[axis] for axis in run])
        if is_chosen:
            chosen.append(len(sizes))
        if is_chosen or size != 1 or not sizes:
            sizes.append(Free(f"size{len(sizes)}", size))
    if not chosen:  # a scalar
        return Operand((1,), spec.dtype), (0,)
    return Operand(tuple(sizes), spec.dtype), tuple(chosen)


def stretched(*shapes: Shape) -> list[tuple[int | Free, ...]]:
    """Shapes that broadcast, with neighbouring axes merged where the same operands stretch along both."""
    full = broadcast(*shapes)
    padded = [(1,) * (len(full) - len(shape)) + shape for shape in shapes]
    axes = [axis for axis, size in enumerate(full) if size != 1]
    columns: list[list[int | Free]] = []  # for each merged axis, each operand's size
    for spans, run in itertools.groupby(axes, lambda axis: [shape[axis] != 1 for shape in padded]):
        size = Free(f"size{len(columns)}", product([full[axis] for axis in run]))
        columns.append([size if own else 1 for own in spans])
    return list(zip(*columns, strict=True)) if columns else [(Free("size0", 1),)] * len(shapes)


def broadcasting(*specs: Spec) -> list[Operand]:
    shapes = stretched(*(spec.shape for spec in specs))
    return [Operand(shape, spec.dtype) for shape, spec in zip(shapes, specs, strict=True)]
