"""ldmatrix, stmatrix, mma.sync and wgmma."""

from __future__ import annotations

import re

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
_WGMMA_SHAPES = tuple(f"m64n{n}k{k}" for k in (16, 8, 32) for n in range(8, 257, 8))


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


def _types(modifiers: Modifiers) -> tuple[str, str, str]:
    d, a, b = modifiers.need("f32", "f16", "s32"), modifiers.need(*_BYTES), modifiers.need(*_BYTES)
    if (a != b and (_BYTES[a], _BYTES[b]) != (1, 1)) or len({d == "s32", a[1] == "8", b[1] == "8"}) > 1:
        raise Untranslatable(f"the emulator does not know a product of .{a} and .{b} into .{d}")
    return f"{d}.satfinite" if d == "s32" and modifiers.has("satfinite") else d, a, b


def _mma(builder: Builder, modifiers: Modifiers, operands: list[str]) -> None:
    _collective(modifiers, "row", "col")
    types = d_type, a_type, _ = _types(modifiers)
    modifiers.need(d_type[:3])
    shapes = [f"m16n8k{row_bytes // _BYTES[a_type]}" for row_bytes in (16, 32)]
    b_count, d_count = shapes.index(modifiers.need(*shapes)) + 1, 2 if d_type == "f16" else 4
    d, a, b, c = operands
    inputs = [*_fragment(builder, a, 2 * b_count), *_fragment(builder, b, b_count), *_fragment(builder, c, d_count)]
    builder.emit("mma", *map(_TYPES.index, types), b_count, *_fragment(builder, d, d_count, written=True), *inputs)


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
    types = d_type, a_type, _ = _types(modifiers)
    _, columns, depth = map(int, re.findall(r"\d+", modifiers.need(*_WGMMA_SHAPES)))
    if depth * _BYTES[a_type] != 32:
        raise Untranslatable(f"the emulator does not know k{depth} for .{a_type}")
    d, a, b, keep, *rest = operands
    in_registers, flags = a[0] == "{", [integer(flag) for flag in rest]
    scales, transposes = flags[:2], flags[2:]
    if len(scales) != 2 * (d_type[0] == "f") or len(transposes) != (2 - in_registers) * (_BYTES[a_type] == 2):
        raise Malformed("this wgmma has the wrong number of operands")
    if not set(scales) <= {1, -1} or not set(transposes) <= {0, 1}:
        raise Malformed("a wgmma's scales are 1 or -1, and its transposes 0 or 1")
    builder.emit(
        "wgmma",
        *map(_TYPES.index, types),
        columns,
        -1 if in_registers else builder.source(a, "b64"),
        builder.source(b, "b64"),
        builder.source(keep, "pred"),
        scales.count(-1) % 2,
        *[0, 0, *transposes][-2:],
        *_fragment(builder, d, columns // (4 if d_type == "f16" else 2), written=True),
        *(_fragment(builder, a, 4) if in_registers else ()),
    )


RULES = {
    **dict.fromkeys(("ldmatrix", "stmatrix"), _move_matrices),
    "movmatrix": _transpose,
    "mma": _mma,
    "wgmma": _wgmma,
}
