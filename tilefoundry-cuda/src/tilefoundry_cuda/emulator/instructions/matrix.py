"""ldmatrix, stmatrix, mma.sync and wgmma."""

from __future__ import annotations

import re
from typing import NamedTuple

from tilefoundry_cuda.emulator.builder import Builder
from tilefoundry_cuda.emulator.errors import Malformed, Untranslatable
from tilefoundry_cuda.emulator.instructions.copies import group_count
from tilefoundry_cuda.emulator.instructions.synchronisation import shared_place
from tilefoundry_cuda.emulator.modifiers import Modifiers
from tilefoundry_cuda.emulator.scalars import integer
from tilefoundry_cuda.emulator.steps import Operand
from tilefoundry_cuda.emulator.syntax import elements

_TYPES = ("f16", "bf16", "tf32", "e4m3", "e5m2", "s8", "u8", "f32", "s32", "s32.satfinite")  # as in runtime/mma.c
_BYTES = {"f16": 2, "bf16": 2, "tf32": 4, "e4m3": 1, "e5m2": 1, "s8": 1, "u8": 1}
_INTEGERS = ("s32", "s8", "u8")
_IN_REGISTERS = -1  # in place of the descriptor of a wgmma's A
_WGMMA_SHAPES = tuple(f"m64n{n}k{k}" for k in (16, 8, 32) for n in range(8, 257, 8))


class _Types(NamedTuple):
    """Those of `d = a @ b`."""

    d: str
    a: str
    b: str

    @property
    def codes(self) -> list[int]:
        return [_TYPES.index(each) for each in self]

    @property
    def tile_registers(self) -> int:
        """Those of a thread for 16 by 8 sums."""
        return 2 if self.d == "f16" else 4


def _collective(modifiers: Modifiers, *required: str) -> None:
    for part in ("sync", "aligned", *required):
        modifiers.need(part)


def _fragment(
    builder: Builder, operand: str, count: int, of_type: str = "b32", *, written: bool = False
) -> list[Operand]:
    parts = elements(operand)
    if len(parts) != count:
        raise Malformed(f"expected {count} registers, but found {len(parts)}")
    return [(builder.target if written else builder.source)(part, of_type) for part in parts]


def _move_matrices(builder: Builder, modifiers: Modifiers, operands: list[str]) -> None:
    _collective(modifiers, "m8n8", "b16")
    loading, count = modifiers.name == "ldmatrix", int(modifiers.need("x1", "x2", "x4")[1])
    values, address = operands if loading else operands[::-1]
    where, registers = shared_place(builder, modifiers, address), _fragment(builder, values, count, written=loading)
    builder.emit("load_matrix" if loading else "store_matrix", *where, count, int(modifiers.has("trans")), *registers)


def _transpose(builder: Builder, modifiers: Modifiers, operands: list[str]) -> None:
    _collective(modifiers, "m8n8", "trans", "b16")
    result, value = operands
    builder.emit("transpose_matrix", builder.target(result, "b32"), builder.source(value, "b32"))


def _types(modifiers: Modifiers) -> _Types:
    d, a, b = modifiers.need("f32", "f16", "s32"), modifiers.need(*_BYTES), modifiers.need(*_BYTES)
    may_pair = a == b or _BYTES[a] == _BYTES[b] == 1
    mixes_kinds = len({each in _INTEGERS for each in (d, a, b)}) > 1
    if not may_pair or mixes_kinds:
        raise Untranslatable(f"the emulator does not know a product of .{a} and .{b} into .{d}")
    return _Types("s32.satfinite" if d == "s32" and modifiers.has("satfinite") else d, a, b)


def _mma(builder: Builder, modifiers: Modifiers, operands: list[str]) -> None:
    _collective(modifiers, "row", "col")
    types = _types(modifiers)
    modifiers.need(types.d.removesuffix(".satfinite"))  # that of c
    b_counts = {f"m16n8k{16 * count // _BYTES[types.a]}": count for count in (1, 2)}  # each register is 16 bytes of k
    b_count, d_count = b_counts[modifiers.need(*b_counts)], types.tile_registers
    d, a, b, c = operands
    inputs = [*_fragment(builder, a, 2 * b_count), *_fragment(builder, b, b_count), *_fragment(builder, c, d_count)]
    builder.emit("mma", *types.codes, b_count, *_fragment(builder, d, d_count, written=True), *inputs)


def _wgmma(builder: Builder, modifiers: Modifiers, operands: list[str]) -> None:
    action = modifiers.need("mma_async", "fence", "commit_group", "wait_group")
    _collective(modifiers)
    if action == "mma_async":
        _warpgroup_product(builder, modifiers, operands)
    elif action == "wait_group":
        builder.emit("wgmma_wait", group_count(operands))
    else:
        builder.emit("wgmma_fence" if action == "fence" else "wgmma_commit")


def _warpgroup_product(builder: Builder, modifiers: Modifiers, operands: list[str]) -> None:
    types = _types(modifiers)
    _, columns, depth = map(int, re.findall(r"\d+", modifiers.need(*_WGMMA_SHAPES)))
    if depth * _BYTES[types.a] != 32:
        raise Untranslatable(f"the emulator does not know k{depth} for .{types.a}")
    d, a, b, keep, *flags = operands
    in_registers = a.startswith("{")
    negates, a_transposed, b_transposed = _wgmma_flags([integer(flag) for flag in flags], types, in_registers)
    builder.emit(
        "wgmma",
        *types.codes,
        columns,
        _IN_REGISTERS if in_registers else builder.source(a, "b64"),
        builder.source(b, "b64"),
        builder.source(keep, "pred"),
        negates,
        a_transposed,
        b_transposed,
        *_fragment(builder, d, columns // 8 * types.tile_registers, written=True),
        *(_fragment(builder, a, 4) if in_registers else ()),
    )


def _wgmma_flags(flags: list[int], types: _Types, in_registers: bool) -> list[int]:
    """Whether to negate the product, to transpose A, and to transpose B.

    Only floats have scales, and only 16-bit operands in shared memory can be transposed.
    """
    scales, transposes = flags[:2], flags[2:]
    in_shared = 1 if in_registers else 2
    scale_count = 0 if types.a in _INTEGERS else 2
    transpose_count = in_shared if _BYTES[types.a] == 2 else 0
    if (len(scales), len(transposes)) != (scale_count, transpose_count):
        raise Malformed("this wgmma has the wrong number of operands")
    if not set(scales) <= {1, -1} or not set(transposes) <= {0, 1}:
        raise Malformed("a wgmma's scales are 1 or -1, and its transposes 0 or 1")
    return [scales.count(-1) % 2, *[0] * (2 - transpose_count), *transposes]


RULES = {
    **dict.fromkeys(("ldmatrix", "stmatrix"), _move_matrices),
    "movmatrix": _transpose,
    "mma": _mma,
    "wgmma": _wgmma,
}
