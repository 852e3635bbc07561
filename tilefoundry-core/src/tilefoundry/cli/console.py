"""Errors, progress and JSON, as every verb shows them."""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click

from tilefoundry.utils import progress
from tilefoundry.utils.errors import InternalError, TileFoundryError

_QUIET_SECONDS = 2.0  # between the lines that go to a log
_MOST_LISTED = 8

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")


class ReportingGroup(click.Group):
    """A user's mistake is a message. Only a bug of our own keeps its traceback."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InternalError:
            raise
        except TileFoundryError as error:
            raise click.ClickException(str(error)) from None
        except MemoryError as error:
            raise click.ClickException(f"out of memory: {error}") from None


@contextmanager
def showing_progress(stage: str) -> Iterator[None]:
    """Show the compiler's stages on standard error: as a spinner on a terminal, and otherwise as an occasional line."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.markup import escape

        with (
            Console(stderr=True).status(escape(stage)) as status,
            progress.listening(lambda now: status.update(escape(now))),
        ):
            yield
        return
    last = time.monotonic()

    def log(now: str) -> None:
        nonlocal last
        if time.monotonic() - last >= _QUIET_SECONDS:
            last = time.monotonic()
            click.echo(f"{now} ...", err=True)

    with progress.listening(log):
        yield


def print_json(data: Any) -> None:
    click.echo(json.dumps(data, indent=2, allow_nan=False))


def abridged(items: Sequence[str]) -> list[str]:
    """The first few, and then how many are left."""
    left = len(items) - _MOST_LISTED
    return [*items[:_MOST_LISTED], f"and {left} more"] if left > 0 else list(items)
