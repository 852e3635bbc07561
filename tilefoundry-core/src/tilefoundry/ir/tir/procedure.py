"""Hand-written TIR functions, and the statements that only they have, which lower to kernels and launches."""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, ClassVar

import attrs

from tilefoundry.ir.core import services
from tilefoundry.ir.core.definition import Definition
from tilefoundry.ir.core.expr import Var
from tilefoundry.ir.tir.memory import Tile
from tilefoundry.ir.tir.prim_function import PrimFunction
from tilefoundry.ir.tir.stmts import Stmt
from tilefoundry.ir.types.checks import SizeCheck
from tilefoundry.ir.types.dim import LARGEST_SIZE, Axis, Dim, DimVar, Symbol
from tilefoundry.ir.types.shard import Mesh
from tilefoundry.utils.errors import ProgramError, Span

PROGRAM_IDS = tuple(Symbol(f"program_id{axis}", 0, LARGEST_SIZE) for axis in range(3))


@attrs.frozen(eq=False, repr=False)
class Procedure(Definition):
    """A parsed `@prim_func`. `tir` has a buffer for each parameter. It returns nothing, and calling it compiles it."""

    name: str
    params: tuple[Var, ...]
    tir: PrimFunction
    checks: tuple[SizeCheck, ...] = ()
    span: Span | None = None
    target: Any = None
    _compiled: dict[str, Any] = attrs.field(factory=dict, init=False)  # by calling it
    converters: ClassVar[Mapping[str, Any]] = MappingProxyType({})  # type: ignore[misc]

    def __repr__(self) -> str:
        return f"<prim_func {self.name}({', '.join(buffer.name for buffer in self.tir.buffers)})>"

    def __call__(self, *args: Any, **keywords: Any) -> None:
        """Compile it and run it; inside another `@prim_func`, call."""
        services.call_procedure(self, *args, **keywords)

    def require_tensors(self) -> None:
        if len(self.params) != len(self.tir.buffers) or self.tir.task is not None:
            raise ProgramError(
                f"{self.name} is the compiler's own TIR, whose buffers have no sizes, so it cannot be run by itself",
                fix="give each parameter a Tensor[...] type",
                span=self.span,
            )


@attrs.frozen
class Parallel(Stmt):
    """Runs `body` at each point of `axis`, in any order or at once. With a `mesh`, the points are its units."""

    axis: Axis
    body: Stmt
    mesh: Mesh | None = None

    @property
    def children(self) -> tuple[Stmt, ...]:
        return (self.body,)


@attrs.frozen
class Invoke(Stmt):
    """Runs a procedure on dense tiles: once, or launched over a `grid`. `sizes` gives its DimVars."""

    procedure: Procedure
    args: tuple[Tile, ...]
    sizes: tuple[tuple[DimVar, Dim], ...]
    grid: tuple[Dim, ...] | None = None
    block: tuple[int, ...] = ()


@attrs.frozen
class IntrinsicCall(Stmt):
    """One use of an `@intrinsic`. An argument is a tile, an integer expression or a Python constant."""

    intrinsic: Any
    args: tuple[Any, ...]
