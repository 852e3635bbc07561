"""The rules for arguments that several instructions share. A `role` is the name of a parameter."""

from __future__ import annotations

from typing import Any

from tilefoundry_trn.simulator import enums
from tilefoundry_trn.simulator.dtypes import DType
from tilefoundry_trn.simulator.enums import PSUM, MemoryRegion
from tilefoundry_trn.simulator.errors import SimulatorError
from tilefoundry_trn.simulator.tensor import NkiTensor


def tensor(value: Any, role: str) -> NkiTensor:
    if not isinstance(value, NkiTensor):
        raise SimulatorError(f"{role} must be a tensor, not {value!r}", fix="allocate one with nl.ndarray")
    return value


def chosen_engine(requested: Any, *allowed: enums.engine) -> str:
    """The engine that was asked for, or else the first that is allowed."""
    if requested is enums.engine.unknown:
        return allowed[0].name
    enums.check_member(requested, "engine", *allowed, enums.engine.unknown)
    return str(requested.name)


def check_buffer(tile: NkiTensor, role: str, buffer: MemoryRegion) -> None:
    if tile.buffer is not buffer:
        raise SimulatorError(
            f"{role} must be in {buffer.name.upper()}, and is {tile!r}", fix=f"allocate it with buffer=nl.{buffer.name}"
        )


def check_dtype(tile: NkiTensor, role: str, *allowed: DType) -> None:
    if tile.dtype not in allowed:
        raise SimulatorError(f"{role} cannot be {tile.dtype}", fix=f"choose its dtype from: {', '.join(allowed)}")


def check_same_dtype(**tiles: NkiTensor) -> None:
    (role, tile), (other_role, other) = tiles.items()
    if tile.dtype is not other.dtype:
        raise SimulatorError(
            f"{role} and {other_role} must have the same dtype, and are {tile.dtype} and {other.dtype}",
            fix="cast with tensor_copy, or reinterpret with .view",
        )


def check_size(tile: NkiTensor, role: str, partitions: int, free: int) -> None:
    if tile.shape[0] != partitions or tile.layout.free != free:
        raise SimulatorError(
            f"{role} must have {partitions} partitions of {free} elements, and has the shape {tile.shape}",
            fix="slice or .broadcast the operands to match: an instruction does not broadcast by itself",
        )


def check_not_both_in_psum(**tiles: NkiTensor) -> None:
    if all(tile.buffer is PSUM for tile in tiles.values()):
        raise SimulatorError(f"{' and '.join(tiles)} cannot both be in PSUM", fix="copy one to SBUF first")
