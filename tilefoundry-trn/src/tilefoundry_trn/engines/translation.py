"""Scalar and integer expressions as terms.

`masks` are the conditions of the guards around an expression. Where one is negative, the expression must touch no
memory and fail no check.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol, TypeAlias

from tilefoundry.ir.structured import BinaryKind, Scalar, UnaryKind, looks_up
from tilefoundry.ir.structured.access import atoms_in
from tilefoundry.ir.structured.kinds import ScalarKind, SpecialKind
from tilefoundry.ir.structured.scalar import Apply, Checked, Guard, Literal, Load, Loaded, Position, unconverted
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import Atom, Axis, Dim, FloorDiv, bounds_of, from_terms, highest, terms_of
from tilefoundry.planning.tiling import strided
from tilefoundry.utils.errors import CompileError
from tilefoundry.utils.graph import postorder
from tilefoundry_trn.engines import floats, formats, integers, terms
from tilefoundry_trn.engines.core import Space
from tilefoundry_trn.engines.terms import I32, TRUTH, Term, as_real, cast, integer, is_within, known, range_of, select
from tilefoundry_trn.tile.memories import held

Masks: TypeAlias = tuple[Dim, ...]

_MAY_OVERFLOW = (BinaryKind.ADD, BinaryKind.SUB, BinaryKind.MUL, UnaryKind.NEG, UnaryKind.ABS)
_LARGEST_COUNT = 2.0**31 - 1024  # an estimate in f32 below this leaves the exact result within i32
_OPERATORS: Mapping[ScalarKind, str] = {
    BinaryKind.ADD: "add",
    BinaryKind.SUB: "subtract",
    BinaryKind.MUL: "multiply",
    BinaryKind.MIN: "minimum",
    BinaryKind.MAX: "maximum",
    BinaryKind.CMP_EQ: "equal",
    BinaryKind.CMP_NE: "not_equal",
    BinaryKind.CMP_LT: "less",
    BinaryKind.CMP_LE: "less_equal",
    BinaryKind.CMP_GT: "greater",
    BinaryKind.CMP_GE: "greater_equal",
    BinaryKind.LOGICAL_AND: "multiply",
    BinaryKind.LOGICAL_OR: "maximum",
}
_ON_INTEGERS: Mapping[ScalarKind, Callable[[Term], Term]] = {
    UnaryKind.NEG: operator.neg,
    UnaryKind.ABS: integers.absolute,
    UnaryKind.SIGN: integers.sign,
    UnaryKind.LOGICAL_NOT: lambda x: x.equals(0),
}


class Memories(Protocol):
    """What a translation cannot do by itself."""

    def read(self, load: Load, masks: Masks) -> Term:
        """The element, in the dtype that the device holds it in."""

    def piecewise(self, guard: Guard, masks: Masks) -> Load | None:
        """The guard's value, if each side can be computed on its own part of the tile."""

    def fail_if(self, flags: Term, what: str) -> None: ...


def applied(kind: ScalarKind, dtype: DType, *args: Term) -> Term:
    """A unary or binary function that gives `dtype`."""
    if kind in _OPERATORS:
        result = terms.binary(_OPERATORS[kind], *args)
    elif kind in (BinaryKind.FLOOR_DIV, BinaryKind.MOD):
        quotient, rest = (floats if dtype.is_float else integers).floor_divmod(*args)
        result = rest if kind is BinaryKind.MOD else quotient
    elif kind is BinaryKind.POW:
        result = floats.power(*args) if dtype.is_float else integers.power(args[0], args[1], dtype)
    elif kind is BinaryKind.DIV:
        result = floats.divide(*args)
    elif isinstance(kind, BinaryKind):
        result = integers.on_bits(kind.value, *args)
    elif kind is SpecialKind.DECAY:
        result = floats.UNARY[UnaryKind.EXP](*args)
    elif dtype.is_float and isinstance(kind, UnaryKind):
        result = floats.UNARY[kind](*args)
    else:
        result = _ON_INTEGERS[kind](*args)
    return integers.fitted(result, dtype, kind.value)


def _is_stepped(node: Apply) -> bool:
    """Whether the last bit of its operand can move its result by a whole unit."""
    is_to_integer = node.kind is SpecialKind.CAST and node.dtype.is_integer
    return is_to_integer or node.kind in (UnaryKind.FLOOR, UnaryKind.CEIL, UnaryKind.ROUND)


class Translation:
    def __init__(self, space: Space, memories: Memories) -> None:
        self._space, self._memories = space, memories
        self._done: dict[tuple[object, Masks], Term] = {}
        self._codes: dict[tuple[Term, DType], Term] = {}  # the byte that a float of one byte came from

    def value(self, root: Scalar, masks: Masks = ()) -> Term:
        def operands(node: Scalar) -> tuple[Scalar, ...]:
            return () if isinstance(node, Guard) or (node, masks) in self._done else node.args

        for node in postorder([root], operands):
            if (node, masks) not in self._done:
                held(node.dtype)  # it refuses f64
                self._done[node, masks] = self._node(node, masks)
        return self._done[root, masks]

    def stored(self, value: Term, dtype: DType) -> Term:
        """What memory of `dtype` holds for a value."""
        if dtype in formats.BYTE_FLOATS:
            return self._codes.get((value, dtype)) or formats.encoded(value, dtype)
        return value if isinstance(value, terms.Constant) else cast(value, held(dtype))

    def holds(self, masks: Masks) -> Term:
        truths = (self.index(condition, masks[:number]) >= 0 for number, condition in enumerate(masks))
        return functools.reduce(operator.mul, truths, integer(1))

    def index(self, dim: Dim, masks: Masks = ()) -> Term:
        plain = from_terms(term for term in terms_of(dim) if self._is_plain(from_terms([term])))
        result = self._ramps(plain)
        for monomial, coefficient in terms_of(dim - plain):
            result += functools.reduce(operator.mul, (self._atom(atom, masks) for atom in monomial)) * coefficient
        (low, high), (least, most) = range_of(result), bounds_of(dim)
        return known(result, (max(low, least, I32[0]), min(high, most, I32[1])))

    def _node(self, node: Scalar, masks: Masks) -> Term:
        match node:
            case Literal() if node.dtype.is_float:
                return terms.real(node.value)
            case Literal():
                return integers.fitted(integer(int(node.value)), node.dtype, f"constant {node.value}")
            case Position():
                return self.index(node.index, masks)
            case Load():
                return self._decoded(self._memories.read(node, masks), node.dtype)
            case Guard():
                return self._guard(node, masks)
        assert isinstance(node, Apply)
        args = [self._done[arg, masks] for arg in node.args]
        if _is_stepped(node) and isinstance(inner := unconverted(node.args[0]), Apply) and inner.kind is BinaryKind.DIV:
            args = [floats.divide_closely(*(self.value(arg, masks) for arg in inner.args))]
        match node.kind:
            case SpecialKind.CONVERT:
                return args[0]
            case SpecialKind.CAST:
                return self._cast(args[0], node.dtype)
            case SpecialKind.SELECT:
                return select(*args)
        if node.dtype is DType.i64 and node.kind in _MAY_OVERFLOW and atoms_in(node).isdisjoint(self._space.axes):
            return self._counted(node.kind, args, masks)
        return applied(node.kind, node.dtype, *args)

    def _counted(self, kind: ScalarKind, args: Sequence[Term], masks: Masks) -> Term:
        """Loops count in i64, so single numbers do get its arithmetic. It fails if it comes near the end of i32."""
        result = applied(kind, DType.i32, *args)
        if result.bounds == I32:
            estimate = applied(kind, DType.f32, *map(as_real, args))
            is_bad = floats.absolute(estimate) > _LARGEST_COUNT
            what = "an i64 is out of range of the 32 bits that Trainium gives it"
            self._memories.fail_if(is_bad * self.holds(masks), what)
        return result

    def _decoded(self, code: Term, dtype: DType) -> Term:
        if dtype not in formats.BYTE_FLOATS:
            return code
        value = formats.decoded(code, dtype)
        self._codes[value, dtype] = code
        return value

    def _cast(self, x: Term, dtype: DType) -> Term:
        if dtype is DType.bool:
            return x if is_within(x.bounds, TRUTH) else x.differs(0)
        if own := integers.limits(dtype):
            return terms.clamp(x, *own) if x.bounds else integers.from_float(x, dtype)
        x = as_real(x)
        return x if dtype is DType.f32 else self._decoded(self._rounded(x, dtype), dtype)

    def _rounded(self, x: Term, dtype: DType) -> Term:
        return self.stored(x, dtype) if dtype in formats.BYTE_FLOATS else cast(x, dtype)

    def _guard(self, guard: Guard, masks: Masks) -> Term:
        if pieces := self._memories.piecewise(guard, masks):
            return self.value(pieces, masks)
        inside = self.value(guard.inside, (*masks, guard.condition))
        outside = self.value(guard.outside, (*masks, -1 - guard.condition))
        return select(self.index(guard.condition, masks) >= 0, inside, outside)

    def _is_plain(self, dim: Dim) -> bool:
        return not looks_up(dim) and strided(dim, self._space.axes) is not None

    def _ramps(self, dim: Dim) -> Term:
        """An affine expression, as a ramp along each of its free axes."""
        if not is_within(bounds_of(dim), I32):
            raise CompileError(f"Trainium has no i64 arithmetic, and the position {dim} may not fit in 32 bits")
        if isinstance(dim, int):
            return integer(dim)
        partition = self._space.partition
        offset, (down, *steps) = strided(dim, self._space.axes) or (0, ())
        every = zip(self._space.free, steps, strict=True)
        along: list[tuple[Axis | None, Dim]] = [(axis, step) for axis, step in every if step != 0]
        result = integer(0)
        for axis, step in along or [(None, 0)]:
            bounds = bounds_of(offset + partition * down + (0 if axis is None else axis * step))
            result += terms.Ramp(offset, down, axis, step, terms.holder(bounds), bounds)
            offset = down = 0  # the first ramp has taken these
        return result

    def _atom(self, atom: Atom, masks: Masks) -> Term:
        if (atom, masks) not in self._done:
            self._done[atom, masks] = self._ramps(atom) if self._is_plain(atom) else self._function(atom, masks)
        return self._done[atom, masks]

    def _function(self, atom: Atom, masks: Masks) -> Term:
        if isinstance(atom, Loaded):
            return self.value(atom.load, masks)
        x, y = (self.index(operand, masks) for operand in atom.operands)
        if isinstance(atom, Checked):
            return self._checked(atom, x, y, masks)
        return integers.floor_divmod(x, y)[0] if isinstance(atom, FloorDiv) else terms.minimum(x, y)

    def _checked(self, atom: Checked, index: Term, extent: Term, masks: Masks) -> Term:
        """A bad index is recorded, and the nearest good one is used in its place."""
        reach = 2 * highest(atom.extent)
        if terms.is_small((-reach, reach)) and not terms.is_small(index.bounds):
            index = known(as_real(index), (-reach, reach))  # rounding brings no index into range
        if atom.wraps and range_of(index)[0] < 0:
            index += (index < 0) * extent
        nearest = terms.maximum(terms.minimum(index, extent - 1), 0)
        is_bad = index.differs(nearest) if bounds_of(atom.extent)[0] > 0 else terms.maximum(index < 0, index >= extent)
        size = f" for a size of {atom.extent}" if isinstance(atom.extent, int) else ""
        self._memories.fail_if(is_bad * self.holds(masks), f"{atom.what} is out of range{size}")
        return known(nearest, atom.bounds)
