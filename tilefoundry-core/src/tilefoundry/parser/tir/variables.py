"""The names of a `@prim_func`. One that a real loop or branch assigns to moves into memory, as a cell."""

from __future__ import annotations

import ast
import enum
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from tilefoundry.ir.tir.memory import Tile
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import DimExpr
from tilefoundry.ir.types.shard import MeshAxis
from tilefoundry.parser.ranges import assigned_names
from tilefoundry.parser.scope import Scope
from tilefoundry.parser.tir.values import Condition, Elementwise, Formula, View, common_dtype, integer, store
from tilefoundry.parser.tir.writer import Writer
from tilefoundry.utils.errors import ProgramError
from tilefoundry.utils.graph import unique


class Block(enum.Enum):
    """What a statement can be inside."""

    BRANCH = enum.auto()
    LOOP = enum.auto()
    UNROLLED = enum.auto()
    UNITS = enum.auto()  # a mesh, or a parallel loop


class Variables:
    """A name in `cells` still has its old value in the scope, so every expression must be run under `reading`."""

    def __init__(self, scope: Scope, writer: Writer) -> None:
        self.scope, self.writer = scope, writer
        self.cells: dict[str, Tile] = {}

    def cells_read_by(self, node: ast.AST) -> tuple[str, ...]:
        names = (part.id for part in ast.walk(node) if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Load))
        return unique(name for name in names if name in self.cells) if self.cells else ()

    @contextmanager
    def reading(self, node: ast.AST) -> Iterator[None]:
        """Inside the block, each variable that `node` mentions stands for the value that its cell holds now."""
        now = {}
        for name in self.cells_read_by(node):
            view = View(self.cells[name], is_element=not self.cells[name].shape)
            now[name] = integer(view, name=f"{name}_now") if _is_counter(view) else view
        with self.scope.shadowed(now):
            yield

    def _value(self, node: ast.expr) -> Any:
        with self.reading(node):
            return self.scope.run(node)

    def assign(self, targets: Sequence[ast.expr], node: ast.expr) -> None:
        self.writer.hint = getattr(targets[0], "id", None)
        value = self._value(node)
        self.writer.hint = None
        is_direct = len(targets) == 1 and (
            isinstance(targets[0], ast.Subscript) or getattr(targets[0], "id", None) in self.cells
        )
        value = value if is_direct else self._settled(value, getattr(targets[0], "id", "value"))
        for target in targets:
            self.bind(target, value)

    def _settled(self, value: Any, name: str) -> Any:
        """A value that later writes to memory will not change, unless it is a view."""
        if type(value) in (tuple, list):
            return type(value)(self._settled(item, name) for item in value)
        if not isinstance(value, Formula) and not (isinstance(value, View) and value.is_element):
            return value
        if _is_counter(value):
            return integer(value, name=name)
        tile = self.writer.allocate(self.writer.fresh_name(name), value.dtype, value.shape)
        store(tile, value)
        return View(tile, is_element=not value.shape)

    def bind(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Name) and target.id in self.cells:
            store(self.cells[target.id], value)
        elif isinstance(target, ast.Tuple) and isinstance(value, tuple) and len(value) == len(target.elts):
            for part, item in zip(target.elts, value, strict=True):
                self.bind(part, item)
        else:
            with self.reading(target):
                self.scope.assign(target, value)
            if changed := set(assigned_names([ast.Expr(target)], subscripted=False)) & set(self.cells):
                raise ProgramError(f"{changed.pop()!r} must be assigned on its own here")

    def update(self, node: ast.AugAssign) -> None:
        """As in NumPy, `x += y` changes a tensor in place."""
        if not isinstance(node.target, ast.Name):
            with self.reading(node):
                self.scope.run(node)
            return
        old = ast.copy_location(ast.Name(node.target.id, ast.Load()), node.target)
        new = ast.copy_location(ast.BinOp(old, node.op, node.value), node)
        held = self.scope.names.get(old.id)
        if isinstance(held, View) and not held.is_element and old.id not in self.cells:
            store(held.tile, self._value(new))
        else:
            self.assign([node.target], new)

    @contextmanager
    def nested(self, kind: Block, body: Sequence[ast.stmt], index: str | None = None) -> Iterator[None]:
        """Around a block that runs any number of times. What it assigns is a cell, or else ends with it."""
        names = self.scope.names
        assigned = [name for name in assigned_names(body, subscripted=False) if name != index]
        before = {name: names[name] for name in assigned if name in names and name not in self.cells}
        if kind is not Block.UNITS:
            self._make_cells(before)
        elif shared := set(assigned) & set(self.cells):
            raise ProgramError(
                f"all the units would assign to the one {shared.pop()!r}", fix="give it another name here"
            )
        self.cells.pop(index or "", None)
        cells = dict(self.cells)
        yield
        self.cells, in_place = cells, _updated_names(body)
        for name in (*assigned, index) if index else assigned:
            if name in cells or (name in in_place and names.get(name) is before.get(name)):
                continue
            if name in before and kind is Block.LOOP and _is_read_first(name, body):
                raise ProgramError(
                    f"{name!r} is {before[name]!r}, and changes inside a real loop", fix=f"write {name}[...] = value"
                )
            names.pop(name, None)
            self.scope.confined.add(name)

    def _make_cells(self, values: dict[str, Any]) -> None:
        """For those that are one number each."""
        for name, value in values.items():
            if isinstance(value, int | float | DimExpr | MeshAxis | Condition) or getattr(value, "is_element", False):
                self.cells[name] = self.writer.allocate(self.writer.fresh_name(name), common_dtype([value]), ())
                store(self.cells[name], value)


def _updated_names(body: Sequence[ast.stmt]) -> set[str]:
    """Those on the left of a `+=` or the like."""
    updates = (part for stmt in body for part in ast.walk(stmt) if isinstance(part, ast.AugAssign))
    return {update.target.id for update in updates if isinstance(update.target, ast.Name)}


def _is_counter(value: Elementwise) -> bool:
    return value.dtype is DType.i64 and not value.shape


def _is_read_first(name: str, body: Sequence[ast.stmt]) -> bool:
    """Whether the first statement that mentions a name reads it."""
    for stmt in body:
        if uses := [part.ctx for part in ast.walk(stmt) if isinstance(part, ast.Name) and part.id == name]:
            return isinstance(stmt, ast.AugAssign) or any(isinstance(use, ast.Load) for use in uses)
    return False
