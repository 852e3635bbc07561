"""The statements of a `@func`."""

from __future__ import annotations

import ast
import typing
from types import FunctionType
from typing import Any

import attrs

from tilefoundry.ir.core.expr import Expr, Var
from tilefoundry.ir.hir.function import Function
from tilefoundry.ir.hir.signature import solve_sizes
from tilefoundry.ir.hir.trace import Trace, tracing, unwrap
from tilefoundry.ir.hir.traced import Traced
from tilefoundry.ir.structured.form import contents
from tilefoundry.ir.types.checks import require_equal
from tilefoundry.ir.types.dim import Dim, dim_vars
from tilefoundry.ir.types.tensor import TensorType, TupleType, Type, flatten, tensor_leaves
from tilefoundry.ir.visitor import walk_exprs
from tilefoundry.parser.annotation import Annotation
from tilefoundry.parser.loops import is_real_loop, parse_loop
from tilefoundry.parser.scope import Scope
from tilefoundry.parser.source import definition_of, visible_names
from tilefoundry.utils.errors import ProgramError
from tilefoundry.utils.graph import unique

_Jump = ast.Return | ast.Break | ast.Continue


def parse_function(function: Any) -> Function:
    """Run the body of a Python function on stand-ins for its tensors, and keep what they record."""
    if not isinstance(function, FunctionType):
        raise ProgramError(f"@func decorates a function, not {function!r}")
    definition = definition_of(function)
    with tracing() as trace:
        return _Parser(function, definition, trace).parse()


class _Parser:
    def __init__(self, function: FunctionType, definition: ast.FunctionDef, trace: Trace) -> None:
        self.function = function
        self.definition = definition
        self.trace = trace
        self.scope = Scope(function.__code__.co_filename, visible_names(function))
        self.own_names = {*function.__code__.co_varnames, *function.__code__.co_cellvars}
        self.result: Expr | None = None

    def parse(self) -> Function:
        definition = self.definition
        params = self._parameters()
        declared = definition.returns and self._annotation("return", definition.returns)
        self.scope.names |= {param.name: Traced(param) for param in params}
        jump = self._block(definition.body)
        span = self.scope.span(definition)
        if self.result is None or jump is None:
            raise ProgramError(f"{definition.name} returns nothing", fix="end it with `return` and a tensor", span=span)
        if definition.returns:
            self._located(definition.returns, _check_result, self.result.type, declared)
        params += self.trace.weights.values()
        function = Function(definition.name, tuple(params), self.result, unique(self.trace.checks), span)
        self._located(definition, _check_dim_vars, function)
        return function

    def _parameters(self) -> list[Var]:
        spec = self.definition.args
        if spec.vararg or spec.kwarg or spec.kwonlyargs or spec.defaults:
            raise ProgramError(
                "a @func takes a fixed list of tensors: no defaults, *args, **kwargs or keyword-only parameters",
                fix="keep settings in an enclosing function or in globals",
                span=self.scope.span(self.definition),
            )
        params = []
        for arg in (*spec.posonlyargs, *spec.args):
            annotation = arg.annotation and self._annotation(arg.arg, arg.annotation)
            if not isinstance(annotation, Annotation):
                fix = (
                    "a @func in a module takes no self"
                    if arg.arg == "self"
                    else f'write {arg.arg}: Tensor[(4, 8), "f32"]'
                )
                raise ProgramError(f"the parameter {arg.arg!r} has no tensor type", fix=fix, span=self.scope.span(arg))
            params.append(Var(annotation.type, arg.arg, annotation.is_weight, span=self.scope.span(arg)))
        return params

    def _annotation(self, name: str, node: ast.expr) -> Any:
        value = self.function.__annotations__.get(name, "")
        if isinstance(value, str):  # postponed, quoted, or both
            value = self.scope.run(node)
        if isinstance(value, str):
            value = self.scope.run(ast.copy_location(ast.Call(ast.Name("eval", ast.Load()), [node], []), node))
        return value

    def _block(self, statements: list[ast.stmt]) -> _Jump | None:
        """Run statements up to the first that jumps, and return that one."""
        for statement in statements:
            if jump := self._located(statement, self._statement, statement):
                return jump  # type: ignore[no-any-return]
        return None

    def _located(self, node: ast.stmt | ast.expr, action: Any, *args: Any) -> Any:
        """Do something, and tie the errors and the size checks that it gives rise to to `node`."""
        span = self.trace.span = self.scope.span(node)
        checks, first = self.trace.checks, len(self.trace.checks)
        try:
            result = action(*args)
        except ProgramError as error:
            error.span = error.span or span
            raise
        checks[first:] = [attrs.evolve(check, span=check.span or span) for check in checks[first:]]
        return result

    def _statement(self, node: ast.stmt) -> _Jump | None:
        match node:
            case ast.Assign() | ast.AugAssign() | ast.Assert() | ast.Raise() | ast.Pass():
                self.scope.run(node)
            case ast.AnnAssign(value=ast.expr() as value):
                result = self.scope.run(value)
                _check_result(unwrap(result).type, self.scope.run(node.annotation))
                self.scope.assign(node.target, result)
            case ast.Expr():
                if any(isinstance(leaf, Traced) for leaf in flatten(self.scope.run(node.value))):
                    raise ProgramError(
                        "this result is not used, and no op changes its operands", fix="assign it to a name"
                    )
            case ast.If():
                return self._block(
                    node.body if self._located(node.test, bool, self.scope.run(node.test)) else node.orelse
                )
            case ast.For(orelse=[]):
                return self._for(node)
            case ast.Return(value=ast.expr() as value):
                self.result = unwrap(self.scope.run(value))
                return node
            case ast.Break() | ast.Continue():
                return node
            case _:
                raise ProgramError(
                    "a @func cannot have this statement",
                    fix="it may have assignments, `if`, `for` and a `return` with a value",
                )
        return None

    def _for(self, node: ast.For) -> _Jump | None:
        if is_real_loop(node, self.scope):
            parse_loop(node, self.scope, self.own_names, lambda: self._loop_body(node))
            return None
        items = self.scope.run(ast.copy_location(ast.List([ast.Starred(node.iter, ast.Load())], ast.Load()), node.iter))
        for item in items:
            self.scope.assign(node.target, item)
            jump = self._block(node.body)
            if isinstance(jump, ast.Return):
                return jump
            if isinstance(jump, ast.Break):
                break
        return None

    def _loop_body(self, node: ast.For) -> None:
        jump = self._block(node.body)
        if jump and not isinstance(jump, ast.Continue):
            raise ProgramError(
                "a range loop cannot be left early", fix="choose with tf.where instead", span=self.scope.span(jump)
            )


def _declared_type(annotation: Any) -> Type:
    if isinstance(annotation, Annotation):
        return annotation.type
    fields = typing.get_args(annotation) if typing.get_origin(annotation) is tuple else annotation
    if not isinstance(fields, tuple):
        raise ProgramError(
            f"{annotation!r} is not a tensor type", fix='write Tensor[(4, 8), "f32"], or a tuple of those'
        )
    return TupleType(tuple(map(_declared_type, fields)))


def _check_result(found: Type, annotation: Any) -> None:
    declared = _declared_type(annotation)
    message = f"the value is {found}, and is declared as {declared}"

    def outline(type: Type) -> Any:
        return (type.rank, type.dtype) if isinstance(type, TensorType) else list(map(outline, type.fields))

    if outline(found) != outline(declared):
        raise ProgramError(message)
    for actual, expected in zip(tensor_leaves(found), tensor_leaves(declared), strict=True):
        for size, expected_size in zip(actual.shape, expected.shape, strict=True):
            require_equal(size, expected_size, message)


def _check_dim_vars(function: Function) -> None:
    """Every size must follow from the arguments' shapes, and no loop's values may have escaped it."""
    if function.body.loop_vars:
        raise ProgramError(
            "the result uses a value from inside a range loop, kept in a list or the like",
            fix="carry it in a name that is set before the loop, or run the loop over a Python list",
        )
    declared = [dim for param in function.params for dim in param.type.shape]
    used: list[Dim] = [*declared, *(dim for check in function.checks for dim in (check.left, check.right))]
    for node in walk_exprs([function.body]):
        used += contents(tuple(getattr(node, part, None) for part in ("op", "start", "stop")))[1]
    known = solve_sizes((dim, dim) for dim in declared)
    names: dict[str, object] = {}
    for var in dim_vars(used):
        if var not in known:
            raise ProgramError(
                f"the size of {var} cannot be read from the shapes of the arguments",
                fix=f"give some parameter an axis of size {var}",
            )
        if names.setdefault(var.name, var) != var:
            raise ProgramError(f"two DimVars with different ranges are both named {var.name!r}", fix="rename one")
