"""Runs code for an ISA that the host lacks, in a process of its own: NEON under qemu, and AVX-512 on SIMDe's models.

It needs an x86-64 host with AVX2, and Debian's gcc-aarch64-linux-gnu, qemu-user and libsimde-dev.
"""

import subprocess
import tempfile
from pathlib import Path

import numpy as np

from tilefoundry.codegen import Linked
from tilefoundry.ir.types.dim import evaluate_dim
from tilefoundry.ir.types.storage import StorageKind
from tilefoundry.plugins import hookimpl
from tilefoundry.utils.errors import IndexRangeError
from tilefoundry_cpu import plugin
from tilefoundry_cpu.codegen.generator import RUNTIME, generate
from tilefoundry_cpu.codegen.linker import compiler_flags
from tilefoundry_cpu.codegen.tir import EMITTERS
from tilefoundry_cpu.target import CpuTarget

SUPPORT = Path(__file__).with_name("foreign_support")


class Plugin:
    """The CPU's plugin, with another linker and loader."""

    def __init__(self):
        vars(self).update({name: part for name, part in vars(plugin).items() if name.startswith("tilefoundry_")})
        del self.tilefoundry_register_emitters

    @hookimpl
    def tilefoundry_register_emitters(self, registry):
        for node_type, emit in EMITTERS.items():
            registry.emitter(CpuTarget, node_type, emit)
        registry.generator(CpuTarget, generate)
        registry.linker(CpuTarget, link)
        registry.loader(CpuTarget, Executable)


def link(unit, target):
    if target.isa.startswith("neon"):
        command = ["aarch64-linux-gnu-gcc", "-static", *compiler_flags(target)]
    else:
        command = ["gcc", f"-I{SUPPORT}", *compiler_flags(CpuTarget("avx2")), "-O1"]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "unit.c").write_text(unit.source)
        files = ["unit.c", RUNTIME / "pool.c", SUPPORT / "main.c"]
        subprocess.run([*command, f"-I{RUNTIME / 'include'}", *files, "-pthread", "-lm"], cwd=folder, check=True)
        return Linked({"program": Path(folder, "a.out").read_bytes()})


class Executable:
    def __init__(self, linked, target, emulate):
        self.folder = tempfile.TemporaryDirectory()
        program = Path(self.folder.name, "program")
        program.write_bytes(linked.binaries["program"])
        program.chmod(0o755)
        self.command = ["qemu-aarch64", "-cpu", "max", program] if target.isa.startswith("neon") else [program]
        self.threads = target.threads

    def synchronize(self):
        pass

    def bind(self, host, constants):
        return lambda values: lambda arrays: self.call(host, values, arrays, constants)

    def call(self, host, values, arrays, constants):
        sizes = [evaluate_dim(host.arenas.get(kind, 0), values) for kind in (StorageKind.GMEM, StorageKind.SMEM)]
        header = [
            self.threads,
            *sizes,
            len(host.scalars),
            len(arrays),
            len(constants),
            *(values[each] for each in host.scalars),
        ]
        parts = [
            np.array(header, np.int64),
            *(part for each in (*arrays, *constants) for part in (np.int64(each.nbytes), each)),
        ]
        done = subprocess.run(
            [*self.command, host.name],
            input=b"".join(part.tobytes() for part in parts),
            capture_output=True,
            check=False,
        )
        if done.returncode == 1:
            raise IndexRangeError(f"{done.stderr.decode()} is out of range")
        assert done.returncode == 0
        start = 0
        for array in arrays:
            if array.flags.writeable:
                array[...] = np.ndarray(array.shape, array.dtype, done.stdout, start)
            start += array.nbytes
