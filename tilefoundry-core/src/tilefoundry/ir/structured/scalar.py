"""Scalar expressions: the bodies of structured forms, and later of tile statements.

Nodes are interned, so equal expressions are one object. A narrow float is computed in f32 and is rounded only by a
store or a cast.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import attrs
import numpy as np

from tilefoundry.ir.structured.kinds import (
    COMPARISONS,
    BinaryKind,
    ScalarKind,
    SpecialKind,
    UnaryKind,
    cost_of,
    kind_named,
)
from tilefoundry.ir.types.dim import Atom, Dim, DimExpr, atoms_of, bounds_of, highest, is_nonnegative, substitute
from tilefoundry.ir.types.dtype import DType
from tilefoundry.utils.graph import postorder
from tilefoundry.utils.interning import Interned


def _operators(kind: BinaryKind) -> tuple[Callable[[Scalar, Any], Scalar], Callable[[Scalar, Any], Scalar]]:
    def operand(like: Scalar, other: Any) -> Scalar:
        if isinstance(other, Scalar):
            return other
        return position(other, like.dtype) if isinstance(other, DimExpr) else literal(other, like.dtype)

    return lambda x, y: apply(kind, x, operand(x, y)), lambda x, y: apply(kind, operand(x, y), x)


class Scalar(metaclass=Interned):
    """One element. It has `+ - * /`; `apply` gives every other function."""

    __slots__ = ()
    dtype: DType

    __add__, __radd__ = _operators(BinaryKind.ADD)
    __sub__, __rsub__ = _operators(BinaryKind.SUB)
    __mul__, __rmul__ = _operators(BinaryKind.MUL)
    __truediv__, __rtruediv__ = _operators(BinaryKind.DIV)

    def __neg__(self) -> Scalar:
        return apply(UnaryKind.NEG, self)

    @property
    def args(self) -> tuple[Scalar, ...]:
        return ()

    @property
    def dims(self) -> tuple[Dim, ...]:
        """The integer expressions in this node itself."""
        return ()

    def rebuilt(self, args: tuple[Scalar, ...], dims: tuple[Dim, ...]) -> Scalar:
        return self


@attrs.frozen(eq=False)
class Literal(Scalar):
    text: str  # not a number, since -0.0 equals 0.0 and NaN equals nothing
    dtype: DType

    @property
    def value(self) -> float:
        return float(self.text) if self.dtype.is_float else int(self.text)


@attrs.frozen(eq=False)
class Load(Scalar):
    """An element of a tensor. Once memory is assigned, the source is a buffer and the one index is an offset."""

    source: Any
    indices: tuple[Dim, ...]

    @property
    def dtype(self) -> DType:  # type: ignore[override]
        return self.source.dtype  # type: ignore[no-any-return]

    @property
    def dims(self) -> tuple[Dim, ...]:
        return self.indices

    @property
    def offset(self) -> Dim:
        (offset,) = self.indices
        return offset

    def rebuilt(self, args: tuple[Scalar, ...], dims: tuple[Dim, ...]) -> Scalar:
        return Load(self.source, dims)


@attrs.frozen(eq=False)
class Position(Scalar):
    """An integer expression as a value."""

    index: Dim
    dtype: DType

    @property
    def dims(self) -> tuple[Dim, ...]:
        return (self.index,)

    def rebuilt(self, args: tuple[Scalar, ...], dims: tuple[Dim, ...]) -> Scalar:
        return position(dims[0], self.dtype)


@attrs.frozen(eq=False)
class Input(Scalar):
    """A hole that the holder of the expression fills, such as an operand of a tile statement."""

    number: int
    dtype: DType


@attrs.frozen(eq=False)
class Apply(Scalar):
    kind: ScalarKind
    operands: tuple[Scalar, ...]
    dtype: DType

    @property
    def args(self) -> tuple[Scalar, ...]:
        return self.operands

    def rebuilt(self, args: tuple[Scalar, ...], dims: tuple[Dim, ...]) -> Scalar:
        if self.kind in (SpecialKind.CAST, SpecialKind.CONVERT):
            return convert(args[0], self.dtype, rounds=self.kind is SpecialKind.CAST)
        return Apply(self.kind, args, self.dtype)


@attrs.frozen(eq=False)
class Guard(Scalar):
    """`inside` where `condition >= 0`, and `outside` elsewhere. The other branch touches no memory."""

    condition: Dim
    inside: Scalar
    outside: Scalar

    @cached_property
    def dtype(self) -> DType:  # type: ignore[override]
        return self.inside.dtype

    @property
    def args(self) -> tuple[Scalar, ...]:
        return self.inside, self.outside

    @property
    def dims(self) -> tuple[Dim, ...]:
        return (self.condition,)

    def rebuilt(self, args: tuple[Scalar, ...], dims: tuple[Dim, ...]) -> Scalar:
        return guard(dims[0], *args)


@attrs.frozen(eq=False, repr=False)
class Loaded(Atom, metaclass=Interned):
    """An integer read from a tensor, for use in an index map."""

    load: Load

    @property
    def operands(self) -> tuple[Dim, ...]:
        return self.load.indices

    def with_operands(self, operands: tuple[Dim, ...]) -> Dim:
        return Loaded(Load(self.load.source, operands))

    @cached_property
    def text(self) -> str:
        return f"{self.load.source.name}[{', '.join(map(str, self.operands))}]"

    @property
    def bounds(self) -> tuple[int, int]:
        low, high = self.load.dtype.limits
        return int(low), int(high)


@attrs.frozen(eq=False, repr=False)
class Checked(Atom, metaclass=Interned):
    """An index that must lie below `extent`, or the call fails. If it `wraps`, negative ones count from the end."""

    index: Dim
    extent: Dim
    wraps: bool
    what: str

    @property
    def operands(self) -> tuple[Dim, ...]:
        return self.index, self.extent

    def with_operands(self, operands: tuple[Dim, ...]) -> Dim:
        return checked(operands[0], operands[1], self.what, wraps=self.wraps)

    @cached_property
    def text(self) -> str:
        return f"checked({self.index}, {self.extent})"

    @property
    def bounds(self) -> tuple[int, int]:
        return 0, max(highest(self.extent) - 1, 0)


def literal(value: float, dtype: DType) -> Literal:
    """A constant. Floats are rounded to the precision that they are computed in."""
    with np.errstate(over="ignore"):
        return Literal(repr(float(dtype.compute.numpy.type(value)) if dtype.is_float else int(value)), dtype)


def position(index: Dim, dtype: DType = DType.i64) -> Scalar:
    """An integer expression cast to `dtype`. The node itself is i32 or i64, whichever is sure to hold it."""
    low, high = bounds_of(index)
    held = DType.i32 if dtype is not DType.i64 and low >= -(2**31) and high < 2**31 else DType.i64
    return convert(literal(index, held) if isinstance(index, int) else Position(index, held), dtype)


def apply(kind: ScalarKind | str, *args: Scalar) -> Scalar:
    """A function, or its name, of operands that have one dtype."""
    kind = kind_named(kind, [arg.dtype for arg in args])
    if kind in (UnaryKind.SQUARE, UnaryKind.ISNAN):
        return apply(BinaryKind.MUL if kind is UnaryKind.SQUARE else BinaryKind.CMP_NE, *args, *args)
    if kind in (UnaryKind.FLOOR, UnaryKind.CEIL, UnaryKind.ROUND) and args[0].dtype.is_integer:
        return args[0]
    return Apply(kind, args, DType.bool if kind in COMPARISONS else args[0].dtype)


def select(condition: Scalar, chosen: Scalar, other: Scalar) -> Scalar:
    return Apply(SpecialKind.SELECT, (condition, chosen, other), chosen.dtype)


def convert(x: Scalar, dtype: DType, *, rounds: bool = True) -> Scalar:
    """`x` as another dtype. Without `rounds`, a float may stay more precise than `dtype`."""
    if x.dtype.is_float and dtype.is_float and not (rounds and dtype is not dtype.compute):
        return x if x.dtype is dtype else Apply(SpecialKind.CONVERT, (x,), dtype)
    return x if x.dtype is dtype and not dtype.is_float else Apply(SpecialKind.CAST, (x,), dtype)


def guard(condition: Dim, inside: Scalar, outside: Scalar) -> Scalar:
    if inside is outside or is_nonnegative(condition):
        return inside
    return outside if is_nonnegative(-1 - condition) else Guard(condition, inside, outside)


def checked(index: Dim, extent: Dim, what: str, *, wraps: bool = False) -> Dim:
    """`index`, with a run-time check unless it is provably in range."""
    if wraps and bounds_of(index)[1] < 0 and is_nonnegative(index + extent):
        return index + extent
    if is_nonnegative(index) and is_nonnegative(extent - 1 - index):
        return index
    return Checked(index, extent, wraps, what)


def unconverted(x: Scalar) -> Scalar:
    """`x` without the conversions around it that change no value."""
    while isinstance(x, Apply) and x.kind is SpecialKind.CONVERT and x.args[0].dtype.compute is x.dtype.compute:
        x = x.args[0]
    return x


def may_round_to(x: Scalar, dtype: DType) -> bool:
    """Whether it is `dtype` at some point of the conversions around it, so that rounding to that is allowed."""
    while x.dtype is not dtype and x is not unconverted(x):
        x = x.args[0]
    return x.dtype is dtype


def without_idle_casts(root: Scalar, is_rounded: Callable[[Any], bool]) -> Scalar:
    """Drop each cast of a load to its own dtype, if `is_rounded` says that the source holds no extra precision."""

    def drop(node: Scalar) -> Scalar:
        if isinstance(node, Apply) and node.kind is SpecialKind.CAST and isinstance(load := node.args[0], Load):
            return load if load.dtype is node.dtype and is_rounded(load.source) else node
        return node

    return rewrite(root, drop)


def nodes_of(*roots: Scalar) -> list[Scalar]:
    """Every distinct node, after its arguments."""
    if len(roots) == 1 and not roots[0].args:
        return list(roots)
    return postorder(roots, lambda node: node.args)


def index_loads(dims: Iterable[Dim]) -> list[Load]:
    """The loads that index maps depend on."""
    found = {atom for dim in dims for atom in atoms_of(dim) if isinstance(atom, Loaded)}
    return [atom.load for atom in sorted(found, key=str)]


def loads_of(*roots: Scalar) -> list[Load]:
    """The loads whose values are computed with, leaving out those inside index maps."""
    return [node for node in nodes_of(*roots) if isinstance(node, Load)]


def work_of(*roots: Scalar) -> int:
    """The rough price of evaluating once, in additions."""
    return sum(cost_of(node.kind) for node in nodes_of(*roots) if isinstance(node, Apply))


def rewrite(
    root: Scalar, on_node: Callable[[Scalar], Scalar] | None = None, on_dim: Callable[[Dim], Dim] | None = None
) -> Scalar:
    """Rebuild from the leaves up: `on_dim` sees each integer expression, and `on_node` each rebuilt node."""
    new: dict[Scalar, Scalar] = {}
    for node in nodes_of(root):
        args = tuple(new[arg] for arg in node.args)
        dims = tuple(map(on_dim, node.dims)) if on_dim else node.dims
        rebuilt = node if args == node.args and dims == node.dims else node.rebuilt(args, dims)
        new[node] = on_node(rebuilt) if on_node else rebuilt
    return new[root]


def at(root: Scalar, values: Mapping[Any, Dim]) -> Scalar:
    """`root` with axes, or other atoms, replaced."""
    return rewrite(root, on_dim=lambda dim: substitute(dim, values)) if values else root


def replaced(root: Scalar, nodes: Mapping[Any, Scalar]) -> Scalar:
    """`root` with some of its leaves replaced."""
    return rewrite(root, lambda node: nodes.get(node, node))


def with_inputs(root: Scalar, values: Sequence[Scalar]) -> Scalar:
    """`root` with each `Input(n)` filled by `values[n]`."""
    return rewrite(root, lambda node: values[node.number] if isinstance(node, Input) else node)
