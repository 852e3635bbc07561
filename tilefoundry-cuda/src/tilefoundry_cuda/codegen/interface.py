"""How the host launches an emitted kernel."""

from __future__ import annotations

import attrs

from tilefoundry.ir.tir.memory import Tile
from tilefoundry.ir.tir.prim_function import PrimFunction
from tilefoundry.ir.types.dim import Dim


@attrs.frozen
class TensorMapSpec:
    """A TMA descriptor that the host encodes. `tensor` lies in one of the kernel's buffers, and its last stride is 1.

    `box` is in the tensor's axis order, and `swizzle` in bytes.
    """

    tensor: Tile
    box: tuple[int, ...]
    swizzle: int


@attrs.frozen
class KernelInterface:
    """The parameters are, in order: each tensor map, by value; a pointer for each of the function's buffers; an int64
    for each of its scalars; the number of tasks, an int64; a pointer to scratch; and one to the failure records.

    There is one CTA for each task, or `most_ctas` if that is fewer. Each has `scratch_bytes` of global scratch.
    Expressions are in the function's scalars.
    """

    function: PrimFunction
    threads: int
    shared_bytes: int
    tensor_maps: tuple[TensorMapSpec, ...] = ()
    most_ctas: int | None = None
    scratch_bytes: Dim = 0
