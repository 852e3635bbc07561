"""The statements of a `@func`."""

from __future__ import annotations

import ast
import typing
from typing import Any

from tilefoundry.ir.core.expr import Dispatch, Expr, Loop, Var
from tilefoundry.ir.hir.function import Function
from tilefoundry.ir.hir.propagation import require_placement
from tilefoundry.ir.hir.sharding import Constrain
from tilefoundry.ir.hir.trace import Trace, build, is_tensor, tracing, unwrap
from tilefoundry.ir.hir.traced import Traced
from tilefoundry.ir.hir.variants import UNDECLARED
from tilefoundry.ir.structured.form import contents
from tilefoundry.ir.types.dim import Dim
from tilefoundry.ir.types.shard import Mesh, Topology
from tilefoundry.ir.types.shard.mesh import Level, MeshAxis
from tilefoundry.ir.types.tensor import TupleType, Type, flatten, require_same_type, tensor_leaves
from tilefoundry.ir.visitor import walk_exprs
from tilefoundry.parser.annotation import Annotation, where
from tilefoundry.parser.loops import parse_loop
from tilefoundry.parser.ranges import loop_kind, loop_range
from tilefoundry.parser.statements import Jump, StatementParser
from tilefoundry.utils.collector import collecting_rarely
from tilefoundry.utils.errors import ProgramError, Span
from tilefoundry.utils.graph import unique


@collecting_rarely()
def parse_function(function: Any) -> Function:
    """Run the body of a Python function on stand-ins for its tensors, and keep what they record."""
    try:
        with tracing() as trace:
            return _Parser(function, trace).parse()
    except ProgramError as error:  # which shows the user's line, so the parser's frames would only bury it
        raise error.with_traceback(None) from error.__cause__


class _Parser(StatementParser):
    decorator = "@func"

    def __init__(self, function: Any, trace: Trace) -> None:
        super().__init__(function, trace.checks)
        self.trace = trace
        self.result: Expr | None = None

    def size(self) -> int:
        return self.trace.ops

    def enter(self, span: Span) -> None:
        self.trace.span = span

    def parse(self) -> Function:
        definition, trace, span = self.definition, self.trace, self.scope.span(self.definition)
        named = self.parameters()
        params = list(named.values())
        trace.weights = {param.name: param for param in params if param.is_of_child}
        declared = definition.returns and self.located(
            definition.returns, _declared_type, self.annotation("return", definition.returns)
        )
        self.scope.names |= {name: Traced(param) for name, param in named.items()}
        statements = definition.body[ast.get_docstring(definition) is not None :]
        if len(statements) == 1 and isinstance(statements[0], ast.Pass):
            self.result = Dispatch(declared or UNDECLARED, tuple(params), None, (), span=span)
        elif self.block(statements) is None or self.result is None:
            raise ProgramError(f"{definition.name} returns nothing", fix="end it with `return` and a tensor", span=span)
        elif definition.returns:
            self.located(definition.returns, _check_declared, self.result.type, declared)
        params = list(unique([*params, *trace.weights.values()]))
        self.located(definition, self._check_body, params, self.result)
        checks = unique(self.checks)
        return Function(
            definition.name,
            tuple(params),
            self.result,
            checks,
            span,
            trace.converters,
            _ops=trace.ops,
            _depth=trace.deepest,
        )

    def statement(self, node: ast.stmt) -> Jump | None:
        match node:
            case ast.Assign() | ast.AugAssign() | ast.FunctionDef() | ast.Raise() | ast.Pass():
                self.scope.run(node)
            case ast.Assert():
                self.assertion(node)
            case ast.AnnAssign():
                self._annotated(node)
            case ast.Expr():
                if any(isinstance(leaf, Traced) for leaf in flatten(self.scope.run(node.value))):
                    raise ProgramError(
                        "this result is not used, and no op changes its operands", fix="assign it to a name"
                    )
            case ast.If():
                return self.block(node.body if self.scope.test(node.test) else node.orelse)
            case ast.For(orelse=[]):
                if not (kind := loop_kind(node, self.scope)):
                    return self.unroll(node)
                over = loop_range(node, kind, self.scope)
                parse_loop(node, over, self.scope, self.own_names, lambda: self._loop_body(node))
            case ast.With():
                for item in node.items:
                    self.mesh(item)
                return self.block(node.body)
            case ast.Return(value=ast.expr() as value):
                self.result = unwrap(self.scope.run(value))
                return node
            case ast.Break() | ast.Continue():
                return node
            case _:
                raise ProgramError(
                    "a @func cannot have this statement",
                    fix="it may have assignments, `def`, `if`, `for`, `with Mesh`, `assert` and `return value`",
                )
        return None

    def _annotated(self, node: ast.AnnAssign) -> None:
        """`name: annotation = value`; without a value, it is about what the name holds already."""
        if not isinstance(node.target, ast.Name):
            raise ProgramError("only a name can be annotated")
        value = self.scope.run(node.value or ast.copy_location(ast.Name(node.target.id, ast.Load()), node.target))
        annotation = self.located(node.annotation, self._inner_annotation, node.annotation)
        if isinstance(annotation, Constrain):
            fields = annotation.layout, annotation.mesh, annotation.storage
            value = self.located(node.annotation, build, annotation.name, value, *fields)
        elif any(map(is_tensor, flatten(value))) or isinstance(annotation, Annotation):
            _check_declared(unwrap(value).type, _declared_type(annotation))
        self.scope.assign(node.target, value)

    def _inner_annotation(self, node: ast.expr) -> Any:
        """`where` needs no import. In its layout, `_` is any extent, and a name beside `@` may be a level's."""
        callee = node.func if isinstance(node, ast.Call) else None
        if getattr(callee, "id", getattr(callee, "attr", None)) != "where":
            return self.scope.run(node)
        added: dict[str, Any] = {"_": None, "where": where}
        in_sets = {item for part in ast.walk(node) if isinstance(part, ast.Set) for item in part.elts}
        for part in ast.walk(node):
            if isinstance(part, ast.BinOp) and isinstance(part.op, ast.MatMult):
                side = part.left if part in in_sets else part.right
                for name in side.elts if isinstance(side, ast.Tuple) else [side]:
                    if not isinstance(name, ast.Name):
                        continue
                    if not isinstance(known := self.scope.names.get(name.id), Mesh | MeshAxis):
                        added[name.id] = Level(known.name if isinstance(known, Topology) else name.id)
        with self.scope.shadowed(added):
            return self.scope.run(node)

    def _loop_body(self, node: ast.For) -> None:
        jump = self.block(node.body)
        if jump and not isinstance(jump, ast.Continue):
            raise ProgramError(
                "a range loop cannot be left early", fix="choose with tf.where instead", span=self.scope.span(jump)
            )

    def _check_body(self, params: list[Var], body: Expr) -> None:
        """It may use nothing of another function's, nor of a loop that has ended."""
        if body.loop_vars:
            raise ProgramError(
                "the result uses a value from inside a range loop, kept in a list or the like",
                fix="carry it in a name that is set before the loop, or run the loop over a Python list",
            )
        used: list[Dim] = [dim for param in params for dim in contents(param.type)[1]]
        own = set(params)
        for node in walk_exprs([body]):
            used += contents((node.start, node.stop) if isinstance(node, Loop) else getattr(node, "op", None))[1]
            if type(node) is Var and node not in own:
                raise ProgramError(f"{node.name!r} is a parameter of another function", fix="pass it as an argument")
        self.require_readable(params, used)


def _declared_type(annotation: Any) -> Type:
    if isinstance(annotation, Annotation):
        return annotation.type
    fields = typing.get_args(annotation) if typing.get_origin(annotation) is tuple else annotation
    if not isinstance(fields, tuple):
        raise ProgramError(
            f"{annotation!r} is not a tensor type", fix='write Tensor[(4, 8), "f32"], or a tuple of those'
        )
    return TupleType(tuple(map(_declared_type, fields)))


def _check_declared(found: Type, declared: Type) -> None:
    message = f"the value is {found}, and is declared as {declared}"
    try:
        require_same_type(found, declared, message)
    except ProgramError as error:
        error.fix = "correct the annotation, or leave it out"
        raise
    for actual, expected in zip(tensor_leaves(found), tensor_leaves(declared), strict=True):
        require_placement(actual, expected, message, may_be_unplaced=False)
