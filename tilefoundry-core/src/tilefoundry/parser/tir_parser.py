"""The statements of a `@prim_func`."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from tilefoundry.ir.core.expr import Var, trip_count
from tilefoundry.ir.structured.form import row_major
from tilefoundry.ir.tir.memory import Buffer, Tile
from tilefoundry.ir.tir.prim_function import PrimFunction
from tilefoundry.ir.tir.procedure import PROGRAM_IDS, Invoke, Procedure
from tilefoundry.ir.tir.stmts import Break, Continue, For, If, Sequential, Stmt, While
from tilefoundry.ir.tir.verify import names_in
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.checks import SizeCheck, collecting_checks
from tilefoundry.ir.types.dim import Axis, DimExpr, DimVar, dim_vars, is_nonnegative, minimum
from tilefoundry.ir.types.shard import Layout, Mesh, MeshAxis
from tilefoundry.ir.types.storage import StorageKind
from tilefoundry.ir.visitor import walk_stmts
from tilefoundry.parser.loops import assigned_names, loop_arguments, loop_kind
from tilefoundry.parser.statements import Jump, StatementParser
from tilefoundry.parser.tir import logic, units
from tilefoundry.parser.tir.raw import Parameter
from tilefoundry.parser.tir.values import Condition, Elementwise, Formula, View, common_dtype, condition, integer, store
from tilefoundry.parser.tir.writer import Writer, writing
from tilefoundry.utils.errors import ProgramError
from tilefoundry.utils.graph import unique


def parse_procedure(function: Any, target: Any) -> Procedure:
    """Run the body of a Python function, and keep the statements that it adds."""
    try:
        with collecting_checks() as checks, writing(Writer()) as writer:
            return _Parser(function, checks, writer).parse(target)
    except ProgramError as error:  # which shows the user's line, so the parser's frames would only bury it
        raise error.with_traceback(None) from error.__cause__


class _Parser(StatementParser):
    """`cells` holds the variables that live in memory, since a real loop or branch assigns to them."""

    decorator = "@prim_func"

    def __init__(self, function: Any, checks: list[SizeCheck], writer: Writer) -> None:
        super().__init__(function, checks)
        self.writer = writer
        self.scope.names["__builtins__"] |= logic.BUILTINS
        self.cells: dict[str, Tile] = {}
        self.inside: list[str] = []  # the kinds of the blocks around the statement being run
        self.after_returns = ExitStack()

    def size(self) -> int:
        return self.writer.count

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
        launched = (stmt.procedure.target for stmt in walk_stmts(body) if isinstance(stmt, Invoke))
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
            self.writer.weights.update([buffer] * param.is_weight)
            self.scope.names[name] = View(Tile(buffer, 0, param.type.shape, row_major(param.type.shape)))
        for var in dim_vars(size for param in params.values() for size in param.type.shape):
            self.writer.declare(var)
        return list(params.values()), roles

    def statement(self, node: ast.stmt) -> Jump | None:
        match node:
            case ast.Assign(targets=targets, value=value):
                self._assign(targets, value)
            case ast.AnnAssign(value=ast.expr() as value):
                self._assign([node.target], value)
            case ast.AugAssign():
                self._update(node)
            case ast.Expr():
                if isinstance(self._value(node.value), Elementwise):
                    raise ProgramError("this result is not used", fix="assign it, as in dst[...] = value")
            case ast.Assert():
                self.assertion(node)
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
                if node.value and self._value(node.value) is not None:
                    raise _returns_error(None)
                return node
            case ast.Break() | ast.Continue():
                return node
            case _:
                fix = "it may have assignments, calls, `if`, `for`, `while`, `with Mesh`, `assert` and a bare `return`"
                raise ProgramError("a @prim_func cannot have this statement", fix=fix)
        return None

    @contextmanager
    def _reading(self, node: ast.AST) -> Iterator[None]:
        """Inside the block, each variable that `node` mentions stands for the value that its cell holds now."""
        mentioned = unique(
            part.id for part in ast.walk(node) if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Load)
        )
        views = {
            name: View(self.cells[name], is_element=not self.cells[name].shape)
            for name in mentioned
            if name in self.cells
        }
        with self.scope.shadowed(
            {name: integer(view, name=f"{name}_now") if _is_counter(view) else view for name, view in views.items()}
        ):
            yield

    def _value(self, node: ast.expr) -> Any:
        with self._reading(node):
            return self.scope.run(node)

    def _assign(self, targets: Sequence[ast.expr], node: ast.expr) -> None:
        self.writer.hint = getattr(targets[0], "id", None)
        value = self._value(node)
        self.writer.hint = None
        is_direct = len(targets) == 1 and (
            isinstance(targets[0], ast.Subscript) or getattr(targets[0], "id", None) in self.cells
        )
        value = value if is_direct else self._settled(value, getattr(targets[0], "id", "value"))
        for target in targets:
            self._bind(target, value)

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

    def _bind(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Name) and target.id in self.cells:
            store(self.cells[target.id], value)
        elif isinstance(target, ast.Tuple) and isinstance(value, tuple) and len(value) == len(target.elts):
            for part, item in zip(target.elts, value, strict=True):
                self._bind(part, item)
        else:
            with self._reading(target):
                self.scope.assign(target, value)
            if changed := set(assigned_names([ast.Expr(target)], subscripted=False)) & set(self.cells):
                raise ProgramError(f"{changed.pop()!r} must be assigned on its own here")

    def _update(self, node: ast.AugAssign) -> None:
        """As in NumPy, `x += y` changes a tensor in place."""
        if not isinstance(node.target, ast.Name):
            with self._reading(node):
                self.scope.run(node)
            return
        old = ast.copy_location(ast.Name(node.target.id, ast.Load()), node.target)
        new = ast.copy_location(ast.BinOp(old, node.op, node.value), node)
        held = self.scope.names.get(old.id)
        if isinstance(held, View) and not held.is_element and old.id not in self.cells:
            store(held.tile, self._value(new))
        else:
            self._assign([node.target], new)

    @contextmanager
    def _nested(self, kind: str, body: Sequence[ast.stmt], index: str | None = None) -> Iterator[None]:
        """Around a block that runs any number of times. What it assigns is a cell, or else ends with it."""
        names, cells, own = self.scope.names, dict(self.cells), self.writer
        assigned = [name for name in assigned_names(body, subscripted=False) if name != index]
        in_place = {
            part.target.id
            for stmt in body
            for part in ast.walk(stmt)
            if isinstance(part, ast.AugAssign) and isinstance(part.target, ast.Name)
        }
        before = {name: names[name] for name in assigned if name in names and name not in cells}
        for name, value in before.items():
            if kind != "units" and (
                isinstance(value, int | float | DimExpr | MeshAxis | Condition) or getattr(value, "is_element", False)
            ):
                self.cells[name] = cells[name] = own.allocate(own.fresh_name(name), common_dtype([value]), ())
                store(cells[name], value)
        if kind == "units" and (shared := set(assigned) & set(cells)):
            raise ProgramError(
                f"all the units would assign to the one {shared.pop()!r}", fix="give it another name here"
            )
        self.cells.pop(index or "", None)
        self.inside.append(kind)
        yield
        self.inside.pop()
        self.cells = {name: cell for name, cell in cells.items() if name != index}
        for name in (*assigned, index) if index else assigned:
            if name not in self.cells and not (name in in_place and names.get(name) is before.get(name)):
                if name in before and kind == "loop" and _is_read_first(name, body):
                    raise ProgramError(
                        f"{name!r} is {before[name]!r}, and changes inside a real loop",
                        fix=f"write {name}[...] = value",
                    )
                names.pop(name, None)
                self.scope.confined.add(name)

    def _body(self, statements: list[ast.stmt], prepare: Callable[[], None] = lambda: None) -> Stmt:
        """The statements as a block of their own."""
        cells = dict(self.cells)
        with self.writer.block() as body:
            prepare()
            self._jump(self.block(statements))
        self.cells = cells
        return Sequential.of(body)

    def _jump(self, jump: Jump | None) -> None:
        if jump is None:
            return
        loops = [kind for kind in self.inside if kind != "branch"]
        if isinstance(jump, ast.Return) or loops[-1:] != ["loop"]:
            message = "this jump would leave a block that cannot be left early"
            raise ProgramError(message, fix="put the rest under an `if`", span=self.scope.span(jump))
        self.writer.emit(Break() if isinstance(jump, ast.Break) else Continue())

    def _if(self, node: ast.If) -> Jump | None:
        test = self._value(node.test)
        holds = self.located(node.test, condition, test)
        # A comparison that is certain is a bool by now. Only `T.raw` makes a Condition that is, to keep its branch.
        if not isinstance(test, Condition) and (is_nonnegative(holds) or is_nonnegative(-1 - holds)):
            return self.block(node.body if is_nonnegative(holds) else node.orelse)
        if not self.inside and not node.orelse and isinstance(node.body[-1], ast.Return) and not node.body[-1].value:
            names = dict(self.scope.names)
            with self._nested("branch", node.body):
                then = self._body(node.body[:-1])
            self.scope.names |= {name: value for name, value in names.items() if name not in self.cells}
            self.after_returns.enter_context(self._otherwise(holds, then))
            return None
        with self._nested("branch", node.body + node.orelse):
            names = dict(self.scope.names)
            then = self._body(node.body)
            for name in assigned_names(node.body, subscripted=False):
                self.scope.names.pop(name, None)
            self.scope.names |= names
            self.writer.emit(If(holds, then, self._body(node.orelse)))
        return None

    @contextmanager
    def _otherwise(self, holds: Any, then: Stmt) -> Iterator[None]:
        with self.writer.block() as rest:
            yield
        self.writer.emit(If(holds, then, Sequential.of(rest)))

    def _for(self, node: ast.For) -> Jump | None:
        own, kind = self.writer, loop_kind(node, self.scope)
        if isinstance(node.iter, ast.Call) and getattr(node.iter.func, "attr", None) == "parallel":
            self._parallel(node, node.iter)
            return None
        with self._reading(node.iter):
            bounds = loop_arguments(node, kind, self.scope) if kind else None
        if bounds is None:
            self.inside.append("unrolled")
            jump = self.unroll(node)
            self.inside.pop()
            return jump
        name, (start, stop), step = node.target.id, map(integer, bounds[:2]), bounds[2]  # type: ignore[attr-defined]
        if not isinstance(step, int):
            own.within(step - 1, 2**62, "a step that varies must be positive, and its excess over 1 of")
        with self._nested("loop", node.body, name):
            axis = Axis(own.fresh_name(name), stop if (start, step) == (0, 1) else trip_count(start, stop, step))
            self.scope.names[name] = index = start + axis * step
            own.windows |= {index: step if stop % step == 0 else minimum(step, stop - index)} if bounds[3] else {}
            own.emit(For(axis, self._body(node.body, lambda: own.declare(axis))))
            own.windows.pop(index, None)
        return None

    def _parallel(self, node: ast.For, call: ast.Call) -> None:
        if (
            not isinstance(node.target, ast.Name)
            or len(call.args) != 1
            or self.scope.run(call.func) is not units.parallel
        ):
            raise ProgramError("a parallel loop is written `for i in T.parallel(n)`")
        extent = integer(self._value(call.args[0]), "a loop's extent")
        mesh = self._value(call.keywords[0].value) if call.keywords else None
        if mesh is not None and (not isinstance(mesh, Mesh) or mesh.size != extent):
            raise ProgramError(f"{mesh!r} is not a mesh of {extent} units")
        with self._nested("units", node.body, node.target.id), units.each_point(node.target.id, extent, mesh) as axis:
            self.scope.names[node.target.id] = axis
            self._jump(self.block(node.body))

    def _while(self, node: ast.While) -> None:
        def test() -> None:
            holds = self.located(node.test, condition, self._value(node.test))
            self.writer.branch(-1 - holds, Sequential((Break(),)))

        with self._nested("loop", node.body):
            body = self._body(node.body, test)
            if not any(isinstance(stmt, Break) for stmt in walk_stmts(body)):
                raise ProgramError("this loop never ends", fix="test something that its body changes, or `break`")
            ends = (at + 1 for at, stmt in enumerate(body.children) if isinstance(stmt, Break))
            self.writer.emit(While(Sequential(body.children[: next(ends, None)])))

    def _with(self, node: ast.With) -> None:
        with ExitStack() as stack:
            stack.enter_context(self._nested("units", node.body))
            for item in node.items:
                if not isinstance(mesh := self._value(item.context_expr), Mesh):
                    raise ProgramError(f"`with` takes a Mesh, not {mesh!r}")
                if item.optional_vars:
                    self.scope.assign(item.optional_vars, mesh)
                stack.enter_context(units.on_mesh(mesh))
            self._jump(self.block(node.body))


def _is_counter(value: Elementwise) -> bool:
    return value.dtype is DType.i64 and not value.shape


def _is_read_first(name: str, body: Sequence[ast.stmt]) -> bool:
    """Whether the first statement that mentions a name reads it."""
    for stmt in body:
        if uses := [part.ctx for part in ast.walk(stmt) if isinstance(part, ast.Name) and part.id == name]:
            return isinstance(stmt, ast.AugAssign) or any(isinstance(use, ast.Load) for use in uses)
    return False


def _returns_error(span: Any) -> ProgramError:
    return ProgramError(
        "a @prim_func returns nothing", fix="take the destination as a parameter, and write to it", span=span
    )
