"""HIR expressions: an immutable graph whose nodes compare by identity."""

from __future__ import annotations

from typing import TYPE_CHECKING

import attrs

from tilefoundry.ir.types.dim import Dim, DimVar, ceildiv, maximum
from tilefoundry.ir.types.tensor import TensorType, Type
from tilefoundry.utils.arrays import Array
from tilefoundry.utils.errors import Span

if TYPE_CHECKING:
    from tilefoundry.ir.core.op import Op
    from tilefoundry.ir.hir.function import Function


@attrs.frozen(eq=False, repr=False)
class Expr:
    """`loop_vars` holds the variables of enclosing loops that the value depends on."""

    type: Type
    span: Span | None = attrs.field(default=None, kw_only=True)
    loop_vars: frozenset[LoopVar] = attrs.field(init=False)

    def __attrs_post_init__(self) -> None:
        object.__setattr__(self, "loop_vars", self._find_loop_vars())

    def _find_loop_vars(self) -> frozenset[LoopVar]:
        return frozenset().union(*(child.loop_vars for child in self.children))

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


@attrs.frozen(eq=False, repr=False)
class Loop(Expr):
    """The tuple of the `carried` values after the last trip. They start as `initial`, and each trip makes `updated`."""

    index: LoopVar
    start: Dim
    stop: Dim
    step: int
    carried: tuple[LoopVar, ...]
    initial: tuple[Expr, ...]
    updated: tuple[Expr, ...]

    @property
    def children(self) -> tuple[Expr, ...]:
        return self.initial + self.updated

    @property
    def trips(self) -> Dim:
        distance = self.stop - self.start if self.step > 0 else self.start - self.stop
        return maximum(ceildiv(distance, abs(self.step)), 0)

    def _find_loop_vars(self) -> frozenset[LoopVar]:
        return super()._find_loop_vars() - {self.index, *self.carried}
