"""Functions that have a variant for each range of a DimVar."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Any

import attrs

from tilefoundry.ir.core.expr import Case, Dispatch, FunctionCall, Var
from tilefoundry.ir.core.pattern import DimVarRangePat
from tilefoundry.ir.hir.placing import require_same_places
from tilefoundry.ir.hir.trace import call_node, tracing
from tilefoundry.ir.hir.traced import Traced
from tilefoundry.ir.types.checks import SizeCheck
from tilefoundry.ir.types.dim import DimVar
from tilefoundry.ir.types.tensor import TupleType, require_same_type
from tilefoundry.ir.visitor import walk_exprs
from tilefoundry.utils.errors import ProgramError, suggest
from tilefoundry.utils.graph import postorder, unique

if TYPE_CHECKING:
    from tilefoundry.ir.hir.function import Function

UNDECLARED = TupleType(())  # the result of a function that has neither a return annotation nor a variant yet


def require_pattern(base: Function, pattern: Any) -> DimVar:
    """The DimVar that `pattern` is about, if it can join the function's others."""
    body = base.body
    if not isinstance(body, Dispatch):
        raise ProgramError(
            f"{base.name} has a body, so it cannot have variants", fix="make its body `pass`", span=base.span
        )
    if not isinstance(pattern, DimVarRangePat):
        raise ProgramError(
            f"specialize takes a pattern, not {pattern!r}", fix='write specialize(DimVarRangePat("n", 1, 64))'
        )
    known = {var.name: var for var in base.dim_vars}
    if pattern.name not in known:
        raise ProgramError(
            f"{base.name} has no DimVar {pattern.name!r}", fix=suggest(pattern.name, known), span=base.span
        )
    var = known[pattern.name]
    if body.var is not None and body.var != var:
        raise ProgramError(
            f"the variants of {base.name} are chosen by {body.var}, not by {var}",
            fix="have a variant call another function that has variants",
        )
    if pattern.lo < var.lo or pattern.hi > var.hi:
        raise ProgramError(f"{pattern} reaches outside the range [{var.lo}, {var.hi}) of {var}", span=base.span)
    for case in body.cases:
        if case.pattern.lo < pattern.hi and pattern.lo < case.pattern.hi:
            raise ProgramError(f"{pattern} overlaps {case.pattern}", fix="hi is excluded", span=case.call.function.span)
    return var


def with_variant(base: Function, pattern: DimVarRangePat, variant: Function) -> dict[str, Any]:
    """The fields of `base` that one more variant changes. Weights that it has from child modules become the base's."""
    var, body = require_pattern(base, pattern), base.body
    assert isinstance(body, Dispatch)
    params = [param for param in base.params if not param.is_of_child]
    own = [param for param in variant.params if not param.is_of_child]
    with tracing() as trace:
        try:
            if [param.is_weight for param in own] != [param.is_weight for param in params]:
                raise ProgramError(
                    f"a variant must have the parameters of {base.name}: {', '.join(p.name for p in params)}"
                )
            trace.weights = {param.name: param for param in base.params if param.is_of_child}
            call = call_node(variant, dict(zip(own, map(Traced, params), strict=True)), "", trace)
            result = call.type if body.type == UNDECLARED else body.type
            message = f"the variant gives {call.type}, and {base.name} gives {result}"
            require_same_type(call.type, result, message)
            require_same_places(call.type, result, "the variant places its result differently")
            when = (var - pattern.lo, pattern.hi - 1 - var)
            checks = [
                attrs.evolve(check, when=check.when + when, span=check.span or variant.span) for check in trace.checks
            ]
            _require_possible(checks, base.name, var, pattern, mismatch=message)
        except ProgramError as error:
            error.span = error.span or variant.span
            raise
    every: tuple[Var, ...] = (*params, *trace.weights.values())
    cases = sorted((*body.cases, Case(pattern, call)), key=lambda case: case.pattern.lo)
    return {
        "params": every,
        "body": Dispatch(result, every, var, tuple(cases), span=base.span),
        "checks": unique((*base.checks, *checks)),
        "_ops": base._ops + trace.ops,
        "_depth": base._depth.joined(trace.deepest),
        "converters": trace.converters | base.converters,
    }


def _require_possible(checks: list[SizeCheck], name: str, var: DimVar, pattern: DimVarRangePat, mismatch: str) -> None:
    """No check may fail all over the variant's range. `mismatch` is the message of those on its result."""
    narrowed = {var: pattern.lo if pattern.hi == pattern.lo + 1 else DimVar(var.name, pattern.lo, pattern.hi)}
    for check in checks:
        if check.substituted(narrowed).verdict() is False:
            fix = f"make them agree; with no return annotation, {name} gives what its first variant does"
            fix = fix if check.message == mismatch else "correct the variant, or its range"
            raise ProgramError(f"for all of {pattern}, {check.explain()}", fix=fix, span=check.span)


def require_complete(function: Function) -> None:
    """The variants' ranges must leave no gap."""
    body = function.body
    if not isinstance(body, Dispatch):
        return
    fix = f"add one with @{function.name}.specialize(DimVarRangePat(name, lo, hi))"
    if body.var is None:
        raise ProgramError(
            f"{function.name} returns nothing, and has no variants",
            fix=f"end it with `return`, or {fix}",
            span=function.span,
        )
    ends = [
        body.var.lo,
        *itertools.chain.from_iterable((case.pattern.lo, case.pattern.hi) for case in body.cases),
        body.var.hi,
    ]
    for start, stop in zip(ends[::2], ends[1::2], strict=True):
        if start < stop:
            raise ProgramError(
                f"{function.name} has no variant for {body.var} in [{start}, {stop})", fix=fix, span=function.span
            )


def callees(function: Function) -> list[Function]:
    """Its variants, or the functions that its body calls."""
    return [
        *function.variants,
        *(node.function for node in walk_exprs([function.body]) if isinstance(node, FunctionCall)),
    ]


def reachable(function: Function) -> list[Function]:
    """All that it calls, at any depth: each before its callers, and itself last."""
    return postorder([function], callees)
