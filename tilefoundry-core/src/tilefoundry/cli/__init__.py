"""The `tilefoundry` command. It exits with 0 on success, 1 for a failed program or check, and 2 for wrong usage."""

import click

from tilefoundry.cli.analyze import analyze
from tilefoundry.cli.cache import cache
from tilefoundry.cli.compile import compile_command
from tilefoundry.cli.console import ReportingGroup, showing_progress
from tilefoundry.cli.library import library
from tilefoundry.cli.new_backend import new_backend
from tilefoundry.cli.package import package_command
from tilefoundry.cli.run import run
from tilefoundry.cli.schedule import schedule_command
from tilefoundry.cli.targets import targets
from tilefoundry.cli.view import view_command

__all__ = ["main", "showing_progress"]


@click.group(
    "tilefoundry",
    cls=ReportingGroup,
    commands=[
        run,
        compile_command,
        package_command,
        analyze,
        schedule_command,
        view_command,
        targets,
        library,
        cache,
        new_backend,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="tilefoundry-core")
def main() -> None:
    """Learn what tensor programs cost, compile them, and run them."""
