from __future__ import annotations

import attrs

from tilefoundry.codegen import Linkable
from tilefoundry.fusion.versions import Version
from tilefoundry.ir.tir.prim_function import TirModule
from tilefoundry.package import Checkpoint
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
