"""Builds the generated source, and the thread pool that it runs on."""

from __future__ import annotations

import os

from tilefoundry.codegen import Linkable, Linked
from tilefoundry.codegen.toolchain import find_compiler
from tilefoundry.utils.errors import TargetError
from tilefoundry_cpu.codegen.generator import RUNTIME, runtime_headers
from tilefoundry_cpu.host import machine
from tilefoundry_cpu.target import CpuTarget

# No fast-math, and no fused multiply-add but those that the source asks for. Arenas hold every dtype in turn.
_FLAGS = ("-std=gnu11", "-O2", "-ffp-contract=off", "-fno-math-errno", "-fwrapv", "-fno-strict-aliasing", "-Wno-psabi",
          "-Werror=implicit-function-declaration")  # fmt: skip
# Without the width, gcc copies a vector of two registers in quarters, and reading a half back then stalls.
_X86_TUNING = ("-mtune=skylake-avx512", "-mprefer-vector-width=512")


def compiler_flags(target: CpuTarget) -> list[str]:
    features = target.architecture["isa.features"]
    if target.architecture["isa.machine"] == "x86_64":
        return [*_FLAGS, *(f"-m{feature.replace('_', '')}" for feature in features), *_X86_TUNING, "-lm"]
    return [*_FLAGS, *["-march=armv8.2-a+bf16"] * ("bf16" in features), "-lm"]


def link(unit: Linkable, target: CpuTarget) -> Linked:
    if os.name != "posix":
        raise TargetError(f"code for {target} cannot run here: the CPU backend needs a POSIX system, such as WSL")
    if (wanted := target.architecture["isa.machine"]) not in ("any", machine()):
        raise TargetError(
            f"code for {target} cannot run here, nor be built: this CPU lacks {wanted}",
            fix="leave out isa, to get the best one that can",
        )
    compiler = find_compiler()
    pool = Linkable((RUNTIME / "pool.c").read_text(encoding="utf-8"), {"tf_call.h": runtime_headers()["tf_call.h"]})
    return Linked(
        {
            "kernels": compiler.shared_library(unit, compiler_flags(target)),
            "pool": compiler.shared_library(pool, [*_FLAGS, "-pthread"]),
        }
    )
