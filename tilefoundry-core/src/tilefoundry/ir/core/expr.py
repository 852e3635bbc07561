"""HIR expressions: an immutable graph whose nodes compare by identity."""

from __future__ import annotations

from typing import TYPE_CHECKING

import attrs

from tilefoundry.ir.core.pattern import DimVarRangePat
from tilefoundry.ir.types.dim import Dim, DimVar, ceildiv, highest, maximum
from tilefoundry.ir.types.tensor import TensorType, Type
from tilefoundry.utils.arrays import Array
from tilefoundry.utils.errors import Span

if TYPE_CHECKING:
    from tilefoundry.ir.core.op import Op
    from tilefoundry.ir.hir.function import Function


_NONE: frozenset[LoopVar] = frozenset()


@attrs.frozen(eq=False, repr=False)
class Expr:
    """`loop_vars` holds the variables of enclosing loops that the value depends on."""

    type: Type
    span: Span | None = attrs.field(default=None, kw_only=True)
    loop_vars: frozenset[LoopVar] = attrs.field(init=False)

    def __attrs_post_init__(self) -> None:
        object.__setattr__(self, "loop_vars", self._find_loop_vars())

    def _find_loop_vars(self) -> frozenset[LoopVar]:
        return _NONE.union(*(child.loop_vars for child in self.children)) or _NONE

    @property
    def children(self) -> tuple[Expr, ...]:
        return ()

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.type}>"


@attrs.frozen(eq=False, repr=False)
class Var(Expr):
    """A parameter. A weight is one that `load` can bind."""

    type: TensorType
    name: str
    is_weight: bool = False

    @property
    def is_of_child(self) -> bool:
        """Whether it is a child module's weight, such as `layer0.w`."""
        return "." in self.name


@attrs.frozen(eq=False, repr=False)
class LoopVar(Var):
    """A loop's index, or a value that it carries."""

    def _find_loop_vars(self) -> frozenset[LoopVar]:
        return frozenset((self,))


@attrs.frozen(eq=False, repr=False)
class Constant(Expr):
    type: TensorType
    value: Array


@attrs.frozen(eq=False, repr=False)
class _Combination(Expr):
    args: tuple[Expr, ...]

    @property
    def children(self) -> tuple[Expr, ...]:
        return self.args


@attrs.frozen(eq=False, repr=False)
class Tuple(_Combination):
    pass


@attrs.frozen(eq=False, repr=False)
class TupleItem(_Combination):
    """One field of the tuple that is the only argument."""

    index: int


@attrs.frozen(eq=False, repr=False)
class Call(_Combination):
    op: Op


@attrs.frozen(eq=False, repr=False)
class FunctionCall(_Combination):
    """`sizes` gives each of the callee's DimVars in the caller's terms."""

    function: Function
    sizes: tuple[tuple[DimVar, Dim], ...]


@attrs.frozen
class Case:
    pattern: DimVarRangePat
    call: FunctionCall


@attrs.frozen(eq=False, repr=False)
class Dispatch(_Combination):
    """The body of a function that has variants: the one case whose range holds `var`. `args` are its parameters."""

    var: DimVar | None
    cases: tuple[Case, ...]

    def case_at(self, size: int) -> FunctionCall:
        return next(case.call for case in self.cases if case.pattern.lo <= size < case.pattern.hi)


@attrs.frozen(eq=False, repr=False)
class Loop(Expr):
    """The tuple of the `carried` values after the last trip. They start as `initial`, and each trip makes `updated`.

    `stop` may be an i64 scalar. The loop then counts up from 0.
    """

    index: LoopVar
    start: Dim
    stop: Dim | Expr
    step: int
    carried: tuple[LoopVar, ...]
    initial: tuple[Expr, ...]
    updated: tuple[Expr, ...]

    @property
    def children(self) -> tuple[Expr, ...]:
        stop = (self.stop,) if isinstance(self.stop, Expr) else ()
        return stop + self.initial + self.updated

    def _find_loop_vars(self) -> frozenset[LoopVar]:
        return super()._find_loop_vars() - {self.index, *self.carried}


def trip_count(start: Dim, stop: Dim, step: Dim) -> Dim:
    return maximum(ceildiv(stop - start, step) if highest(step) > 0 else ceildiv(start - stop, -step), 0)
