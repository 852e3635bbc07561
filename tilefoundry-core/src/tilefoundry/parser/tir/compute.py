"""The functions under `T` that compute. Those with a `dst` are statements; the others give formulas."""

from __future__ import annotations

from typing import Any

import attrs

from tilefoundry.ir.hir.math.reduce import ReduceKind
from tilefoundry.ir.hir.rules import normalize_axis, to_dtype, to_ints, to_kind
from tilefoundry.ir.structured import BinaryKind, Combiner, UnaryKind, convert, select
from tilefoundry.ir.tir.memory import Tile
from tilefoundry.ir.tir.tile_stmts import Fill, Mma, Reduce
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import product
from tilefoundry.ir.types.tensor import Shape
from tilefoundry.parser.tir.values import (
    Elementwise,
    Formula,
    View,
    applied,
    body_of,
    common_dtype,
    store,
    typed,
    view_of,
)
from tilefoundry.parser.tir.writer import writer
from tilefoundry.utils.errors import ProgramError


def copy(src: Any, dst: Any) -> None:
    """`dst = src`, for tensors of one shape and dtype. They may overlap."""
    source = view_of(src, "T.copy: src")
    _assign("T.copy", dst, View(_shaped(source.tile, view_of(dst, "T.copy: dst").shape, "T.copy: src")))


def fill(tensor: Any, value: Any) -> None:
    """Set every element to a number, or to one element of another tensor."""
    if isinstance(value, Elementwise) and value.shape:
        raise ProgramError(f"T.fill takes one value, and got {value}", fix="use T.copy")
    store(view_of(tensor, "T.fill: tensor").tile, value)


def unary(src: Any, dst: Any, kind: UnaryKind | str) -> None:
    """`dst = kind(src)`, elementwise."""
    _assign("T.unary", dst, applied(to_kind(UnaryKind, kind), src))


def binary(lhs: Any, rhs: Any, dst: Any, kind: BinaryKind | str) -> None:
    """`dst = kind(lhs, rhs)`, elementwise. The operands broadcast, and either may be a number."""
    dtypes = [each.dtype for each in (lhs, rhs) if isinstance(each, Elementwise)]
    if len(set(dtypes)) > 1:
        raise ProgramError(f"T.binary: the operands are {dtypes[0]} and {dtypes[1]}", fix="convert one, with T.cast")
    _assign("T.binary", dst, applied(to_kind(BinaryKind, kind), lhs, rhs))


def reduce(src: Any, dst: Any, axes: Any, kind: ReduceKind | str = "mean") -> None:
    """`dst` is `src` joined along `axes`, which it may keep with size 1 or leave out."""
    result, kind = view_of(dst, "T.reduce: dst").tile, to_kind(ReduceKind, kind)
    if not isinstance(src, Elementwise) or src.dtype.compute is not result.dtype.compute or src.dtype.is_storage_only:
        raise ProgramError(f"T.reduce: src is {src!r}, and dst is {dst!r}", fix="give them one dtype")
    reduced, dtype = [normalize_axis(axis, len(src.shape)) for axis in to_ints(axes)], result.dtype.compute
    if len(set(reduced)) < len(reduced):
        raise ProgramError(f"T.reduce: the axes {axes} name one axis twice")
    kept = tuple(1 if axis in reduced else size for axis, size in enumerate(src.shape))
    result, total = _shaped(result, kept, "T.reduce: dst"), writer().temporary(dtype, kept)
    combiner = Combiner[{"mean": "SUM", "abs_max": "MAX"}.get(kind, kind.name)]
    applied(combiner.value, src, src)  # which refuses a sum of bools
    writer().emit(Fill(total, typed(0, dtype) if kind is ReduceKind.ABS_MAX else combiner.identity(dtype)))
    strides = tuple(0 if axis in reduced else stride for axis, stride in enumerate(total.strides))
    body, operands = body_of(typed(abs(src) if kind is ReduceKind.ABS_MAX else src, dtype), src.shape)
    writer().emit(Reduce(attrs.evolve(total, shape=src.shape, strides=strides), body, operands, combiner))
    store(
        result, View(total) / product(src.shape[axis] for axis in reduced) if kind is ReduceKind.MEAN else View(total)
    )


def mma(acc: Any, lhs: Any, rhs: Any, atom: Any = None) -> None:
    """`acc += lhs @ rhs`, for matrices. `atom` is the instruction to use; by default the backend chooses.

    An atom that has fragment layouts takes each thread's share of the matrices.
    """
    if getattr(atom, "takes_fragments", False):
        atom(acc, lhs, rhs)
        return
    sums, left, right = (view_of(x, f"T.mma: {name}").tile for x, name in ((acc, "acc"), (lhs, "lhs"), (rhs, "rhs")))
    message = f"T.mma: {left.shape} @ {right.shape} is not {sums.shape}"
    if not len(sums.shape) == len(left.shape) == len(right.shape) == 2:
        raise ProgramError(message, fix="pass matrices")
    for size, expected in zip(
        (left.shape[0], *right.shape), (sums.shape[0], left.shape[1], sums.shape[1]), strict=True
    ):
        writer().agree(size, expected, message)
    left = attrs.evolve(left, shape=(sums.shape[0], left.shape[1]))
    right = attrs.evolve(right, shape=(left.shape[1], sums.shape[1]))
    if applied("mul", View(left.permuted(())), View(right.permuted(()))).dtype.is_float != sums.dtype.is_float or (
        max(left.dtype.bytes, right.dtype.bytes) > sums.dtype.compute.bytes or sums.dtype is DType.bool
    ):
        raise ProgramError(f"T.mma cannot sum {left.dtype} @ {right.dtype} in {sums.dtype}")
    if atom is not None and not callable(atom):
        raise ProgramError(f"T.mma: atom must be an instruction, such as T.cpu.tile.fma, not {atom!r}")
    wide = sums if sums.dtype is sums.dtype.compute else writer().temporary(sums.dtype.compute, sums.shape)
    if wide is not sums:
        store(wide, View(sums))
    if atom is None:
        writer().emit(Mma(wide, left, right, 0))
    else:
        atom(View(wide), View(left), View(right), True)
    if wide is not sums:
        store(sums, View(wide))


def apply(kind: UnaryKind | BinaryKind | str, *operands: Any) -> Formula:
    """The formula for any function of `tf.unary` or `tf.binary`, as in `T.apply("exp", x)`."""
    return applied(kind, *operands)


def cast(x: Any, dtype: DType | str) -> Formula:
    """The formula for `x` in another dtype."""
    wanted = to_dtype(dtype)
    return Formula(wanted, lambda element: convert(element, wanted), [typed(x, common_dtype([x]))])


def where(condition: Any, input: Any, other: Any) -> Formula:
    """The formula for `input` where `condition` holds, and `other` elsewhere."""
    if common_dtype([condition]) is not DType.bool:
        raise ProgramError(f"T.where: the condition is {condition!r}, not bool", fix="compare first, as in x != 0")
    dtype = common_dtype([input, other])
    return Formula(dtype, select, [typed(condition, DType.bool), typed(input, dtype), typed(other, dtype)])


def _assign(what: str, dst: Any, value: Elementwise) -> None:
    tile = view_of(dst, f"{what}: dst").tile
    if value.dtype is not tile.dtype:
        raise ProgramError(
            f"{what} gives {value.dtype}, and dst is {tile.dtype}", fix=f'write dst[...] = T.cast(x, "{tile.dtype}")'
        )
    store(tile, value)


def _shaped(tile: Tile, shape: Shape, what: str) -> Tile:
    """The tile under a shape that differs from its own by no more than axes of size 1."""
    message = f"{what} has the shape {tile.shape}, expected {shape}"
    own = list(zip(tile.shape, tile.strides, strict=True))
    axes = list(range(len(shape)))
    if len(own) != len(shape):
        own, axes = [pair for pair in own if pair[0] != 1], [axis for axis in axes if shape[axis] != 1]
    if len(own) != len(axes):
        raise ProgramError(message)
    for (size, _), axis in zip(own, axes, strict=True):
        writer().agree(size, shape[axis], message)
    strides = {axis: stride for (_, stride), axis in zip(own, axes, strict=True)}
    return Tile(tile.buffer, tile.offset, shape, tuple(strides.get(axis, 1) for axis in range(len(shape))))
