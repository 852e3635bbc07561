"""`python -m tilefoundry.dsl`."""

from __future__ import annotations

import importlib
from pathlib import Path

import click

from tilefoundry.dsl._stub_gen import op_table, write_stubs
from tilefoundry.utils.errors import TileFoundryError

_modules = click.option(
    "--import", "modules", multiple=True, metavar="MODULE", help="A module that registers ops or intrinsics of its own."
)


def _import(modules: tuple[str, ...]) -> None:
    for name in modules:
        try:
            importlib.import_module(name)
        except (ImportError, ValueError, TileFoundryError) as error:
            raise click.ClickException(f"cannot import {name!r}: {error}") from None


@click.group()
def main() -> None:
    """Generate what editors and readers need to know about `tf` and `T`."""


@main.command()
@_modules
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), help="By default, the installed package.")
def regen(modules: tuple[str, ...], out: Path | None) -> None:
    """Write the .pyi stubs of `tf` and `T`, with the instructions of every installed backend."""
    _import(modules)
    try:
        click.echo("\n".join(map(str, write_stubs(out or Path(__file__).parent))))
    except OSError as error:
        raise click.ClickException(
            f"cannot write {error.filename}: {error.strerror}; choose a folder with --out"
        ) from None


@main.command()
@_modules
def table(modules: tuple[str, ...]) -> None:
    """Print the table of ops, in Markdown."""
    _import(modules)
    click.echo(op_table(), nl=False)


if __name__ == "__main__":
    main(prog_name="python -m tilefoundry.dsl")
