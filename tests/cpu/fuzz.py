"""Compile many random programs for this machine's ISAs, and compare each with the evaluator."""

import argparse
import math
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

from tests import conftest  # noqa: F401 (it sets Hypothesis up)
from tests.cpu.machines import runnable_isas
from tests.support.random_programs import for_random_programs
from tilefoundry.target import CpuTarget
from tilefoundry.testing._random_programs import check_example

BATCH = 50  # programs in one process
SANITIZED = 10  # one batch in so many runs under AddressSanitizer


def sanitizer():
    """The environment in which kernels are built for it, and Python can load them."""
    library = subprocess.check_output(["gcc", "-print-file-name=libasan.so"], text=True).strip()
    if not os.path.isabs(library):
        sys.exit("gcc has no AddressSanitizer here; install its libasan")
    return {"CC": "gcc -fsanitize=address", "LD_PRELOAD": library, "ASAN_OPTIONS": "detect_leaks=0"}


def run_batch(number):
    isas = runnable_isas()
    target = CpuTarget(isas[(number + number // SANITIZED) % len(isas)], threads=3)
    for_random_programs(BATCH, number, lambda example: check_example(target, example, emulate=False))


def in_a_process(number):
    extra = sanitizer() if number % SANITIZED == 0 else {}
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, "-m", "tests.cpu.fuzz", "--batch", str(number)]
        environment = os.environ | extra | {"TILEFOUNDRY_CACHE_DIR": cache}
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    verdict = f"FAILED\n{done.stdout}{done.stderr}" if done.returncode else "ok"
    print(f"batch {number}{', sanitized' if extra else ''}: {verdict}", flush=True)
    return done.returncode == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=int, default=5000)
    parser.add_argument("--first", type=int, default=0, help="the first batch's number, which is its seed")
    parser.add_argument("--batch", type=int, help="run only this one, in this process")
    arguments = parser.parse_args()
    if arguments.batch is not None:
        run_batch(arguments.batch)
        return
    numbers = range(arguments.first, arguments.first + math.ceil(arguments.programs / BATCH))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        passed = list(pool.map(in_a_process, numbers))
    print(f"{sum(passed) * BATCH} of {len(passed) * BATCH} programs are in batches that passed")
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
