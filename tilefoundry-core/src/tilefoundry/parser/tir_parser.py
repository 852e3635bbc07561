"""The statements of a `@prim_func`."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

from tilefoundry.ir.calls import invoked_by
from tilefoundry.ir.core.expr import Var, trip_count
from tilefoundry.ir.structured.form import row_major
from tilefoundry.ir.tir.memory import Buffer, Tile
from tilefoundry.ir.tir.prim_function import PrimFunction
from tilefoundry.ir.tir.procedure import PROGRAM_IDS, Procedure
from tilefoundry.ir.tir.stmts import Break, Continue, For, If, Sequential, Stmt, While
from tilefoundry.ir.tir.uses import names_in
from tilefoundry.ir.types.checks import SizeCheck, collecting_checks
from tilefoundry.ir.types.dim import LARGEST_SIZE, Axis, Dim, DimVar, dim_vars, is_nonnegative, minimum
from tilefoundry.ir.types.shard import Layout, Mesh
from tilefoundry.ir.types.storage import StorageKind
from tilefoundry.ir.visitor import walk_stmts
from tilefoundry.parser.ranges import LoopRange, assigned_names, loop_kind, loop_range
from tilefoundry.parser.statements import Jump, StatementParser
from tilefoundry.parser.tir import logic, units
from tilefoundry.parser.tir.raw import Parameter
from tilefoundry.parser.tir.values import Condition, Elementwise, View, condition, integer
from tilefoundry.parser.tir.variables import Block, Variables
from tilefoundry.parser.tir.writer import Writer, writing
from tilefoundry.utils.errors import ProgramError, Span
from tilefoundry.utils.graph import unique


def parse_procedure(function: Any, target: Any) -> Procedure:
    """Run the body of a Python function, and keep the statements that it adds."""
    try:
        with collecting_checks() as checks, writing(Writer()) as writer:
            return _Parser(function, checks, writer).parse(target)
    except ProgramError as error:  # which shows the user's line, so the parser's frames would only bury it
        raise error.with_traceback(None) from error.__cause__


class _Parser(StatementParser):
    decorator = "@prim_func"

    def __init__(self, function: Any, checks: list[SizeCheck], writer: Writer) -> None:
        super().__init__(function, checks)
        self.writer = writer
        self.scope.names["__builtins__"] |= logic.BUILTINS
        self.variables = Variables(self.scope, writer)
        self.inside: list[Block] = []  # the blocks around the statement being run
        self.after_returns = ExitStack()

    def size(self) -> int:
        return self.writer.count

    def reading(self, node: ast.AST) -> AbstractContextManager[None]:
        return self.variables.reading(node)

    def bind(self, target: ast.expr, value: Any) -> None:
        self.variables.bind(target, value)

    def parse(self, target: Any) -> Procedure:
        definition, writer = self.definition, self.writer
        params, roles = self._declare_parameters()
        for name in self.own_names - {arg.arg for arg in (*definition.args.posonlyargs, *definition.args.args)}:
            self.scope.names.pop(name, None)
        if definition.returns and self.annotation("return", definition.returns) is not None:
            raise _returns_error(self.scope.span(definition.returns))
        with self.after_returns:
            self.block(definition.body)
        body = writer.finish()
        used = unique(name for stmt in walk_stmts(body) for name in sorted(names_in(stmt), key=str))
        scalars = [name for name in used if isinstance(name, DimVar) or name in PROGRAM_IDS]
        if params or not roles:
            self.located(definition, self.require_readable, params, scalars)
        launched = (each.target for each in invoked_by(body))
        tir = PrimFunction(
            definition.name,
            tuple(name for name, role in roles if role in ("buffer", "constant")),
            tuple(sorted(scalars, key=str) if params else (name for name, role in roles if role == "scalar")),
            body,
            next((name for name, role in roles if role == "task"), None),
            sum(role == "constant" for _, role in roles),
        )
        target = next((each for each in (target, *launched) if each is not None), None)
        return Procedure(definition.name, tuple(params), tir, unique(self.checks), self.scope.span(definition), target)

    def _declare_parameters(self) -> tuple[list[Var], list[tuple[Any, str]]]:
        roles: list[tuple[Any, str]] = []
        for arg in self.definition.args.args:  # as the compiler's own TIR is printed
            annotation = arg.annotation and self.annotation(arg.arg, arg.annotation)
            if not isinstance(annotation, Parameter):
                break
            name = self.located(arg, annotation.make, arg.arg)
            roles.append((name, annotation.role))
            self.writer.declare(name)
            self.scope.names[arg.arg] = View(Tile(name, 0)) if isinstance(name, Buffer) else name
        if roles and len(roles) == len(self.definition.args.args):
            return [], roles
        params = self.parameters()
        for name, param in params.items():
            if isinstance(param.type.layout, Layout) and param.type.layout != Layout(param.type.layout.shape):
                raise ProgramError(
                    "arguments come in row-major order", fix="make a T.tensor_view of it", span=param.span
                )
            buffer = Buffer(self.writer.fresh_name(name), param.type.dtype, StorageKind.GMEM)
            roles.append((buffer, "buffer"))
            self.writer.declare(buffer)
            self.writer.sizes[buffer] = param.type.size
            if param.is_weight:
                self.writer.weights.add(buffer)
            self.scope.names[name] = View(Tile(buffer, 0, param.type.shape, row_major(param.type.shape)))
        for var in dim_vars(size for param in params.values() for size in param.type.shape):
            self.writer.declare(var)
        return list(params.values()), roles

    def statement(self, node: ast.stmt) -> Jump | None:
        match node:
            case ast.Assign(targets=targets, value=value):
                self.variables.assign(targets, value)
            case ast.AnnAssign(value=ast.expr() as value):
                self.variables.assign([node.target], value)
            case ast.AugAssign():
                self.variables.update(node)
            case ast.Expr():
                if isinstance(self.value(node.value), Elementwise):
                    raise ProgramError("this result is not used", fix="assign it, as in dst[...] = value")
            case ast.Assert():
                self._assert(node)
            case ast.Raise() | ast.Pass():
                self.scope.run(node)
            case ast.If():
                return self._if(node)
            case ast.For(orelse=[]):
                return self._for(node)
            case ast.While(orelse=[]):
                self._while(node)
            case ast.With():
                self._with(node)
            case ast.Return():
                if node.value and self.value(node.value) is not None:
                    raise _returns_error(None)
                return node
            case ast.Break() | ast.Continue():
                return node
            case _:
                fix = "it may have assignments, calls, `if`, `for`, `while`, `with Mesh`, `assert` and a bare `return`"
                raise ProgramError("a @prim_func cannot have this statement", fix=fix)
        return None

    def _assert(self, node: ast.Assert) -> None:
        if changing := self.variables.cells_read_by(node.test):
            raise ProgramError(
                f"an assertion is decided before the function runs, and {changing[0]!r} changes while it does",
                fix="assert only on sizes and Python values",
            )
        self.assertion(node)

    @contextmanager
    def _nested(self, kind: Block, body: Sequence[ast.stmt], index: str | None = None) -> Iterator[None]:
        with self.variables.nested(kind, body, index):
            self.inside.append(kind)
            yield
            self.inside.pop()

    def _body(self, statements: list[ast.stmt], prepare: Callable[[], None] = lambda: None) -> Stmt:
        """The statements as a block of their own."""
        cells = dict(self.variables.cells)
        with self.writer.block() as body:
            prepare()
            self._jump(self.block(statements))
        self.variables.cells = cells
        return Sequential.of(body)

    def _jump(self, jump: Jump | None) -> None:
        if jump is None:
            return
        loops = [kind for kind in self.inside if kind is not Block.BRANCH]
        if isinstance(jump, ast.Return) or loops[-1:] != [Block.LOOP]:
            message = "this jump would leave a block that cannot be left early"
            raise ProgramError(message, fix="put the rest under an `if`", span=self.scope.span(jump))
        self.writer.emit(Break() if isinstance(jump, ast.Break) else Continue())

    def _if(self, node: ast.If) -> Jump | None:
        test = self.value(node.test)
        holds = self.located(node.test, condition, test)
        # A comparison that is certain is a bool by now. Only `T.raw` makes a Condition that is, to keep its branch.
        if not isinstance(test, Condition) and (is_nonnegative(holds) or is_nonnegative(-1 - holds)):
            return self.block(node.body if is_nonnegative(holds) else node.orelse)
        if not self.inside and not node.orelse and isinstance(node.body[-1], ast.Return) and not node.body[-1].value:
            self._early_return(holds, node.body)
            return None
        with self._nested(Block.BRANCH, node.body + node.orelse):
            names = dict(self.scope.names)
            then = self._body(node.body)
            for name in assigned_names(node.body, subscripted=False):
                self.scope.names.pop(name, None)
            self.scope.names |= names
            self.writer.emit(If(holds, then, self._body(node.orelse)))
        return None

    def _early_return(self, holds: Dim, body: list[ast.stmt]) -> None:
        """The rest of the function becomes the other branch."""
        names = dict(self.scope.names)
        with self._nested(Block.BRANCH, body):
            then = self._body(body[:-1])
        self.scope.names |= {name: value for name, value in names.items() if name not in self.variables.cells}
        self.after_returns.enter_context(self._otherwise(holds, then))

    @contextmanager
    def _otherwise(self, holds: Dim, then: Stmt) -> Iterator[None]:
        with self.writer.block() as rest:
            yield
        self.writer.emit(If(holds, then, Sequential.of(rest)))

    def _for(self, node: ast.For) -> Jump | None:
        if isinstance(node.iter, ast.Call) and getattr(node.iter.func, "attr", None) == "parallel":
            self._parallel(node, node.iter)
            return None
        if kind := loop_kind(node, self.scope):
            with self.reading(node.iter):
                over = loop_range(node, kind, self.scope)
            self._loop(node, over)
            return None
        self.inside.append(Block.UNROLLED)
        jump = self.unroll(node)
        self.inside.pop()
        return jump

    def _loop(self, node: ast.For, over: LoopRange) -> None:
        assert isinstance(node.target, ast.Name)
        writer, name = self.writer, node.target.id
        start, stop, step = integer(over.start), integer(over.stop), over.step
        if not isinstance(step, int):
            writer.within(step - 1, LARGEST_SIZE, "a step that varies must be positive, and its excess over 1 of")
        with self._nested(Block.LOOP, node.body, name):
            axis = Axis(writer.fresh_name(name), stop if (start, step) == (0, 1) else trip_count(start, stop, step))
            self.scope.names[name] = index = start + axis * step
            if over.is_window:
                writer.windows[index] = step if stop % step == 0 else minimum(step, stop - index)
            writer.emit(For(axis, self._body(node.body, lambda: writer.declare(axis))))
            writer.windows.pop(index, None)

    def _parallel(self, node: ast.For, call: ast.Call) -> None:
        if (
            not isinstance(node.target, ast.Name)
            or len(call.args) != 1
            or any(keyword.arg != "mesh" for keyword in call.keywords)
            or self.scope.run(call.func) is not units.parallel
        ):
            raise ProgramError("a parallel loop is written `for i in T.parallel(n)`")
        extent = integer(self.value(call.args[0]), "a loop's extent")
        mesh = self.value(call.keywords[0].value) if call.keywords else None
        if mesh is not None and (not isinstance(mesh, Mesh) or mesh.size != extent):
            raise ProgramError(f"{mesh!r} is not a mesh of {extent} units")
        with (
            self._nested(Block.UNITS, node.body, node.target.id),
            units.each_point(node.target.id, extent, mesh) as axis,
        ):
            self.scope.names[node.target.id] = axis
            self._jump(self.block(node.body))

    def _while(self, node: ast.While) -> None:
        def test() -> None:
            holds = self.located(node.test, condition, self.value(node.test))
            self.writer.branch(-1 - holds, Sequential((Break(),)))

        with self._nested(Block.LOOP, node.body):
            body = self._body(node.body, test)
            if not any(isinstance(stmt, Break) for stmt in walk_stmts(body)):
                raise ProgramError("this loop never ends", fix="test something that its body changes, or `break`")
            ends = (at + 1 for at, stmt in enumerate(body.children) if isinstance(stmt, Break))
            self.writer.emit(While(Sequential(body.children[: next(ends, None)])))

    def _with(self, node: ast.With) -> None:
        with ExitStack() as stack:
            stack.enter_context(self._nested(Block.UNITS, node.body))
            for item in node.items:
                stack.enter_context(units.on_mesh(self.mesh(item)))
            self._jump(self.block(node.body))


def _returns_error(span: Span | None) -> ProgramError:
    return ProgramError(
        "a @prim_func returns nothing", fix="take the destination as a parameter, and write to it", span=span
    )
