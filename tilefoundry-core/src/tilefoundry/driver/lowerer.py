"""Runs the passes and the source generator on one function."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from tilefoundry.driver.interfaces import checkpoint_of
from tilefoundry.driver.options import CompilerOptions
from tilefoundry.driver.tuning import Tuner
from tilefoundry.driver.units import LoweredUnit
from tilefoundry.fusion import fuse
from tilefoundry.fusion.checkpoints import checkpoint_graph
from tilefoundry.fusion.regions import FusedFunction
from tilefoundry.fusion.versions import Version, versions_of
from tilefoundry.ir.core.module import ModuleFunction
from tilefoundry.ir.hir.function import Function
from tilefoundry.ir.tir.prim_function import TirModule
from tilefoundry.ir.types.dim import DimVar
from tilefoundry.package import ProfilingConfig
from tilefoundry.passes import PIPELINE, PROCEDURE_PIPELINE, Pass, PassContext, run_passes
from tilefoundry.passes.transforms.add_probes import ADD_PROBES
from tilefoundry.passes.transforms.lower_regions import LOWER_REGIONS
from tilefoundry.passes.transforms.plan_regions import PLAN_REGIONS
from tilefoundry.passes.transforms.select_instructions import SELECT_INSTRUCTIONS
from tilefoundry.planning.decisions import Decisions
from tilefoundry.plugins import PluginManager
from tilefoundry.printer import print_script
from tilefoundry.target import Target
from tilefoundry.utils.errors import CompileError

_AFTER_FUSION = PIPELINE[PIPELINE.index(PLAN_REGIONS) :]


def has_bound_weights(function: ModuleFunction) -> bool:
    return function.weights() is not None and any(param.is_weight for param in function.params)


@attrs.frozen(eq=False)
class Lowerer:
    function: ModuleFunction
    options: CompilerOptions
    decisions: Decisions
    manager: PluginManager

    @property
    def is_profiled(self) -> bool:
        return self.options.profiling is ProfilingConfig.Full

    @property
    def is_customized(self) -> bool:
        """Whether an option adds to the passes, or watches them."""
        return self.options.tune or self.options.checkpoints or self.options.dump_dir is not None or self.is_profiled

    def versions(self, target: Target, sizes: Mapping[DimVar, int]) -> list[LoweredUnit]:
        """One for each way of choosing among the variants that it reaches."""
        own, versions, units = self.function.function, [Version(sizes)], []
        if isinstance(own, Function):
            self._dump("0_hir", lambda: print_script(own))
            versions = versions_of(own, sizes)
        for number, version in enumerate(versions):
            pipeline = self._pipeline(PIPELINE if isinstance(own, Function) else PROCEDURE_PIPELINE)
            if self.options.tune and PLAN_REGIONS in pipeline:
                tuner = Tuner(own, sizes, version, self.options.tune_seconds / len(versions))
                pipeline.insert(pipeline.index(PLAN_REGIONS) + 1, Pass("tune", tuner.run, PLAN_REGIONS.show))
            is_bound, label = has_bound_weights(self.function), f"v{number}." * (len(versions) > 1)
            context = PassContext(target, version.sizes, is_bound, version.assumed, self.decisions, self.is_profiled)
            unit = self._run(own, version, context, pipeline, label)
            units.append(self._with_checkpoints(unit, version, target, label))
        return units

    def stages(self, target: Target, sizes: Mapping[DimVar, int], fused: FusedFunction) -> LoweredUnit:
        """Of the parts that a partition has cut the function into."""
        context = PassContext(target, decisions=self.decisions)
        unit = self._run(fused, Version(), context, self._pipeline(_AFTER_FUSION), "")
        return self._with_checkpoints(unit, Version(sizes), target, "")

    def _pipeline(self, passes: Sequence[Pass]) -> list[Pass]:
        pipeline = list(passes)
        if self.is_profiled and LOWER_REGIONS in pipeline:
            pipeline.insert(pipeline.index(LOWER_REGIONS), ADD_PROBES)
        return pipeline

    def _with_checkpoints(self, unit: LoweredUnit, version: Version, target: Target, label: str) -> LoweredUnit:
        """They are made on one unit and under no plan, since a plan is for other regions than theirs."""
        if not self.options.checkpoints or not isinstance(self.function.function, Function):
            return unit
        graph, watched = checkpoint_graph(self.function.function, version, has_bound_weights(self.function))
        own = self._run(fuse(graph), version, PassContext(target), _AFTER_FUSION, f"{label}checkpoints.")
        return attrs.evolve(unit, diagnostic=attrs.evolve(own, checkpoints=tuple(map(checkpoint_of, watched))))

    def _run(
        self, program: Any, version: Version, context: PassContext, pipeline: Sequence[Pass], label: str
    ) -> LoweredUnit:
        selected: list[TirModule] = []

        def observe(done: Pass, result: Any) -> None:
            self._dump(f"{label}{pipeline.index(done) + 1}_{done.name}", lambda: done.show(result))
            if done is SELECT_INSTRUCTIONS:
                selected.append(result.tir)

        lowered = run_passes(program, context, pipeline, observe)
        emitted = self.manager.registry("source generator")[type(context.target)](lowered.tir, context.target)
        self._dump(f"{label}{len(pipeline) + 1}_source", lambda: emitted.source)
        return LoweredUnit(version, selected[0], lowered, emitted)

    def _dump(self, stage: str, text: Callable[[], str]) -> None:
        if self.options.dump_dir is not None:
            stem = re.sub(r"[^\w.]", "_", f"{self.function.module.name}.{self.function.name}")
            path = Path(self.options.dump_dir, f"{stem}.{stage}.txt")
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text(), encoding="utf-8")
            except OSError as error:
                raise CompileError(f"cannot write {path}: {error.strerror}", fix="choose another dump_dir") from None
