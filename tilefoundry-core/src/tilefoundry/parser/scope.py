"""Runs a body's expressions and assignments as ordinary Python, in which tensors build HIR."""

from __future__ import annotations

import ast
import builtins
import copy
import functools
import itertools
import operator
from collections.abc import Callable
from types import CodeType
from typing import Any

from tilefoundry.ir.hir.trace import build, is_tensor
from tilefoundry.ir.hir.traced import Traced
from tilefoundry.ir.types.dim import DimExpr, bounds_of, maximum, minimum
from tilefoundry.utils.errors import ProgramError, Span, TileFoundryError, suggest

_OVERLOADED_BUILTINS = ("min", "max", "abs", "round")
_COMPARISONS = {ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge"}


def op_function(name: str) -> Callable[..., Any]:
    """`tf.<name>`. With no tensor operand, `min`, `max`, `abs` and `round` are Python's."""

    def call(*args: Any, **keywords: Any) -> Any:
        if name in _OVERLOADED_BUILTINS and not any(isinstance(arg, Traced) for arg in (*args, *keywords.values())):
            if name in ("min", "max") and any(isinstance(arg, DimExpr) for arg in args):
                return functools.reduce(minimum if name == "min" else maximum, args)
            return getattr(builtins, name)(*args, **keywords)
        return build(name, *args, **keywords)

    call.__name__ = call.__qualname__ = name
    return call


def _boolean(name: str, *operands: Callable[[], Any]) -> Any:
    result = operands[0]()
    for operand in operands[1:]:
        if is_tensor(result):
            result = build(name, result, operand())
        elif bool(result) == (name == "logical_and"):
            result = operand()
    return result


def _not(operand: Any) -> Any:
    return build("logical_not", operand) if is_tensor(operand) else not operand


def _compare(name: str, left: Any, right: Any) -> Any:
    """Sizes compare only if every call would give the same answer."""
    sides = (left, right)
    if not any(isinstance(side, DimExpr) for side in sides) or not all(
        isinstance(side, int | DimExpr) for side in sides
    ):
        return getattr(operator, name)(left, right)
    low, high = bounds_of(left - right)
    answers = {getattr(operator, name)(each, 0) for each in (low, min(max(0, low), high), high)}
    if len(answers) > 1:
        raise ProgramError(
            f"how {left} compares with {right} is known only at call time",
            fix="compare tensors, as in tf.arange(n) < 3, and choose with tf.where",
        )
    return answers.pop()


class _OverloadLogic(ast.NodeTransformer):
    """Logic and comparisons become calls: Python cannot overload the first, and `==` on sizes is structural."""

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        name = "logical_and" if isinstance(node.op, ast.And) else "logical_or"
        no_parameters = ast.arguments([], [], None, [], [], None, [])
        operands = [ast.Lambda(no_parameters, self.visit(value)) for value in node.values]
        return ast.copy_location(
            ast.Call(ast.Name("__boolean__", ast.Load()), [ast.Constant(name), *operands], []), node
        )

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if not isinstance(node.op, ast.Not):
            return self.generic_visit(node)
        return ast.copy_location(ast.Call(ast.Name("__not__", ast.Load()), [self.visit(node.operand)], []), node)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        if len(node.ops) == 1 and type(node.ops[0]) not in _COMPARISONS:
            return self.generic_visit(node)
        if len(node.ops) == 1:
            args = [ast.Constant(_COMPARISONS[type(node.ops[0])]), *map(self.visit, (node.left, *node.comparators))]
            return ast.copy_location(ast.Call(ast.Name("__compare__", ast.Load()), args, []), node)
        links = zip(node.ops, itertools.pairwise([node.left, *node.comparators]), strict=True)
        chain = ast.BoolOp(ast.And(), [ast.copy_location(ast.Compare(a, [op], [b]), node) for op, (a, b) in links])
        return self.visit_BoolOp(ast.copy_location(chain, node))


_BUILTINS = vars(builtins) | {name: op_function(name) for name in _OVERLOADED_BUILTINS}
_BUILTINS |= {"__boolean__": _boolean, "__not__": _not, "__compare__": _compare}


class Scope:
    """The names of one function. Whatever goes wrong in it is raised as our error, pointing at the user's line."""

    def __init__(self, file: str, names: dict[str, Any]) -> None:
        self.file = file
        self.names = names | {"__builtins__": _BUILTINS}
        self.confined: set[str] = set()  # names that ended with the loop that set them
        self._compiled: dict[ast.AST, CodeType] = {}

    def span(self, node: ast.expr | ast.stmt | ast.arg) -> Span:
        return Span(
            self.file, node.lineno, node.col_offset, node.end_col_offset if node.end_lineno == node.lineno else None
        )

    def run(self, node: ast.expr | ast.stmt) -> Any:
        """The value of an expression; or the effect of a simple statement."""
        try:
            return eval(self._compile(node), self.names)
        except TileFoundryError as error:
            error.span = error.span or self._locate(error) or self.span(node)
            raise error.with_traceback(None) from error.__cause__
        except NameError as error:
            raise self._undefined(error.name or "", self._locate(error) or self.span(node)) from None
        except Exception as error:
            raise ProgramError(
                f"{type(error).__name__}: {error}", span=self._locate(error) or self.span(node)
            ) from error

    def assign(self, target: ast.expr, value: Any) -> None:
        self.names["__value__"] = value
        self.run(ast.copy_location(ast.Assign([target], ast.Name("__value__", ast.Load())), target))

    def _compile(self, node: ast.expr | ast.stmt) -> CodeType:
        if node not in self._compiled:
            logic = any(isinstance(part, ast.BoolOp | ast.Not | ast.Compare) for part in ast.walk(node))
            tree: Any = ast.fix_missing_locations(_OverloadLogic().visit(copy.deepcopy(node)) if logic else node)
            if isinstance(node, ast.expr):
                self._compiled[node] = compile(ast.Expression(tree), self.file, "eval", dont_inherit=True)
            else:
                self._compiled[node] = compile(ast.Module([tree], []), self.file, "exec", dont_inherit=True)
        return self._compiled[node]

    def _locate(self, error: BaseException) -> Span | None:
        """The innermost part of the body that was running."""
        span, entry = None, error.__traceback__
        while entry:
            if entry.tb_frame.f_globals is self.names:
                positions = entry.tb_frame.f_code.co_positions()
                line, last_line, start, end = next(itertools.islice(positions, entry.tb_lasti // 2, None))
                if line:
                    span = Span(self.file, line, start or 0, end if last_line == line else None)
            entry = entry.tb_next
        return span

    def _undefined(self, name: str, span: Span) -> ProgramError:
        if name in self.confined:
            return ProgramError(
                f"{name!r} is set only inside a loop, which may not run",
                fix="give it a starting value of the same type before the loop",
                span=span,
            )
        known = [each for each in self.names if not each.startswith("_")]
        fix = suggest(name, known)
        return ProgramError(
            f"the name {name!r} is not defined",
            fix=fix if fix.startswith("did") else "define it above this function; ops are under tf",
            span=span,
        )
