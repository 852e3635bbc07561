"""An op's structured form over stand-ins for its operands, and the checks that a user's own form must pass."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tilefoundry.ir.core.op import Op, is_built_in
from tilefoundry.ir.structured import Scalar, StructuredForm, Value, axes_over, checked, convert
from tilefoundry.ir.structured.access import atoms_in
from tilefoundry.ir.structured.form import transform
from tilefoundry.ir.structured.scalar import Guard, Load, Loaded
from tilefoundry.ir.types import TensorType
from tilefoundry.ir.types.dim import Atom, Axis, Dim, is_nonnegative, rewrite_dim, substitute
from tilefoundry.utils.errors import ProgramError


def stand_ins(types: Sequence[TensorType]) -> list[Value]:
    return [Value(f"operand{number}", type.shape, type.dtype) for number, type in enumerate(types)]


def form_of(op: Op, operands: Sequence[Value], result: TensorType) -> Any:
    """A built-in op's is trusted, and may be of any kind."""
    return op.structure(*operands, result=result) if is_built_in(op) else vetted_form(op, operands, result)


def vetted_form(op: Op, operands: Sequence[Value], result: Any) -> StructuredForm:
    """The form of an op from outside, in which each index that cannot be proven in range is checked at run time."""
    if not isinstance(result, TensorType):
        raise ProgramError("an op with several results needs an expansion, not a structured form")
    values = stand_ins([TensorType(each.shape, each.dtype) for each in operands])
    form = op.structure(*values, result=result)
    if not isinstance(form, StructuredForm) or not isinstance(form.body, Scalar):
        raise ProgramError(f"its structure is {form!r}", fix="return StructuredForm(axes, body)")
    own = (*form.axes, *form.reducing)
    if tuple(axis.extent for axis in form.axes) != result.shape:
        raise ProgramError(f"its form's axes do not cover {result.shape}", fix="make them with axes_over(result.shape)")
    if len(set(own)) < len(own) or any(isinstance(atom, Axis) and atom not in own for atom in atoms_in(form.body)):
        raise ProgramError(
            "its form repeats an axis, or uses one that it does not list", fix='use axes_over(sizes, "r")'
        )
    if bool(form.reducing) and form.combiner is None:
        raise ProgramError("its form has reducing axes and no combiner", fix="give one, such as Combiner.SUM")
    if form.body.dtype is not result.dtype and not (form.body.dtype.is_float and result.dtype.is_float):
        raise ProgramError(f"its form computes {form.body.dtype}, and its type is {result.dtype}", fix="use convert")

    axes, reducing = axes_over(result.shape), axes_over((axis.extent for axis in form.reducing), "r")
    renamed = {old: 0 if new.extent == 1 else new for old, new in zip(own, axes + reducing, strict=True)}
    body = transform(form.body, on_dim=lambda dim: substitute(dim, renamed))
    body = _Binder(op.name, dict(zip(values, operands, strict=True))).scalar(body, ())
    if body.dtype is not result.dtype:
        body = convert(body, result.dtype, rounds=False)
    return StructuredForm(axes, body, reducing, form.combiner)


class _Binder:
    """Puts the real operands in the stand-ins' places. `known` is what the enclosing guards say is not negative."""

    def __init__(self, name: str, operands: dict[Value, Value]) -> None:
        self.name, self.operands = name, operands
        self.done: dict[tuple[Scalar, tuple[Dim, ...]], Scalar] = {}

    def scalar(self, x: Scalar, known: tuple[Dim, ...]) -> Scalar:
        if (x, known) not in self.done:
            if isinstance(x, Load):
                self.done[x, known] = self.operands[x.source][self._indices(x, known)]
            else:
                facts = [(x.condition,), (-1 - x.condition,)] if isinstance(x, Guard) else [()] * len(x.args)
                args = tuple(self.scalar(arg, known + own) for arg, own in zip(x.args, facts, strict=True))
                self.done[x, known] = x.rebuilt(args, tuple(self._dim(dim, known) for dim in x.dims))
        return self.done[x, known]

    def _dim(self, dim: Dim, known: tuple[Dim, ...]) -> Dim:
        def replace(atom: Atom) -> Dim | None:
            if isinstance(atom, Loaded):
                return self.operands[atom.load.source].index(self._indices(atom.load, known))
            return None

        return rewrite_dim(dim, replace)

    def _indices(self, load: Load, known: tuple[Dim, ...]) -> list[Dim]:
        def holds(dim: Dim) -> bool:
            return any(is_nonnegative(dim - fact) for fact in (0, *known))

        return [
            self._dim(index, known)
            if holds(index) and holds(extent - 1 - index)
            else checked(self._dim(index, known), extent, f"{self.name}: the index")
            for index, extent in zip(load.indices, load.source.shape, strict=True)
        ]
