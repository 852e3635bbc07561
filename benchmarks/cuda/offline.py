"""Our kernels beside Triton's, by their machine code and by the emulator's counts. It fails if a requirement does."""

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import attrs
import triton
from triton.backends.nvidia.compiler import get_ptxas

import tilefoundry
from tests.cuda.machines import DEVICES, with_sms
from tests.support.programs import inputs_for, program
from tests.triton import workloads
from tilefoundry.dsl import tf
from tilefoundry.target import CudaTarget
from tilefoundry_cuda.runtime import binaries, counting

TOOLS = Path(triton.__file__).parent / "backends" / "nvidia" / "bin"
OPCODES = ("HGMMA", "UTMALDG", "HMMA", "LDGSTS")
FIRST_COMPILE_SECONDS, EMULATION_SECONDS = 3, 5


@attrs.frozen
class Work:
    """`full` and `small` are sizes. `ours` and `theirs` make a program and a Triton launch of a size."""

    name: str
    full: tuple
    small: tuple
    ours: object
    theirs: object


def gemm(m, n, k):
    return tf.matmul, ((m, k), "bf16"), ((k, n), "bf16")


def attention(heads, length, size):
    return tf.attention, *[((1, heads, length, size), "bf16")] * 3


WORKS = (
    Work("GEMM 4096^3", (4096,) * 3, (256, 512, 4096), gemm, workloads.gemm),
    *(
        Work(f"attention, head {size}", (32, 4096, size), (2, 512, size), attention, workloads.attention)
        for size in (64, 128)
    ),
)


def machine_code(cubin):
    """The registers of a thread, its spill instructions, how often each of OPCODES appears, and its overlap.

    That is how many exponentials lie between a wait that leaves a wgmma running and the next wait.
    """
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        Path(file.name).write_bytes(cubin)
        command = [TOOLS / "cuobjdump", "--dump-sass", "--dump-resource-usage", file.name]
        text = subprocess.run(command, capture_output=True, text=True, check=True, env={"PATH": str(TOOLS)}).stdout
    counts = {name: len(re.findall(rf"\b{name}\b", text)) for name in OPCODES}
    running = re.findall(r"gsb0, 0x1\b(.*?)WARPGROUP.DEPBAR", text, re.DOTALL)
    overlap = sum(each.count("MUFU.EX2") for each in running)
    return int(re.search(r"REG:(\d+)", text)[1]), len(re.findall(r"\b(?:STL|LDL)\b", text)), counts, overlap


def assembler_log(compiled, capability):
    """Triton drops what its assembler says, so that is run again."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "k.ptx").write_text(compiled.asm["ptx"])
        command = [
            get_ptxas(capability).path,
            "-v",
            f"-arch=sm_{capability}{'a' * (capability == 90)}",
            "k.ptx",
            "-o",
            "k.cubin",
        ]
        return subprocess.run(command, capture_output=True, text=True, check=True, cwd=folder).stderr


def plans(function, target):
    return re.findall(r"plan: (.*), best", tilefoundry.lower(function, target=target).regions)


def emulated(work, target):
    """The counters of the small size, on a chip with so few SMs that it gets the full size's plan."""
    body, *specs = work.ours(*work.small)
    function, small = program(body, *specs), with_sms(target, 2)
    assert plans(function, small) == plans(program(*work.ours(*work.full)), target), "the plans differ"
    with counting() as counted:
        tilefoundry.compile(function, target=small, emulate=True)(*inputs_for(specs))
    ((_, counters),) = counted
    return counters


def row(name, cubin, log, counters):
    registers, spills, counts, overlap = machine_code(cubin)
    facts = {"spills": spills, "serialised": "serializ" in log, "conflicts": counters.main_loop_conflicts}
    opcodes = ", ".join(f"{count} {opcode}" for opcode, count in counts.items() if count)
    opcodes += f", {overlap} EX2 beside a running wgmma" * (overlap > 0)
    print(
        f"    {name:<12}{registers:>9}{spills:>8}{'yes' if facts['serialised'] else 'no':>12}{facts['conflicts']:>11}"
        f"{counters.global_sectors:>10}  {opcodes}"
    )
    return facts | counts | {"sectors": counters.global_sectors, "overlap": overlap}


def compare(work, target):
    """Print both kernels' rows, and yield each requirement that ours misses."""
    has_tma = target.capability == 90
    print(f"  {work.name}")
    (built,) = binaries(tilefoundry.compile(program(*work.ours(*work.full)), target=target))
    ours = row("tilefoundry", built.cubin, built.log, emulated(work, target))
    compiled, small = (work.theirs(*size, target.capability, tma=has_tma) for size in (work.full, work.small))
    compiled = compiled.compile()
    theirs = row("triton", compiled.asm["cubin"], assembler_log(compiled, target.capability), small.emulate())
    misses = [name for name in ("spills", "serialised", "conflicts") if ours[name]]
    misses += [f"no {name}" for name in (OPCODES[:2] if has_tma else OPCODES[2:]) if not ours[name]]
    misses += ["the softmax overlaps no product"] * (has_tma and work.ours is attention and not ours["overlap"])
    misses += ["more traffic than Triton"] * (ours["sectors"] > theirs["sectors"])
    yield from (f"{work.name} on {target.architecture.id}: {each}" for each in misses)


def seconds_in_a_new_process(call):
    """With an empty cache, and counting from after the imports."""
    with tempfile.TemporaryDirectory() as cache:
        script = f"from benchmarks.cuda import offline; print(offline.{call})"
        done = subprocess.run(
            [sys.executable, "-c", script],
            env=os.environ | {"TILEFOUNDRY_CACHE_DIR": cache},
            capture_output=True,
            text=True,
            check=True,
        )
    return float(done.stdout.split()[-1])


def first_compile(number, device):
    work, start = WORKS[number], time.perf_counter()
    tilefoundry.compile(program(*work.ours(*work.full)), target=CudaTarget(device))
    return time.perf_counter() - start


def emulate_gemm(device):
    """A first call, which translates the PTX, once the emulator's own library is built."""
    body, *specs = gemm(512, 512, 512)
    tilefoundry.compile(program(tf.neg, (1,)), target=CudaTarget(device), emulate=True)(*inputs_for([(1,)]))
    kernel = tilefoundry.compile(program(body, *specs), target=with_sms(CudaTarget(device), 2), emulate=True)
    arrays, start = inputs_for(specs), time.perf_counter()
    kernel(*arrays)
    return time.perf_counter() - start


def run():
    print(f"Compiled and emulated, not run on a GPU. Triton {triton.__version__}.")
    print("Machine code is for the full size. Conflicts in the main loop, and global sectors, are for a small one.")
    misses = []
    for name in ("sm_80", "sm_90"):
        device = DEVICES[name]
        print(f"\n{name:<16}{'registers':>9}{'spills':>8}{'serialised':>12}{'conflicts':>11}{'sectors':>10}")
        for work in WORKS:
            misses += compare(work, CudaTarget(device))
        times = [
            (f"first compile, {work.name}", f"first_compile({number}, {device!r})", FIRST_COMPILE_SECONDS)
            for number, work in enumerate(WORKS)
        ]
        for label, call, aim in (*times, ("emulating GEMM 512^3", f"emulate_gemm({device!r})", EMULATION_SECONDS)):
            seconds = seconds_in_a_new_process(call)
            print(f"  {label:<38}{seconds:5.1f} s  (aim {aim} s{', MISSED' * (seconds > aim)})", flush=True)
    return "\n".join(misses) or None
