"""The printer that C and its dialects share. A backend supplies tables, and an emitter for each tile statement."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

from tilefoundry.ir.tir.builder import Names
from tilefoundry.ir.tir.memory import Tile
from tilefoundry.ir.tir.procedure import IntrinsicCall
from tilefoundry.ir.tir.stmts import Break, Continue, For, If, Let, Sequential, Stmt, While
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import (
    Atom,
    Dim,
    DimExpr,
    DimVar,
    FloorDiv,
    Min,
    Polynomial,
    bounds_of,
    from_terms,
    spell,
    terms_of,
)
from tilefoundry.plugins import current_manager
from tilefoundry.target import Target


class CPrinter:
    """Writes indented lines. The prelude must define `tf_min` and `tf_floor_div` on 64-bit integers."""

    def __init__(self, target: Target, element_types: Mapping[DType, str]) -> None:
        self.target = target
        self.element_types = element_types
        self.fresh_name = Names(suffix="_")
        self._emitters = current_manager().registry("emitter")
        self._lines: list[str] = []
        self._depth = 0
        self._mangled: dict[DimVar, str] = {}

    def take_text(self) -> str:
        """What has been written since the last time."""
        text, self._lines = "\n".join(self._lines), []
        return text

    def line(self, text: str) -> None:
        self._lines.append("  " * self._depth + text)

    @contextmanager
    def block(self, head: str = "") -> Iterator[None]:
        self.line(f"{head} {{".lstrip())
        self._depth += 1
        yield
        self._depth -= 1
        self.line("}")

    def emit(self, stmt: Stmt) -> None:
        self._emitters[type(self.target), type(stmt)](stmt, self)

    def index(self, dim: Dim) -> str:
        return spell(dim, self._atom)

    def grouped(self, dim: Dim) -> str:
        """An integer expression that is safe as an operand."""
        return f"({self.index(dim)})" if isinstance(dim, Polynomial) else self.index(dim)

    def address(self, tile: Tile) -> str:
        """A pointer to the tile's first element."""
        return tile.buffer.name if tile.offset == 0 else f"{tile.buffer.name} + {self.grouped(tile.offset)}"

    def condition(self, dim: Dim) -> str:
        """`dim >= 0`, with the negative terms moved across."""
        positive = from_terms(term for term in terms_of(dim) if term[1] > 0)
        return f"{self.index(positive)} >= {self.index(positive - dim)}"

    def _atom(self, atom: Atom) -> str:
        match atom:
            case DimVar():
                letters = re.sub(r"[^A-Za-z0-9]+", "_", atom.name)[:40]
                return self._mangled.setdefault(atom, f"dim{len(self._mangled)}_{letters}")
            case Min():
                return f"tf_min({self.index(atom.first)}, {self.index(atom.second)})"
            case FloorDiv(numerator=numerator, denominator=denominator):
                if bounds_of(numerator)[0] >= 0 and bounds_of(denominator)[0] > 0:
                    return f"({self.grouped(numerator)} / {self.grouped(denominator)})"
                return f"tf_floor_div({self.index(numerator)}, {self.index(denominator)})"
        return str(atom)


def emit_sequential(stmt: Sequential, printer: CPrinter) -> None:
    for child in stmt.body:
        printer.emit(child)


def emit_for(stmt: For, printer: CPrinter) -> None:
    axis = stmt.axis
    with printer.block(f"for (int64_t {axis} = 0; {axis} < {printer.index(axis.extent)}; {axis}++)"):
        printer.emit(stmt.body)


def emit_if(stmt: If, printer: CPrinter) -> None:
    with printer.block(f"if ({printer.condition(stmt.condition)})"):
        printer.emit(stmt.then)
    if stmt.otherwise != Sequential():
        with printer.block("else"):
            printer.emit(stmt.otherwise)


def emit_let(stmt: Let, printer: CPrinter) -> None:
    value = stmt.value
    text = f"{value.buffer.name}[{printer.index(value.offset)}]" if isinstance(value, Tile) else printer.index(value)
    printer.line(f"const int64_t {stmt.name} = {text};")


def emit_while(stmt: While, printer: CPrinter) -> None:
    with printer.block("for (;;)"):
        printer.emit(stmt.body)


def emit_jump(stmt: Break | Continue, printer: CPrinter) -> None:
    printer.line("break;" if isinstance(stmt, Break) else "continue;")


def emit_intrinsic(stmt: IntrinsicCall, printer: CPrinter) -> None:
    def spelled(arg: Any) -> Any:
        if not isinstance(arg, Tile):
            return printer.grouped(arg) if isinstance(arg, DimExpr) else arg
        shape, strides = (tuple(map(printer.grouped, part)) for part in (arg.shape, arg.strides))
        return SimpleNamespace(address=f"({printer.address(arg)})", shape=shape, strides=strides, dtype=arg.dtype)

    with printer.block():
        for line in stmt.intrinsic.text(printer.target.backend, *map(spelled, stmt.args)).splitlines():
            printer.line(line)


# For a backend to register under its own Target type.
CONTROL_FLOW_EMITTERS: Mapping[type, Callable[[Any, CPrinter], None]] = {
    Sequential: emit_sequential,
    For: emit_for,
    If: emit_if,
    Let: emit_let,
    While: emit_while,
    Break: emit_jump,
    Continue: emit_jump,
    IntrinsicCall: emit_intrinsic,
}
