"""What a `@func` and a `@prim_func` have in common."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import attrs

from tilefoundry.ir.core.expr import Var
from tilefoundry.ir.hir.signature import Signature
from tilefoundry.ir.types.checks import SizeCheck, collecting_checks, require
from tilefoundry.ir.types.dim import DimVar, dim_vars
from tilefoundry.utils.errors import Span

if TYPE_CHECKING:
    from tilefoundry.ir.hir.function import Converter


class Definition:
    """`checks` are the conditions on sizes that are left for the call."""

    __slots__ = ()
    name: str
    params: tuple[Var, ...]
    checks: tuple[SizeCheck, ...]
    span: Span | None
    converters: Mapping[str, Converter]

    @property
    def signature(self) -> Signature:
        return Signature(self.name, self.params, self.checks)

    @property
    def dim_vars(self) -> list[DimVar]:
        return dim_vars(dim for param in self.params for dim in param.type.shape)

    def signature_at(self, sizes: Mapping[DimVar, int]) -> Signature:
        """The signature once some DimVars are fixed."""
        with collecting_checks() as checks:
            for check in self.signature.checks:
                require(check.substituted(sizes))
        params = tuple(attrs.evolve(param, type=param.type.unplaced.substituted(sizes)) for param in self.params)
        return Signature(self.name, params, tuple(checks))
