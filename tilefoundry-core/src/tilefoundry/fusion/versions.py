"""A function that reaches variants is compiled once for each way of choosing among them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import attrs

from tilefoundry.ir.core.expr import Dispatch, FunctionCall
from tilefoundry.ir.hir.function import Function
from tilefoundry.ir.types.dim import (
    Dim,
    DimVar,
    bounds_of,
    dim_vars,
    evaluate_dim,
    is_nonnegative,
    linear_in,
    substitute,
)
from tilefoundry.ir.visitor import walk_exprs
from tilefoundry.utils.errors import CompileError

_MOST_VERSIONS = 64  # each is compiled on its own


@attrs.frozen
class Version:
    """`sizes` gives DimVars a number or a narrower range. Nothing in `assumed`, in terms of those, is negative."""

    sizes: Mapping[DimVar, Dim] = attrs.field(factory=dict, hash=False)
    assumed: tuple[Dim, ...] = ()

    def decides(self, condition: Dim) -> bool | None:
        for answer, claim in ((True, condition), (False, -1 - condition)):
            if any(is_nonnegative(claim - fact) for fact in (0, *self.assumed)):
                return answer
        return None

    def choose(self, dispatch: Dispatch, sizes: Mapping[DimVar, Dim]) -> FunctionCall | Dim:
        """The variant that is called; or else the condition that would have to be decided first."""
        assert dispatch.var is not None
        for case in dispatch.cases[:-1]:
            condition = case.pattern.hi - 1 - substitute(dispatch.var, sizes)
            if (holds := self.decides(condition)) is not False:
                return case.call if holds else condition
        return dispatch.cases[-1].call

    def values(self, sizes: Mapping[DimVar, int]) -> dict[DimVar, int] | None:
        """A call's sizes with those of the narrowed DimVars, if this version serves it."""
        own = dict(sizes)
        for var, narrowed in self.sizes.items():
            if var in sizes:
                low, high = bounds_of(narrowed)
                if not low <= sizes[var] <= high:
                    return None
                own |= {narrowed: sizes[var]} if isinstance(narrowed, DimVar) else {}
        return own if all(evaluate_dim(fact, own) >= 0 for fact in self.assumed) else None


def versions_of(function: Function, sizes: Mapping[DimVar, Dim]) -> list[Version]:
    """Versions that between them serve every call which the function's checks let through."""
    calls: dict[Function, list[FunctionCall | Dispatch]] = {}
    done, pending = [], [Version(dict(sizes))]
    while pending:
        version = pending.pop()
        if any(check.substituted(version.sizes).verdict() is False for check in function.checks):
            continue
        condition = _undecided(function, version.sizes, version, calls)
        if condition is None:
            done.append(version)
        else:
            pending += reversed(list(_split(version, condition)))
        if len(done) + len(pending) > _MOST_VERSIONS:
            raise CompileError(
                f"the variants that {function.name} reaches combine in more than {_MOST_VERSIONS} ways",
                fix="use fewer ranges, or fix some sizes with dims=",
            )
    if not done:
        raise CompileError(f"no sizes meet all the conditions of {function.name}", span=function.span)
    return done


def _undecided(
    function: Function,
    sizes: Mapping[DimVar, Dim],
    version: Version,
    calls: dict[Function, list[FunctionCall | Dispatch]],
) -> Dim | None:
    if function not in calls:
        calls[function] = [node for node in walk_exprs([function.body]) if isinstance(node, FunctionCall | Dispatch)]
    for node in calls[function]:
        call = version.choose(node, sizes) if isinstance(node, Dispatch) else node
        if not isinstance(call, FunctionCall):
            return call
        inner = {var: substitute(size, sizes) for var, size in call.sizes}
        if (condition := _undecided(call.function, inner, version, calls)) is not None:
            return condition
    return None


def _split(version: Version, condition: Dim) -> Iterator[Version]:
    """The version where the condition holds, and where it does not. A narrower DimVar also gets better plans."""
    var, *others = dim_vars([condition])
    parts = None if others else linear_in(condition, var)
    if parts is None or not isinstance(parts[0], int) or not isinstance(parts[1], int):
        yield from (attrs.evolve(version, assumed=(*version.assumed, fact)) for fact in (condition, -1 - condition))
        return
    slope, rest = parts[0], parts[1]
    edge = -(rest // slope) if slope > 0 else rest // -slope + 1
    for low, high in ((var.lo, edge), (edge, var.hi)):
        narrowed = {var: low if high == low + 1 else DimVar(var.name, low, high)}
        sizes = {old: substitute(new, narrowed) for old, new in version.sizes.items()}
        assumed = tuple(substitute(fact, narrowed) for fact in version.assumed)
        yield Version(sizes if var in version.sizes.values() else sizes | narrowed, assumed)
