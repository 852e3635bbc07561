"""`lower`, `build`, and `compile`, which is both."""

from __future__ import annotations

import numbers
from collections.abc import Mapping
from typing import Any

from tilefoundry.driver.lowered import CompilerOptions, LoweredModule
from tilefoundry.ir.core.module import Module, as_module
from tilefoundry.ir.types.dim import DimVar
from tilefoundry.runtime.module import RuntimeModule, start
from tilefoundry.target import Target, resolve_target
from tilefoundry.utils.errors import ArgumentError, suggest
from tilefoundry.utils.graph import postorder


def lower(
    program: Any,
    /,
    *,
    target: Target | str | None = None,
    dims: Mapping[Any, int] | None = None,
    options: CompilerOptions | None = None,
) -> LoweredModule:
    """Fuse, plan and emit a Function or a Module. This needs no toolchain and no device.

    `target` overrides the Module's own; with neither, it is the host. `dims` fixes DimVars, or their names.
    """
    module = as_module(program)
    if not isinstance(options, CompilerOptions | None):
        raise ArgumentError(f"options must be a CompilerOptions, not {options!r}")
    resolved = None if target is None else resolve_target(target)
    return LoweredModule(module, resolved, fixed_dims(module, dims or {}), options or CompilerOptions())


def build(lowered: LoweredModule, /, *, emulate: bool = False) -> RuntimeModule:
    """Compile and load what `lower` emitted. `emulate` asks a backend to run on its model of the machine."""
    if not isinstance(lowered, LoweredModule):
        raise ArgumentError(f"build takes the result of lower, not {lowered!r}", fix="call tilefoundry.compile instead")
    return start(lowered._module, lambda function, shared: lowered._build(function, shared, emulate))


def compile(
    program: Any,
    /,
    *,
    target: Target | str | None = None,
    dims: Mapping[Any, int] | None = None,
    emulate: bool = False,
    options: CompilerOptions | None = None,
) -> RuntimeModule:
    """`build(lower(program, ...))`."""
    return build(lower(program, target=target, dims=dims, options=options), emulate=emulate)


def fixed_dims(module: Module, dims: Mapping[Any, int]) -> dict[str, int]:
    """Check `dims` against the module's DimVars, and key it by name."""
    if not isinstance(dims, Mapping):
        raise ArgumentError(f"dims must map DimVars or their names to sizes, not {dims!r}")
    fixed = {key.name if isinstance(key, DimVar) else key: size for key, size in dims.items()}
    modules = postorder([module], lambda each: each.modules) if fixed else []
    variables = {var for each in modules for function in each.functions for var in function.dim_vars}
    for name, size in fixed.items():
        named = [var for var in variables if var.name == name]
        if not named:
            raise ArgumentError(
                f"{module.name} has no DimVar {name!r}", fix=suggest(str(name), {var.name for var in variables})
            )
        for var in named:
            if not isinstance(size, numbers.Integral) or not var.lo <= int(size) < var.hi:
                raise ArgumentError(f"{var} cannot be {size!r}: its range is [{var.lo}, {var.hi})")
    return {name: int(size) for name, size in fixed.items()}
