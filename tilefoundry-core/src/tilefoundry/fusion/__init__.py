"""From HIR to regions: `prepare` gives a graph of structured ops, and `fuse` groups it. Neither knows a target."""

from tilefoundry.fusion.fuse import fuse
from tilefoundry.fusion.prepare import prepare

__all__ = ["fuse", "prepare"]
