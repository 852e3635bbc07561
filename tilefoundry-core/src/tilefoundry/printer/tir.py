"""TIR, one statement to a line."""

from __future__ import annotations

import enum
from collections import Counter
from collections.abc import Iterator
from typing import Any

import attrs

from tilefoundry.ir.structured.form import is_value_record
from tilefoundry.ir.structured.scalar import Apply, Guard, Input, Literal, Load, Position, Scalar, nodes_of
from tilefoundry.ir.tile import TensorCall
from tilefoundry.ir.tir.memory import Ramp, Tile
from tilefoundry.ir.tir.prim_function import PrimFunction, TirModule
from tilefoundry.ir.tir.stmts import Allocate, For, If, Let, Sequential, Stmt, While
from tilefoundry.ir.types.dim import Axis, DimExpr


def print_tir(module: TirModule) -> str:
    return "\n".join("\n".join(_function(function)) + "\n" for function in (*module.kernels, *module.hosts))


def print_part(part: Any) -> str:
    """A scalar expression, a tile, or a record made of such things, on one line."""
    match part:
        case Scalar():
            return _scalar(part)
        case Tile(shape=()):
            return f"{part.buffer}[{part.offset}]"
        case Tile() | Ramp():
            axes = ", ".join(f"{size} by {stride}" for size, stride in zip(part.shape, part.strides, strict=True))
            return f"{part.buffer if isinstance(part, Tile) else 'ramp'}[{part.offset}; {axes}]"
        case Axis():
            return f"{part} < {part.extent}"
        case tuple():
            return f"({', '.join(map(print_part, part))})"
        case enum.Enum():
            return part.name.lower()
    if is_value_record(part) and not isinstance(part, DimExpr):
        fields = attrs.asdict(part, recurse=False).items()
        return f"{type(part).__name__}({', '.join(f'{k}={print_part(v)}' for k, v in fields if v not in (None, ()))})"
    return str(part)


def _scalar(root: Scalar) -> str:
    nodes = nodes_of(root)
    uses = Counter(arg for node in nodes for arg in node.args)
    text: dict[Scalar, str] = {}
    shared: list[str] = []
    for node in nodes:
        args = ", ".join(text[arg] for arg in node.args)
        match node:
            case Literal():
                text[node] = node.text
            case Input():
                text[node] = f"${node.number}"
            case Load():
                text[node] = f"{node.source}[{', '.join(map(str, node.indices))}]"
            case Position():
                text[node] = f"position({node.index})"
            case Guard():
                text[node] = f"guard({node.condition} >= 0, {args})"
            case Apply():
                text[node] = f"{node.kind}({args}{f', {node.dtype}' if node.kind in ('cast', 'convert') else ''})"
        if node.args and uses[node] > 1:
            shared.append(f"t{len(shared)} = {text[node]}")
            text[node] = f"t{len(shared) - 1}"
    return f"{{{'; '.join([*shared, text[root]])}}}" if shared else text[root]


def _function(function: PrimFunction) -> Iterator[str]:
    params = [f"{buffer}: {buffer.dtype}*" for buffer in function.buffers] + [str(name) for name in function.scalars]
    grid = f" for each {print_part(function.task)}" if function.task is not None else ""
    yield f"{'kernel' if grid else 'host'} {function.name}({', '.join(params)}){grid}:"
    yield from _statement(function.body, "    ")


def _statement(stmt: Stmt, indent: str) -> Iterator[str]:
    match stmt:
        case Sequential():
            for child in stmt.body:
                yield from _statement(child, indent)
        case For():
            yield f"{indent}for {print_part(stmt.axis)}:"
            yield from _statement(stmt.body, indent + "    ")
        case While():
            yield f"{indent}while:"
            yield from _statement(stmt.body, indent + "    ")
        case If():
            yield f"{indent}if {stmt.condition} >= 0:"
            yield from _statement(stmt.then, indent + "    ")
            if stmt.otherwise != Sequential():
                yield f"{indent}else:"
                yield from _statement(stmt.otherwise, indent + "    ")
        case Let():
            yield f"{indent}{stmt.name} = {print_part(stmt.value) if isinstance(stmt.value, Tile) else stmt.value}"
        case Allocate(buffer=buffer):
            placed = "" if stmt.offset is None else f" at {stmt.offset}"
            size = stmt.requirements.bytes
            yield f"{indent}{buffer} = allocate {buffer.dtype}, {size} bytes in {buffer.storage}{placed}"
        case TensorCall():
            parts = [*map(print_part, stmt.operands), *(f"{name}={value}" for name, value in stmt.attributes)]
            yield f"{indent}{stmt.name}({', '.join(parts)})"
        case _:
            yield indent + print_part(stmt)
