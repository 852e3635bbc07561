"""The functions of `nki.language` that make tensors and move them, each built from instructions."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from tilefoundry_trn.simulator import dtypes
from tilefoundry_trn.simulator.api import api
from tilefoundry_trn.simulator.core import running_core
from tilefoundry_trn.simulator.enums import PSUM, SBUF, MemoryRegion
from tilefoundry_trn.simulator.errors import SimulatorError
from tilefoundry_trn.simulator.isa.checks import check_buffer, tensor
from tilefoundry_trn.simulator.isa.dma import dma_copy
from tilefoundry_trn.simulator.isa.elementwise import constant_of, memset, tensor_copy
from tilefoundry_trn.simulator.isa.issue import Issue
from tilefoundry_trn.simulator.isa.matmul import nc_matmul, nc_transpose
from tilefoundry_trn.simulator.isa.selection import nc_n_gather, nc_stream_shuffle
from tilefoundry_trn.simulator.layout import row_major
from tilefoundry_trn.simulator.memory import Allocation, Storage
from tilefoundry_trn.simulator.tensor import NkiTensor
from tilefoundry_trn.simulator.values import integers, is_constant


@api
def ndarray(shape: Any, dtype: Any, buffer: Any = SBUF, name: str = "", address: Any = None) -> NkiTensor:
    sizes = integers(shape, "shape")
    if min(sizes, default=1) < 1:
        raise SimulatorError(f"the shape {sizes} has no elements", fix="skip the work on an empty tensor")
    if not isinstance(buffer, MemoryRegion):
        choices = ", ".join(f"nl.{each.name}" for each in MemoryRegion)
        raise SimulatorError(f"buffer must be an enum member, not {buffer!r}", fix=f"choose from: {choices}")
    return running_core().allocate(sizes, dtypes.as_dtype(dtype), buffer, name, address)


def assign(dst: NkiTensor, value: Any) -> None:
    """`dst[...] = value`."""
    if not is_constant(value):
        (tensor_copy if dst.on_chip and tensor(value, "the value").on_chip else dma_copy)(dst, value)
        return
    if dst.dtype.is_integer and isinstance(value, float) and value.is_integer():
        value = int(value)
    if dst.on_chip:
        memset(dst, value)
    else:
        element = in_hbm(constant_of(value, "the value", dst.dtype).reshape(1), "constant")
        dma_copy(dst, element.view(dst.dtype).broadcast(0, dst.size))


@api
def full(shape: Any, fill_value: Any, dtype: Any, buffer: Any = SBUF, name: str = "") -> NkiTensor:
    result = ndarray(shape, dtype, buffer, name)
    assign(result, fill_value)
    return result


@api
def zeros(shape: Any, dtype: Any, buffer: Any = SBUF, name: str = "") -> NkiTensor:
    return full(shape, 0, dtype, buffer, name)


@api
def ones(shape: Any, dtype: Any, buffer: Any = SBUF, name: str = "") -> NkiTensor:
    return full(shape, 1, dtype, buffer, name)


@api
def empty_like(x: Any, dtype: Any = None, buffer: Any = None, name: str = "") -> NkiTensor:
    return ndarray(tensor(x, "x").shape, dtype or x.dtype, buffer or x.buffer, name)


@api
def zeros_like(x: Any, dtype: Any = None, buffer: Any = None, name: str = "") -> NkiTensor:
    return zeros(tensor(x, "x").shape, dtype or x.dtype, buffer or SBUF, name)


def in_hbm(array: dtypes.Array, name: str) -> NkiTensor:
    """A tensor over the memory of a C-contiguous array."""
    dtype = dtypes.as_dtype(array.dtype)
    allocation = Allocation(MemoryRegion.shared_hbm, 1, array.nbytes, name, None)
    return NkiTensor(Storage(allocation, array.reshape(-1).view(np.uint8)), dtype, row_major(array.shape))


@api
def shared_constant(constant: Any) -> NkiTensor:
    array = np.load(constant) if isinstance(constant, str | os.PathLike) else np.array(constant, order="C")
    return in_hbm(np.ascontiguousarray(array), "constant")


@api
def shared_identity_matrix(n: int, dtype: Any = dtypes.uint8, dst: Any = None) -> NkiTensor:
    result = ndarray((n, n), dtype) if dst is None else tensor(dst, "dst")
    dma_copy(result, in_hbm(np.eye(n, dtype=result.dtype.numpy), "identity"))
    return result


def _check_in_hbm(value: Any, role: str) -> None:
    if tensor(value, role).on_chip:
        raise SimulatorError(f"{role} must be in HBM, and is {value!r}", fix="copy on chip with nisa.tensor_copy")


@api
def load(src: Any, dtype: Any = None) -> NkiTensor:
    _check_in_hbm(src, "src")
    result = ndarray(src.shape if src.ndim > 1 else (src.size, 1), dtype or src.dtype)
    dma_copy(result, src)
    return result


@api
def load_transpose2d(src: Any, dtype: Any = None) -> NkiTensor:
    _check_in_hbm(src, "src")
    return load(src.permute((1, 0)), dtype)


@api
def store(dst: Any, value: Any) -> None:
    _check_in_hbm(dst, "dst")
    dma_copy(dst, in_sbuf(tensor(value, "value")))


def in_sbuf(tile: NkiTensor, dtype: Any = None) -> NkiTensor:
    """The tile itself if it is in SBUF with that dtype, or else a copy that is."""
    if tile.buffer is SBUF and dtype in (None, tile.dtype):
        return tile
    result = ndarray(tile.shape, dtype or tile.dtype)
    tensor_copy(result, tile)
    return result


@api
def expand_dims(x: Any, axis: int) -> NkiTensor:
    return tensor(x, "x").expand_dim(axis)


@api
def broadcast_to(x: Any, shape: Any, dtype: Any = None) -> NkiTensor:
    tile, sizes = tensor(x, "x"), integers(shape, "shape")
    if len(sizes) != tile.ndim or any(old not in (1, new) for old, new in zip(tile.shape, sizes, strict=True)):
        raise SimulatorError(
            f"{tile!r} cannot be broadcast to {sizes}", fix="keep the rank, and grow only axes of size 1"
        )
    if dtype is not None:
        tile = in_sbuf(tile, dtype)
    if tile.shape[0] != sizes[0]:
        row, tile = tile, ndarray((sizes[0], *tile.shape[1:]), tile.dtype)
        quadrant = running_core().machine["quadrant_partitions"]
        for start in range(0, sizes[0], quadrant):
            nc_stream_shuffle(tile[start : min(start + quadrant, sizes[0])], row, [0] * quadrant)
    for axis, size in enumerate(sizes):
        if tile.shape[axis] != size:
            tile = tile.broadcast(axis, size)
    return tile


@api
def transpose(x: Any, dtype: Any = None) -> NkiTensor:
    tile = in_sbuf(tensor(x, "x"), dtype)
    result = ndarray((tile.layout.free, tile.shape[0]), tile.dtype, PSUM)
    nc_transpose(result, tile)
    return result


@api
def matmul(x: Any, y: Any, transpose_x: bool = False) -> NkiTensor:
    check_buffer(tensor(x, "x"), "x", SBUF)
    stationary = x if transpose_x else in_sbuf(transpose(x))
    result = ndarray((stationary.layout.free, tensor(y, "y").layout.free), dtypes.float32, PSUM)
    nc_matmul(result, stationary, y, accumulate=False)
    return result


@api
def gather_flattened(data: Any, indices: Any, axis: int = 0, dtype: Any = None) -> NkiTensor:
    result = ndarray(tensor(indices, "indices").shape, tensor(data, "data").dtype)
    nc_n_gather(result, data, indices)
    return in_sbuf(result, dtype)


@api
def device_print(print_prefix: str, tensor: Any) -> None:
    issue = Issue("device_print", "sync")
    if not isinstance(tensor, NkiTensor) or (tensor.indirection and tensor.indirection.is_vector):
        raise SimulatorError(f"it cannot print {tensor!r}", fix="copy the values into a tile, and print that")
    print(print_prefix, issue.read(issue.resolved(tensor, "tensor") if tensor.indirection else tensor, "tensor"))
