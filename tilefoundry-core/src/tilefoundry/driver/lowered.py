"""What `lower` gives."""

from __future__ import annotations

from tilefoundry.driver.compilation import Compilation
from tilefoundry.driver.units import LoweredUnit
from tilefoundry.ir.core.module import entry_of
from tilefoundry.ir.tir.prim_function import TirModule
from tilefoundry.passes.transforms.plan_regions import PLAN_REGIONS
from tilefoundry.plugins import using
from tilefoundry.target import Target


class LoweredModule:
    """What `lower` gives, and `build` takes. The entry is lowered at once, and any other function when it is needed."""

    def __init__(self, compilation: Compilation) -> None:
        self._compilation, self.plan = compilation, compilation.plan

    @property
    def target(self) -> Target:
        module = self._compilation.module
        return self._compilation.target_of(module, entry_of(module))

    @property
    def source(self) -> str:
        """The emitted text of the entry."""
        return "\n".join(unit.emitted.source for unit in self._units())

    @property
    def regions(self) -> str:
        """The entry's fused regions and their plans, as text."""
        planned = (unit.lowered.planned for unit in self._units())
        return "\n".join(PLAN_REGIONS.show(each) for each in planned if each)

    @property
    def tir(self) -> str:
        """The entry's TIR as the emitters get it, as text."""
        return "\n".join(unit.lowered.show() for unit in self._units())

    def tir_modules(self) -> list[TirModule]:
        """For each version of the entry, its TIR once instructions are selected."""
        return [unit.selected for unit in self._units()]

    def _units(self) -> list[LoweredUnit]:
        with using(self._compilation.manager):
            return self._compilation.units(self._compilation.entry)
