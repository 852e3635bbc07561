"""The rules that several instructions share. Each function gives what is wrong, or None."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import Any

from tilefoundry.ir.tile import DispatchContext, Instruction, Operand
from tilefoundry.ir.tir.memory import Tile
from tilefoundry.ir.tir.stmts import Stmt
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import Dim, highest, product
from tilefoundry.ir.types.storage import StorageKind
from tilefoundry.utils.errors import suggest
from tilefoundry_trn.tile.memories import NKI_DTYPES, ON_CHIP, PARTITIONS, PSUM, compact, is_on_chip
from tilefoundry_trn.tile.nodes import THREAD_SCOPE

REDUCTIONS = ("add", "multiply", "maximum", "minimum")
COMPARISONS = ("equal", "not_equal", "greater", "greater_equal", "less", "less_equal")
ARITHMETIC = (*REDUCTIONS, "subtract", *COMPARISONS, "logical_and", "logical_or", "logical_xor")
BITWISE = ("bitwise_and", "bitwise_or", "bitwise_xor", "left_shift", "right_shift")
ACTIVATIONS = (
    *("copy", "square", "abs", "sign", "relu", "sigmoid", "tanh", "exp", "erf", "gelu", "gelu_apprx_tanh", "silu"),
    *("softplus", "mish", "log", "sqrt", "rsqrt", "reciprocal", "sin", "arctan"),
)
# The free axes of an operand. An instruction with many operands has room only for short patterns.
PATTERN_AXES, SHORT_PATTERN_AXES = 3, 2
DST = Operand("dst", "write")


def reads(*names: str) -> tuple[Operand, ...]:
    return tuple(Operand(name, "read") for name in names)


def column_or_number(name: str) -> Operand:
    return Operand(name, "read", takes_number=True)


def instruction(
    name: str,
    operands: tuple[Operand, ...],
    validator: Callable[[Any], str | None],
    lowerer: Callable[[Any, DispatchContext], Stmt],
    doc: str,
    attributes: Mapping[str, type] | None = None,
    **defaults: Any,
) -> Instruction:
    return Instruction(
        f"trn.tile.{name}", operands, (THREAD_SCOPE,), lowerer, attributes or {}, validator, doc, defaults
    )


def operator(name: str) -> str | None:
    """Its source text. An empty name is none."""
    return f"nl.{name}" if name else None


def free_size(tile: Tile) -> Dim:
    return product(tile.shape[1:])


def misplaced(call: Any, storages: Collection[StorageKind], *names: str) -> str | None:
    """The named operands must be tiles of partitions in one of `storages`, where they are tiles at all."""
    for name in names:
        tile = getattr(call, name)
        if not isinstance(tile, Tile):
            continue
        if tile.buffer.storage not in storages:
            return f"{name} must be in {' or '.join(map(str, storages))}, and is in {tile.buffer.storage}"
        if len(tile.shape) < 2:
            return f"{name} needs an axis of partitions and at least one more: slice with [i : i + 1], not [i]"
        if highest(tile.shape[0]) > PARTITIONS:
            return f"{name} has up to {highest(tile.shape[0])} partitions, and there are {PARTITIONS}"
        if tile.dtype not in NKI_DTYPES:
            return f"{name} is {tile.dtype}, and the engines take {', '.join(map(str, NKI_DTYPES))}"
    return None


def not_in_hbm(call: Any, name: str) -> str | None:
    tile = getattr(call, name)
    return f"{name} must be in HBM, and is in {tile.buffer.storage}" if is_on_chip(tile) else None


def _unlike_dst(call: Any, *names: str) -> str | None:
    """The named tiles must have the partitions of `dst`, and as many elements in each."""
    for name in names:
        tile = getattr(call, name)
        if isinstance(tile, Tile) and (tile.shape[0], free_size(tile)) != (call.dst.shape[0], free_size(call.dst)):
            return f"{name} has shape {tile.shape}, and dst {call.dst.shape}"
    return None


def not_elementwise(
    call: Any, *names: str, storages: Collection[StorageKind] = ON_CHIP, axes: int = PATTERN_AXES
) -> str | None:
    if problem := misplaced(call, storages, "dst", *names) or _unlike_dst(call, *names):
        return problem
    tiles = {name: getattr(call, name) for name in ("dst", *names)}
    deep = [name for name, tile in tiles.items() if isinstance(tile, Tile) and len(compact(tile).shape) > 1 + axes]
    return f"{deep[0]} has more than {axes} free axes that do not merge" if deep else None


def not_columns(call: Any, like: Tile, *names: str, dtype: DType | None = DType.f32) -> str | None:
    """The named operands must have one element for each partition of `like`, where they are tiles."""
    for name in names:
        tile = getattr(call, name)
        if not isinstance(tile, Tile):
            continue
        if problem := misplaced(call, ON_CHIP, name):
            return problem
        if (tile.shape[0], free_size(tile)) != (like.shape[0], 1):
            return f"{name} must have shape ({like.shape[0]}, 1), and has {tile.shape}"
        if dtype and tile.dtype is not dtype:
            return f"{name} must be {dtype}, and is {tile.dtype}"
    return None


def both_in_psum(call: Any, first: str, second: str) -> str | None:
    tiles = getattr(call, first), getattr(call, second)
    are_both = all(isinstance(tile, Tile) and tile.buffer.storage == PSUM for tile in tiles)
    return f"{first} and {second} cannot both be in psum" if are_both else None


def differ_in_dtype(call: Any, name: str) -> str | None:
    own = getattr(call, name).dtype
    return None if own is call.dst.dtype else f"{name} is {own}, and dst {call.dst.dtype}"


def unknown(call: Any, name: str, known: Collection[str]) -> str | None:
    value = getattr(call, name)
    return None if value in known else f"{name} cannot be {value!r}; {suggest(value, filter(None, known))}"


def unsuited(value: object, dtype: DType, name: str) -> str | None:
    """A constant that is stored as it is must be one that `dtype` holds."""
    if isinstance(value, Tile) or value is None:
        return f"{name} must be a number"
    low, high = dtype.limits
    fits = dtype.is_float or (isinstance(value, int) and low <= value <= high)
    return None if fits else f"{name} is {value}, which is no {dtype}"


def as_stored(value: float, dtype: DType) -> float:
    """NKI wants a float for a tile of floats, and an int for any other."""
    return float(value) if dtype.is_float else int(value)
