"""The CPU's tile instructions, and the rules that choose them for neutral statements."""

from tilefoundry_cpu.tile.dot import DOT
from tilefoundry_cpu.tile.fma import FMA, PANEL_FMA
from tilefoundry_cpu.tile.nodes import THREAD
from tilefoundry_cpu.tile.selection import SELECTORS
from tilefoundry_cpu.tile.shuffle import INTERLEAVE, ROUND_PAIRS, TRANSPOSE
from tilefoundry_cpu.tile.top_k import TOP_K

INSTRUCTIONS = (FMA, PANEL_FMA, DOT, TRANSPOSE, INTERLEAVE, ROUND_PAIRS, TOP_K)

__all__ = ["INSTRUCTIONS", "SELECTORS", "THREAD"]
