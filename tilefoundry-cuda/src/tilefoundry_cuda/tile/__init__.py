"""The GPU's thread scopes and tile instructions, and the rules that adjust neutral statements for them."""

from tilefoundry_cuda.tile.atoms import ATOMS
from tilefoundry_cuda.tile.copies import COPY_ASYNC, COPY_COMMIT, COPY_WAIT, LOAD, LOAD_MATRIX, STORE
from tilefoundry_cuda.tile.mbarriers import MBARRIER_ARRIVE, MBARRIER_INIT, MBARRIER_WAIT
from tilefoundry_cuda.tile.mma import MMA_SYNC, PACK
from tilefoundry_cuda.tile.nodes import SCOPES
from tilefoundry_cuda.tile.selection import SELECTORS
from tilefoundry_cuda.tile.threads import SET_REGISTERS, SHUFFLE, SYNC
from tilefoundry_cuda.tile.tma import FENCE_ASYNC, TMA_COMMIT, TMA_LOAD, TMA_STORE, TMA_WAIT
from tilefoundry_cuda.tile.wgmma import WGMMA, WGMMA_COMMIT, WGMMA_FENCE, WGMMA_WAIT

INSTRUCTIONS = (
    *(LOAD, STORE, COPY_ASYNC, COPY_COMMIT, COPY_WAIT, LOAD_MATRIX, MMA_SYNC, PACK, SHUFFLE, SYNC, SET_REGISTERS),
    *(MBARRIER_INIT, MBARRIER_ARRIVE, MBARRIER_WAIT, TMA_LOAD, TMA_STORE, TMA_COMMIT, TMA_WAIT, FENCE_ASYNC),
    *(WGMMA, WGMMA_FENCE, WGMMA_COMMIT, WGMMA_WAIT, *ATOMS),
)

__all__ = [
    "ATOMS",
    "COPY_ASYNC",
    "COPY_COMMIT",
    "COPY_WAIT",
    "FENCE_ASYNC",
    "INSTRUCTIONS",
    "LOAD",
    "LOAD_MATRIX",
    "MBARRIER_ARRIVE",
    "MBARRIER_INIT",
    "MBARRIER_WAIT",
    "MMA_SYNC",
    "PACK",
    "SCOPES",
    "SELECTORS",
    "SET_REGISTERS",
    "SHUFFLE",
    "STORE",
    "SYNC",
    "TMA_COMMIT",
    "TMA_LOAD",
    "TMA_STORE",
    "TMA_WAIT",
    "WGMMA",
    "WGMMA_COMMIT",
    "WGMMA_FENCE",
    "WGMMA_WAIT",
]
