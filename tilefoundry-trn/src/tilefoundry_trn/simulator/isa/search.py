"""The Vector engine's instructions for finding the largest elements, eight at a time."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from tilefoundry_trn.simulator import dtypes
from tilefoundry_trn.simulator.api import api
from tilefoundry_trn.simulator.dtypes import Array
from tilefoundry_trn.simulator.errors import SimulatorError
from tilefoundry_trn.simulator.isa.checks import check_dtype, check_size
from tilefoundry_trn.simulator.isa.elementwise import constant_of
from tilefoundry_trn.simulator.isa.issue import Issue
from tilefoundry_trn.simulator.tensor import NkiTensor

_WIDTH = 8


def _searched(issue: Issue, value: Any, role: str) -> NkiTensor:
    tile, most = issue.operand(value, role), issue.machine["vector.max_search"]
    if not _WIDTH <= tile.layout.free <= most:
        raise SimulatorError(
            f"{role} must have {_WIDTH} to {most} elements in each partition, and has {tile.layout.free}",
            fix="pad it, or search it in parts",
        )
    return tile


def _eight(issue: Issue, value: Any, role: str, like: NkiTensor) -> NkiTensor:
    tile = issue.operand(value, role)
    check_size(tile, role, like.shape[0], _WIDTH)
    return tile


def _matches(data: Array, wanted: Array, order: Iterable[int]) -> tuple[Array, Array]:
    """The position of each wanted value, or -1, and a mask of them all. Equal values take positions in turn."""
    positions, taken = np.full(wanted.shape, -1), np.zeros(data.shape, np.bool_)
    for slot in order:
        equal = (data == wanted[:, slot, None]) & ~taken
        (rows,) = np.nonzero(equal.any(axis=1))
        positions[rows, slot] = equal.argmax(axis=1)[rows]
        taken[rows, positions[rows, slot]] = True
    return positions, taken


def _write_positions(issue: Issue, value: Any, role: str, like: NkiTensor, positions: Array) -> None:
    tile = _eight(issue, value, role, like)
    check_dtype(tile, role, dtypes.uint16, dtypes.uint32)
    issue.write_bits(tile, positions)


@api
def max8(dst: Any, src: Any, name: str | None = None) -> None:
    issue = Issue("max8", "vector")
    src = _searched(issue, src, "src")
    dst = _eight(issue, dst, "dst", src)
    issue.write_floats(dst, np.sort(issue.floats(src, "src"), axis=1)[:, ::-1][:, :_WIDTH])


@api
def nc_find_index8(dst: Any, data: Any, vals: Any, name: str | None = None) -> None:
    issue = Issue("nc_find_index8", "vector")
    data = _searched(issue, data, "data")
    vals = _eight(issue, vals, "vals", data)
    positions, _ = _matches(issue.floats(data, "data"), issue.floats(vals, "vals"), range(_WIDTH))
    _write_positions(issue, dst, "dst", data, positions)


@api
def nc_match_replace8(dst: Any, data: Any, vals: Any, imm: Any, dst_idx: Any = None, name: str | None = None) -> None:
    issue = Issue("nc_match_replace8", "vector")
    data = _searched(issue, data, "data")
    dst, vals = issue.operand(dst, "dst", like=data), _eight(issue, vals, "vals", data)
    values = issue.floats(data, "data")
    positions, taken = _matches(values, issue.floats(vals, "vals"), reversed(range(_WIDTH)))
    issue.write_floats(dst, np.where(taken, constant_of(imm, "imm", dtypes.float32), values))
    if dst_idx is not None:
        _write_positions(issue, dst_idx, "dst_idx", data, positions)
