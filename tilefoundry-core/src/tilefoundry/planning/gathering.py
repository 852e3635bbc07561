"""Index maps that no stride can express: offsets are computed as a tile, checked as a tile, and gathered from."""

from __future__ import annotations

import functools
import operator
from typing import TYPE_CHECKING

from tilefoundry.ir.structured import BinaryKind, Combiner, Scalar, UnaryKind, apply, convert, literal, position, select
from tilefoundry.ir.structured.access import substituted
from tilefoundry.ir.structured.reads import looks_up
from tilefoundry.ir.structured.scalar import Checked, Guard, Literal, Load, Loaded, Position, nodes_of
from tilefoundry.ir.tir.memory import Tile
from tilefoundry.ir.tir.stmts import CheckIndex, Let
from tilefoundry.ir.tir.tile_stmts import Gather, Scatter
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import (
    Atom,
    Axis,
    Dim,
    FloorDiv,
    Symbol,
    from_terms,
    highest,
    linear_in,
    terms_of,
)

if TYPE_CHECKING:
    from tilefoundry.planning.tiling import TileBuilder

_ZERO = literal(0, DType.i64)


def only_moves(x: Scalar) -> bool:
    """Whether each element of `x` is just one that it reads, or a constant."""
    return all(isinstance(node, Guard | Load | Literal) for node in nodes_of(x))


class Gatherer:
    """Rewrites expressions along one short axis. A `mask` tells the lanes that a guard lets touch memory."""

    def __init__(self, builder: TileBuilder, axis: Axis) -> None:
        self._builder = builder
        self._axis = axis
        self._done: dict[tuple[object, Scalar | None], Scalar] = {}

    def value(self, x: Scalar, mask: Scalar | None = None) -> Scalar:
        """`x` with no guards, and with only affine offsets."""
        if (x, mask) not in self._done:
            self._done[x, mask] = self._value(x, mask)
        return self._done[x, mask]

    def scatter(self, target: Load, body: Scalar, combiner: Combiner) -> None:
        """Join `body` into a target whose offsets are looked up."""
        values = self._stored(self.value(body))
        offsets = self._stored(self.value(position(target.offset)))
        self._builder.emit(Scatter(Tile(target.source, 0), self._tile(values), self._tile(offsets), combiner))

    def _value(self, x: Scalar, mask: Scalar | None) -> Scalar:
        if mask is None and self._is_chosen(x) and self._builder.facts.fast_scalars:
            return self._one_by_one(x)
        if isinstance(x, Guard):
            holds = apply(BinaryKind.CMP_GE, self._index(x.condition, mask), _ZERO)
            sides = (holds, apply(UnaryKind.LOGICAL_NOT, holds))
            masks = [side if mask is None else apply(BinaryKind.LOGICAL_AND, mask, side) for side in sides]
            return select(holds, self.value(x.inside, masks[0]), self.value(x.outside, masks[1]))
        if isinstance(x, Position):
            return convert(self._index(x.index, mask), x.dtype)
        if not isinstance(x, Load):
            return x.rebuilt(tuple(self.value(arg, mask) for arg in x.args), ())
        if mask is None and self._is_plain(x.offset):
            return x
        offsets = self._stored(self._masked(self._index(x.offset, mask), mask, -1))
        result = self._temporary(x.dtype)
        self._builder.emit(Gather(self._tile(result), Tile(x.source, 0), self._tile(offsets)))
        return result

    def _is_chosen(self, x: Scalar) -> bool:
        """Whether `x` computes nothing, and no stride leads from one of its elements to the next."""
        if isinstance(x, Load | Position):
            return not all(map(self._is_plain, x.dims))
        return isinstance(x, Guard) and only_moves(x)

    def _one_by_one(self, x: Scalar) -> Load:
        result = self._temporary(x.dtype)
        with self._builder.loop("element", self._axis.extent) as index:
            self._builder._emit_tiles([], *substituted((result, x), {self._axis: index}))
        return result

    def _is_plain(self, dim: Dim) -> bool:
        return not looks_up(dim) and linear_in(dim, self._axis) is not None

    def _index(self, dim: Dim, mask: Scalar | None) -> Scalar:
        plain = from_terms(term for term in terms_of(dim) if self._is_plain(from_terms([term])))
        terms = [position(plain)] * (plain != 0 or plain == dim)
        for monomial, coefficient in terms_of(dim - plain):
            factors = [literal(coefficient, DType.i64)] * (coefficient != 1)
            terms.append(functools.reduce(operator.mul, [*factors, *(self._atom(atom, mask) for atom in monomial)]))
        return functools.reduce(operator.add, terms)

    def _atom(self, atom: Atom, mask: Scalar | None) -> Scalar:
        if self._is_plain(atom):
            return position(atom)
        if isinstance(atom, Loaded):
            return convert(self.value(atom.load, mask), DType.i64)
        if isinstance(atom, Checked):
            if (atom, mask) not in self._done:
                self._done[atom, mask] = self._checked(atom, mask)
            return self._done[atom, mask]
        kind = BinaryKind.FLOOR_DIV if isinstance(atom, FloorDiv) else BinaryKind.MIN
        return apply(kind, *(self._index(operand, mask) for operand in atom.operands))

    def _checked(self, atom: Checked, mask: Scalar | None) -> Scalar:
        """One pass finds whether any index is out of range. If one is, so is the lowest or the highest."""
        builder, extent = self._builder, position(atom.extent)
        indices = self._stored(self._masked(self._index(atom.index, mask), mask, 0))
        too_low = apply(BinaryKind.CMP_LT, indices, position(-atom.extent) if atom.wraps else _ZERO)
        outside = apply(BinaryKind.LOGICAL_OR, too_low, apply(BinaryKind.CMP_GE, indices, extent))
        with builder.when(self._extreme(outside, Combiner.MAX) - 1):
            for combiner in (Combiner.MIN, Combiner.MAX):
                index, name = self._extreme(indices, combiner), Symbol(builder.fresh_name("index"), *atom.bounds)
                builder.emit(CheckIndex(name, index, atom.extent, atom.wraps, atom.what))
        wrapped = indices + extent
        return select(apply(BinaryKind.CMP_LT, indices, _ZERO), wrapped, indices)

    def _extreme(self, values: Scalar, combiner: Combiner) -> Dim:
        builder, dtype = self._builder, values.dtype
        extreme = builder.scratch("extreme", dtype, 1)
        builder._emit_tiles([], extreme[0], combiner.identity(dtype))
        builder._emit_tiles([self._axis], extreme[0], values, combiner)
        name = Symbol(builder.fresh_name("index"), *map(int, dtype.limits))
        builder.emit(Let(name, Tile(extreme, 0)))
        return name

    def _masked(self, index: Scalar, mask: Scalar | None, otherwise: int) -> Scalar:
        return index if mask is None else select(mask, index, literal(otherwise, DType.i64))

    def _temporary(self, dtype: DType) -> Load:
        return self._builder.scratch("lanes", dtype, highest(self._axis.extent))[self._axis]

    def _stored(self, value: Scalar) -> Load:
        if (
            isinstance(value, Load)
            and value.offset == self._axis
            and value.source.storage == self._builder.facts.scratch
        ):
            return value
        temporary = self._temporary(value.dtype)
        self._builder._emit_tiles([self._axis], temporary, value)
        return temporary

    def _tile(self, temporary: Load) -> Tile:
        return Tile(temporary.source, 0, (self._axis.extent,), (1,))
