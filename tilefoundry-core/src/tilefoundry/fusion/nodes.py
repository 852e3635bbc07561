"""Makes the nodes of a graph: each in its simplest form, and once however often it is asked for."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import attrs
import numpy as np

from tilefoundry.evaluator.interpreter import apply_reference
from tilefoundry.fusion.graph import Computed, Form, LoopResult, Node, Repeat, Table, picks_elements
from tilefoundry.ir.core.op import Op
from tilefoundry.ir.structured import BinaryKind, StructuredForm, axes_over, indices_of, position
from tilefoundry.ir.structured.access import atoms_in
from tilefoundry.ir.structured.form import contents
from tilefoundry.ir.structured.scalar import Apply, Literal, Load, Position, Scalar, without_idle_casts
from tilefoundry.ir.types import DType, TensorType
from tilefoundry.ir.types.dim import (
    Atom,
    Axis,
    Dim,
    DimVar,
    bounds_of,
    maximum,
    minimum,
)
from tilefoundry.ir.types.tensor import Type, flatten, nest_like, tensor_leaves
from tilefoundry.utils.arrays import Array

_LARGEST_FOLDED = 4096  # elements; anything larger is cheaper to compute than to keep
_LONGEST_VIEW = 600  # characters of index arithmetic; past it, a chain of reshapes is cut by a copy

_ON_POSITIONS: dict[Any, Callable[[Dim, Dim], Dim]] = {
    "add": operator.add, "sub": operator.sub, "mul": operator.mul, "floor_div": operator.floordiv, "mod": operator.mod,
    "min": minimum, "max": maximum,
}  # fmt: skip


class NodeMaker:
    """`loops` has each loop by its axis. A loop must be there before any node that varies with it is made."""

    def __init__(self) -> None:
        self.loops: dict[Atom, Repeat] = {}
        self._numbers = itertools.count()
        self._known: dict[Hashable, Node] = {}

    def name(self) -> str:
        return f"v{next(self._numbers)}"

    def table(self, array: Array, type: TensorType) -> Node:
        key = (type, array.tobytes())
        if key not in self._known:
            table = self._known[key] = Table(self.name(), type.shape, type.dtype, array=np.array(array, order="C"))
            table.weights = frozenset((table,))
        return self._known[key]

    def computed(self, form: Form, type: TensorType) -> Node:
        is_view = False
        if isinstance(form, StructuredForm):
            form = _simplified(form, type.dtype)
            if (source := _copied_by(form, type)) is not None:
                return source
            is_view = form.combiner is None and _is_view(form.body) and not picks_elements(form)
        if (form, type) not in self._known:
            node = Computed(self.name(), type.shape, type.dtype, form=form, is_view=is_view)
            self._trace_dependence(node)
            self._known[form, type] = node
        return self._known[form, type]

    def folded(self, op: Op, operands: Sequence[Node], result: Type) -> Any:
        """The op's results as tables, if they can be worked out now and are worth keeping; or else None."""
        arrays = [node.array for node in operands if isinstance(node, Table)]
        leaves = tensor_leaves(result)
        small = all(isinstance(leaf.size, int) and leaf.size <= _LARGEST_FOLDED for leaf in leaves)
        # A filled tensor stays a literal; only a scalar is worth making from nothing.
        spreads = sum(array.size for array in arrays) <= 1 and any(leaf.size != 1 for leaf in leaves)
        if len(arrays) < len(operands) or not small or spreads or contents(op)[1]:
            return None
        try:
            with np.errstate(all="ignore"):
                values = flatten(apply_reference(op, arrays, result))
        except IndexError:
            return None  # the call reports it
        return nest_like(result, [self.table(value, leaf) for value, leaf in zip(values, leaves, strict=True)])

    def stored(self, view: Computed) -> Node:
        """The same elements as a map, which its readers need not look through."""
        if view not in self._known:
            self._known[view] = attrs.evolve(view, name=self.name(), is_view=False)
        return self._known[view]

    def own_copies(self, nodes: Sequence[Node], scope: Repeat | None) -> tuple[Node, ...]:
        """The results of a block, as distinct nodes that the block itself writes."""
        owned: list[Node] = []
        for slot, node in enumerate(nodes):
            written_here = isinstance(node, Computed | LoopResult) and node.scope is scope and node.weights is None
            if (not written_here or node in owned) and not (scope and node is scope.carried[slot]):
                axes, loops = axes_over(node.shape), node.loops.union([scope] if scope else [])
                form = StructuredForm(axes, node[indices_of(axes)])
                node = Computed(self.name(), node.shape, node.dtype, form=form, loops=loops)
            owned.append(node)
        return tuple(owned)

    def loops_among(self, atoms: Iterable[Atom]) -> frozenset[Repeat]:
        return frozenset(self.loops[atom] for atom in atoms if atom in self.loops)

    def _trace_dependence(self, node: Computed) -> None:
        inputs, atoms = node.inputs, atoms_in(node.form)
        node.loops = self.loops_among(atoms).union(*(each.loops for each in inputs))
        if node.loops or not isinstance(node.form, StructuredForm) or any(map(_varies_by_call, atoms)):
            return
        if all(each.weights is not None for each in inputs):
            node.weights = frozenset().union(*(each.weights or () for each in inputs))


def _varies_by_call(atom: Atom) -> bool:
    return isinstance(atom, DimVar) or (isinstance(atom, Axis) and not isinstance(atom.extent, int))


def _simplified(form: StructuredForm, dtype: DType) -> StructuredForm:
    form = without_trivial_reduction(form, dtype)
    # What comes from outside is rounded already.
    body = without_idle_casts(form.body, lambda source: not isinstance(source, Computed))
    return attrs.evolve(form, body=body if form.axes or form.reducing else _as_position(body))


def _copied_by(form: StructuredForm, type: TensorType) -> Node | None:
    """The node that the form repeats element for element, if that is all that it does."""
    load = form.body
    if form.combiner is not None or not isinstance(load, Load):
        return None
    return load.source if load.source.shape == type.shape and load.indices == indices_of(form.axes) else None


def without_trivial_reduction(form: StructuredForm, dtype: DType) -> StructuredForm:
    if form.combiner is None:
        return form
    if any(axis.extent == 0 for axis in form.reducing):
        return StructuredForm(form.axes, form.combiner.identity(dtype))
    reducing = tuple(axis for axis in form.reducing if axis.extent != 1)
    return StructuredForm(form.axes, form.body, reducing, form.combiner if reducing else None)


def _as_position(body: Scalar) -> Scalar:
    """Arithmetic on loop indices and sizes as one integer expression, so that an index made by it can be proven."""
    if not isinstance(body, Apply) or body.dtype is not DType.i64 or body.kind not in _ON_POSITIONS:
        return body
    if not all(isinstance(arg, Position | Literal) for arg in body.args):
        return body
    left, right = (arg.index if isinstance(arg, Position) else int(arg.value) for arg in body.args)  # type: ignore[attr-defined]
    if body.kind in (BinaryKind.FLOOR_DIV, BinaryKind.MOD) and bounds_of(right)[0] <= 0:
        return body
    result = _ON_POSITIONS[body.kind](left, right)
    return position(result) if max(map(abs, bounds_of(result))) < 2**63 and len(str(result)) <= _LONGEST_VIEW else body


def _is_view(body: Scalar) -> bool:
    return isinstance(body, Load | Literal | Position) and sum(len(str(dim)) for dim in body.dims) <= _LONGEST_VIEW
