"""From scalar expressions over windows of axes to statements over strided tiles."""

from tilefoundry.planning.tiling.builder import TileBuilder, requirements, unless_empty
from tilefoundry.planning.tiling.untangling import decided
from tilefoundry.planning.tiling.windows import Window, Windows, strided, whole

__all__ = ["TileBuilder", "Window", "Windows", "decided", "requirements", "strided", "unless_empty", "whole"]
