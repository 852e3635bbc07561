"""The system's C compiler."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import attrs

from tilefoundry.codegen.cache import cached
from tilefoundry.codegen.products import Linkable
from tilefoundry.plugins import current_manager
from tilefoundry.utils import progress
from tilefoundry.utils.errors import CompileError

_HOW_TO_GET_ONE = (
    "run `xcode-select --install`"
    if sys.platform == "darwin"
    else "install gcc or clang (`apt install gcc`, `dnf install gcc`, or `conda install -c conda-forge c-compiler`)"
) + ", or set CC to a compiler"


@attrs.frozen
class CCompiler:
    """`identity` changes whenever the compiler does."""

    command: tuple[str, ...]
    identity: tuple[str, ...]

    def shared_library(self, unit: Linkable, flags: Sequence[str]) -> bytes:
        """Compile and link one source file, through the cache. Libraries go last in `flags`."""
        inputs = [self.command, self.identity, flags, unit.source, dict(unit.headers), current_manager().versions()]
        return cached(inputs, lambda: self._build(unit, flags))

    def _build(self, unit: Linkable, flags: Sequence[str]) -> bytes:
        progress.report(f"compiling with {Path(self.command[0]).name}")
        with tempfile.TemporaryDirectory(prefix="tilefoundry-") as folder:
            for name, text in {"unit.c": unit.source, **unit.headers}.items():
                Path(folder, name).write_text(text, encoding="utf-8")
            output = Path(folder, "unit.so")
            done = _run([*self.command, "-shared", "-fPIC", "-o", str(output), str(Path(folder, "unit.c")), *flags])
            if done.returncode or not output.exists():
                raise CompileError(
                    f"the C compiler ({shlex.join(self.command)}) failed:\n{done.stdout.strip()[:4000]}",
                    fix="use gcc 11, clang 14 or later, through CC; if it is one of those, please report this",
                )
            return output.read_bytes()


def find_compiler() -> CCompiler:
    """The compiler that CC names, or else the first of cc, gcc and clang."""
    try:
        chosen = shlex.split(os.environ.get("CC", ""))
    except ValueError as error:
        raise CompileError(f"CC is not a command line: {error}", fix=_HOW_TO_GET_ONE) from None
    if shutil.which(os.environ.get("CC", "")):  # one path, perhaps with spaces
        chosen = [os.environ["CC"]]
    path = next(filter(None, map(shutil.which, chosen[:1] or ("cc", "gcc", "clang"))), None)
    if path is None:
        cause = f"CC names {chosen[0]!r}, which is not a program here" if chosen else "no C compiler was found"
        raise CompileError(cause, fix=_HOW_TO_GET_ONE)
    status = os.stat(path)
    return _identify((path, *chosen[1:]), f"{os.path.realpath(path)} {status.st_size} {status.st_mtime_ns}")


@lru_cache(maxsize=8)
def _identify(command: tuple[str, ...], file: str) -> CCompiler:
    done = _run([*command, "--version"])
    if done.returncode:
        raise CompileError(
            f"{shlex.join(command)} is not a working C compiler: {done.stdout.strip()[:400]}", fix=_HOW_TO_GET_ONE
        )
    return CCompiler(command, (file, done.stdout))


def _run(command: Sequence[str]) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            check=False,
        )
    except OSError as error:
        raise CompileError(f"cannot run {command[0]}: {error.strerror}", fix=_HOW_TO_GET_ONE) from None
