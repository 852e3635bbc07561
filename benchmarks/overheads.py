"""What is paid besides the kernels. Each start-up figure comes from a new process."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import tilefoundry
from tilefoundry.dsl import Tensor

EXAMPLES = Path(__file__).parents[1] / "examples"
_REPEATS = 5

_IMPORT = "start = time.perf_counter(); import tilefoundry; print(time.perf_counter() - start)"
_COMPILE_MLP = """
import tilefoundry, gated_mlp
start = time.perf_counter(); tilefoundry.compile(gated_mlp.gated_mlp, target="cpu"); print(time.perf_counter() - start)
"""
_RUN_MODEL = """
from generate import DEFAULT_MODEL, Checkpoint, compile_model
checkpoint = Checkpoint(DEFAULT_MODEL)
tokenizer = checkpoint.tokenizer()
start = time.perf_counter(); model = compile_model(checkpoint, "bf16", "cpu"); print(time.perf_counter() - start)
list(model.generate(list(range(512)), 32))
print(int(next(line for line in open("/proc/self/status") if "VmHWM" in line).split()[1]) * 1024 / 1e6)
print(sum(file.stat().st_size for file in checkpoint.folder.glob("*.safetensors")) / 1e6)
"""


def in_new_process(code: str, cache: str, folder: Path = EXAMPLES) -> list[float]:
    environment = os.environ | {"TILEFOUNDRY_CACHE_DIR": cache, "HF_HUB_DISABLE_PROGRESS_BARS": "1"}
    output = subprocess.check_output(
        [sys.executable, "-c", f"import time\n{code}"], cwd=folder, env=environment, text=True
    )
    return [float(word) for word in output.split()]


def first_token_seconds(cache: str) -> float:
    command = [sys.executable, EXAMPLES / "llama/generate.py", "--prompt", "Once upon a time", "--max-new-tokens", "1"]
    environment, start = os.environ | {"TILEFOUNDRY_CACHE_DIR": cache}, time.perf_counter()
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout.read(1)
        return time.perf_counter() - start


def call_microseconds() -> float:
    @tilefoundry.func
    def small(a: Tensor[(8, 8), "f32"], b: Tensor[(8, 8), "f32"], c: Tensor[(8, 8), "f32"]):
        return a * b + c

    kernel, (a, b, c) = tilefoundry.compile(small, target="cpu"), np.ones((3, 8, 8), np.float32)
    batches = []
    for _ in range(21):
        start = time.perf_counter()
        for _ in range(5000):
            kernel(a, b, c)
        batches.append((time.perf_counter() - start) / 5000)
    return statistics.median(batches) * 1e6


def show(work: str, value: float, limit: float | None, unit: str) -> None:
    verdict = "" if limit is None else f"(aim {limit:.3g}{'' if value <= limit else ', MISSED'})"
    print(f"  {work:<40}{value:>8.3g} {unit:<3}{verdict}", flush=True)


def run() -> None:
    print("\nOverheads")
    imports, cold, warm = [], [], []
    for _ in range(_REPEATS):
        with tempfile.TemporaryDirectory() as cache:
            imports += in_new_process(_IMPORT, cache)
            cold += in_new_process(_COMPILE_MLP, cache)
            warm += in_new_process(_COMPILE_MLP, cache)
    show("import tilefoundry", statistics.median(imports), 0.5, "s")
    show("gated MLP, first compile", statistics.median(cold), 2, "s")
    show("gated MLP, from the cache", statistics.median(warm), 0.2, "s")
    show("a call with three small arrays", call_microseconds(), 4, "us")
    with tempfile.TemporaryDirectory() as cache:
        first, peak, weights = in_new_process(_RUN_MODEL, cache, EXAMPLES / "llama")
        again = in_new_process(_RUN_MODEL, cache, EXAMPLES / "llama")[0]
        starts = [first_token_seconds(cache) for _ in range(_REPEATS)]
    show("SmolLM2-135M, first compile and load", first, 30, "s")
    show("SmolLM2-135M, the same from the cache", again, None, "s")
    show("generate.py, to the first token", statistics.median(starts), 2.5, "s")
    show("SmolLM2-135M, peak memory", peak, 2 * weights + 300, "MB")
