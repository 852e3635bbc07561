"""The verbs that take a program to running code: `lower`, `build`, and `compile`, which is both."""

from __future__ import annotations

import numbers
import os
import re
from collections.abc import Hashable, Mapping, MutableMapping
from pathlib import Path
from typing import Any

import attrs

from tilefoundry.codegen import Linkable
from tilefoundry.ir.core.module import Module, ModuleFunction, as_module, declared_target, entry_of
from tilefoundry.ir.types.dim import DimVar
from tilefoundry.passes import PIPELINE, Pass, PassContext, run_passes
from tilefoundry.passes.products import LoweredFunction
from tilefoundry.passes.transforms.plan_regions import PLAN_REGIONS
from tilefoundry.plugins import PluginManager, current_manager, using
from tilefoundry.printer import print_hir
from tilefoundry.runtime.constants import make_constants
from tilefoundry.runtime.function import CompiledFunction
from tilefoundry.runtime.module import RuntimeModule, start
from tilefoundry.target import Target, resolve_target
from tilefoundry.utils.arrays import Array
from tilefoundry.utils.errors import ArgumentError, CompileError, suggest
from tilefoundry.utils.graph import postorder


@attrs.frozen(kw_only=True)
class CompilerOptions:
    """`tf32` lets a target that has tf32 use it for f32 products. `dump_dir` gets each pass's result as text."""

    tf32: bool = False
    dump_dir: str | os.PathLike[str] | None = None


class LoweredModule:
    """What `lower` gives, and `build` takes. The entry is lowered at once, and any other function when it is needed."""

    def __init__(
        self, module: Module, target: Target | None, dims: Mapping[str, int], options: CompilerOptions
    ) -> None:
        self._module, self._target, self._dims, self._options = module, target, dims, options
        self._manager: PluginManager = current_manager()
        self._lowered: dict[Hashable, tuple[LoweredFunction, Linkable]] = {}
        if entry_of(module):
            self._lower(self._entry())
        else:
            self.target  # noqa: B018 (a bad target is reported now)

    @property
    def target(self) -> Target:
        return self._target_of(self._module)

    @property
    def source(self) -> str:
        """The emitted text of the entry."""
        return self._lower(self._entry())[1].source

    @property
    def regions(self) -> str:
        """The entry's fused regions and their plans, as text."""
        return PLAN_REGIONS.show(self._lower(self._entry())[0].planned)

    @property
    def tir(self) -> str:
        """The entry's TIR as the emitters get it, as text."""
        return self._lower(self._entry())[0].show()

    def _entry(self) -> ModuleFunction:
        return ModuleFunction(self._module, self._module.entry_function())

    def _target_of(self, module: Module) -> Target:
        return self._target or resolve_target(declared_target(module))

    def _context(self, function: ModuleFunction) -> PassContext:
        sizes = function.weight_sizes()
        for var in function.function.dim_vars:
            if var.name in self._dims and sizes.setdefault(var, self._dims[var.name]) != self._dims[var.name]:
                raise ArgumentError(f"dims fixes {var} at {self._dims[var.name]}, and the weights at {sizes[var]}")
        return PassContext(
            self._target_of(function.module),
            sizes,
            function.weights() is not None and any(p.is_weight for p in function.params),
        )

    def _lower(self, function: ModuleFunction) -> tuple[LoweredFunction, Linkable]:
        context = self._context(function)
        key = function.function, context.target, frozenset(context.sizes.items()), context.weights_bound
        if key not in self._lowered:
            function.function.signature_at(context.sizes)  # raises if the sizes break a check

            def dump_pass(done: Pass, result: Any) -> None:
                self._dump(function, f"{PIPELINE.index(done) + 1}_{done.name}", lambda: done.show(result))

            self._dump(function, "0_hir", lambda: print_hir(function.function))
            lowered = run_passes(function.function, context, observe=dump_pass)
            unit = self._manager.registry("source generator")[type(context.target)](lowered.tir, context.target)
            self._dump(function, f"{len(PIPELINE) + 1}_source", lambda: unit.source)
            self._lowered[key] = lowered, unit
        return self._lowered[key]

    def _dump(self, function: ModuleFunction, stage: str, text: Any) -> None:
        if self._options.dump_dir is not None:
            stem = re.sub(r"[^\w.]", "_", f"{function.module.name}.{function.name}")
            path = Path(self._options.dump_dir, f"{stem}.{stage}.txt")
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text(), encoding="utf-8")
            except OSError as error:
                raise CompileError(f"cannot write {path}: {error.strerror}", fix="choose another dump_dir") from None

    def _build(
        self, function: ModuleFunction, shared: MutableMapping[Hashable, Array], emulate: bool
    ) -> CompiledFunction:
        with using(self._manager):
            context = self._context(function)
            target = context.target
            lowered, unit = self._lower(function)
            linked = self._manager.registry("linker")[type(target)](unit, target)
            executable = self._manager.registry("loader")[type(target)](linked, target, emulate)
            constants = make_constants(lowered, executable, function.weights(), shared)
        result = function.function.body.type.substituted(context.sizes)
        return CompiledFunction(
            function.call_signature(context.sizes), result, lowered, unit.source, executable, constants
        )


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
