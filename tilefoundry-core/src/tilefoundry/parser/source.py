"""Finding a function's syntax tree, and the names that it can see."""

from __future__ import annotations

import ast
import contextlib
import inspect
import linecache
from functools import lru_cache
from types import FunctionType
from typing import Any

from tilefoundry.ir.core.module import Module
from tilefoundry.utils.errors import ProgramError, Span


def definition_of(function: FunctionType, decorator: str) -> ast.FunctionDef:
    code = function.__code__
    if code.co_name == "<lambda>" or inspect.iscoroutinefunction(function):
        raise ProgramError(
            f"{decorator} needs a plain function",
            fix="write it with def",
            span=Span(code.co_filename, code.co_firstlineno),
        )
    linecache.checkcache(code.co_filename)
    text = "".join(linecache.getlines(code.co_filename, function.__globals__))
    definition = _definitions(text).get((code.co_name, code.co_firstlineno))
    if definition is None:
        raise ProgramError(
            f"Python kept no source for the function {code.co_name!r}, which was defined in {code.co_filename}",
            fix="put it in a .py file and import that, or define it in IPython or a notebook",
        )
    return definition


@lru_cache(maxsize=16)
def _definitions(text: str) -> dict[tuple[str, int], ast.FunctionDef]:
    try:
        tree = ast.parse(text)
    except SyntaxError:
        return {}
    found = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))
    return {(node.name, min([node.lineno, *(each.lineno for each in node.decorator_list)])): node for node in found}


def visible_names(function: FunctionType) -> dict[str, Any]:
    """Its globals, and the variables of the functions and class bodies that are defining it right now."""
    scopes: list[dict[str, Any]] = []
    inner, frame = function.__code__, inspect.currentframe()
    while frame:
        if any(constant is inner for constant in frame.f_code.co_consts):
            inner = frame.f_code
            scope = dict(frame.f_locals)
            if "__qualname__" in scope:  # a class body, where a child module goes by its attribute's name
                scope |= {name: value.renamed(name) for name, value in scope.items() if isinstance(value, Module)}
            scopes.append(scope)
        frame = frame.f_back
    names = dict(function.__globals__)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # not assigned yet
            names[name] = cell.cell_contents
    for scope in reversed(scopes):
        names |= scope
    return names
