"""Small programs, scripts and pages, as this repository's tests run them."""

import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import tilefoundry
from tilefoundry.testing import _checks
from tilefoundry.testing._checks import TOLERANCES, assert_matches, assert_round_trip, fenced, kinds, temporary_bytes
from tilefoundry.testing._programs import imported, inputs_for, program, random_array

__all__ = ["TOLERANCES", "assert_matches", "assert_round_trip", "fenced", "imported", "inputs_for", "kinds",
           "program", "random_array", "temporary_bytes"]  # fmt: skip

ROOT = Path(__file__).parents[2]
ON_DEVICE = False  # --gpu sets it


def compiled(program, target, **settings):
    """For the host, or else emulated, unless the tests are running on the device."""
    return tilefoundry.compile(program, target=target, emulate=not ON_DEVICE, **settings)


def check(*args, **options):
    return _checks.check(*args, emulate=not ON_DEVICE, **options)


def check_function(*args, **options):
    return _checks.check_function(*args, emulate=not ON_DEVICE, **options)


def blocks(page, language):
    """A page's code in one language."""
    found = re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)
    assert found
    return "\n".join(found)


def run_script(path, text, *args, env=None):
    """Write a Python file, run it in a new process, and return what it prints."""
    path.write_text(textwrap.dedent(text))
    done = subprocess.run(
        [sys.executable, path, *args], capture_output=True, text=True, env=env, timeout=120, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def on_ranks(count, *arguments, launcher=()):
    """Run Python under the `mpiexec` beside it. A job that hangs is killed, and fails the test."""
    mpiexec = shutil.which("mpiexec", path=os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]))
    assert mpiexec, "install tilefoundry-cpu with its extra, mpi"
    command = ["timeout", "-k", "5", "280", mpiexec, *launcher, "-n", str(count), sys.executable, *map(str, arguments)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode not in (124, 137), done.stderr
    return done
