"""What `nki.isa` holds."""

from __future__ import annotations

from typing import Any

from tilefoundry_trn.simulator import enums
from tilefoundry_trn.simulator.api import functions_of
from tilefoundry_trn.simulator.isa import (
    activations,
    cores,
    dma,
    elementwise,
    matmul,
    reductions,
    registers,
    search,
    selection,
)
from tilefoundry_trn.simulator.values import VirtualRegister

_ENUMS = (
    enums.engine,
    enums.reduce_cmd,
    enums.dge_mode,
    enums.oob_mode,
    enums.matmul_perf_mode,
    enums.dma_engine,
    enums.nc_version,
)
CONSTANTS: dict[str, Any] = {each.__name__: each for each in _ENUMS}
NAMES: dict[str, Any] = {
    **functions_of(activations, cores, dma, elementwise, matmul, reductions, registers, search, selection),
    **CONSTANTS,
    "VirtualRegister": VirtualRegister,
    **{f"{name}_engine": enums.engine[name] for name in ("tensor", "vector", "scalar", "gpsimd", "unknown")},
}
V4_ONLY = ("nc_matmul_mx", "quantize_mx", "activate2", "exponential", "rand2")
