"""NVIDIA's run-time compiler, which needs no toolkit, driver or GPU."""

from __future__ import annotations

import json
from collections.abc import Mapping
from functools import cache
from typing import Any

import attrs

from tilefoundry.codegen.cache import cached
from tilefoundry.plugins import current_manager
from tilefoundry.utils import progress
from tilefoundry.utils.errors import CompileError

# No fast-math, and no fused multiply-add but those that the source asks for.
# The warnings are for an unused name, a name that is only set, and an unsigned comparison with zero.
_OPTIONS = ("--std=c++17", "--fmad=false", "--diag-suppress=177,550,186", "--ptxas-options=--verbose")


@attrs.frozen
class Compiled:
    """`log` has the assembler's account of each kernel: its registers, its spills, and any warning."""

    ptx: str
    cubin: bytes = attrs.field(repr=False)
    log: str


def compile_source(source: str, headers: Mapping[str, str], architecture: str) -> Compiled:
    """Compile one file for an architecture such as `sm_90a`, through the cache."""
    options = [*_OPTIONS, f"--gpu-architecture={architecture}"]
    inputs = ["nvrtc", _version(), options, source, dict(headers), current_manager().versions()]
    texts, _, cubin = cached(inputs, lambda: _build(source, headers, options)).partition(b"\n")
    ptx, log = json.loads(texts)
    return Compiled(ptx, cubin, log)


@cache
def _library() -> Any:
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()  # which loads it
    except (ImportError, RuntimeError, OSError) as error:
        fix = "run `pip install --force-reinstall cuda-bindings nvidia-cuda-nvrtc`"
        raise CompileError(f"NVRTC cannot be loaded: {error}", fix=fix) from None
    return nvrtc


def _version() -> list[int]:
    return _checked(_library().nvrtcVersion())


def _checked(result: tuple[Any, ...]) -> list[Any]:
    status, *values = result
    if status:
        raise CompileError(f"NVRTC failed with {status.name}")
    return values


def _build(source: str, headers: Mapping[str, str], options: list[str]) -> bytes:
    progress.report("compiling with NVRTC")
    nvrtc = _library()
    texts, names = ([each.encode() for each in part] for part in (headers.values(), headers))
    (program,) = _checked(nvrtc.nvrtcCreateProgram(source.encode(), b"kernels.cu", len(names), texts, names))

    def product(name: str) -> bytes:
        data = bytearray(_checked(getattr(nvrtc, f"nvrtcGet{name}Size")(program))[0])
        _checked(getattr(nvrtc, f"nvrtcGet{name}")(program, data))
        return bytes(data)

    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [each.encode() for each in options])
        log = product("ProgramLog").rstrip(b"\0").decode(errors="replace")
        if status:
            fix = "check the text of any @intrinsic; if there is none, please report this"
            raise CompileError(f"NVRTC failed with {status.name}:\n{log.strip()[:4000]}", fix=fix)
        return json.dumps([product("PTX").rstrip(b"\0").decode(), log]).encode() + b"\n" + product("CUBIN")
    finally:
        _checked(nvrtc.nvrtcDestroyProgram(program))
