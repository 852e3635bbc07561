"""What must not happen: time or memory that outgrows the work, a leak, and a collapse when cores are short."""

import gc
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import tilefoundry
from benchmarks.harness import THREADS
from benchmarks.overheads import show
from tilefoundry import DimVar, func
from tilefoundry.dsl import Tensor, tf
from tilefoundry.target import CpuTarget

N = DimVar("n", 1, 1 << 20)
_CALLS = 100_000


@func
def mlp(x: Tensor[(N, 576), "f32"], up: Tensor[(576, 1536), "f32"], down: Tensor[(1536, 576), "f32"]):
    return tf.silu(x @ up) @ down


@func
def attention(x: Tensor[(1, 8, N, 64), "f32"]):
    return tf.attention(x, x, x, causal=True)


@func
def softmax(x: Tensor[(N, 4096), "f32"]):
    return tf.softmax(x, -1)


def arguments(function: Any, size: int) -> list[np.ndarray]:
    shapes = ([size if each is N else each for each in param.type.shape] for param in function.params)
    return [np.random.default_rng(0).standard_normal(shape, np.float32) / 8 for shape in shapes]


def seconds(call: Callable[[], object], budget: float = 1.0) -> float:
    """The mean, since a median would hide the calls that were descheduled."""
    call()
    count, start = 0, time.perf_counter()
    while count < 3 or time.perf_counter() - start < budget:
        call()
        count += 1
    return (time.perf_counter() - start) / count


def megabytes(field: str) -> float:
    return (
        next(int(line.split()[1]) for line in Path("/proc/self/status").read_text().splitlines() if field in line)
        / 1024
    )


def cost(function: Any, size: int) -> tuple[float, float]:
    """Of a call, in seconds; and the most memory that the first one adds, its result's included."""
    kernel, args = tilefoundry.compile(function, target="cpu"), arguments(function, size)
    Path("/proc/self/clear_refs").write_text("5")  # which starts the high-water mark afresh
    before, result = megabytes("VmRSS"), kernel(*args)
    peak = megabytes("VmHWM") - before
    return seconds(lambda: kernel(*args, out=result)), peak


def in_new_process(function: Any, size: int) -> list[float]:
    code = f"from benchmarks import stress; print(*stress.cost(stress.{function.name}, {size}))"
    return [float(each) for each in subprocess.check_output([sys.executable, "-c", code], text=True).split()]


def growth() -> None:
    print("\nAt ten times the size, the growth over that of the work, or of the tensors")
    for function, size, work in ((mlp, 1024, 10), (attention, 1024, 100), (softmax, 4096, 10)):
        small, large = (in_new_process(function, each) for each in (size, 10 * size))
        show(f"{function.name} of {size}, time", large[0] / small[0] / work, 1.1, "x")
        show(f"{function.name} of {size}, memory", large[1] / small[1] / 10, 1.1, "x")


def leak() -> None:
    print(f"\nResident memory that {_CALLS:,} calls add, with their sizes always changing")
    kernel, (x,) = tilefoundry.compile(softmax, target="cpu"), arguments(softmax, 300)
    marks = []
    for count in (_CALLS // 10, _CALLS):
        for number in range(count):
            kernel(x[: 1 + (number % 8 if number % 50 else number // 50 % 300)])
        gc.collect()
        marks.append(megabytes("VmRSS"))
    show("after a tenth as many", marks[1] - marks[0], 1, "MB")


def contention() -> None:
    print(f"\nOn {THREADS} cores, the time over that of {THREADS} threads that have them to themselves")
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[:THREADS])
    usual, crowded = (tilefoundry.compile(mlp, target=CpuTarget(threads=each)) for each in (THREADS, 8 * THREADS))
    for rows in (1, 512):
        args, shared, many = arguments(mlp, rows), [], []
        for _ in range(3):
            alone = seconds(lambda args=args: usual(*args))
            many.append(seconds(lambda args=args: crowded(*args)) / alone)
            others = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(THREADS)]
            try:
                shared.append(seconds(lambda args=args: usual(*args)) / alone)
            finally:
                for each in others:
                    each.kill()
                    each.wait()
        show(f"mlp of {rows}, beside {THREADS} busy processes", statistics.median(shared), 2.5, "x")
        show(f"mlp of {rows}, with {8 * THREADS} threads", statistics.median(many), 1.5, "x")
    os.sched_setaffinity(0, allowed)


def run() -> None:
    growth()
    leak()
    contention()
