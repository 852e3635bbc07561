"""The errors that TileFoundry raises, and the source positions that they point at."""

from __future__ import annotations

import difflib
import linecache
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import attrs

_MOST_CHOICES = 40  # names that a message lists


@attrs.frozen
class Span:
    """A stretch of one source line. Columns count UTF-8 bytes, as Python's own do."""

    file: str
    line: int
    start: int = 0
    end: int | None = None

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    @property
    def file_name(self) -> str:
        return os.path.basename(self.file).strip("<>")

    def excerpt(self) -> str:
        """The position, the line and a caret under the stretch."""
        text = linecache.getline(self.file, self.line).rstrip()
        if not text:
            return f"  at {self}"
        indent = len(text) - len(text.lstrip())
        start, end = (len(text.encode()[:column].decode(errors="ignore")) for column in (self.start, self.end))
        start = max(start, indent)
        return f"  at {self}\n    {text[indent:]}\n    {' ' * (start - indent)}{'^' * max(end - start, 1)}"


class TileFoundryError(Exception):
    """The base of every error that TileFoundry raises: a cause, often a fix, and the user's line if there is one."""

    def __init__(self, message: str, *, fix: str | None = None, span: Span | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.fix = fix
        self.span = span

    def __str__(self) -> str:
        lines = [self.message]
        if self.span:
            lines.append(self.span.excerpt())
        if self.fix:
            lines.append(f"  fix: {self.fix}")
        return "\n".join(lines)


class ProgramError(TileFoundryError):
    """A program does not parse or does not type-check."""


class ArgumentError(TileFoundryError):
    """A call's arguments do not fit the function."""


class IndexRangeError(TileFoundryError, IndexError):
    """An index that is known only at run time is out of range."""


class ResourceError(TileFoundryError):
    """A weight is missing from a resource, or is not what the program declares."""


class PluginError(TileFoundryError):
    """A plugin is missing or broken, or clashes with another."""


class TargetError(TileFoundryError):
    """A target or a hardware document is unknown or invalid, or cannot run here."""


class CompileError(TileFoundryError):
    """A valid program cannot be compiled for the target."""


class PackageError(TileFoundryError):
    """A package cannot be written, is damaged, or is not for this machine or this release."""


class InternalError(TileFoundryError):
    """A bug in TileFoundry or in a plugin, never a mistake in the user's program."""


@contextmanager
def reported_as(kind: type[TileFoundryError]) -> Iterator[None]:
    """A verb has one kind of error, so that catching that catches all. Our own bugs stay what they are."""
    try:
        yield
    except TileFoundryError as error:
        if isinstance(error, kind | InternalError):
            raise
        raise kind(error.message, fix=error.fix, span=error.span) from error


def suggest(name: str, known: Iterable[str]) -> str:
    """A fix for a misspelt name: the nearest known one, or else all of them."""
    names = sorted(known)
    if close := difflib.get_close_matches(name, names, n=1):
        return f"did you mean {close[0]!r}?"
    shown = ", ".join(names[:_MOST_CHOICES]) + (", ..." if len(names) > _MOST_CHOICES else "")
    return f"choose from: {shown}" if names else "there is nothing to choose from"
