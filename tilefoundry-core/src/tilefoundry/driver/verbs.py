"""`lower`, `build`, and `compile`, which is both."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

from tilefoundry.driver.builder import Builder
from tilefoundry.driver.compilation import Compilation
from tilefoundry.driver.lowered import LoweredModule
from tilefoundry.driver.options import CompilerOptions
from tilefoundry.ir.core.module import as_module
from tilefoundry.ir.core.services import Resource
from tilefoundry.ir.core.sizes import fixed_dims
from tilefoundry.runtime.module import RuntimeModule, start
from tilefoundry.schedule.plan import SchedulePlan, plans_in
from tilefoundry.target import Target, resolve_target
from tilefoundry.utils.errors import ArgumentError
from tilefoundry.utils.graph import postorder


def lower(
    program: Any,
    /,
    *,
    target: Target | str | None = None,
    plan: SchedulePlan | Sequence[SchedulePlan] | None = None,
    dims: Mapping[Any, int] | None = None,
    options: CompilerOptions | None = None,
) -> LoweredModule:
    """Fuse, plan and emit a Function or a Module. This needs no toolchain and no device.

    `target` overrides the Module's own; with neither, it is the host. `dims` fixes DimVars, or their names.
    `plan` comes from `schedule`, and there may be one for each level. It brings its own target and sizes.
    """
    module = as_module(program)
    if not isinstance(options, CompilerOptions | None):
        raise ArgumentError(f"options must be a CompilerOptions, not {options!r}")
    plans, sizes, options = plans_in(plan), fixed_dims(module, dims or {}), options or CompilerOptions()
    resolved = None if target is None else resolve_target(target)
    if plans:
        resolved = resolved or plans[0].target
        sizes = {name: size for each in plans for name, size in each.function.dims.items()} | sizes
        functions = [each for holder in postorder([module], lambda each: each.modules) for each in holder.functions]
        for each in plans:
            each.require_made_for(functions, sizes, resolved.with_tf32() if options.tf32 else resolved)
    compilation = Compilation(module, resolved, sizes, options, plan)
    compilation.start()
    return LoweredModule(compilation)


def build(lowered: LoweredModule, /, *, emulate: bool = False) -> RuntimeModule:
    """Compile and load what `lower` emitted. `emulate` asks a backend to run on its model of the machine."""
    if not isinstance(lowered, LoweredModule):
        raise ArgumentError(f"build takes the result of lower, not {lowered!r}", fix="call tilefoundry.compile instead")
    return start(lowered._compilation.module, Builder(lowered._compilation, emulate))


def build_loaded(lowered: LoweredModule, resource: Resource, emulate: bool) -> RuntimeModule:
    """`build(lowered).load(resource)`, without reading the weights that it was lowered with."""
    return start(lowered._compilation.module.load(resource), Builder(lowered._compilation, emulate))


def save(
    lowered: LoweredModule,
    path: str | os.PathLike[str],
    /,
    *,
    targets: Sequence[Target | str] = (),
    functions: Sequence[str] | None = None,
) -> None:
    """`build(lowered).save(path, ...)`, which loads nothing, and so works for code that cannot run here."""
    if not isinstance(lowered, LoweredModule):
        raise ArgumentError(f"save takes the result of lower, not {lowered!r}", fix="call the module's own save")
    builder = Builder(lowered._compilation, emulate=False)
    builder.save(builder.package(lowered._compilation.module, targets, functions), path)


def compile(
    program: Any,
    /,
    *,
    target: Target | str | None = None,
    plan: SchedulePlan | Sequence[SchedulePlan] | None = None,
    dims: Mapping[Any, int] | None = None,
    emulate: bool = False,
    options: CompilerOptions | None = None,
) -> RuntimeModule:
    """`build(lower(program, ...))`."""
    return build(lower(program, target=target, plan=plan, dims=dims, options=options), emulate=emulate)
