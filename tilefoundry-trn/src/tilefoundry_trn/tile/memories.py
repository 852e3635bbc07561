"""SBUF and PSUM, and how values are held in them.

An on-chip buffer is `width` elements in each of the partitions. A tile's first axis runs across partitions, so its
first stride is that width.
"""

from __future__ import annotations

from tilefoundry.ir.tir.memory import Buffer, Tile
from tilefoundry.ir.tir.stmts import Allocate, AllocationRequirements
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import Dim
from tilefoundry.ir.types.storage import StorageKind
from tilefoundry.utils.errors import CompileError
from tilefoundry_trn.facts import CoreFacts

PARTITIONS = 128
ON_CHIP = SBUF, PSUM = StorageKind("sbuf", PARTITIONS), StorageKind("psum", PARTITIONS)
NKI_DTYPES = {
    DType.f32: "float32",
    DType.bf16: "bfloat16",
    DType.f16: "float16",
    DType.i32: "int32",
    DType.i8: "int8",
    DType.u8: "uint8",
}
_SBUF_ALIGNMENT = 32  # bytes within a partition


def held(dtype: DType) -> DType:
    """The dtype that the device keeps this one in: i32 for i64, and bytes for bools and for the smallest floats."""
    if dtype is DType.f64:
        raise CompileError("Trainium has no f64", fix="compute in f32, and cast the arguments outside the program")
    return dtype if dtype in NKI_DTYPES else DType.i32 if dtype is DType.i64 else DType.u8


def is_on_chip(tile: Tile) -> bool:
    return tile.buffer.storage in ON_CHIP


def allocation(buffer: Buffer, width: Dim, facts: CoreFacts) -> Allocate:
    """Room for `width` elements in every partition. In PSUM it starts on a bank."""
    alignment = facts.bank_bytes if buffer.storage == PSUM else _SBUF_ALIGNMENT
    return Allocate(buffer, AllocationRequirements(PARTITIONS * width * buffer.dtype.bytes, PARTITIONS * alignment))


def width_of(allocated: Allocate) -> Dim:
    return allocated.requirements.bytes // (PARTITIONS * allocated.buffer.dtype.bytes)


def compact(tile: Tile) -> Tile:
    """The same elements in the same order, on as few axes after the first as will do, and at least one."""
    shape: list[Dim] = []
    strides: list[Dim] = []
    for size, stride in zip(tile.shape[1:], tile.strides[1:], strict=True):
        if shape and strides[-1] == size * stride:
            shape[-1], strides[-1] = shape[-1] * size, stride
        elif size != 1:
            shape.append(size)
            strides.append(stride)
    first = (tile.shape[:1] or (1,), tile.strides[:1] or (1,))
    return Tile(tile.buffer, tile.offset, (*first[0], *(shape or [1])), (*first[1], *(strides or [1])))
