"""TIR as the source of a `@prim_func`. What `T`'s own functions would not rebuild exactly is spelled with `T.raw`."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterator
from typing import Any

import attrs

from tilefoundry.ir.structured import BinaryKind, Combiner, Scalar, UnaryKind
from tilefoundry.ir.structured.access import dims_in
from tilefoundry.ir.structured.form import row_major
from tilefoundry.ir.structured.kinds import COMPARISONS
from tilefoundry.ir.structured.scalar import Apply, Input, Literal, nodes_of
from tilefoundry.ir.tile import TensorCall
from tilefoundry.ir.tir.memory import Ramp, Tile
from tilefoundry.ir.tir.prim_function import PrimFunction
from tilefoundry.ir.tir.procedure import IntrinsicCall, Invoke, Parallel, Procedure
from tilefoundry.ir.tir.stmts import (
    Allocate,
    Barrier,
    Break,
    CheckIndex,
    Continue,
    For,
    If,
    Let,
    Sequential,
    Stmt,
    While,
)
from tilefoundry.ir.tir.tile_stmts import Copy, Map, Mma
from tilefoundry.ir.types.dim import Axis, Dim, DimVar, from_terms, is_fixed_by_call, is_nonnegative, terms_of
from tilefoundry.plugins import current_manager
from tilefoundry.printer.spelling import Spelling, definition, indented

_INFIX: dict[Any, str] = {BinaryKind.ADD: "+", BinaryKind.SUB: "-", BinaryKind.MUL: "*", BinaryKind.DIV: "/"}


class ProcedurePrinter:
    """`wholes` has the tile that each buffer's variable stands for."""

    def __init__(self, function: Procedure | PrimFunction, spelling: Spelling) -> None:
        self.function, self.spelling = function, spelling
        self.T = spelling.imported("T")
        self.wholes: set[Tile] = set()
        self.local: set[Any] = set()
        self.meshes: list[Any] = []

    def lines(self, target: str | None = None) -> list[str]:
        function, spelling = self.function, self.spelling
        tir = function.tir if isinstance(function, Procedure) else function
        if isinstance(function, Procedure) and (function.params or not tir.buffers):
            pairs = list(zip(function.params, tir.buffers, strict=True))
            params = [spelling.parameter(param, buffer.name) for param, buffer in pairs]
            self.wholes |= {Tile(buffer, 0, param.type.shape, row_major(param.type.shape)) for param, buffer in pairs}
        else:
            params = self._raw_parameters(tir)
        body = [*(spelling.assertions(function) if isinstance(function, Procedure) else ()), *self._statement(tir.body)]
        decorator = f"@{spelling.imported('prim_func')}" + (f"(target={target})" if target else "")
        return definition(decorator, tir.name, params, "", body)

    def _raw_parameters(self, tir: PrimFunction) -> list[str]:
        passed = len(tir.buffers) - tir.constants
        params = [
            f'{buffer}: {self.T}.raw.buffer("{buffer.dtype}"{", constant=True" * (number >= passed)})'
            for number, buffer in enumerate(tir.buffers)
        ]
        integers = [*tir.scalars, *([] if tir.task is None else [tir.task])]
        for name in integers:
            own, role = self.spelling.dim(name), ", task=True" * (name is tir.task)
            params.append(f"{own if isinstance(name, DimVar) else name}: {self.T}.raw.integer({own}{role})")
        self.wholes |= {Tile(buffer, 0) for buffer in tir.buffers}
        self.local.update(integers)
        return params

    def _part(self, part: Any) -> str:
        match part:
            case Tile() if part in self.wholes:
                return part.buffer.name
            case Tile():
                axes = (part.shape, part.strides) if part.shape else ()
                return f"{self.T}.raw.view({part.buffer}, {self._parts(part.offset, *axes)})"
            case Ramp():
                return f"{self.T}.raw.ramp({self._parts(*attrs.astuple(part, recurse=False))})"
            case tuple():
                return f"({self._parts(*part)}{',' * (len(part) == 1)})"
            case Combiner():
                return f'"{part.name.lower()}"'
        return self.spelling.value(part, self.local)

    def _parts(self, *parts: Any) -> str:
        return ", ".join(map(self._part, parts))

    def _condition(self, dim: Dim) -> str:
        if dim in (0, -1):
            return str(dim == 0)
        if is_nonnegative(dim) or is_nonnegative(-1 - dim):
            return f"{self.T}.raw.condition({self._part(dim)})"
        positive = from_terms(term for term in terms_of(dim) if term[1] > 0)
        return f"{self._part(positive)} >= {self._part(positive - dim)}"

    def _block(self, head: str, body: Stmt, *names: Any) -> list[str]:
        local, wholes = set(self.local), set(self.wholes)
        self.local.update(names)
        lines = [f"{head}:", *indented(self._statement(body))]
        self.local, self.wholes = local, wholes
        return lines

    def _statement(self, stmt: Stmt) -> Iterator[str]:
        match stmt:
            case Sequential():
                yield from (line for child in stmt.body for line in self._statement(child))
            case For(axis=axis):
                head = f"for {axis} in {self.spelling.imported('range', 'builtins')}({self._part(axis.extent)})"
                yield from self._block(head, stmt.body, axis)
            case Parallel(axis=axis):
                mesh = f", mesh={self._part(stmt.mesh)}" if stmt.mesh else ""
                self.meshes.append(stmt.mesh)
                yield from self._block(
                    f"for {axis} in {self.T}.parallel({self._part(axis.extent)}{mesh})", stmt.body, axis
                )
                self.meshes.pop()
            case While():
                yield from self._block("while True", stmt.body)
            case If():
                yield from self._block(f"if {self._condition(stmt.condition)}", stmt.then)
                yield from self._block("else", stmt.otherwise) if stmt.otherwise != Sequential() else ()
            case Break() | Continue():
                yield type(stmt).__name__.lower()
            case Allocate() | Let() | CheckIndex():
                yield self._declaration(stmt)
            case _:
                yield self._plain(stmt) or self._raw(stmt)

    def _declaration(self, stmt: Allocate | Let | CheckIndex) -> str:
        if isinstance(stmt, Allocate):
            buffer, needs = stmt.buffer, stmt.requirements
            self.wholes.add(Tile(buffer, 0, (needs.bytes // buffer.dtype.bytes,), (1,)))
            fields = self._parts(buffer.dtype, needs.bytes, buffer.storage, needs.alignment)
            return f"{buffer} = {self.T}.raw.allocate({fields})"
        name = stmt.name
        bounds = f"below={self._part(name.extent)}" if isinstance(name, Axis) else self._parts(*name.bounds)
        fields = self._parts(*attrs.astuple(stmt, recurse=False)[1:])
        self.local.add(name)
        return f"{name} = {self.T}.raw.{'let' if isinstance(stmt, Let) else 'check_index'}({fields}, {bounds})"

    def _plain(self, stmt: Stmt) -> str | None:
        """The statement as a person would write it, where that is exact."""
        match stmt:
            case Copy(token=None):
                return f"{self.T}.copy({self._parts(stmt.src, stmt.dst)})"
            case Mma(accumulate=0) if stmt.acc.dtype is stmt.lhs.dtype.compute is stmt.rhs.dtype.compute:
                return f"{self.T}.mma({self._parts(stmt.acc, stmt.lhs, stmt.rhs)})"
            case Map(body=Apply(kind=UnaryKind() | BinaryKind() as kind, operands=args), operands=tiles) if (
                args == tuple(Input(number, args[0].dtype) for number in range(len(tiles)))
                and len({each for each in tiles if isinstance(each, Tile)}) == len(args)
                and stmt.body.dtype is stmt.dst.dtype
                and (kind in COMPARISONS or args[0].dtype is stmt.dst.dtype)  # a body may narrow what it is given
            ):
                name = "unary" if len(args) == 1 else "binary"
                return f'{self.T}.{name}({self._parts(*tiles, stmt.dst)}, kind="{kind}")'
            case Barrier() if self.meshes and self.meshes[-1]:
                return f"{self.T}.sync({self._part(self.meshes[-1])})"
            case IntrinsicCall():
                name, module = stmt.intrinsic.name, stmt.intrinsic.verifier.__module__
                is_global = module != "__main__" and getattr(sys.modules.get(module), name, None) is stmt.intrinsic
                callee = self.spelling.imported(name, module) if is_global else f"{self.T}.{name}"
                return f"{callee}({self._parts(*stmt.args)})"
            case TensorCall():
                return self._instruction(stmt)
            case Invoke():
                return self._invoke(stmt)
        return None

    def _instruction(self, call: TensorCall) -> str:
        instruction = current_manager().registry("instruction").find(call.name)
        if instruction is None:  # it has only a dispatch callback
            return f"{self.T}.raw.tensorcall({self._parts(call.name, call.operands, str(call.scope), call.attributes)})"
        pairs = zip(instruction.operands, call.operands, strict=True)
        args = [self._condition(value) if operand.is_condition else self._part(value) for operand, value in pairs]  # type: ignore[arg-type]
        args += [f"{name}={self._part(value)}" for name, value in call.attributes]
        args += [f'scope="{call.scope}"'] * (call.scope != instruction.scopes[0])
        return f"{self.T}.{call.name}({', '.join(args)})"

    def _invoke(self, call: Invoke) -> str:
        callee, grid = self.spelling.references[call.procedure], call.grid or ()
        sizes = dims_in((tuple(tile.shape for tile in call.args), grid))
        if not all(map(is_fixed_by_call, sizes)) or not all(map(is_nonnegative, grid)):
            return f"{self.T}.raw.invoke({callee}, {self._parts(call.args, call.grid, call.block)})"
        if call.grid is None:
            return f"{callee}({self._parts(*call.args)})"
        args = [callee, *map(self._part, call.args), f"grid={self._part(grid)}", f"block={call.block}"]
        return f"{self.spelling.imported('launch')}({', '.join(args)})"

    def _raw(self, stmt: Stmt) -> str:
        count = len(getattr(stmt, "operands", ()))
        parts = (
            self._lambda(part, count) if isinstance(part, Scalar) else self._part(part)
            for part in attrs.astuple(stmt, recurse=False)
        )
        return f"{self.T}.raw.{type(stmt).__name__.lower()}({', '.join(parts)})"

    def _lambda(self, body: Scalar, count: int) -> str:
        """A value that is used twice is named where it first appears."""
        uses = Counter(arg for node in nodes_of(body) for arg in node.args)
        named: dict[Scalar, str] = {}

        def text(node: Scalar) -> str:
            if isinstance(node, Input) or node in named:
                return named.get(node) or f"x{node.number}"  # type: ignore[attr-defined]
            if isinstance(node, Literal):
                return f"{self.T}.raw.literal({self._parts(node.value, node.dtype)})"
            assert isinstance(node, Apply)
            if node.kind in _INFIX and all(arg.dtype is node.dtype for arg in node.args):
                left, right = node.args
                is_number = isinstance(right, Literal) and not isinstance(left, Literal)
                own = f"({text(left)} {_INFIX[node.kind]} {self._part(right.value) if is_number else text(right)})"  # type: ignore[attr-defined]
            else:
                own = f"{self.T}.raw.apply({self._parts(node.kind, node.dtype)}, {', '.join(map(text, node.args))})"
            if uses[node] > 1:
                named[node] = f"t{len(named)}"
                return f"({named[node]} := {own})"
            return own

        return f"lambda{' ' * bool(count)}{', '.join(f'x{number}' for number in range(count))}: {text(body)}"
