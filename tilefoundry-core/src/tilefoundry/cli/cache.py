from __future__ import annotations

import click

from tilefoundry.cli.console import json_option, print_json
from tilefoundry.codegen import cache as store


@click.command()
@click.argument("action", type=click.Choice(["show", "clear"]), default="show")
@json_option
def cache(action: str, as_json: bool) -> None:
    """Show or clear the cache of compiled binaries. TILEFOUNDRY_CACHE_DIR moves it."""
    try:
        sizes = [path.stat().st_size for path in store.entries()]
        if action == "clear":
            store.clear()
    except OSError as error:
        raise click.ClickException(f"cannot {action} the cache: {error}") from None
    if as_json:
        print_json(
            {
                "directory": str(store.cache_directory()),
                "entries": len(sizes),
                "bytes": sum(sizes),
                "cleared": action == "clear",
            }
        )
    else:
        verb = "removed " if action == "clear" else ""
        click.echo(f"{store.cache_directory()}: {verb}{len(sizes)} entries, {sum(sizes) / 1e6:.1f} MB")
