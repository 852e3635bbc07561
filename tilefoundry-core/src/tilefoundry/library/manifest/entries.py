"""An entry of the manifest, and the checks, shapes and roofline that follow from it."""

from __future__ import annotations

import pkgutil
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import attrs

from tilefoundry.ir.types.dtype import DType
from tilefoundry.library.manifest.expressions import VOCABULARY, Expression, Pattern
from tilefoundry.library.manifest.params import Param
from tilefoundry.library.tensors import Shape, Spec
from tilefoundry.utils.errors import ArgumentError


@attrs.frozen
class Input:
    """It may have one of `dtypes`, or the dtype of one of the inputs in `same_as`."""

    name: str
    dtypes: tuple[DType, ...]
    same_as: tuple[str, ...]
    shape: Pattern
    optional: bool
    kw_only: bool
    mutated: bool
    sample: Expression | None

    def allowed(self, dtypes: Mapping[str, DType]) -> list[DType]:
        return list(dict.fromkeys([*(dtypes[name] for name in self.same_as if name in dtypes), *self.dtypes]))


@attrs.frozen
class Output:
    name: str
    dtype: Expression
    shape: Expression
    when: Expression | None
    has_buffer: bool


@attrs.frozen
class Step:
    """A rule, whose value must be true or else `message` is the error; or the definition of the index `defines`."""

    value: Expression
    message: str | None = None
    defines: str | None = None


@attrs.frozen
class Workload:
    """The shapes of the inputs that are present, and the parameters that are given."""

    shapes: Mapping[str, Shape]
    params: Mapping[str, Any]


@attrs.frozen
class Binding:
    """A call that has passed the checks. `scope` has its inputs, parameters, indices and outputs by name."""

    scope: dict[str, Any]
    outputs: tuple[Spec | None, ...]


@attrs.frozen(slots=False)
class Entry:
    name: str
    family: str
    summary: str
    notes: str
    ref_api: str
    params: tuple[Param, ...]
    inputs: tuple[Input, ...]
    outputs: tuple[Output, ...]
    dtype_combos: tuple[Mapping[str, DType], ...]
    param_rules: tuple[Step, ...]
    steps: tuple[Step, ...]
    flops: Expression
    bytes: Expression
    workloads: tuple[Workload, ...]
    cases: tuple[Workload, ...]

    @cached_property
    def snake_name(self) -> str:
        """`rms_norm_fwd`, for `RMSNormFwdOp`."""
        return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", self.name.removesuffix("Op")).lower()

    @property
    def module_name(self) -> str:
        return self.snake_name.removesuffix("_fwd")

    @cached_property
    def has_buffer(self) -> bool:
        return any(output.has_buffer for output in self.outputs)

    @cached_property
    def positional(self) -> tuple[str, ...]:
        """The parameters of `forward` that come before the `*`."""
        return (*(each.name for each in self.inputs if not each.kw_only), *["out"] * self.has_buffer)

    @cached_property
    def keywords(self) -> tuple[str, ...]:
        return tuple(each.name for each in self.inputs if each.kw_only)

    @cached_property
    def arguments(self) -> tuple[str, ...]:
        return self.positional + self.keywords

    @cached_property
    def written(self) -> tuple[str, ...]:
        return (*(each.name for each in self.inputs if each.mutated), *["out"] * self.has_buffer)

    def op_type(self) -> Any:
        return pkgutil.resolve_name(f"tilefoundry.library.{self.family}:{self.name}")

    def reference(self, params: Mapping[str, Any]) -> Callable[..., Any]:
        """`ref_api` with its parameters, to be given the inputs by keyword. This imports torch."""
        values = self.checked_params(params)
        for param in self.params:  # some of torch's overloads exist only without these
            if values[param.name] is param.default and (param.default is None or param.default is False):
                del values[param.name]
        return partial(pkgutil.resolve_name(self.ref_api), **values)

    def checked_params(self, given: Mapping[str, Any]) -> dict[str, Any]:
        params = {each.name: each.checked(self.name, given.get(each.name, each.default)) for each in self.params}
        self._follow(self.param_rules, VOCABULARY | params)
        return params

    def bind(self, params: Mapping[str, Any], specs: Mapping[str, Spec | None]) -> Binding:
        """Check a call's tensors, `out` among them."""
        scope = VOCABULARY | dict(params) | {each.name: specs.get(each.name) for each in self.inputs}
        self._check_devices(specs)
        self._check_dtypes(specs)
        self.bind_shapes(scope)
        outputs = []
        device = next((spec.device for spec in specs.values() if spec), None)
        for output in self.outputs:
            is_given = output.when is None or output.when(scope)
            outputs.append(Spec(tuple(output.shape(scope)), output.dtype(scope), device) if is_given else None)
        out = specs.get("out")
        if out and (result := outputs[0]) and (out.dtype, out.shape) != (result.dtype, result.shape):
            found = f"{self.name}: out has shape {out.shape} and dtype {out.dtype}"
            raise ArgumentError(f"{found}, expected {result.shape} and {result.dtype}")
        scope.update(zip((output.name for output in self.outputs), outputs, strict=True))
        return Binding(scope, tuple(outputs))

    def bind_shapes(self, scope: dict[str, Any]) -> None:
        """Check the shapes of the inputs in `scope`, and add the indices to it."""
        for each in self.inputs:
            if (spec := scope[each.name]) is None:
                if not each.optional:
                    raise ArgumentError(f"{self.name}: {each.name} is missing, expected a tensor of {each.shape.text}")
                scope.update(dict.fromkeys(each.shape.defines))
            elif not each.shape.match(spec.shape, scope):
                found = f"{self.name}: {each.name} has shape {spec.shape}"
                raise ArgumentError(f"{found}, expected {each.shape.text}{_values(each.shape.names, scope)}")
        self._follow(self.steps, scope)

    def roofline(self, binding: Binding) -> tuple[int, int]:
        moved = [*(binding.scope[each.name] for each in self.inputs), *binding.outputs]
        scope = binding.scope | {"traffic": VOCABULARY["nbytes"](*moved)}
        return int(self.flops(scope)), int(self.bytes(scope))

    def _follow(self, steps: Sequence[Step], scope: dict[str, Any]) -> None:
        for step in steps:
            if step.defines:
                scope[step.defines] = step.value(scope)
            elif not step.value(scope):
                raise ArgumentError(f"{self.name}: {step.message}{_values(step.value.names, scope)}")

    def _check_devices(self, specs: Mapping[str, Spec | None]) -> None:
        places = {name: spec.device or "the host" for name, spec in specs.items() if spec}
        if len(set(places.values())) > 1:
            found = ", ".join(f"{name} is on {place}" for name, place in places.items())
            raise ArgumentError(f"{self.name}: {found}", fix="move them to one device")

    def _check_dtypes(self, specs: Mapping[str, Spec | None]) -> None:
        dtypes = {name: spec.dtype for name, spec in specs.items() if spec}
        for each in self.inputs:
            if each.name in dtypes and dtypes[each.name] not in (allowed := each.allowed(dtypes)):
                like = f" (as {each.same_as[0]} is)" if each.same_as and not each.dtypes else ""
                found = f"{self.name}: {each.name} has dtype {dtypes[each.name]}"
                raise ArgumentError(f"{found}, expected {' or '.join(map(str, allowed))}{like}")
        combos = self.dtype_combos
        if combos and not any(all(dtypes.get(name, own) is own for name, own in combo.items()) for combo in combos):
            names = list(combos[0])
            found = ", ".join(str(dtypes.get(name)) for name in names)
            listed = " or ".join(f"({', '.join(str(combo[name]) for name in names)})" for combo in combos)
            raise ArgumentError(f"{self.name}: ({', '.join(names)}) have the dtypes ({found}), expected {listed}")


def _values(names: Sequence[str], scope: Mapping[str, Any]) -> str:
    shown = [
        f"{name} has shape {value.shape}" if isinstance(value := scope[name], Spec) else f"{name} is {value}"
        for name in dict.fromkeys(names)
    ]
    return f", where {', '.join(shown)}" if shown else ""
