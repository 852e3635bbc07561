"""Linking a lowered module's functions: to load them here, or to put them in a package."""

from __future__ import annotations

import os
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any

import attrs

from tilefoundry.driver.compilation import Compilation
from tilefoundry.driver.entries import link, with_predictions
from tilefoundry.driver.interfaces import interface_of
from tilefoundry.driver.samples import sample_sizes
from tilefoundry.driver.saving import Packer, write
from tilefoundry.driver.units import UnlinkedCode
from tilefoundry.ir.core.module import Module, ModuleFunction
from tilefoundry.ir.core.services import Resource
from tilefoundry.ir.core.sizes import fixed_sizes
from tilefoundry.ir.hir.function import Function
from tilefoundry.ir.types.dim import DimVar
from tilefoundry.package import Build, CompiledPackage, PackagedFunction, PackageError, ProfilingConfig, TargetRecord
from tilefoundry.plugins import using
from tilefoundry.printer import print_script
from tilefoundry.runtime.assemble import assemble
from tilefoundry.runtime.constants import ModuleState
from tilefoundry.runtime.function import CompiledFunction
from tilefoundry.runtime.module import Compiled
from tilefoundry.runtime.procedure import CompiledProcedure
from tilefoundry.runtime.profiling import Setup
from tilefoundry.runtime.specializing import SpecializingFunction
from tilefoundry.target import Target, resolve_target
from tilefoundry.utils.errors import ArgumentError


class Builder:
    """What supplies the functions of a RuntimeModule that `build` gave."""

    def __init__(self, compilation: Compilation, emulate: bool) -> None:
        self._compilation, self._emulate, self.plan = compilation, emulate, compilation.plan

    def loaded(self, module: Module, resource: Resource) -> Module:
        return module.load(resource)

    def compiled(self, function: ModuleFunction, shared: ModuleState) -> Compiled:
        compilation = self._compilation
        fixed = fixed_sizes(function, compilation.dims)
        with using(compilation.manager):
            if compilation.distributed(function):
                return self._spread(function, fixed, shared)
            target, codes = compilation.target_of(function.module, function.function), compilation.codes(function)
        if not target.static_sizes or all(var in fixed for var in function.function.dim_vars):
            return self._at(function, fixed, shared, codes)
        sample = {var: size for var, size in sample_sizes(function.function, fixed).items() if var not in fixed}

        def specialize(sizes: Mapping[DimVar, int]) -> CompiledFunction | CompiledProcedure:
            return self._at(function, {**fixed, **sizes}, shared.apart(), codes if sizes == sample else None)

        return SpecializingFunction(function.call_signature(fixed), specialize, sample)

    def package(self, module: Module, targets: Sequence[Any], functions: Sequence[str] | None) -> CompiledPackage:
        compilation = self._compilation
        with using(compilation.manager):
            if isinstance(targets, str | Target):
                raise ArgumentError("targets must be a list", fix=f"write targets=[{targets!r}]")
            others = [self._for_target(resolve_target(each)) for each in targets]
            linker = _Linker([compilation, *others])
            package = Packer(linker.function, compilation.dims, functions).package(module)
        plans, profiling = tuple(each.report() for each in compilation.plans), compilation.options.profiling
        return attrs.evolve(
            package, targets=tuple(linker.targets), plans=plans, profiling=profiling, emulated=self._emulate
        )

    def save(self, package: CompiledPackage, path: str | os.PathLike[str]) -> None:
        with using(self._compilation.manager):
            write(package, path)

    @cached_property
    def _instrumented(self) -> Builder:
        return Builder(self._compilation.changed(profiling=ProfilingConfig.Full, checkpoints=False), self._emulate)

    def _for_target(self, target: Target) -> Compilation:
        if self._compilation.plans:
            raise PackageError(
                f"the plan is for {self._compilation.plans[0].target} alone", fix="leave out targets, or the plan"
            )
        return self._compilation.changed(target, tune=self._compilation.options.tune and not target.why_not_runnable())

    def _at(
        self,
        function: ModuleFunction,
        sizes: Mapping[DimVar, int],
        shared: ModuleState,
        codes: list[UnlinkedCode] | None = None,
    ) -> CompiledFunction | CompiledProcedure:
        compilation = self._compilation
        with using(compilation.manager):
            target = compilation.target_of(function.module, function.function)
            build = Build(tuple(link(each, target) for each in codes or compilation.codes_at(function, sizes)))
            profiling = compilation.options.profiling
            setup = Setup(target, self._emulate, profiling, lambda: self._instrumented._at(function, sizes, shared))
            return assemble(interface_of(function, sizes), build, setup, function.weights(), shared)

    def _spread(self, function: ModuleFunction, sizes: Mapping[DimVar, int], shared: ModuleState) -> Compiled:
        from tilefoundry.runtime.distributed.assemble import assemble_units, join  # most programs never need it

        distributed, profiling = self._compilation.distributed(function), self._compilation.options.profiling
        assert distributed is not None
        plan = distributed.plan
        setup = Setup(plan.target, self._emulate, profiling, lambda: self._instrumented.compiled(function, shared))
        numbers, transport = joined = join(plan.levels, distributed.count, setup)
        if transport:
            distributed.follow_first(transport)
        build = distributed.build(numbers or [0])
        return assemble_units(interface_of(function, sizes), build, setup, function.weights(), shared, joined)


class _Linker:
    """Links each function for the target of each of some compilations, the first of which is its own."""

    def __init__(self, compilations: Sequence[Compilation]) -> None:
        self._compilations = compilations
        self.targets: dict[TargetRecord, int] = {}
        self._done: dict[Hashable, PackagedFunction] = {}

    def function(self, function: ModuleFunction) -> PackagedFunction:
        first, own = self._compilations[0], function.function
        sizes, target = fixed_sizes(function, first.dims), first.target_of(function.module, own)
        key = own, target, frozenset(sizes.items()), function.weights() is not None
        if key not in self._done:
            interface = interface_of(function, sizes)
            if distributed := first.distributed(function):
                interface = distributed.placed(interface)
            pinned = getattr(own, "target", None)  # a `@prim_func` may be written for one target
            by_target = {
                each.target_of(function.module, own): each for each in self._compilations[: 1 if pinned else None]
            }
            builds = tuple(self._build(each, at, function, sizes) for at, each in by_target.items())
            script = print_script(own) if first.options.checkpoints and isinstance(own, Function) else None
            self._done[key] = PackagedFunction(interface, builds, script)
        return self._done[key]

    def _build(
        self, compilation: Compilation, target: Target, function: ModuleFunction, sizes: Mapping[DimVar, int]
    ) -> Build:
        free = [var for var in function.function.dim_vars if var not in sizes]
        if distributed := compilation.distributed(function):
            build = distributed.build(range(distributed.count))
        elif free and target.static_sizes:
            example = {var.name: size for var, size in sample_sizes(function.function, sizes).items() if var in free}
            raise PackageError(
                f"the {target.backend} backend compiles {function.name} for each shape, so a package needs its sizes",
                fix=f"compile with dims={example}, or with --dim",
            )
        else:
            build = Build(tuple(link(each, target) for each in compilation.codes(function)))
        versions = build.versions if free else tuple(with_predictions(each, sizes) for each in build.versions)
        return Build(versions, build.units, self.targets.setdefault(TargetRecord.of(target), len(self.targets)))
