"""Runs PTX on the host, and reports what would be undefined on a GPU. See docs/emulator.md."""

from tilefoundry_cuda.emulator.counters import Conflict, Counters
from tilefoundry_cuda.emulator.errors import EmulationError
from tilefoundry_cuda.emulator.launcher import launch
from tilefoundry_cuda.emulator.tensor_map import TensorMap

__all__ = ["Conflict", "Counters", "EmulationError", "TensorMap", "launch"]
