"""How layouts pass through an op. It follows from the op's structured form, one axis of the mesh at a time."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from tilefoundry.ir.core.op import Op
from tilefoundry.ir.hir.forms import form_of, stand_ins
from tilefoundry.ir.structured import BinaryKind, RankForm, Scalar, ScanForm, UnaryKind, UpdateForm, Value, indices_of
from tilefoundry.ir.structured.access import dims_in, loads_in
from tilefoundry.ir.structured.form import linearize, row_major
from tilefoundry.ir.structured.kinds import SpecialKind
from tilefoundry.ir.structured.scalar import Apply, Guard, Literal, Load, index_loads, nodes_of
from tilefoundry.ir.types import TensorType
from tilefoundry.ir.types.dim import Axis, Dim, FloorDiv
from tilefoundry.ir.types.shard import Broadcast, Dynamic, Mesh, MeshAxis, Partial, ShardLayout
from tilefoundry.ir.types.shard.placement import Cut, Placement, flat_rounds, layout_of, located, placements
from tilefoundry.ir.types.storage import StorageKind
from tilefoundry.utils.errors import ProgramError

_WHOLE, _ZERO = "whole", "zero"  # besides these, a scalar's state is the reduction that it waits for
_JOINS = {
    BinaryKind.ADD: "sum",
    BinaryKind.SUB: "sum",
    BinaryKind.MUL: "prod",
    BinaryKind.MAX: "max",
    BinaryKind.MIN: "min",
}
_RESHARD = "combine it first, with tf.reshard to a layout that has no Partial"


class PartialError(ProgramError):
    """An op needs the value of a tensor that is still partial."""


def is_partial(type: TensorType) -> bool:
    return isinstance(type.layout, ShardLayout) and type.layout.is_partial


def placed_by_form(
    op: Op, operands: Sequence[TensorType], zeros: Sequence[bool], result: TensorType, *, combines: bool
) -> TensorType:
    """The result's type with its layout. `zeros` marks operands known to be 0, which may start a partial sum.

    With `combines`, a reduction across units is finished at once, and leaves no Partial.
    """
    storages = {type.storage for type in operands if type.shape}
    storage = storages.pop() if len(storages) == 1 else StorageKind.GMEM
    mesh = _common_mesh(operands)
    if mesh is None:
        return attrs.evolve(result, storage=storage)
    values = stand_ins(operands)
    form = form_of(op, values, result)
    own = {value: _placements(type, mesh) for value, type in zip(values, operands, strict=True)}
    empty = {value for value, is_zero in zip(values, zeros, strict=True) if is_zero}
    states = [
        _along(axis, form, {value: each[axis.index] for value, each in own.items()}, empty, result, combines)
        for axis in mesh.axes
    ]
    for type in operands:  # which keeps the strides that its author gave
        is_alike = getattr(type.layout, "mesh", None) == mesh and type.shape == result.shape
        if is_alike and list(_placements(type, mesh)) == states:
            return attrs.evolve(result, layout=type.layout, storage=storage)
    unknown = [Dynamic() if isinstance(state, Cut) else state for state in states]
    layout = layout_of(states, result.shape, mesh) or layout_of(unknown, result.shape, mesh)
    return attrs.evolve(result, layout=layout, storage=storage)


def _common_mesh(operands: Sequence[TensorType]) -> Mesh | None:
    layouts = [type.layout for type in operands if isinstance(type.layout, ShardLayout)]
    meshes = list(dict.fromkeys(each.mesh for each in layouts if set(each.attrs) != {Broadcast()}))
    if len(meshes) > 1:
        raise ProgramError(f"the operands are on different meshes, {meshes[0]} and {meshes[1]}", fix="tf.reshard one")
    return meshes[0] if meshes else layouts[0].mesh if layouts else None


def _placements(type: TensorType, mesh: Mesh) -> tuple[Placement, ...]:
    if isinstance(type.layout, ShardLayout) and type.layout.mesh == mesh:
        return placements(type.layout, type.shape)
    return (Broadcast(),) * len(mesh.shape)


def _along(
    axis: MeshAxis, form: Any, states: Mapping[Value, Placement], zeros: set[Value], result: TensorType, combines: bool
) -> Placement:
    read = [load for load in loads_in(form) if isinstance(states[load.source], Cut | Dynamic)]
    if isinstance(form, UpdateForm):
        read_states = [Dynamic()] * bool(read)
        cuts: list[Any] = [states[form.base]] if isinstance(states[form.base], Cut | Dynamic) else read_states
    elif not loads_in(form):  # as in full_like, which takes after its operand
        cuts = [state for value, state in states.items() if isinstance(state, Cut) and value.shape == result.shape][:1]
    else:
        cuts = list(dict.fromkeys(_follow(load, states[load.source], form, result, axis.size) for load in read))

    if (waiting := _waits_for(axis, form, states, zeros)) not in (_WHOLE, _ZERO):
        if cuts:
            raise PartialError(
                f"one operand is a partial {waiting} on {axis}, and another is split on it", fix=_RESHARD
            )
        return Partial(waiting)
    if Dynamic() in cuts:
        return Dynamic()
    if len(cuts) > 1:
        described = " and another ".join(sorted(str(states[load.source]) for load in read)[:2])
        raise ProgramError(f"the layouts disagree on {axis}: one operand is {described}", fix="tf.reshard one of them")
    if cuts and isinstance(cuts[0], tuple):
        return Broadcast() if combines else Partial(form.combiner.name.lower())
    return cuts[0] if cuts else Broadcast()


def _follow(load: Load, state: Placement, form: Any, result: TensorType, units: int) -> Any:
    """Where an operand's cut ends up: in a Cut of the result, in (a reducing axis, rounds), or in Dynamic."""
    if not isinstance(state, Cut):
        return Dynamic()
    shape = load.source.shape
    index: Dim = 0 if state.axis is None else load.indices[state.axis]
    followed, repeats = (index.numerator, index.denominator) if isinstance(index, FloorDiv) else (index, 1)
    if isinstance(followed, Axis) and state.axis is not None and followed.extent == shape[state.axis] * repeats:
        if followed in getattr(form, "reducing", ()):
            return followed, state.rounds
        if followed in form.axes and not (isinstance(form, ScanForm) and followed is form.along):
            return Cut(form.axes.index(followed), state.rounds)
        return Dynamic()
    is_in_order = linearize(load.indices, row_major(shape)) == linearize(indices_of(form.axes), row_major(result.shape))
    if is_in_order and load.source.size == result.size and not isinstance(form, ScanForm):
        return located(flat_rounds(state, shape), units, result.shape)
    return Dynamic()


def _waits_for(axis: MeshAxis, form: Any, states: Mapping[Value, Placement], zeros: set[Value]) -> str:
    """The reduction that the result still needs, if the form commutes with those that its operands need."""

    def state_of(value: Value) -> str:
        state = states[value]
        return state.reduction if isinstance(state, Partial) else _ZERO if value in zeros else _WHOLE

    partial = next((state for state in states.values() if isinstance(state, Partial)), None)
    if partial is None:
        return _WHOLE
    found: dict[Scalar, str | None] = {}
    for node in nodes_of(form.body):
        found[node] = (
            state_of(node.source) if isinstance(node, Load) else _commuted(node, [found[arg] for arg in node.args])
        )
    waiting = found[form.body]
    if isinstance(form, UpdateForm):
        waiting = _either([waiting, state_of(form.base)])
    combiner = getattr(form, "combiner", None)
    is_joined_otherwise = isinstance(form, RankForm) or (combiner and waiting != combiner.name.lower())
    if (
        waiting is None
        or (is_joined_otherwise and waiting not in (_WHOLE, _ZERO))
        or any(isinstance(states[load.source], Partial) for load in index_loads(dims_in(form)))
    ):
        raise PartialError(
            f"an operand is a partial {partial.reduction} on {axis}, and this needs its value", fix=_RESHARD
        )
    return waiting


def _either(states: Sequence[str | None]) -> str | None:
    """The state of a choice between values, or of their sum. None is an error."""
    kinds = set(states)
    if kinds <= {_WHOLE, _ZERO}:
        return _WHOLE if _WHOLE in kinds else _ZERO
    return "sum" if kinds <= {"sum", _ZERO} else states[0] if len(kinds) == 1 else None


def _commuted(node: Scalar, args: list[str | None]) -> str | None:
    if isinstance(node, Literal):
        return _ZERO if node.value == 0 else _WHOLE
    kind = node.kind if isinstance(node, Apply) else None
    waiting = [arg for arg in args if arg not in (_WHOLE, _ZERO)]
    if isinstance(node, Guard) or (kind is SpecialKind.SELECT and args[0] in (_WHOLE, _ZERO)):
        return _either(args[-2:])
    if not waiting:
        return _WHOLE
    if kind in (SpecialKind.CAST, SpecialKind.CONVERT):
        return args[0] if node.dtype.is_float and node.args[0].dtype.is_float else None
    if waiting == ["sum"] and (
        kind in (BinaryKind.MUL, UnaryKind.NEG) or (kind is BinaryKind.DIV and args[0] == "sum")
    ):
        return "sum"
    joins = _JOINS.get(kind)  # type: ignore[arg-type]
    if joins in ("max", "min") and set(waiting) == {joins}:
        return joins
    return joins if joins and _either(args) == joins else None


def require_placement(found: TensorType, declared: TensorType, message: str, *, may_be_unplaced: bool) -> None:
    """Demand that a value is where a declaration says. One with no layout takes any value that is not partial."""
    fix = "tf.reshard it, or declare it as it is"
    if is_partial(found) and not is_partial(declared):
        raise PartialError(f"{message}, which would lose a Partial", fix=fix)
    if may_be_unplaced and not found.is_placed:
        return
    if declared.storage not in (StorageKind.GMEM, found.storage):
        raise ProgramError(message, fix=fix)
    if isinstance(declared.layout, ShardLayout):
        mesh = declared.layout.mesh
        pairs = zip(_placements(found, mesh), _placements(declared, mesh), strict=True)
        is_everywhere = set(getattr(found.layout, "attrs", ())) == {Broadcast()}
        is_elsewhere = _common_mesh([found]) not in (None, mesh) and not is_everywhere
        if is_elsewhere or any(
            mine != theirs and (Dynamic() not in (mine, theirs) or isinstance(theirs, Partial))
            for mine, theirs in pairs
        ):
            raise ProgramError(message, fix=fix)
