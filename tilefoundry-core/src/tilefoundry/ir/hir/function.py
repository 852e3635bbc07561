from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import attrs

from tilefoundry.ir.core import services
from tilefoundry.ir.core.expr import Expr, Var
from tilefoundry.ir.hir import trace
from tilefoundry.ir.hir.signature import Signature
from tilefoundry.ir.types.checks import SizeCheck, collecting_checks, require
from tilefoundry.ir.types.dim import DimVar, dim_vars
from tilefoundry.ir.types.tensor import CallableType
from tilefoundry.utils.errors import Span


@attrs.frozen(eq=False, repr=False)
class Function:
    """A parsed `@func`. `checks` are the conditions on sizes that are left for the call."""

    name: str
    params: tuple[Var, ...]
    body: Expr
    checks: tuple[SizeCheck, ...] = ()
    span: Span | None = None

    def __repr__(self) -> str:
        return f"<Function {self.name}({', '.join(param.name for param in self.params)}) -> {self.body.type}>"

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        """Evaluate; inside another `@func`, call."""
        if trace.current_trace():
            return trace.call_function(self, args, keywords)
        return services.evaluate(self, *args, **keywords)

    @property
    def type(self) -> CallableType:
        return CallableType(tuple(param.type for param in self.params), self.body.type)

    @property
    def signature(self) -> Signature:
        return Signature(self.name, self.params, self.checks)

    @property
    def dim_vars(self) -> list[DimVar]:
        return dim_vars(dim for param in self.params for dim in param.type.shape)

    def signature_at(self, sizes: Mapping[DimVar, int]) -> Signature:
        """The signature once some DimVars are fixed."""
        with collecting_checks() as checks:
            for check in self.checks:
                require(check.substituted(sizes))
        params = tuple(attrs.evolve(param, type=param.type.substituted(sizes)) for param in self.params)
        return Signature(self.name, params, tuple(checks))
