"""Which instruction computes a term, and which of the terms under it come free with that instruction."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import attrs

from tilefoundry.ir.tile import Instruction
from tilefoundry.ir.types import DType
from tilefoundry_trn import tile
from tilefoundry_trn.engines.terms import Constant, Op, Ramp, Term, cast, integer, real
from tilefoundry_trn.tile.contracts import ARITHMETIC, BITWISE, SHORT_PATTERN_AXES

_COMMUTATIVE = ("add", "multiply", "maximum", "minimum", "equal", "not_equal")
_SPECIAL = {"bits": tile.REINTERPRET, "reciprocal": tile.RECIPROCAL}


@attrs.frozen
class Column:
    """A term that is passed as one value for each partition: a number, if it is a constant."""

    term: Term


@attrs.frozen
class Form:
    """An instruction but for its `dst`. With `in_sbuf` it runs on GpSimd, which cannot reach PSUM."""

    instruction: Instruction
    operands: tuple[Any, ...]
    attributes: Mapping[str, Any] = attrs.field(factory=dict, hash=False)
    in_sbuf: bool = False

    @property
    def inputs(self) -> list[Term]:
        """The terms that must be in tiles first."""
        columns = (each.term for each in self.operands if isinstance(each, Column))
        tiles = [each for each in self.operands if isinstance(each, Term)]
        return tiles + [each for each in columns if not isinstance(each, Constant)]

    def on_scalar_engine(self, has_constant_bias: bool) -> Form | None:
        """The same as an activation that only copies, if it is a scaling, a shift, or the one and then the other."""
        if self.instruction is not tile.TENSOR_SCALAR:
            return None
        names = tuple(self.attributes[key] for key in ("op0", "op1") if key in self.attributes)
        if names not in (("multiply",), ("add",), ("multiply", "add")):
            return None
        columns = dict(zip(names, self.operands[1:], strict=True))
        if "add" in columns and isinstance(columns["add"].term, Constant) and not has_constant_bias:
            return None
        return Form(tile.ACTIVATION, (self.operands[0], columns.get("multiply"), columns.get("add")), {"op": "copy"})


@attrs.frozen
class _ScalarStep:
    """`data operator scalar`, or the other way round if it `is_reversed`. The scalar is a column or a number."""

    operator: str
    data: Term
    scalar: Term
    is_reversed: bool

    def attributes(self, number: int) -> dict[str, Any]:
        """As an instruction's first or second step."""
        return {f"op{number}": self.operator, f"reverse{number}": self.is_reversed}


def _column(x: Term) -> Column:
    return Column(cast(x, DType.f32))


@attrs.frozen
class Matcher:
    """`is_private` says whether a term has one reader and no tile yet, so that it may be folded into that reader."""

    is_private: Callable[[Term], bool]
    has_constant_bias: bool

    def form(self, term: Term) -> Form:
        """For any term but a Source. A "select" gives its last step, whose `dst` must hold the other side by then."""
        match term:
            case Constant():
                return Form(tile.MEMSET, (term.value,))
            case Ramp():
                return Form(tile.IOTA, (term.offset, term.partition_step, term.step), in_sbuf=True)
            case Op("cast", (x,)):
                return self._cast(x, term.dtype)
            case Op("select", (condition, chosen, other)):
                return self._select(term, condition, chosen, other)
            case Op("rsqrt", (x,)):
                return Form(tile.TENSOR_SCALAR, (x,), {"op0": "rsqrt"}, in_sbuf=True)
            case Op(name, (x,)):
                return Form(_SPECIAL[name], (x,)) if name in _SPECIAL else self._activation(name, x)
            case Op(name, (x, Constant() as y)) if name in BITWISE:
                return Form(tile.TENSOR_SCALAR, (x, Column(y)), {"op0": name})
            case Op(name, (x, y)) if term.dtype is DType.i32 or name == "power":
                return Form(tile.TENSOR_TENSOR, (x, y), {"op": name}, in_sbuf=True)
        assert isinstance(term, Op)
        return self._arithmetic(term)

    def _cast(self, x: Term, dtype: DType) -> Form:
        """The vector and scalar engines round their results to any dtype."""
        is_computed = isinstance(x, Op) and x.dtype is DType.f32 and x.name not in ("select", "bits", "cast")
        if is_computed and self.is_private(x):
            form = self.form(x)
            if not form.in_sbuf:
                return form
        return Form(tile.TENSOR_COPY, (x,))

    def _select(self, term: Term, condition: Term, chosen: Term, other: Term) -> Form:
        match condition:
            case Op("greater_equal", (Ramp() as ramp, zero)) if (
                zero is integer(0) and isinstance(other, Constant) and not term.bounds and ramp.axes == term.axes
            ):
                operands = (chosen, ramp.offset, ramp.partition_step, ramp.step)
                return Form(tile.AFFINE_SELECT, operands, {"otherwise": other.value}, in_sbuf=True)
        src = chosen.value if isinstance(chosen, Constant) else chosen
        return Form(tile.COPY_PREDICATED, (src, cast(condition, DType.u8)))

    def _by_scalar(self, x: Term, *names: str) -> _ScalarStep | None:
        """`x`, if it is such a step in f32, with one of these operators if any are named."""
        if not isinstance(x, Op) or x.name not in (names or ARITHMETIC) or x.dtype is not DType.f32:
            return None
        left, right = x.args
        if isinstance(right, Constant) or not (right.axes or isinstance(left, Constant)):
            return _ScalarStep(x.name, left, right, False)
        return None if left.axes else _ScalarStep(x.name, right, left, x.name not in _COMMUTATIVE)

    def _foldable(self, x: Term, *names: str) -> _ScalarStep | None:
        return self._by_scalar(x, *names) if self.is_private(x) else None

    def _arithmetic(self, term: Op) -> Form:
        if last := self._by_scalar(term):
            if first := self._foldable(last.data):
                columns = _column(first.scalar), _column(last.scalar)
                return Form(tile.TENSOR_SCALAR, (first.data, *columns), first.attributes(0) | last.attributes(1))
            return Form(tile.TENSOR_SCALAR, (last.data, _column(last.scalar)), last.attributes(0))
        left, right = term.args
        for inner, other, is_right in ((left, right, False), (right, left, True)):
            if len(term.axes) <= SHORT_PATTERN_AXES and (first := self._foldable(inner)):
                then = {"op1": term.name, "reverse1": is_right and term.name not in _COMMUTATIVE}
                operands = first.data, _column(first.scalar), other
                return Form(tile.SCALAR_TENSOR_TENSOR, operands, first.attributes(0) | then)
        return Form(tile.TENSOR_TENSOR, term.args, {"op": term.name})

    def _activation(self, name: str, x: Term) -> Form:
        """It computes `name(x * scale + bias)`."""
        scale = bias = None
        step = self._foldable(x, "add", "subtract")
        if step and x.axes and self._is_bias(step):
            x, shift = step.data, step.scalar
            negated = real(-shift.value) if isinstance(shift, Constant) else shift * -1.0
            bias = _column(shift if step.operator == "add" else negated)
        if step := self._foldable(x, "multiply"):
            x, scale = step.data, _column(step.scalar)
        return Form(tile.ACTIVATION, (x, scale, bias), {"op": name})

    def _is_bias(self, step: _ScalarStep) -> bool:
        return not step.is_reversed and (self.has_constant_bias or not isinstance(step.scalar, Constant))
