"""The checks that several instructions make. Each returns what is wrong, if anything is."""

from __future__ import annotations

import itertools
import math

from tilefoundry.ir.structured.form import linearize
from tilefoundry.ir.tile import DispatchContext
from tilefoundry.ir.tir.memory import Tile
from tilefoundry.ir.types.dim import Atom, Dim, Min, terms_of
from tilefoundry.ir.types.storage import StorageKind
from tilefoundry_cuda.facts import GpuFacts

SWIZZLES = (32, 64, 128)  # bytes
SWIZZLE_ROWS = 8  # after which the pattern repeats


def factor_of(dim: Dim, of: int) -> int:
    """The largest divisor of `of` that always divides `dim`. It sees through the minimum of a clipped slice."""

    def own(atom: Atom) -> int:
        return math.gcd(*(factor_of(each, of) for each in atom.operands)) if isinstance(atom, Min) else 1

    return math.gcd(of, *(coefficient * math.prod(map(own, monomial)) for monomial, coefficient in terms_of(dim)))


def element_offsets(tile: Tile) -> list[int]:
    """Where each element of a fixed tile lies from its first, in row-major order."""
    points = itertools.product(*(range(int(size)) for size in tile.shape))  # type: ignore[arg-type]
    return [int(linearize(point, tile.strides)) for point in points]  # type: ignore[arg-type]


def misplaced(name: str, tile: Tile, *storages: StorageKind) -> str | None:
    is_fine = tile.buffer.storage in storages
    return None if is_fine else f"{name} must be in {' or '.join(map(str, storages))}, not in {tile.buffer.storage}"


def misaligned(name: str, tile: Tile, alignment: int) -> str | None:
    is_fine = factor_of(tile.offset * tile.dtype.bytes, alignment) == alignment
    return None if is_fine else f"{name} must provably start on a multiple of {alignment} bytes, unlike {tile.offset}"


def no_fragment(name: str, tile: Tile, count: int | None = None) -> str | None:
    """A fragment is a tile of registers, of a fixed shape."""
    if not all(isinstance(part, int) for part in (*tile.shape, *tile.strides)):
        return f"{name} must have a fixed shape and fixed strides"
    if count not in (None, len(element_offsets(tile))):
        return f"{name} must have {count} elements in each thread, not {len(element_offsets(tile))}"
    return misplaced(name, tile, StorageKind.RMEM)


def scattered(name: str, tile: Tile) -> str | None:
    """Unless its elements follow each other in memory."""
    step: Dim = 1
    for size, stride in zip(tile.shape[::-1], tile.strides[::-1], strict=True):
        if size != 1 and stride != step:
            return f"{name} must be contiguous"
        step *= size
    return None


def unpacked(name: str, tile: Tile) -> str | None:
    """Unless a fragment's elements, taken in order, fill whole 32-bit registers."""
    offsets, count = element_offsets(tile), max(4 // tile.dtype.bytes, 1)
    if any(
        offset % count != at % count or offset - offsets[at - at % count] != at % count
        for at, offset in enumerate(offsets)
    ):
        return f"{name} must hold its elements side by side, {count} to a register"
    return misaligned(name, tile, 4)


def bad_swizzle(swizzle: int) -> str | None:
    return None if swizzle in (0, *SWIZZLES) else f"swizzle must be 0, 32, 64 or 128 bytes, not {swizzle}"


def require(context: DispatchContext, feature: str) -> None:
    """Refuse a target whose flag of that name is off."""
    if not getattr(context.target.as_facts(GpuFacts), feature):
        context.unsupported(f"{context.target.architecture.id} has no {feature}, which nvidia.sm_90 has")
