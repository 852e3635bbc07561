"""Loading shared libraries."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path
from typing import Any

from tilefoundry.codegen.cache import cache_directory, cached
from tilefoundry.utils.errors import CompileError


def foreign_interface(declarations: str) -> Any:
    """A cffi FFI for some C declarations. It is kept in cffi's precompiled form, which needs no C parser to load."""
    import cffi

    def precompile() -> bytes:
        ffi: Any = cffi.FFI()
        ffi.cdef(declarations)
        ffi.set_source("declarations", None)
        with tempfile.TemporaryDirectory() as folder:
            return Path(ffi.compile(folder)).read_bytes()

    names: dict[str, Any] = {}
    try:
        exec(cached(["cffi", cffi.__version__, declarations], precompile), names)
    except CompileError:  # a machine that only runs packages may have nowhere to keep a cache
        exec(precompile(), names)
    return names["ffi"]


def load_library(ffi: Any, binary: bytes, flags: int = 0) -> Any:
    """Open a library from a private copy, so that nothing done to the cache later can reach running code."""
    problems = []
    for folder in (None, cache_directory()):  # the temporary folder may be mounted without the right to execute
        try:
            with tempfile.NamedTemporaryFile(
                dir=folder, prefix=f"tilefoundry-{os.urandom(8).hex()}-", suffix=".so"
            ) as file:
                file.write(binary)
                file.flush()
                return ffi.dlopen(file.name, flags)
        except OSError as error:
            problems.append(str(error))
    raise CompileError(
        f"cannot load the compiled library: {problems[0]}",
        fix="check that CC builds for this machine, and that programs may run from TMPDIR",
    )
