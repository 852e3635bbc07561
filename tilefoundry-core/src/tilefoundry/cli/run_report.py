"""What `run` finds out about a job: its time, its error, and the text that shows them."""

from __future__ import annotations

import math
import statistics
import time
from collections.abc import Sequence
from typing import Any

import attrs
import click

from tilefoundry.analysis import ComputeCostMetadata, analyze
from tilefoundry.cli.console import abridged
from tilefoundry.cli.jobs import Job
from tilefoundry.evaluator import evaluate
from tilefoundry.evaluator.comparison import relative_error
from tilefoundry.inspection.checking import EachChecked, tolerance_of
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.tensor import flatten
from tilefoundry.utils import progress
from tilefoundry.utils.arrays import Array

_TIMING_SECONDS = 0.3
_TOGETHER = 15  # calls, where processes must all make equally many


def report_of(job: Job, results: Sequence[Array], is_packaged: bool) -> dict[str, Any]:
    seconds = _median_seconds(job)
    report = {
        "function": job.name,
        "target": str(job.target),
        "dims": {var.name: size for var, size in job.sizes.items()},
        "random_inputs": job.random,
        "outputs": [{"shape": result.shape, "dtype": str(DType.from_numpy(result.dtype))} for result in results],
        "kernels": [attrs.asdict(record) for record in job.kernel.kernels],
        "load_s" if is_packaged else "compile_s": job.seconds,
        "emulated": job.is_emulated,
        "time_s": seconds,
        "gbyte_per_s": sum(array.nbytes for array in (*job.arrays, *results)) / seconds / 1e9,
    } | dict.fromkeys(("gflop_per_s", "error", "tolerance", "matches"))
    if job.reference is None:
        return report
    progress.report("checking against the evaluator")
    function = job.reference.entry_function()
    error = max(map(relative_error, results, flatten(evaluate(job.reference, *job.args))))
    tolerance = tolerance_of(function)
    report |= {"error": error if math.isfinite(error) else None, "tolerance": tolerance, "matches": error <= tolerance}
    if not is_packaged:
        cost = analyze(function, analysis="compute-cost", dims=job.sizes).get(ComputeCostMetadata)
        report["gflop_per_s"] = sum(cost.flops.values()) / seconds / 1e9
    return report


def _median_seconds(job: Job) -> float:
    times: list[float] = []
    deadline = time.perf_counter() + _TIMING_SECONDS
    while len(times) < _TOGETHER if job.has_ranks else not times or time.perf_counter() < deadline:
        start = time.perf_counter()
        job.kernel(*job.args)
        job.kernel.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def departure_data(checked: EachChecked) -> dict[str, Any] | None:
    if (departure := checked.departure) is None:
        return None
    source, error = departure.checkpoint.source, departure.error if math.isfinite(departure.error) else None
    where = {"source": source.place, "text": source.text, "scope": departure.checkpoint.scope, "index": departure.index}
    return {"op": source.op, **where, "error": error}


def fail_if_wrong(report: dict[str, Any], checked: EachChecked | None) -> None:
    if checked and checked.departure:
        raise click.ClickException(str(checked.departure))
    if report["matches"] is False:
        error = math.inf if report["error"] is None else report["error"]
        hint = "fix: pass --check-each to find the op"
        if checked:
            hint = "every op is right by itself, so it comes from fusing them, or from rounding that adds up"
        raise click.ClickException(
            f"the result differs from the evaluator's by {error:.2g}, which is more than {report['tolerance']:g}\n"
            f"  {hint}"
        )


def print_report(report: dict[str, Any]) -> None:
    def listed(items: Sequence[str]) -> str:
        return ", ".join(abridged(items))

    seconds, kernels = report["time_s"], listed([each["name"] for each in report["kernels"]])
    made = f"loaded in {report['load_s']:.2f} s" if "load_s" in report else f"compiled in {report['compile_s']:.2f} s"
    flops = "" if report["gflop_per_s"] is None else f"{report['gflop_per_s']:.1f} GFLOP/s, "
    lines = {
        "function": report["function"] + "".join(f", {name} = {size}" for name, size in report["dims"].items()),
        "target": report["target"],
        "random": listed(report["random_inputs"]),
        "results": listed([f"{each['dtype']}{list(each['shape'])}" for each in report["outputs"]]),
        "kernels": f"{kernels or 'none'} ({made})",
        "time": f"{seconds * 1e3:.3f} ms" if seconds >= 1e-4 else f"{seconds * 1e6:.2f} us",
        "rate": flops + f"{report['gbyte_per_s']:.1f} GB/s",
        "check": f"matches the evaluator (relative error {report['error']:.1e})" if report["matches"] else "FAILED",
        "trace": report.get("trace"),
    }
    if report["matches"] is None:
        lines["check"] = "none, since the package has no program to evaluate"
    if (each := report.get("check_each")) and not each["departure"]:
        lines["check"] += f"; each of {each['values']} values on the way matches"
    if report["emulated"]:
        lines |= {"time": f"{lines['time']} in the emulator, which says nothing of the device", "rate": ""}
    click.echo("\n".join(f"{label:<9}{text}" for label, text in lines.items() if text))
