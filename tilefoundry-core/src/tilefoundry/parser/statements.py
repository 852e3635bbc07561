"""What the parsers of `@func` and `@prim_func` share: parameters, ordinary Python statements, and source positions."""

from __future__ import annotations

import abc
import ast
import operator
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from types import FunctionType
from typing import Any, ClassVar, TypeAlias

import attrs

from tilefoundry.ir.core.expr import Var
from tilefoundry.ir.hir.signature import solve_sizes
from tilefoundry.ir.types import limits
from tilefoundry.ir.types.checks import SizeCheck, require
from tilefoundry.ir.types.dim import Dim, DimVar, atoms_of, dim_vars
from tilefoundry.ir.types.shard import Mesh
from tilefoundry.parser.annotation import Annotation
from tilefoundry.parser.scope import Scope, compares_sizes
from tilefoundry.parser.source import definition_of, visible_names
from tilefoundry.utils.errors import ProgramError, Span

Jump: TypeAlias = ast.Return | ast.Break | ast.Continue
_BRANCHES = (ast.If, ast.IfExp, ast.Break, ast.Return, ast.For)
_SAMPLED_TRIPS = 64  # after which a loop whose trips are all alike shows how long it will be
_IDLE_TRIPS = 4  # for each op that is allowed: Python loops may do other work too
# Each comparison as the two sides of a SizeCheck.
_ORDERS: dict[type, Callable[[Dim, Dim], tuple[Dim, Dim]]] = {
    ast.Eq: lambda a, b: (a, b),
    ast.LtE: lambda a, b: (a, b),
    ast.Lt: lambda a, b: (a + 1, b),
    ast.GtE: lambda a, b: (b, a),
    ast.Gt: lambda a, b: (b + 1, a),
}


class StatementParser(abc.ABC):
    """Runs a body one statement at a time. A subclass says what each kind of statement does."""

    decorator: ClassVar[str]

    def __init__(self, function: Any, checks: list[SizeCheck]) -> None:
        if not isinstance(function, FunctionType):
            raise ProgramError(f"{self.decorator} decorates a function, not {function!r}")
        self.function, self.checks = function, checks
        self.definition = definition_of(function, self.decorator)
        self.scope = Scope(function.__code__.co_filename, visible_names(function))
        self.own_names = {*function.__code__.co_varnames, *function.__code__.co_cellvars}
        self._trips = 0

    @abc.abstractmethod
    def statement(self, node: ast.stmt) -> Jump | None:
        """Run one statement, and return the jump that ended it, if one did."""

    @abc.abstractmethod
    def size(self) -> int:
        """The ops, or statements, so far."""

    def enter(self, span: Span) -> None:  # noqa: B027 (a subclass need not care)
        """Called before each statement."""

    def reading(self, node: ast.AST) -> AbstractContextManager[None]:
        """Inside the block, the names that `node` mentions stand for what they hold now."""
        return nullcontext()

    def value(self, node: ast.expr) -> Any:
        with self.reading(node):
            return self.scope.run(node)

    def bind(self, target: ast.expr, value: Any) -> None:
        self.scope.assign(target, value)

    def mesh(self, item: ast.withitem) -> Mesh:
        """The mesh that a `with` opens, which is given its name."""
        if not isinstance(mesh := self.value(item.context_expr), Mesh):
            raise ProgramError(f"`with` takes a Mesh, not {mesh!r}")
        if item.optional_vars:
            self.scope.assign(item.optional_vars, mesh)
        return mesh

    def parameters(self) -> dict[str, Var]:
        """Each parameter, by its name in the source."""
        spec = self.definition.args
        if spec.vararg or spec.kwarg or spec.kwonlyargs or spec.defaults:
            raise ProgramError(
                f"a {self.decorator} takes a fixed list of tensors: no defaults, *args, **kwargs or keyword-only ones",
                fix="keep settings in an enclosing function or in globals",
                span=self.scope.span(self.definition),
            )
        params: dict[str, Var] = {}
        for arg in (*spec.posonlyargs, *spec.args):
            annotation = arg.annotation and self.annotation(arg.arg, arg.annotation)
            if not isinstance(annotation, Annotation):
                fix = f'write {arg.arg}: Tensor[(4, 8), "f32"]'
                fix = f"a {self.decorator} in a module takes no self" if arg.arg == "self" else fix
                raise ProgramError(f"the parameter {arg.arg!r} has no tensor type", fix=fix, span=self.scope.span(arg))
            self.located(arg, require, annotation.type.layout_check())
            name = annotation.name or arg.arg
            if any(name == other.name for other in params.values()):
                raise ProgramError(f"two parameters are named {name!r}", span=self.scope.span(arg))
            params[arg.arg] = Var(annotation.type, name, annotation.is_weight, span=self.scope.span(arg))
        return params

    def annotation(self, name: str, node: ast.expr) -> Any:
        value = self.function.__annotations__.get(name, "")
        if isinstance(value, str):  # postponed, quoted, or both
            value = self.scope.run(node)
        if isinstance(value, str):
            value = self.scope.run_text(value, node)
        return value

    def block(self, statements: list[ast.stmt]) -> Jump | None:
        """Run statements up to the first that jumps, and return that one."""
        for statement in statements:
            if jump := self.located(statement, self.statement, statement):
                return jump  # type: ignore[no-any-return]
        return None

    def located(self, node: ast.stmt | ast.expr | ast.arg, action: Callable[..., Any], *args: Any) -> Any:
        """Do something, and tie the errors and the size checks that it gives rise to to `node`."""
        span, first = self.scope.span(node), len(self.checks)
        self.enter(span)
        try:
            result = action(*args)
        except ProgramError as error:
            error.span = error.span or span
            raise
        except RecursionError:
            raise ProgramError("this nests too deeply", fix="flatten its tuples or its blocks", span=span) from None
        self.checks[first:] = [attrs.evolve(check, span=check.span or span) for check in self.checks[first:]]
        return result

    def unroll(self, node: ast.For) -> Jump | None:
        """A `for` over Python values. One whose trips are all alike is refused as soon as it is sure to be too long."""
        self.scope.assign(ast.copy_location(ast.Name("__items__", ast.Store()), node.iter), self.value(node.iter))
        items = self.scope.run_text("iter(__items__)", node.iter)
        is_uniform = not any(isinstance(each, _BRANCHES) for inner in node.body for each in ast.walk(inner))
        before, end = self.size(), object()
        for trips in range(1, limits.MOST_OPS + 2):
            self.scope.names["__items__"], self.scope.names["__end__"] = items, end
            with self.reading(node.iter):  # a generator reads its names only now
                item = self.scope.run_text("next(__items__, __end__)", node.iter)
            if item is end:
                return None
            self.bind(node.target, item)
            jump = self.block(node.body)
            if isinstance(jump, ast.Return | ast.Break):
                return jump if isinstance(jump, ast.Return) else None
            self._trips += 1
            limits.require_size(self._trips // _IDLE_TRIPS)
            if is_uniform and trips == _SAMPLED_TRIPS:
                limits.require_size(self.size() + (self.size() - before) // trips * operator.length_hint(items))
        limits.require_size(trips)
        return None

    def assertion(self, node: ast.Assert) -> None:
        """An `assert` that compares sizes is checked at each call, if it cannot be decided now."""
        is_all = isinstance(node.test, ast.BoolOp) and isinstance(node.test.op, ast.And)
        for test in node.test.values if is_all else [node.test]:  # type: ignore[attr-defined]
            if isinstance(test, ast.Compare) and all(type(op) in _ORDERS for op in test.ops):
                sides = [self.scope.run(side) for side in (test.left, *test.comparators)]
                if compares_sizes(sides):
                    message = str(self.scope.run(node.msg)) if node.msg else "the assertion fails"
                    for op, left, right in zip(test.ops, sides, sides[1:], strict=False):
                        _require_at_call(SizeCheck(*_ORDERS[type(op)](left, right), isinstance(op, ast.Eq), message))
                    continue
            self.scope.run(ast.copy_location(ast.Assert(test, node.msg), node))

    def require_readable(self, params: list[Var], used: list[Dim]) -> None:
        """Every size must follow from the arguments' shapes."""
        declared = [dim for param in params for dim in param.type.shape]
        known = solve_sizes((dim, dim) for dim in declared)
        names: dict[str, object] = {}
        for var in dim_vars([*declared, *used, *(dim for check in self.checks for dim in (check.left, check.right))]):
            if var not in known:
                raise ProgramError(
                    f"the size of {var} cannot be read from the shapes of the arguments",
                    fix=f"give some parameter an axis of size {var}",
                )
            if names.setdefault(var.name, var) != var:
                raise ProgramError(f"two DimVars with different ranges are both named {var.name!r}", fix="rename one")


def _require_at_call(check: SizeCheck) -> None:
    """Only sizes are known at the call, so a check of anything else must be decided now."""
    leaves = {atom for side in (check.left, check.right) for atom in atoms_of(side) if not atom.operands}
    if check.verdict() is None and not all(isinstance(atom, DimVar) for atom in leaves):
        raise ProgramError(
            "an assertion is decided before the function runs, and this one depends on what it computes",
            fix="assert only on sizes and Python values",
        )
    require(check)
