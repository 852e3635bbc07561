"""Ops that say where a tensor's elements are."""

from tilefoundry.ir.hir.sharding import aliases as _aliases  # noqa: F401
from tilefoundry.ir.hir.sharding.constrain import Constrain
from tilefoundry.ir.hir.sharding.local import Local
from tilefoundry.ir.hir.sharding.reshard import Reshard

__all__ = ["Constrain", "Local", "Reshard"]
