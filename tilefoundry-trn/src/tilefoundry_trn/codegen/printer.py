"""The state of one emitted file, and the text of values: integers, constants and views of tiles."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import attrs

from tilefoundry.ir.tir.memory import Buffer, Tile
from tilefoundry.ir.tir.stmts import Stmt
from tilefoundry.ir.types.dim import Atom, Dim, DimExpr, Symbol, atoms_of, substitute
from tilefoundry.plugins import current_manager
from tilefoundry.utils.errors import CompileError
from tilefoundry_trn.codegen.integers import condition_text, integer_text
from tilefoundry_trn.target import TrnTarget
from tilefoundry_trn.tile.control import steered_by_data
from tilefoundry_trn.tile.memories import PARTITIONS, is_on_chip
from tilefoundry_trn.tile.nodes import Holds


@attrs.frozen
class KernelCall:
    """A kernel takes its buffers in `order`, a start for those that are `moved`, and its integers."""

    order: tuple[int, ...]
    moved: tuple[int, ...]
    may_fail: bool
    has_tasks: bool


class Printer:
    """`fixed` has the integers that are constants here. `registers` are those that the device reads from a tensor."""

    def __init__(self, target: TrnTarget, fixed: Mapping[Atom, int]) -> None:
        self.target = target
        self.lines: list[str] = []
        self.registers: set[Atom] = set()
        self.widths: dict[Buffer, int] = {}  # of the function's buffers on the chip
        self.starts: dict[Buffer, Atom] = {}  # where its buffers in HBM start, if a caller may say other than 0
        self.failures: dict[str, int] = {}  # each message's column in the record of failed checks
        self.utilities: set[str] = set()  # the functions that the file has to define for itself
        self.calls: dict[str, KernelCall] = {}  # by kernel
        self._emitters = current_manager().registry("emitter")
        self._indent = ""
        self._spelled: dict[Atom, Dim] = dict(fixed)

    def line(self, text: str) -> None:
        self.lines.append(self._indent + text)

    @contextmanager
    def block(self, head: str) -> Iterator[None]:
        self.line(f"{head}:")
        indent, spelled, count = self._indent, dict(self._spelled), len(self.lines)
        self._indent += "    "
        yield
        if len(self.lines) == count:
            self.line("pass")
        self._indent, self._spelled = indent, spelled

    def statement(self, stmt: Stmt) -> None:
        emit = self._emitters.find((type(self.target), type(stmt)))
        if emit is None:
            raise CompileError(f"Trainium cannot run a {type(stmt).__name__} statement")
        emit(stmt, self)

    def utility(self, name: str) -> str:
        self.utilities.add(name)
        return name

    def known(self, dim: Dim) -> Dim:
        """NKI works integers out as it traces the kernel, before the device has read any register."""
        if not self.registers.isdisjoint(atoms_of(dim)):
            raise steered_by_data()
        return substitute(dim, self._spelled)

    def name(self, atom: Atom) -> None:
        """Work it out here, for the rest of the block."""
        name = Symbol(f"size_{len(self._spelled)}", *atom.bounds)
        self.line(f"{name} = {self.integer(atom)}")
        self._spelled[atom] = name

    def integer(self, dim: Dim) -> str:
        return integer_text(self.known(dim))

    def integer_or_register(self, dim: Dim) -> str:
        return str(dim) if dim in self.registers else self.integer(dim)

    def value(self, value: Any) -> str:
        match value:
            case Tile():
                return self.view(value)
            case Holds():
                return condition_text(self.known(value.condition))
            case tuple():
                return f"[{', '.join(map(self.value, value))}]"
            case DimExpr():
                return self.integer(value)
            case float() if not math.isfinite(value):
                return f'float("{value}")'
        return str(value)

    def view(self, tile: Tile) -> str:
        return self._on_chip(tile) if is_on_chip(tile) else f"{tile.buffer}.ap({self.pattern(tile)})"

    def pattern(self, tile: Tile) -> str:
        pairs = tuple(zip(tile.strides, tile.shape, strict=True)) or ((1, 1),)
        return f"pattern={self.value(pairs)}, offset={self.integer(tile.offset + self.starts.get(tile.buffer, 0))}"

    def _on_chip(self, tile: Tile) -> str:
        width, rows = self.widths[tile.buffer], tile.shape[0]
        if tile.strides[0] != width and rows != 1:
            raise CompileError(
                f"a view of {tile.buffer.storage} must have the partitions as its first axis, with a step of 1"
            )
        if tile.strides[1:] != (1,) or not isinstance(first := tile.offset // width, int):
            return f"{tile.buffer}.ap({self.pattern(attrs.evolve(tile, strides=(width, *tile.strides[1:])))})"
        across, along = (
            self._slice(first, rows, PARTITIONS),
            self._slice(tile.offset - first * width, tile.shape[1], width),
        )
        return str(tile.buffer) if across == along == ":" else f"{tile.buffer}[{across}, {along}]"

    def _slice(self, start: Dim, count: Dim, size: int) -> str:
        if (start, count) == (0, size):
            return ":"
        if isinstance(start, int):
            return f"{start}:{self.integer(start + count)}"
        return f"nl.ds({self.integer(start)}, {self.integer(count)})"
