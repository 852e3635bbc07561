"""SOURCE, which is `file.py[:Module.child.function]`, and the options that go with it."""

from __future__ import annotations

import contextlib
import linecache
import os
import sys
import traceback
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from tilefoundry.driver.lazy import Jit
from tilefoundry.ir.calls import used_by
from tilefoundry.ir.core.definition import Definition
from tilefoundry.ir.core.module import Module, ModuleFunction, as_module
from tilefoundry.ir.hir.function import Function
from tilefoundry.package.archive import is_package
from tilefoundry.utils.errors import ProgramError, Span, TileFoundryError, suggest
from tilefoundry.utils.graph import postorder, unique


def parse_dims(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, int]:
    pairs = [each.partition("=") for each in given]
    for name, equals, size in pairs:
        if not name or not size.isdecimal():
            raise click.BadParameter(f"{name + equals + size!r} is not NAME=SIZE")
    return {name: int(size) for name, _, size in pairs}


source_argument = click.argument("source")
dims_option = click.option(
    "--dim", "dims", multiple=True, metavar="NAME=SIZE", callback=parse_dims, help="The size of a DimVar."
)


def program_options(command: Callable[..., Any]) -> Callable[..., Any]:
    target = click.option("--target", help="A backend, or backend:device. By default the module's own, or the host.")
    return source_argument(target(dims_option(command)))


def split_source(source: str) -> tuple[str, str]:
    """Its file, and what it names in that, if anything."""
    file, _, selector = source.rpartition(":")
    if not file or Path(source).is_file():
        file, selector = source, ""
    if not Path(file).is_file():
        raise click.BadParameter(f"there is no file {file!r}", param_hint="SOURCE")
    return file, selector


def is_source(output: str | Path, source: str) -> bool:
    """Whether writing to `output` would destroy the file of SOURCE."""
    return os.path.exists(output) and os.path.samefile(output, split_source(source)[0])


def load_program(source: str) -> Module:
    """The module whose entry SOURCE names. With no name, it is the one program that nothing else in the file uses."""
    file, selector = split_source(source)
    if is_package(file):
        raise click.BadParameter(
            f"{file} is a compiled package, which only `run` and `package` take", param_hint="SOURCE"
        )
    path = Path(file).absolute()
    names = _execute(path)
    programs = {
        name: value for name, value in names.items() if isinstance(value, Module | Definition | ModuleFunction | Jit)
    }
    first, *rest = selector.split(".") if selector else [_only_program(programs, path)]
    if first not in programs:
        raise ProgramError(f"{file} has no @func or @module named {first!r}", fix=suggest(first, programs))
    program = programs[first]
    for name in rest:
        if not isinstance(program, Module):
            raise ProgramError(f"{selector!r} asks for the member {name!r} of something that is not a module")
        program = getattr(program, name)
    module = as_module(program)
    module.entry_function()
    return module


def _execute(path: Path) -> dict[str, Any]:
    script = sys.modules["tilefoundry_source"] = types.ModuleType("tilefoundry_source")
    script.__file__ = str(path)
    sys.path.insert(0, str(path.parent))
    linecache.checkcache(str(path))
    try:
        with contextlib.redirect_stdout(sys.stderr):  # standard output is for our own result
            exec(compile(path.read_bytes(), str(path), "exec", dont_inherit=True), vars(script))
    except SyntaxError as error:
        span = Span(error.filename or str(path), error.lineno or 1, max((error.offset or 1) - 1, 0))
        raise ProgramError(f"SyntaxError: {error.msg}", span=span) from None
    except (Exception, SystemExit) as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        last = frames[-1] if frames else None
        line = last and Span(
            str(path), last.lineno or 1, last.colno or 0, last.end_colno if last.end_lineno == last.lineno else None
        )
        if isinstance(error, TileFoundryError):
            error.span = error.span or line or None
            raise
        raise ProgramError(f"{type(error).__name__}: {error}", span=line or None) from None
    return vars(script)


def _only_program(programs: dict[str, Any], path: Path) -> str:
    def functions(program: Any) -> set[Function]:
        return {
            each for module in postorder([as_module(program)], lambda each: each.modules) for each in module.functions
        }

    held = {name: functions(program) for name, program in programs.items()}
    called = {callee for own in held.values() for each in own for callee in used_by(each)}
    roots = [name for name, own in held.items() if own - called and not any(own < other for other in held.values())]
    local = [name for name in roots if any(each.span and each.span.file == str(path) for each in held[name])] or roots
    if len(unique(programs[name] for name in local)) != 1:
        cause = f"several programs: {', '.join(local)}" if local else "no @func or @module at its top level"
        raise ProgramError(f"{path.name} has {cause}", fix=f"name one, as in {path.name}:{local[0]}" if local else None)
    return local[0]
