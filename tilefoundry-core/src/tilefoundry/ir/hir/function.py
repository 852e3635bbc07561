from __future__ import annotations

from collections.abc import Callable
from typing import Any

import attrs

from tilefoundry.ir.core import services
from tilefoundry.ir.core.definition import Definition
from tilefoundry.ir.core.expr import Dispatch, Expr, Var
from tilefoundry.ir.core.pattern import DimVarRangePat
from tilefoundry.ir.hir import trace
from tilefoundry.ir.hir.signature import Signature
from tilefoundry.ir.hir.variants import require_complete, require_pattern, with_variant
from tilefoundry.ir.types.checks import SizeCheck, collecting_checks
from tilefoundry.ir.types.limits import SHALLOWEST, Depth
from tilefoundry.ir.types.tensor import CallableType, Type, require_same_type
from tilefoundry.utils.errors import ProgramError, Span, suggest


@attrs.frozen(eq=False, repr=False)
class Function(Definition):
    """A parsed `@func`. Only `specialize` and `converter` change it, as part of defining it."""

    name: str
    params: tuple[Var, ...]
    body: Expr
    checks: tuple[SizeCheck, ...] = ()
    span: Span | None = None
    converters: dict[str, Converter] = attrs.Factory(dict)
    # What a call of it counts against the limits: the ops that it unrolls to, and the calls and loops around them.
    _ops: int = attrs.field(default=0, alias="_ops", kw_only=True)
    _depth: Depth = attrs.field(default=SHALLOWEST, alias="_depth", kw_only=True)

    def __repr__(self) -> str:
        return f"<Function {self.name}({', '.join(param.name for param in self.params)}) -> {self.body.type}>"

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        """Evaluate; inside another `@func`, call."""
        if trace.current_trace():
            return trace.call_function(self, args, keywords)
        return services.evaluate(self, *args, **keywords)

    def specialize(self, pattern: DimVarRangePat) -> Callable[[Any], Function]:
        """A decorator that adds a variant, for the calls that `pattern` matches, to a function whose body is `pass`."""
        require_pattern(self, pattern)

        def add(definition: Any) -> Function:
            variant = _parsed(definition)
            for name, value in with_variant(self, pattern, variant).items():
                object.__setattr__(self, name, value)
            return self if variant.name == self.name else variant

        return add

    def converter(self, weight: str, *, prefix: str = "") -> Callable[[Any], Function]:
        """A decorator for a function that makes a weight, at load, from the stored tensors that its parameters name."""
        weights = {param.name: param for param in self.params if param.is_weight}
        if not isinstance(weight, str) or weight not in weights:
            raise ProgramError(f"{self.name} has no ConstTensor {weight!r}", fix=suggest(str(weight), weights))

        def add(definition: Any) -> Function:
            function, declared = _parsed(definition), weights[weight].type
            if weight in self.converters and not self.converters[weight].prefix:
                raise ProgramError(f"the weight {weight} has a converter already", span=function.span)
            try:
                with collecting_checks():  # what they leave open, the load checks
                    found = function.body.type
                    require_same_type(found, declared, f"{function.name} gives {found}, and {weight} is {declared}")
            except ProgramError as error:
                error.span = function.span
                raise
            self.converters[weight] = Converter(function, prefix)
            return function

        return add

    @property
    def variants(self) -> tuple[Function, ...]:
        return tuple(case.call.function for case in self.body.cases) if isinstance(self.body, Dispatch) else ()

    @property
    def return_type(self) -> Type:
        return self.body.type

    @property
    def type(self) -> CallableType:
        return CallableType(tuple(param.type for param in self.params), self.body.type)

    @property
    def signature(self) -> Signature:
        require_complete(self)
        return Signature(self.name, self.params, self.checks)


@attrs.frozen
class Converter:
    """Its function's parameters are stored under `prefix`, which names the child module that declared it."""

    function: Function
    prefix: str = ""


def _parsed(definition: Any) -> Function:
    function: Function = definition if isinstance(definition, Function) else services.parse_function(definition)
    return function
