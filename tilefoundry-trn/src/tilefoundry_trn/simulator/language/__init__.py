"""What `nki.language` holds."""

from __future__ import annotations

from typing import Any

from tilefoundry_trn.simulator import dtypes
from tilefoundry_trn.simulator.api import functions_of
from tilefoundry_trn.simulator.enums import PSUM, SBUF, MemoryRegion
from tilefoundry_trn.simulator.indexing import ds
from tilefoundry_trn.simulator.language import arithmetic, control, creation
from tilefoundry_trn.simulator.machine import Machine
from tilefoundry_trn.simulator.operators import OPS
from tilefoundry_trn.simulator.tensor import NkiTensor


class NKIObject:
    """The base that NKI asks of a kernel's own classes."""

    def __init__(self, **attributes: Any) -> None:
        vars(self).update(attributes)


def tile_sizes(machine: Machine) -> dict[str, int]:
    """The attributes of `nl.tile_size`."""
    word = dtypes.float32.itemsize
    return {
        "pmax": machine.partitions,
        "gemm_stationary_fmax": machine["matmul.max_m"],
        "gemm_moving_fmax": machine["matmul.max_n"],
        "bn_stats_fmax": machine["vector.max_statistics"],
        "psum_fmax": machine.bank_bytes // word,
        "psum_bank_fmax": machine.bank_bytes // word,
        "psum_bank_fmax_bytes": machine.bank_bytes,
        "psum_num_banks": machine["psum.banks"],
        "sbuf_size_bytes": machine["sbuf.partition_bytes"] * machine.partitions,
        "sbuf_fmax": machine.sbuf_bytes // word,
        "sbuf_fmax_bytes": machine.sbuf_bytes,
        "total_available_sbuf_size": machine.sbuf_bytes,
    }


_CONTROL = ("dynamic_range", "fori_loop", "while_loop", "program_id", "num_programs", "program_ndim", "no_reorder")
NAMES: dict[str, Any] = {
    **OPS,
    **functions_of(arithmetic, creation),
    **{name: getattr(control, name) for name in _CONTROL},
    **dict.fromkeys(("affine_range", "sequential_range", "static_range"), control.unrolled_range),
    **{"bool_" if each is dtypes.bool_ else str(each): each for each in dtypes.USABLE + dtypes.PACKED},
    **MemoryRegion.__members__,
    **{each.__name__: each for each in (MemoryRegion, NKIObject, NkiTensor, ds)},
    "DType": str,
    "hbm": MemoryRegion.private_hbm,
    "is_sbuf": lambda buffer: buffer is SBUF,
    "is_psum": lambda buffer: buffer is PSUM,
    "is_on_chip": lambda buffer: buffer in (SBUF, PSUM),
    "is_hbm": lambda buffer: buffer in (MemoryRegion.private_hbm, MemoryRegion.shared_hbm),
}
