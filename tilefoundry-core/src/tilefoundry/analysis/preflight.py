"""The gate before every analysis: which function is meant, at which sizes, and whether it can be measured."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import attrs

from tilefoundry.analysis.errors import AnalysisError
from tilefoundry.ir.core.expr import Call
from tilefoundry.ir.core.module import Module, ModuleFunction, as_module, declared_target
from tilefoundry.ir.core.sizes import example_size, fixed_dims, fixed_sizes
from tilefoundry.ir.hir.function import Function
from tilefoundry.ir.hir.trace import tracing
from tilefoundry.ir.hir.variants import reachable
from tilefoundry.ir.types.dim import DimVar
from tilefoundry.ir.types.tensor import unplaced
from tilefoundry.ir.visitor import walk_exprs
from tilefoundry.target import Target, resolve_target
from tilefoundry.utils.errors import suggest
from tilefoundry.utils.graph import postorder


@attrs.frozen(eq=False)
class Request:
    """A function that has passed the gate. `module` is the one that holds it.

    `typical` has a size to reckon with for each DimVar that `sizes` leaves open.
    """

    module: Module
    function: Function
    sizes: Mapping[DimVar, int]
    typical: Mapping[DimVar, int] = attrs.Factory(dict)

    @property
    def dims(self) -> dict[str, int]:
        return {var.name: size for var, size in self.sizes.items()}

    def target(self, given: Target | str | None) -> Target | None:
        """The one that is given, or else the module's own. The host is never assumed."""
        chosen = declared_target(self.module) if given is None else given
        return None if chosen is None else resolve_target(chosen)


def preflight(program: Any, function: Any, dims: Mapping[Any, int] | None, *, needs_sizes: bool = True) -> Request:
    module = as_module(program)
    chosen = _chosen(module, function)
    if not isinstance(chosen.function, Function):
        raise AnalysisError(
            f"{chosen.name} is a @prim_func, which has no structured forms to measure",
            fix="pass the @func that it stands for",
            span=chosen.function.span,
        )
    sizes = fixed_sizes(chosen, fixed_dims(module, dims or {}))
    if needs_sizes and (free := [var for var in chosen.function.dim_vars if var not in sizes]):
        example = {var.name: example_size(var) for var in free}
        flags = " ".join(f"--dim {name}={size}" for name, size in example.items())
        raise AnalysisError(
            f"the cost of {chosen.name} depends on {', '.join(map(str, free))}, which has no size yet",
            fix=f"pass dims={example}, or {flags}",
        )
    chosen.function.signature_at(sizes)  # raises if the sizes break a check, or if a variant is missing
    _derive_types_again(chosen.function)
    return Request(chosen.module, chosen.function, sizes)


def _chosen(module: Module, function: Any) -> ModuleFunction:
    if function is None:
        return ModuleFunction(module, module.entry_function())
    if isinstance(function, str):
        return _named(module, function)
    wanted = function.function if isinstance(function, ModuleFunction) else function
    for holder in reversed(postorder([module], lambda each: each.modules)):
        if any(each is wanted for each in holder.functions):
            return ModuleFunction(holder, wanted)
    raise AnalysisError(f"{function!r} is not a function of {module.name}", fix="pass one of its own, or a name")


def _named(module: Module, path: str) -> ModuleFunction:
    """`path` may lead through children, as in `layer0.attend`."""
    *children, name = path.split(".")
    for child in children:
        known = {each.name: each for each in module.modules}
        if child not in known:
            raise AnalysisError(f"{module.name} has no child {child!r}", fix=suggest(child, known))
        module = known[child]
    return ModuleFunction(module, module.lookup(name))


def _derive_types_again(function: Function) -> None:
    """Every figure rests on the types, so they must be those that the ops' own rules give."""
    calls = (each for each in walk_exprs(each.body for each in reachable(function)) if isinstance(each, Call))
    distinct = {(call.op, call.type, tuple(unplaced(arg.type) for arg in call.args)): call for call in calls}
    with tracing():
        for (op, recorded, operands), call in distinct.items():
            if (derived := op.infer(*operands)) != unplaced(recorded):
                message = f"{op.name} is recorded as giving {recorded}, and its type rule now gives {derived}"
                raise AnalysisError(message, fix="make the op's `infer` depend on its operands alone", span=call.span)
