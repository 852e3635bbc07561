"""Which functions a function uses."""

from __future__ import annotations

from tilefoundry.ir.hir.function import Function
from tilefoundry.ir.hir.variants import callees
from tilefoundry.ir.tir.procedure import Invoke, Procedure
from tilefoundry.ir.tir.stmts import Stmt
from tilefoundry.ir.visitor import walk_stmts


def invoked_by(body: Stmt) -> list[Procedure]:
    """Those that it calls or launches, in program order."""
    return [stmt.procedure for stmt in walk_stmts(body) if isinstance(stmt, Invoke)]


def used_by(function: Function | Procedure) -> list[Function | Procedure]:
    """What has to be defined before it: what it calls, its variants and its converters."""
    if isinstance(function, Procedure):
        return [*invoked_by(function.tir.body)]
    return [*callees(function), *(converter.function for converter in function.converters.values())]
