"""Running the `tilefoundry` command in the test's own process."""

from click.testing import CliRunner

from tests.support.programs import ROOT
from tilefoundry.cli import main

MLP = str(ROOT / "examples" / "gated_mlp.py")


def invoke(*args, status=0):
    """Click's result. The command must exit with `status`."""
    result = CliRunner().invoke(main, list(map(str, args)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def command(*args, status=0):
    """What it prints: on standard output if it succeeds, and on standard error if it is meant to fail."""
    result = invoke(*args, status=status)
    return result.stderr if status else result.stdout
