"""A module on its way to running code: each function is lowered when it is first needed."""

from __future__ import annotations

import re
from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs

from tilefoundry.driver.entries import record
from tilefoundry.driver.interfaces import checkpoint_of
from tilefoundry.driver.options import CompilerOptions
from tilefoundry.driver.reuse import reused
from tilefoundry.driver.samples import sample_sizes
from tilefoundry.driver.tuning import Tuner
from tilefoundry.driver.units import LoweredUnit, UnlinkedCode
from tilefoundry.fusion import fuse
from tilefoundry.fusion.checkpoints import checkpoint_graph
from tilefoundry.fusion.regions import FusedFunction
from tilefoundry.fusion.versions import Version, versions_of
from tilefoundry.ir.core.module import Module, ModuleFunction, declared_target, entry_of
from tilefoundry.ir.core.sizes import fixed_sizes
from tilefoundry.ir.hir.function import Function
from tilefoundry.ir.hir.sharding.levels import levels_used
from tilefoundry.ir.tir.prim_function import TirModule
from tilefoundry.ir.types.dim import DimVar
from tilefoundry.package import ProfilingConfig
from tilefoundry.passes import PIPELINE, PROCEDURE_PIPELINE, Pass, PassContext, run_passes
from tilefoundry.passes.transforms.add_probes import ADD_PROBES
from tilefoundry.passes.transforms.lower_regions import LOWER_REGIONS
from tilefoundry.passes.transforms.plan_regions import PLAN_REGIONS
from tilefoundry.passes.transforms.select_instructions import SELECT_INSTRUCTIONS
from tilefoundry.plugins import PluginManager, current_manager, using
from tilefoundry.printer import print_script
from tilefoundry.schedule.plan import SchedulePlan, decisions_of, plans_in
from tilefoundry.target import Target, resolve_target
from tilefoundry.utils.collector import collecting_rarely
from tilefoundry.utils.errors import CompileError, suggest

if TYPE_CHECKING:
    from tilefoundry.driver.distributed import Distributed


class LoweredModule:
    """What `lower` gives, and `build` takes. The entry is lowered at once, and any other function when it is needed."""

    def __init__(
        self, module: Module, target: Target | None, dims: Mapping[str, int], options: CompilerOptions, plan: Any
    ) -> None:
        self._module, self._target, self._dims, self._options = module, target, dims, options
        self.plan, self._plans = plan, plans_in(plan)
        self._manager: PluginManager = current_manager()
        self._lowered: dict[Hashable, list[LoweredUnit]] = {}
        self._unlinked: dict[Hashable, list[UnlinkedCode]] = {}
        self._spread: dict[Hashable, Distributed] = {}

    def _start(self) -> LoweredModule:
        if entry_of(self._module) and not self._distributed(self._entry()):  # `build` settles which units to lower
            self._codes(self._entry())
        else:
            self.target  # noqa: B018 (a bad target is reported now)
        return self

    def _changed(self, target: Target | None = None, **options: Any) -> LoweredModule:
        """The same module, with nothing lowered yet."""
        with using(self._manager):
            own = attrs.evolve(self._options, dump_dir=None, **options)
            return LoweredModule(self._module, target or self._target, self._dims, own, self.plan)

    @property
    def target(self) -> Target:
        return self._target_of(self._module, entry_of(self._module))

    @property
    def source(self) -> str:
        """The emitted text of the entry."""
        return "\n".join(unit.emitted.source for unit in self._lower(self._entry()))

    @property
    def regions(self) -> str:
        """The entry's fused regions and their plans, as text."""
        planned = (unit.lowered.planned for unit in self._lower(self._entry()))
        return "\n".join(PLAN_REGIONS.show(each) for each in planned if each)

    @property
    def tir(self) -> str:
        """The entry's TIR as the emitters get it, as text."""
        return "\n".join(unit.lowered.show() for unit in self._lower(self._entry()))

    def tir_modules(self) -> list[TirModule]:
        """For each version of the entry, its TIR once instructions are selected."""
        return [unit.selected for unit in self._lower(self._entry())]

    def _entry(self) -> ModuleFunction:
        return ModuleFunction(self._module, self._module.entry_function())

    def _target_of(self, module: Module, function: Any) -> Target:
        target = self._target or resolve_target(_declared(module, function))
        return target.with_tf32() if self._options.tf32 else target

    def _first_sizes(self, function: ModuleFunction) -> Mapping[DimVar, int]:
        """Those that are fixed; on a target that needs them all, with samples for the others."""
        sizes = fixed_sizes(function, self._dims)
        function.function.signature_at(sizes)  # raises if the sizes break a check
        is_static = self._target_of(function.module, function.function).static_sizes
        return sample_sizes(function.function, sizes) if is_static else sizes

    def _key(self, function: ModuleFunction) -> Hashable:
        target, sizes = self._target_of(function.module, function.function), self._first_sizes(function)
        return function.function, target, frozenset(sizes.items()), _has_bound_weights(function)

    def _lower(self, function: ModuleFunction) -> list[LoweredUnit]:
        """At its first sizes."""
        if (key := self._key(function)) not in self._lowered:
            with collecting_rarely():
                distributed, sizes = self._distributed(function), self._first_sizes(function)
                self._lowered[key] = [distributed.first_unit()] if distributed else self._lower_at(function, sizes)
        return self._lowered[key]

    def _codes(self, function: ModuleFunction) -> list[UnlinkedCode]:
        """At its first sizes."""
        if (key := self._key(function)) not in self._unlinked:
            self._unlinked[key] = self._codes_at(function, self._first_sizes(function))
        return self._unlinked[key]

    def _codes_at(self, function: ModuleFunction, sizes: Mapping[DimVar, int]) -> list[UnlinkedCode]:
        target, own, options = self._target_of(function.module, function.function), function.function, self._options

        def lower() -> list[UnlinkedCode]:
            units = self._lower(function) if sizes == self._first_sizes(function) else self._lower_at(function, sizes)
            return [record(each, target) for each in units]

        needs_passes = options.tune or options.checkpoints or options.dump_dir is not None or self._is_profiled
        if needs_passes or self._plans or not isinstance(own, Function):
            return lower()
        self._require_levels(function)
        with collecting_rarely():
            return reused(own, target, sizes, _has_bound_weights(function), lower)

    def _require_levels(self, function: ModuleFunction) -> None:
        """A module's own target must have the levels that it uses. One that overrides it ignores the others."""
        if self._target is not None or _declared(function.module, function.function) is None:
            return
        target = self._target_of(function.module, function.function)
        used = dict.fromkeys(function.module.topologies, function.function.span) | levels_used(function.function)
        for level, span in used.items():
            if target.levels and level.name not in target.levels:
                message = f"the {target.backend} backend has no level {level.name!r}"
                raise CompileError(message, fix=suggest(level.name, target.levels), span=span)

    def _plans_for(self, function: ModuleFunction) -> list[SchedulePlan]:
        return [each for each in self._plans if each.is_for(function.function)]

    def _distributed(self, function: ModuleFunction) -> Distributed | None:
        plans = self._plans_for(function)
        plan: Any = next((each for each in plans if each.is_distributed), None)
        if plan is None:
            return None
        if self._options.tune:
            raise CompileError(
                "units that tuned apart could round one value differently", fix="leave out tune, or the plan"
            )
        from tilefoundry.driver.distributed import Distributed  # most programs never need it

        sizes = fixed_sizes(function, self._dims)
        key = function.function, frozenset(sizes.items()), _has_bound_weights(function)
        if key not in self._spread:
            context = PassContext(plan.target, decisions=decisions_of(plans))
            pipeline = self._pipeline(PIPELINE[PIPELINE.index(PLAN_REGIONS) :])
            lower = partial(self._lower_units, function, sizes, context, pipeline)
            self._spread[key] = Distributed(plan, function, sizes, lower, self._is_profiled)
        return self._spread[key]

    def _lower_units(
        self,
        function: ModuleFunction,
        sizes: Mapping[DimVar, int],
        context: PassContext,
        pipeline: list[Pass],
        fused: FusedFunction,
    ) -> LoweredUnit:
        unit = self._lower_version(function, Version(), context, pipeline, "", fused)
        return self._with_checkpoints(unit, function, Version(sizes), context.target, "")

    @property
    def _is_profiled(self) -> bool:
        return self._options.profiling is ProfilingConfig.Full

    def _pipeline(self, passes: Sequence[Pass]) -> list[Pass]:
        pipeline = list(passes)
        if self._is_profiled and LOWER_REGIONS in pipeline:
            pipeline.insert(pipeline.index(LOWER_REGIONS), ADD_PROBES)
        return pipeline

    def _with_checkpoints(
        self, unit: LoweredUnit, function: ModuleFunction, version: Version, target: Target, label: str
    ) -> LoweredUnit:
        """They are made on one unit and under no plan, since a plan is for other regions than theirs."""
        if not self._options.checkpoints or not isinstance(function.function, Function):
            return unit
        graph, watched = checkpoint_graph(function.function, version, _has_bound_weights(function))
        pipeline, context = list(PIPELINE[PIPELINE.index(PLAN_REGIONS) :]), PassContext(target)
        own = self._lower_version(function, version, context, pipeline, f"{label}checkpoints.", fuse(graph))
        return attrs.evolve(unit, diagnostic=attrs.evolve(own, checkpoints=tuple(map(checkpoint_of, watched))))

    def _lower_at(self, function: ModuleFunction, sizes: Mapping[DimVar, int]) -> list[LoweredUnit]:
        target = self._target_of(function.module, function.function)
        self._require_levels(function)
        versions = [Version(sizes)]
        if isinstance(function.function, Function):
            self._dump(function, "0_hir", lambda: print_script(function.function))
            versions = versions_of(function.function, sizes)
        units = []
        for number, version in enumerate(versions):
            pipeline = self._pipeline(PIPELINE if isinstance(function.function, Function) else PROCEDURE_PIPELINE)
            if self._options.tune and PLAN_REGIONS in pipeline:
                tuner = Tuner(function.function, sizes, version, self._options.tune_seconds / len(versions))
                pipeline.insert(pipeline.index(PLAN_REGIONS) + 1, Pass("tune", tuner.run, PLAN_REGIONS.show))
            decisions = decisions_of(self._plans_for(function))
            is_bound, label = _has_bound_weights(function), f"v{number}." * (len(versions) > 1)
            context = PassContext(target, version.sizes, is_bound, version.assumed, decisions, self._is_profiled)
            unit = self._lower_version(function, version, context, pipeline, label)
            units.append(self._with_checkpoints(unit, function, version, target, label))
        return units

    def _lower_version(
        self,
        function: ModuleFunction,
        version: Version,
        context: PassContext,
        pipeline: list[Pass],
        label: str,
        fused: FusedFunction | None = None,
    ) -> LoweredUnit:
        selected: list[TirModule] = []

        def observe(done: Pass, result: Any) -> None:
            self._dump(function, f"{label}{pipeline.index(done) + 1}_{done.name}", lambda: done.show(result))
            if done is SELECT_INSTRUCTIONS:
                selected.append(result.tir)

        lowered = run_passes(fused or function.function, context, pipeline, observe)
        emitted = self._manager.registry("source generator")[type(context.target)](lowered.tir, context.target)
        self._dump(function, f"{label}{len(pipeline) + 1}_source", lambda: emitted.source)
        return LoweredUnit(version, selected[0], lowered, emitted)

    def _dump(self, function: ModuleFunction, stage: str, text: Any) -> None:
        if self._options.dump_dir is not None:
            stem = re.sub(r"[^\w.]", "_", f"{function.module.name}.{function.name}")
            path = Path(self._options.dump_dir, f"{stem}.{stage}.txt")
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text(), encoding="utf-8")
            except OSError as error:
                raise CompileError(f"cannot write {path}: {error.strerror}", fix="choose another dump_dir") from None


def _has_bound_weights(function: ModuleFunction) -> bool:
    return function.weights() is not None and any(param.is_weight for param in function.params)


def _declared(module: Module, function: Any) -> Any:
    """A `@prim_func` may have a target of its own."""
    return getattr(function, "target", None) or declared_target(module)
