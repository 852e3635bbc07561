"""cp.async and cp.async.bulk."""

from __future__ import annotations

from tilefoundry_cuda.emulator.builder import Builder
from tilefoundry_cuda.emulator.errors import Malformed
from tilefoundry_cuda.emulator.instructions.memory import PREFETCH_SIZES, place, without_cache_policy
from tilefoundry_cuda.emulator.instructions.synchronisation import SHARED, shared_place
from tilefoundry_cuda.emulator.modifiers import Modifiers
from tilefoundry_cuda.emulator.scalars import integer
from tilefoundry_cuda.emulator.steps import Operand, Register
from tilefoundry_cuda.emulator.syntax import elements, split_operands

_RANKS = ("1d", "2d", "3d", "4d", "5d")
_SIZES = {"ca": (4, 8, 16), "cg": (16,)}  # the bytes that a cp.async may copy, by how it is cached


def group_count(operands: list[str]) -> int:
    (count,) = map(integer, operands)
    if count < 0:
        raise Malformed("a count of groups cannot be negative")
    return count


def _copy(builder: Builder, modifiers: Modifiers, operands: list[str]) -> None:
    modifiers.need("async")
    operands = without_cache_policy(modifiers, operands)
    if modifiers.has("bulk"):
        _bulk(builder, modifiers, operands)
    elif modifiers.has("commit_group"):
        builder.emit("copy_commit")
    elif modifiers.has("wait_group"):
        builder.emit("copy_wait", group_count(operands))
    elif modifiers.has("wait_all"):
        builder.emit("copy_commit")
        builder.emit("copy_wait", 0)
    elif modifiers.has("mbarrier"):
        modifiers.need("arrive")
        modifiers.need("b64")
        (address,) = operands
        builder.emit("copy_arrive", *shared_place(builder, modifiers, address), int(not modifiers.has("noinc")))
    else:
        _small_copy(builder, modifiers, operands)


def _small_copy(builder: Builder, modifiers: Modifiers, operands: list[str]) -> None:
    modifiers.ignore(*PREFETCH_SIZES)
    modifiers.need("shared", "shared::cta")
    modifiers.need("global")
    to, source, size, read = operands if len(operands) == 4 else [*operands, operands[-1]]
    if integer(size) not in _SIZES[modifiers.need(*_SIZES)]:
        raise Malformed(f"this cp.async cannot copy {size} bytes")
    count = builder.source(read, "u32")
    if count.is_predicate:  # it says whether to ignore the source
        choices = builder.constant(0), builder.constant(integer(size))
        count = builder.compute("selp.u32", builder.scratch("u32"), *choices, count)
    builder.emit("copy_async", *builder.address(to), *builder.address(source), integer(size), count)


def _bulk(builder: Builder, modifiers: Modifiers, operands: list[str]) -> None:
    if modifiers.has("commit_group"):
        builder.emit("bulk_commit")
        return
    if modifiers.has("wait_group"):
        modifiers.ignore("read")
        builder.emit("bulk_wait", group_count(operands))
        return
    rank = int(modifiers.need(*_RANKS)[0]) if modifiers.has("tensor") else 0
    modifiers.ignore("tile", "cta_group::1")
    if modifiers.has("prefetch"):
        modifiers.ignore("L2", "global")
    elif modifiers.need("global", *SHARED) == "global":
        modifiers.need("shared::cta")
        modifiers.need("bulk_group")
        to, source, *size = operands
        builder.emit("bulk_store", *place(builder, "shared", source), *_global_side(builder, rank, to, size))
    else:
        modifiers.need("global")
        modifiers.need("mbarrier::complete_tx::bytes")
        to, source, *size, barrier = operands
        shared = [*place(builder, "shared", barrier), *place(builder, "shared", to)]
        builder.emit("bulk_load", *shared, *_global_side(builder, rank, source, size))


def _global_side(builder: Builder, rank: int, operand: str, size: list[str]) -> list[Operand]:
    """`[map, {x, y}]`, or `[address]` and a size."""
    address, *corner = split_operands(operand[1:-1])
    (rest,) = corner + size
    values: list[Register] = [builder.source(value, "s32") for value in elements(rest)]
    if len(values) != max(rank, 1):
        raise Malformed(f"expected {max(rank, 1)} values, but found {rest}")
    return [*builder.address(address), rank, *values]


RULES = {"cp": _copy}
