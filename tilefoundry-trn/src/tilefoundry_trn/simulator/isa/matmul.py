"""Instructions of the Tensor engine."""

from __future__ import annotations

from typing import Any

import numpy as np

from tilefoundry_trn.simulator import dtypes, enums
from tilefoundry_trn.simulator.api import api
from tilefoundry_trn.simulator.dtypes import Array
from tilefoundry_trn.simulator.enums import PSUM, SBUF, check_member
from tilefoundry_trn.simulator.errors import SimulatorError
from tilefoundry_trn.simulator.isa.checks import (
    check_buffer,
    check_dtype,
    check_same_dtype,
    check_size,
    chosen_engine,
    tensor,
)
from tilefoundry_trn.simulator.isa.issue import Issue
from tilefoundry_trn.simulator.tensor import NkiTensor
from tilefoundry_trn.simulator.values import integers, is_integer

_WIDE = (dtypes.float32, dtypes.tfloat32)
_FP8 = (dtypes.float8_e4m3, dtypes.float8_e5m2)
_INPUTS = (*_WIDE, dtypes.bfloat16, dtypes.float16, *_FP8)
# OpenBLAS starts threads above this many multiply-adds. On a busy host, waiting for them costs ten times the product.
_SERIAL_WORK = 1 << 18
_BLOCK_COLUMNS = 64


@api
def nc_matmul(
    dst: Any,
    stationary: Any,
    moving: Any,
    is_stationary_onezero: bool = False,
    is_moving_onezero: bool = False,
    is_transpose: bool = False,
    accumulate: bool | None = None,
    tile_position: Any = (),
    tile_size: Any = (),
    perf_mode: Any = enums.matmul_perf_mode.none,
    name: str | None = None,
) -> None:
    check_member(perf_mode, "perf_mode", *enums.matmul_perf_mode)
    issue = Issue("nc_matmul", "tensor", "transpose" if is_transpose else perf_mode.name)
    dst = issue.operand(dst, "dst")
    stationary, moving = issue.operand(stationary, "stationary"), issue.operand(moving, "moving")
    check_buffer(stationary, "stationary", SBUF)
    check_buffer(moving, "moving", SBUF)
    _check_destination(issue, dst)
    depth = 2 if perf_mode is enums.matmul_perf_mode.double_row else 1
    k, m, n = _product_size(issue, stationary, moving, depth)
    check_size(dst, "dst", m, n)
    if tile_position or tile_size:
        _check_tiling(issue, integers(tile_position, "tile_position"), integers(tile_size, "tile_size"), k, m, depth)
    if is_transpose:
        _transpose_by_identity(issue, dst, stationary, moving)
        return
    _check_dtypes(dst, stationary, moving)
    left = issue.floats(stationary, "stationary").reshape(k * depth, m)
    right = issue.floats(moving, "moving").reshape(k * depth, n)
    if is_stationary_onezero:
        _check_ones_and_zeros(left, "stationary")
    if is_moving_onezero:
        _check_ones_and_zeros(right, "moving")
    issue.write(dst, _accumulated(issue, dst, _product(left, right).reshape(dst.shape), accumulate))


def _product(left: Array, right: Array) -> Array:
    """`left.T @ right`, in blocks that BLAS computes on the calling thread."""
    (k, m), n = left.shape, right.shape[1]
    if k * m * n <= _SERIAL_WORK:
        return np.asarray(left.T @ right)
    rows = min(m, _SERIAL_WORK // (k * _BLOCK_COLUMNS))
    lefts, rights = _column_blocks(left, rows), _column_blocks(right, _BLOCK_COLUMNS)
    result = np.empty((len(lefts), rows, len(rights), _BLOCK_COLUMNS), np.float32)
    np.matmul(lefts.transpose(0, 2, 1)[:, None], rights, out=result.transpose(0, 2, 1, 3))
    return result.reshape(len(lefts) * rows, -1)[:m, :n]


def _column_blocks(matrix: Array, width: int) -> Array:
    """As (blocks, rows, width), with zeros to fill the last."""
    if missing := -matrix.shape[1] % width:
        matrix = np.hstack([matrix, np.zeros((len(matrix), missing), matrix.dtype)])
    return np.ascontiguousarray(matrix).reshape(len(matrix), -1, width).transpose(1, 0, 2)


def _check_destination(issue: Issue, dst: NkiTensor) -> None:
    check_buffer(dst, "dst", PSUM)
    columns, bank = dst.region.columns, issue.machine.bank_bytes
    if columns[0] // bank != columns[-1] // bank:
        raise SimulatorError(
            f"dst must lie in one PSUM bank of {bank} bytes, and covers the bytes {columns[0]} to {columns[-1]}",
            fix=f"split the product so that each part has at most {issue.machine['matmul.max_n']} columns, in one bank",
        )


def _product_size(issue: Issue, stationary: NkiTensor, moving: NkiTensor, depth: int) -> tuple[int, int, int]:
    if depth == 2:
        if not issue.machine["matmul.double_row"]:
            raise SimulatorError("double_row needs NeuronCore v3", fix="leave perf_mode out")
        for role, tile in (("stationary", stationary), ("moving", moving)):
            check_dtype(tile, f"{role} of double_row", *_FP8)
            if tile.ndim < 3 or tile.shape[1] != 2:
                raise SimulatorError(
                    f"double_row needs {role} to be [K / 2, 2, columns], not {tile.shape}", fix="reshape it"
                )
    if stationary.shape[0] != moving.shape[0]:
        raise SimulatorError(
            f"it contracts the partition axis, where stationary has {stationary.shape[0]} and moving {moving.shape[0]}",
            fix="give stationary as [K, M] and moving as [K, N]",
        )
    k, m, n = stationary.shape[0], stationary.layout.free // depth, moving.layout.free // depth
    for letter, size, path in (("K", k, "matmul.max_k"), ("M", m, "matmul.max_m"), ("N", n, "matmul.max_n")):
        if size > issue.machine[path]:
            raise SimulatorError(
                f"{letter} is {size}, and the limit is {issue.machine[path]}", fix=f"loop over {letter}"
            )
    return k, m, n


def _check_dtypes(dst: NkiTensor, stationary: NkiTensor, moving: NkiTensor) -> None:
    check_dtype(dst, "dst", dtypes.float32)
    check_dtype(stationary, "stationary", *_INPUTS)
    check_dtype(moving, "moving", *_INPUTS)
    if (stationary.dtype in _WIDE) != (moving.dtype in _WIDE):
        raise SimulatorError(
            f"float32 and tfloat32 pair only with each other, and the inputs are {stationary.dtype} and {moving.dtype}",
            fix="cast one with tensor_copy",
        )


def _check_ones_and_zeros(values: Array, role: str) -> None:
    if not np.isin(values, (0, 1)).all():
        raise SimulatorError(f"{role} is not all ones and zeros", fix=f"leave is_{role}_onezero out")


def _check_tiling(issue: Issue, position: tuple[int, ...], size: tuple[int, ...], k: int, m: int, depth: int) -> None:
    if len(position) != 2 or len(size) != 2:
        raise SimulatorError("tile_position and tile_size go together", fix="give both, each as (rows, columns)")
    whole, quadrant = issue.machine.partitions, issue.machine["quadrant_partitions"]
    for start, length, needed in zip(position, size, (k, m), strict=True):
        if length not in (quadrant, whole // 2, whole) or start not in range(0, whole, length) or needed > length:
            raise SimulatorError(
                f"a tile of the size {size} at {position} cannot take a stationary operand of {(k, m)}",
                fix=f"use sizes of {quadrant}, {whole // 2} or {whole} that hold it, at multiples of themselves",
            )
    if depth == 2 and size[1] != whole:
        raise SimulatorError("double_row cannot go with column tiling", fix=f"use all {whole} columns")


def _accumulated(issue: Issue, dst: NkiTensor, product: Array, accumulate: Any) -> Array:
    """With None, it adds to just those elements that a matmul has started."""
    if accumulate is not None and not is_integer(accumulate):
        raise SimulatorError(f"accumulate cannot be {accumulate!r}", fix="give True, False or None")
    summed, region = dst.storage.summed, dst.region
    assert summed is not None
    overwrites = summed.is_empty if accumulate is None else not accumulate
    if overwrites:
        return product
    if summed.holds(region):
        product += issue.read(dst, "dst")
    elif accumulate is None:
        started = summed.within(region)
        product[started] += issue.read(dst, "dst", started)
    else:
        since = "; another tile has since been written at its address" if dst.storage.overwriter else ""
        raise SimulatorError(
            f"accumulate=True adds to PSUM that no matmul has started, which is undefined even after a memset{since}",
            fix="write accumulate=(k > 0)",
        )
    return product


def _transpose_by_identity(issue: Issue, dst: NkiTensor, data: NkiTensor, identity: NkiTensor) -> None:
    """In this mode the engine passes bits along, and the moving operand only steers them."""
    check_same_dtype(dst=dst, stationary=data)
    values = issue.read(data, "stationary").reshape(data.shape[0], -1)
    steering = issue.floats(identity, "moving")
    if not (np.isin(steering, (0, 1)).all() and (steering.sum(axis=0) == 1).all()):
        raise SimulatorError("is_transpose needs an identity matrix as moving", fix="use nisa.nc_transpose")
    _write_transposed(issue, dst, data, values[steering.argmax(axis=0)])


def _write_transposed(issue: Issue, dst: NkiTensor, data: NkiTensor, values: Array) -> None:
    is_a_product = issue.step.engine == "tensor" and issue.machine.version < 3
    if is_a_product and not data.dtype.is_integer and not np.isfinite(values.astype(np.float32)).all():
        raise SimulatorError(
            "on NeuronCore v2 the Tensor engine spreads NaN and infinity to other elements, and the data has some",
            fix="replace them first, or transpose with the Vector engine or a DMA",
        )
    issue.write(dst, values.T)


@api
def nc_transpose(dst: Any, data: Any, engine: Any = enums.engine.unknown, name: str | None = None) -> None:
    engines = [enums.engine.tensor, enums.engine.vector]
    if tensor(dst, "dst").buffer is not PSUM or tensor(data, "data").buffer is not SBUF:
        engines.reverse()
    issue = Issue("nc_transpose", chosen_engine(engine, *engines))
    on_tensor = issue.step.engine == "tensor"
    dst, data = issue.operand(dst, "dst"), issue.operand(data, "data")
    check_same_dtype(dst=dst, data=data)
    most = issue.machine["matmul.max_m" if on_tensor else "vector.max_transpose"]
    if max(data.shape[0], data.layout.free) > most:
        raise SimulatorError(
            f"the {issue.step.engine} engine transposes up to {most} by {most}, and data has the shape {data.shape}",
            fix="transpose it in blocks" + ("" if on_tensor else ", or from SBUF to PSUM on the Tensor engine"),
        )
    check_size(dst, "dst", data.layout.free, data.shape[0])
    if on_tensor:
        check_buffer(data, "data", SBUF)
        _check_destination(issue, dst)
    _write_transposed(issue, dst, data, issue.read(data, "data").reshape(data.shape[0], -1))
