"""Runs a body's expressions and assignments as ordinary Python, in which tensors build HIR."""

from __future__ import annotations

import ast
import builtins
import copy
import functools
import itertools
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import CodeType
from typing import Any

from tilefoundry.ir.hir.trace import build, is_tensor
from tilefoundry.ir.hir.traced import Traced
from tilefoundry.ir.types.dim import DimExpr, bounds_of, maximum, minimum
from tilefoundry.ir.types.shard.mesh import split_over
from tilefoundry.utils.errors import ProgramError, Span, TileFoundryError, suggest

_FRAMES_FOR_LONG_LINES = 20_000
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


def compares_sizes(sides: Sequence[Any]) -> bool:
    """Whether they are all integers, and not all known yet."""
    return all(isinstance(side, int | DimExpr) for side in sides) and any(isinstance(side, DimExpr) for side in sides)


def _compare(name: str, left: Any, right: Any) -> Any:
    """Sizes compare only if every call would give the same answer."""
    if not compares_sizes((left, right)):
        return getattr(operator, name)(left, right)
    low, high = bounds_of(left - right)
    answers = {getattr(operator, name)(each, 0) for each in (low, min(max(0, low), high), high)}
    if len(answers) > 1:
        raise ProgramError(
            f"how {left} compares with {right} is known only at call time",
            fix="compare tensors, as in tf.arange(n) < 3, and choose with tf.where",
        )
    return answers.pop()


def _is_split(node: ast.AST) -> bool:
    return isinstance(node, ast.BinOp) and isinstance(node.op, ast.MatMult) and isinstance(node.right, ast.Tuple)


class _OverloadLogic(ast.NodeTransformer):
    """Logic, comparisons and `n @ (a, b)` become calls, since Python gives no way to overload them as we need."""

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        name = "logical_and" if isinstance(node.op, ast.And) else "logical_or"
        no_parameters = ast.arguments([], [], None, [], [], None, [])
        operands = [ast.Lambda(no_parameters, self.visit(value)) for value in node.values]
        return ast.copy_location(
            ast.Call(ast.Name("__boolean__", ast.Load()), [ast.Constant(name), *operands], []), node
        )

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        if not _is_split(node):
            return self.generic_visit(node)
        args = [self.visit(node.left), self.visit(node.right)]
        return ast.copy_location(ast.Call(ast.Name("__split__", ast.Load()), args, []), node)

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
_BUILTINS |= {"__boolean__": _boolean, "__not__": _not, "__compare__": _compare, "__split__": split_over}


class Scope:
    """The names of one function. Whatever goes wrong in it is raised as our error, pointing at the user's line."""

    def __init__(self, file: str, names: dict[str, Any]) -> None:
        self.file = file
        self.names = names | {"__builtins__": dict(_BUILTINS)}
        self.confined: set[str] = set()  # names that ended with the loop that set them
        self._compiled: dict[ast.AST, CodeType] = {}
        self._derived: dict[tuple[object, ast.AST], Any] = {}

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

    def run_text(self, text: str, at: ast.expr) -> Any:
        """The value of an expression that is not in the source, with any error shown at `at`."""
        if (text, at) not in self._derived:
            try:
                tree = self._derived[text, at] = ast.parse(text.strip(), mode="eval").body
            except (SyntaxError, ValueError) as error:
                raise ProgramError(f"{text!r} is not an expression: {error}", span=self.span(at)) from None
            for part in ast.walk(tree):
                ast.copy_location(part, at)
        return self.run(self._derived[text, at])

    def test(self, node: ast.expr) -> bool:
        """Whether an expression is true."""
        self.names["__value__"] = self.run(node)
        return not self.run_text("__builtins__['bool'](__value__) is False", node)

    def assign(self, target: ast.expr, value: Any) -> None:
        if ("=", target) not in self._derived:
            self._derived["=", target] = ast.copy_location(
                ast.Assign([target], ast.Name("__value__", ast.Load())), target
            )
        self.names["__value__"] = value
        self.run(self._derived["=", target])

    @contextmanager
    def shadowed(self, names: dict[str, Any]) -> Iterator[None]:
        """Give some names other values inside the block."""
        outer = {name: self.names[name] for name in names if name in self.names}
        self.names |= names
        try:
            yield
        finally:
            for name in names:
                self.names.pop(name, None)
            self.names |= outer

    def _compile(self, node: ast.expr | ast.stmt) -> CodeType:
        if node not in self._compiled:
            try:
                self._compiled[node] = self._translate(node)
            except RecursionError:  # as for a sum of a thousand terms, which Python itself has already compiled
                limit = sys.getrecursionlimit()
                sys.setrecursionlimit(limit + _FRAMES_FOR_LONG_LINES)
                try:
                    self._compiled[node] = self._translate(node)
                finally:
                    sys.setrecursionlimit(limit)
        return self._compiled[node]

    def _translate(self, node: ast.expr | ast.stmt) -> CodeType:
        logic = any(isinstance(part, ast.BoolOp | ast.Not | ast.Compare) or _is_split(part) for part in ast.walk(node))
        tree: Any = ast.fix_missing_locations(_OverloadLogic().visit(copy.deepcopy(node)) if logic else node)
        if isinstance(node, ast.expr):
            return compile(ast.Expression(tree), self.file, "eval", dont_inherit=True)
        return compile(ast.Module([tree], []), self.file, "exec", dont_inherit=True)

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
