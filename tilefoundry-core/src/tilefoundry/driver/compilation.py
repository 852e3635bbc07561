"""A module with its settings, and whatever has been lowered of it so far."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import attrs

from tilefoundry.driver.entries import record
from tilefoundry.driver.lowerer import Lowerer, has_bound_weights
from tilefoundry.driver.options import CompilerOptions
from tilefoundry.driver.reuse import reused
from tilefoundry.driver.samples import sample_sizes
from tilefoundry.driver.units import LoweredUnit, UnlinkedCode
from tilefoundry.ir.core.module import Module, ModuleFunction, declared_target, entry_of
from tilefoundry.ir.core.sizes import fixed_sizes
from tilefoundry.ir.hir.function import Function
from tilefoundry.ir.hir.sharding.levels import levels_used
from tilefoundry.ir.types.dim import DimVar
from tilefoundry.plugins import PluginManager, current_manager, using
from tilefoundry.schedule.plan import SchedulePlan, decisions_of, plans_in
from tilefoundry.target import Target, resolve_target
from tilefoundry.utils.collector import collecting_rarely
from tilefoundry.utils.errors import CompileError, suggest

if TYPE_CHECKING:
    from tilefoundry.driver.distributed import Distributed


class Compilation:
    """`target` overrides the module's own. `plan` is what `lower` was given, and `plans` the same as a list."""

    def __init__(
        self, module: Module, target: Target | None, dims: Mapping[str, int], options: CompilerOptions, plan: Any
    ) -> None:
        self.module, self._target, self.dims, self.options = module, target, dims, options
        self.plan, self.plans = plan, plans_in(plan)
        self.manager: PluginManager = current_manager()
        self._units: dict[Hashable, list[LoweredUnit]] = {}
        self._codes: dict[Hashable, list[UnlinkedCode]] = {}
        self._spread: dict[Hashable, Distributed] = {}

    @property
    def entry(self) -> ModuleFunction:
        return ModuleFunction(self.module, self.module.entry_function())

    def start(self) -> None:
        """Lower the entry, so that a fault in it or in the target is reported now."""
        if entry_of(self.module) and not self.distributed(self.entry):  # `build` settles which units to lower
            self.codes(self.entry)
        else:
            self.target_of(self.module, entry_of(self.module))

    def changed(self, target: Target | None = None, **options: Any) -> Compilation:
        """The same module, with nothing lowered yet."""
        with using(self.manager):
            own = attrs.evolve(self.options, dump_dir=None, **options)
            return Compilation(self.module, target or self._target, self.dims, own, self.plan)

    def target_of(self, module: Module, function: Any) -> Target:
        target = self._target or resolve_target(_declared(module, function))
        return target.with_tf32() if self.options.tf32 else target

    def units(self, function: ModuleFunction) -> list[LoweredUnit]:
        """Each version's IR, at the function's first sizes."""
        if (key := self._key(function)) not in self._units:
            with collecting_rarely():
                distributed, sizes = self.distributed(function), self._first_sizes(function)
                self._units[key] = [distributed.first_unit()] if distributed else self._units_at(function, sizes)
        return self._units[key]

    def codes(self, function: ModuleFunction) -> list[UnlinkedCode]:
        """Each version's records, at the function's first sizes."""
        if (key := self._key(function)) not in self._codes:
            self._codes[key] = self._recorded(function, self._first_sizes(function), partial(self.units, function))
        return self._codes[key]

    def codes_at(self, function: ModuleFunction, sizes: Mapping[DimVar, int]) -> list[UnlinkedCode]:
        return self._recorded(function, sizes, partial(self._units_at, function, sizes))

    def distributed(self, function: ModuleFunction) -> Distributed | None:
        """None unless a plan gives each unit a program of its own."""
        plan: Any = next((each for each in self._plans_for(function) if each.is_distributed), None)
        if plan is None:
            return None
        if self.options.tune:
            raise CompileError(
                "units that tuned apart could round one value differently", fix="leave out tune, or the plan"
            )
        from tilefoundry.driver.distributed import Distributed  # most programs never need it

        sizes, lowerer = fixed_sizes(function, self.dims), self._lowerer(function)
        key = function.function, frozenset(sizes.items()), has_bound_weights(function)
        if key not in self._spread:
            lower = partial(lowerer.stages, plan.target, sizes)
            self._spread[key] = Distributed(plan, function, sizes, lower, lowerer.is_profiled)
        return self._spread[key]

    def _recorded(
        self, function: ModuleFunction, sizes: Mapping[DimVar, int], units: Callable[[], list[LoweredUnit]]
    ) -> list[UnlinkedCode]:
        target, own = self._checked_target(function), function.function

        def lower() -> list[UnlinkedCode]:
            return [record(each, target) for each in units()]

        with collecting_rarely():
            if self.plans or self._lowerer(function).is_customized or not isinstance(own, Function):
                return lower()
            return reused(own, target, sizes, has_bound_weights(function), lower)

    def _units_at(self, function: ModuleFunction, sizes: Mapping[DimVar, int]) -> list[LoweredUnit]:
        return self._lowerer(function).versions(self._checked_target(function), sizes)

    def _lowerer(self, function: ModuleFunction) -> Lowerer:
        return Lowerer(function, self.options, decisions_of(self._plans_for(function)), self.manager)

    def _plans_for(self, function: ModuleFunction) -> list[SchedulePlan]:
        return [each for each in self.plans if each.is_for(function.function)]

    def _first_sizes(self, function: ModuleFunction) -> Mapping[DimVar, int]:
        """Those that are fixed; on a target that needs them all, with samples for the others."""
        sizes = fixed_sizes(function, self.dims)
        function.function.signature_at(sizes)  # raises if the sizes break a check
        is_static = self.target_of(function.module, function.function).static_sizes
        return sample_sizes(function.function, sizes) if is_static else sizes

    def _key(self, function: ModuleFunction) -> Hashable:
        target, sizes = self.target_of(function.module, function.function), self._first_sizes(function)
        return function.function, target, frozenset(sizes.items()), has_bound_weights(function)

    def _checked_target(self, function: ModuleFunction) -> Target:
        """A module's own target must have the levels that it uses. One that overrides it ignores the others."""
        target = self.target_of(function.module, function.function)
        if self._target is None and _declared(function.module, function.function) is not None:
            used = dict.fromkeys(function.module.topologies, function.function.span) | levels_used(function.function)
            for level, span in used.items():
                if target.levels and level.name not in target.levels:
                    message = f"the {target.backend} backend has no level {level.name!r}"
                    raise CompileError(message, fix=suggest(level.name, target.levels), span=span)
        return target


def _declared(module: Module, function: Any) -> Any:
    """A `@prim_func` may have a target of its own."""
    return getattr(function, "target", None) or declared_target(module)
