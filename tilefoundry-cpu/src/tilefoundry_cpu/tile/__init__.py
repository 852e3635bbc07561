"""The CPU's tile instructions, and the rules that choose them for neutral statements."""

from tilefoundry_cpu.tile.dot import DOT
from tilefoundry_cpu.tile.fma import FMA, PANEL_FMA
from tilefoundry_cpu.tile.nodes import THREAD
from tilefoundry_cpu.tile.selection import SELECTORS
from tilefoundry_cpu.tile.shuffle import INTERLEAVE, TRANSPOSE

INSTRUCTIONS = (FMA, PANEL_FMA, DOT, TRANSPOSE, INTERLEAVE)

__all__ = ["INSTRUCTIONS", "SELECTORS", "THREAD"]
