"""What the driver holds between lowering and linking."""

from __future__ import annotations

import attrs

from tilefoundry.codegen import Linkable
from tilefoundry.fusion.versions import Version
from tilefoundry.ir.tir.prim_function import TirModule
from tilefoundry.package import Checkpoint, Code
from tilefoundry.passes.products import LoweredFunction


@attrs.frozen
class LoweredUnit:
    """One version of a function, as far as it goes without a toolchain."""

    version: Version
    selected: TirModule  # with instructions chosen, and not yet lowered
    lowered: LoweredFunction
    emitted: Linkable
    diagnostic: LoweredUnit | None = None  # whose results are its `checkpoints`
    checkpoints: tuple[Checkpoint, ...] = ()


@attrs.frozen
class UnlinkedCode:
    """The same as records, with no IR. `code` lacks its binaries, its source and its diagnostic build."""

    code: Code
    emitted: Linkable
    diagnostic: UnlinkedCode | None = None
