import argparse
import importlib
import os
import platform
import re
from pathlib import Path

from benchmarks.harness import THREADS

SUITES = (
    "matmul",
    "attention",
    "rows",
    "convolutions",
    "ops",
    "library",
    "llama",
    "torch_models",
    "overheads",
    "scaling",
    "stress",
    "analysis",
    "partition",
)


def prepare_peers() -> str:
    """Set what the peers read when they are imported, and describe the machine."""
    for name in [name for name in os.environ if name.startswith("OPENBLAS_")]:
        del os.environ[name]  # they may pin OpenBLAS to the kernels of an older CPU
    for name in ("TILEFOUNDRY_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ[name] = str(THREADS)
    cpuinfo = Path("/proc/cpuinfo").read_text() if Path("/proc/cpuinfo").exists() else ""
    model = re.search(r"model name\s*: (.*)", cpuinfo)
    description = model[1] if model else platform.processor()
    if "amx_" in cpuinfo:
        os.environ["ONEDNN_MAX_CPU_ISA"] = "AVX512_CORE_BF16"
        description += "; it has AMX, which TileFoundry does not use, so oneDNN is capped at AVX512_CORE_BF16"
    return description


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}; by default all")
    suites = parser.parse_args().suites or SUITES
    if unknown := set(suites) - set(SUITES):
        parser.error(f"there is no suite {unknown.pop()!r}")
    machine = prepare_peers()

    from benchmarks import limits
    from tilefoundry.target import resolve_target

    print(f"{machine}\n{resolve_target('cpu')}, {THREADS} threads. A ratio is the peer's median time over ours.")
    print(limits.describe())
    for suite in suites:
        importlib.import_module(f"benchmarks.{suite}").run()


main()
