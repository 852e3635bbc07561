"""How the compiler's own time grows with a program. Ten times the ops should take at most twelve times as long."""

import importlib.util
import os
import statistics
import tempfile
import time
from pathlib import Path

import tilefoundry
from tilefoundry.inspection import as_script

HEADER = """from tilefoundry import func
from tilefoundry.dsl import Tensor, tf
@func
def program(x: Tensor[(64, 64), "f32"]):
"""
ROUNDS = 3


def chain(ops: int) -> list[str]:
    """No two stretches have the same constants, so no kernel is shared."""
    return [f"x = x * {1 - number * 1e-7}" if number % 2 else f"x = x + {number * 1e-7}" for number in range(ops)]


def diamond(ops: int) -> list[str]:
    return [f"x = tf.tanh(x) + x * {0.5 + number * 1e-7}" for number in range(ops // 3)]


def stages(lines: list[str]) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TILEFOUNDRY_CACHE_DIR"] = folder
        path = Path(folder, "program.py")
        path.write_text(HEADER + "".join(f"    {line}\n" for line in [*lines, "return x"]))
        spec = importlib.util.spec_from_file_location("program", path)
        times = [time.perf_counter()]
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        times.append(time.perf_counter())
        as_script(module.program)
        times.append(time.perf_counter())
        lowered = tilefoundry.lower(module.program, target="cpu")
        times.append(time.perf_counter())
        tilefoundry.build(lowered)
        times.append(time.perf_counter())
    seconds = {
        name: times[number + 1] - times[number] for number, name in enumerate(("parse", "print", "lower", "build"))
    }
    return seconds | {"all": times[-1] - times[0]}


def run() -> None:
    cache = os.environ.get("TILEFOUNDRY_CACHE_DIR", "")
    print("\nCompile time with an empty cache, s: 1,000 ops, 10,000 ops, and their ratio (aim: at most 12)")
    for make in (chain, diamond):
        rounds = [[stages(make(ops)) for ops in (1_000, 10_000)] for _ in range(ROUNDS)]
        for stage in rounds[0][0]:
            small, large = (statistics.median(each[size][stage] for each in rounds) for size in (0, 1))
            print(f"  {make.__name__ + ', ' + stage:<28}{small:9.3f}{large:9.2f}{large / small:8.1f}x", flush=True)
    os.environ["TILEFOUNDRY_CACHE_DIR"] = cache
