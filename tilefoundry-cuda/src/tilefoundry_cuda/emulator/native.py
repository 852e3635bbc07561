"""The native code: the runtime, built once, and the forms, built as kernels come to need them."""

from __future__ import annotations

import platform
import re
import threading
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import attrs

from tilefoundry.codegen import Linkable
from tilefoundry.codegen.toolchain import find_compiler
from tilefoundry.runtime.native import foreign_interface, load_library
from tilefoundry_cuda.emulator.forms import Form

_SOURCES = Path(__file__).with_name("runtime")
# In the order in which they use each other.
_PARTS = ("knowledge", "shadow", "traffic", "memory", "collectives", "barriers", "mbarriers", "copies", "tma", "mma",
          "wgmma", "scheduler", "blocks")  # fmt: skip
# Only the source may fuse a multiply and an add. Memory holds every type in turn.
_FLAGS = ("-std=gnu11", "-O2", "-ftree-vectorize", "-ffp-contract=off", "-fno-math-errno", "-fwrapv", "-Wno-psabi",
          "-fno-strict-aliasing", "-Werror=implicit-function-declaration")  # fmt: skip
_X86_FEATURES = ("popcnt", "sse4.2", "avx2", "fma", "bmi", "bmi2", "avx512f", "avx512vl", "avx512bw", "avx512dq")


@attrs.define
class Native:
    ffi: Any
    runtime: Any
    flags: tuple[str, ...]
    headers: dict[str, str]
    addresses: dict[Form | str, int] = attrs.Factory(dict)
    _libraries: list[Any] = attrs.Factory(list)  # cffi unloads a library that nothing refers to
    _lock: threading.Lock = attrs.Factory(threading.Lock)

    def require(self, forms: Iterable[Form]) -> None:
        """Gives each form an address."""
        with self._lock:
            missing = [form for form in dict.fromkeys(forms) if form not in self.addresses]
            for directed in (False, True):
                if batch := [form for form in missing if form.is_directed == directed]:
                    self._build(batch, directed)

    def _build(self, forms: list[Form], directed: bool) -> None:
        names = [f"form_{index}" for index in range(len(forms))]
        includes = ["#include <fenv.h>"] if directed else []
        source = "\n".join([*includes, '#include "lanes.h"', *map(Form.definition, forms, names), _table(names)])
        flags = (*self.flags, "-frounding-math" if directed else "-fno-trapping-math")
        self.register(_load(self.ffi, Linkable(source, self.headers), flags), forms)

    def register(self, library: Any, handlers: Iterable[Form | str]) -> None:
        self._libraries.append(library)
        for index, handler in enumerate(handlers):
            self.addresses[handler] = int(self.ffi.cast("uintptr_t", library.tf_handler(index)))


@cache
def load_native() -> Native:
    files = {path.name: path.read_text(encoding="utf-8") for path in sorted(_SOURCES.glob("*.[ch]"))}
    ffi = foreign_interface(files["abi.h"])
    flags = (*_FLAGS, *_host_flags())
    names = [name for part in _PARTS for name in re.findall(r"^HANDLER\((\w+)\)", files[f"{part}.c"], re.MULTILINE)]
    source = "\n".join(['#include "machine.h"', *(f'#include "{part}.c"' for part in _PARTS), _table(names)])
    runtime = _load(ffi, Linkable(source, files), (*flags, "-fno-trapping-math"))
    native = Native(ffi, runtime, flags, {name: files[name] for name in ("lanes.h", "numbers.h")})
    native.register(runtime, names)
    return native


def _host_flags() -> list[str]:
    """The host's vector extensions, by name: -march=native would let a shared cache serve another machine's code."""
    if platform.machine().lower() not in ("x86_64", "amd64"):
        return []
    tests = " | ".join(f'!!__builtin_cpu_supports("{name}") << {bit}' for bit, name in enumerate(_X86_FEATURES))
    probe = Linkable(f"int tf_features(void) {{ __builtin_cpu_init(); return {tests}; }}")
    library = _load(foreign_interface("int tf_features(void);"), probe, ())
    found = library.tf_features()
    return [f"-m{name}" for bit, name in enumerate(_X86_FEATURES) if found >> bit & 1]


def _table(names: list[str]) -> str:
    return f"void *tf_handler(int index) {{ static void *const all[] = {{{', '.join(names)}}}; return all[index]; }}\n"


def _load(ffi: Any, unit: Linkable, flags: Iterable[str]) -> Any:
    return load_library(ffi, find_compiler().shared_library(unit, [*flags, "-lm"]))
