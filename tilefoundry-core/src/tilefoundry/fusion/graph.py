"""The graph of structured ops that fusion works on."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

import attrs

from tilefoundry.ir.core.expr import Call
from tilefoundry.ir.structured import (
    BinaryKind,
    RankForm,
    Scalar,
    ScanForm,
    StructuredForm,
    UpdateForm,
    Value,
    apply,
    literal,
    position,
    select,
)
from tilefoundry.ir.structured.access import atoms_in, loads_in
from tilefoundry.ir.structured.scalar import Checked, Load, at, index_loads
from tilefoundry.ir.types.dim import Axis, Dim, DimVar, Symbol, atoms_of
from tilefoundry.utils.arrays import Array
from tilefoundry.utils.graph import postorder, unique


@attrs.define(eq=False, repr=False, kw_only=True)
class Node(Value):
    """`loops` are those that it varies with. `weights` is None unless it depends on nothing but them."""

    loops: frozenset[Repeat] = frozenset()
    weights: frozenset[Node] | None = None

    @property
    def inputs(self) -> tuple[Node, ...]:
        return ()

    @property
    def scope(self) -> Repeat | None:
        """The innermost loop that it has to be computed in."""
        return max(self.loops, key=lambda loop: loop.depth, default=None)

    def element(self, indices: tuple[Dim, ...]) -> Scalar:
        return _still_checked(literal(0, self.dtype), indices) if 0 in self.shape else Load(self, indices)


@attrs.define(eq=False, repr=False, kw_only=True)
class Argument(Node):
    """A parameter. One that has `weights` is bound at load."""


@attrs.define(eq=False, repr=False, kw_only=True)
class Table(Node):
    """A constant of the program."""

    array: Array

    def element(self, indices: tuple[Dim, ...]) -> Scalar:
        if self.array.size != 1:
            return super().element(indices)
        return _still_checked(literal(self.array.item(), self.dtype), indices)


@attrs.frozen
class AttentionForm:
    """The sum over `keys` of `softmax(score) * value`, where `Input(0)` in `score` sums `query * key` over `depth`.

    With `empty_is_zero`, a row whose scores are all -inf gives 0 and not NaN.
    """

    axes: tuple[Axis, ...]
    keys: Axis
    depth: Axis
    query: Scalar
    key: Scalar
    value: Scalar
    score: Scalar
    empty_is_zero: bool


Form: TypeAlias = StructuredForm | UpdateForm | ScanForm | RankForm | AttentionForm


def domain_of(form: Form) -> tuple[Axis, ...]:
    """The axes at whose points its body is evaluated."""
    match form:
        case RankForm():
            return *form.axes[:-1], form.candidates
        case AttentionForm():
            return *form.axes, form.keys, form.depth
        case StructuredForm():
            return form.axes + form.reducing
    return form.axes


@attrs.define(eq=False, repr=False, kw_only=True)
class Computed(Node):
    """A view is read through: its elements are its body. `at_load` marks work that is done once, on the weights.

    One that `is_kept` is stored whatever that costs, because its author has said where it must lie.
    One that has an `original` holds that node's elements, with the axes in another order. Of the two, the one that
    `is_reordering` only copies the other.
    """

    form: Form
    is_view: bool = False
    is_kept: bool = False
    at_load: bool = False
    original: Node | None = None
    is_reordering: bool = False
    _inputs_of: object = attrs.field(default=None, init=False)
    _inputs: tuple[Node, ...] = attrs.field(default=(), init=False)

    @property
    def inputs(self) -> tuple[Node, ...]:
        if self._inputs_of is not self.form:
            base = [self.form.base] if isinstance(self.form, UpdateForm) else []
            self._inputs_of, self._inputs = self.form, unique([*base, *(load.source for load in loads_in(self.form))])
        return self._inputs

    @property
    def is_map(self) -> bool:
        return isinstance(self.form, StructuredForm) and self.form.combiner is None

    def body_at(self, indices: Sequence[Dim]) -> Scalar:
        assert isinstance(self.form, StructuredForm)
        moved = {axis: index for axis, index in zip(self.form.axes, indices, strict=True) if index is not axis}
        return _still_checked(at(self.form.body, moved), indices)

    def element(self, indices: tuple[Dim, ...]) -> Scalar:
        return self.body_at(indices) if self.is_view else super().element(indices)


@attrs.frozen
class Count:
    """The scalar that decides how often a loop runs, and the name that its value goes by."""

    node: Node
    name: Symbol


@attrs.define(eq=False, repr=False)
class Repeat:
    """A loop of `axis.extent` trips. The `carried` values start as `initial`; a trip turns them into `updated`."""

    axis: Axis
    depth: int
    carried: tuple[Node, ...] = ()
    initial: tuple[Node, ...] = ()
    updated: tuple[Node, ...] = ()
    results: tuple[Node, ...] = ()
    count: Count | None = None

    @property
    def counted_by(self) -> tuple[Node, ...]:
        return (self.count.node,) if self.count else ()

    @property
    def inputs(self) -> tuple[Node, ...]:
        return self.initial + self.updated + self.counted_by


@attrs.define(eq=False, repr=False, kw_only=True)
class LoopResult(Node):
    loop: Repeat

    @property
    def inputs(self) -> tuple[Node, ...]:
        return self.loop.inputs


@attrs.frozen(eq=False)
class Graph:
    """Each output is a node of its own, computed at the call."""

    name: str
    arguments: tuple[Argument, ...]
    outputs: tuple[Node, ...]

    def nodes(self) -> list[Node]:
        """The nodes that the outputs need, inputs first."""
        return postorder(self.outputs, lambda node: node.inputs)


class Caller(NamedTuple):
    """An inlined call of a function. `number` counts the calls of that function before it."""

    function: str
    number: int

    def __str__(self) -> str:
        return f"{self.function} {self.number}"


@attrs.frozen(eq=False)
class Piece:
    """One of the forms that an op expands to, with the node that stands for it and the loops around it."""

    form: Form
    node: Node
    loops: tuple[Repeat, ...]


@attrs.define(eq=False)
class Origin:
    """One op that the author called, once functions are inlined."""

    call: Call
    sizes: Mapping[DimVar, Dim]
    callers: tuple[Caller, ...]
    loops: tuple[Repeat, ...]
    operands: tuple[Node, ...]
    results: tuple[Node, ...] = ()
    pieces: list[Piece] = attrs.Factory(list)


def _still_checked(element: Scalar, indices: Sequence[Dim]) -> Scalar:
    """An element that does not depend on an index must still fail when that index is out of range."""
    checks = {atom for index in indices for atom in atoms_of(index) if isinstance(atom, Checked)}
    for lost in sorted(checks - atoms_in(element), key=str) if checks else ():
        element = select(apply(BinaryKind.CMP_GE, position(lost), position(0)), element, element)
    return element


def picks_elements(form: StructuredForm) -> bool:
    """Whether it gathers single elements out of rows, which costs far more than copying whole rows does."""
    within_rows = form.body.indices[-1:] if isinstance(form.body, Load) else ()
    return not atoms_in(tuple(index_loads(within_rows))).isdisjoint(form.axes[-1:])
