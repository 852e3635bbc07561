from __future__ import annotations

import math
import statistics
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs
import click

from tilefoundry import driver
from tilefoundry.analysis import ComputeCostMetadata, analyze
from tilefoundry.cli.console import json_option, print_json, showing_progress
from tilefoundry.cli.jobs import Job, Request, compile_job, package_job
from tilefoundry.cli.schedule import topology_option
from tilefoundry.cli.source import program_options, split_source
from tilefoundry.cli.tensors import FORMATS, write_outputs
from tilefoundry.evaluator import evaluate
from tilefoundry.evaluator.comparison import relative_error
from tilefoundry.inspection.checking import EachChecked, check_each, tolerance_of
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.shard import Topology
from tilefoundry.ir.types.tensor import flatten
from tilefoundry.package import PackageError, ProfilingConfig
from tilefoundry.package.archive import is_package
from tilefoundry.utils import progress
from tilefoundry.utils.arrays import Array

_TIMING_SECONDS = 0.3
_TOGETHER = 15  # calls, where processes must all make equally many


@click.command()
@program_options
@topology_option("Schedule at this level of the machine first, and follow the plan.")
@click.option(
    "--input",
    "inputs",
    multiple=True,
    metavar="[NAME=]FILE",
    help="A .npy, .npz or .safetensors file. What no file gives is random.",
)
@click.option(
    "--output", type=click.Path(dir_okay=False, path_type=Path), help="Save the results, in one of the same formats."
)
@click.option("--emulate", is_flag=True, help="Run on the backend's model of the machine.")
@click.option("--tune", is_flag=True, help="Measure each kernel's plans, and remember the fastest.")
@click.option(
    "--tune-seconds", type=click.FloatRange(0, min_open=True), help="The time for that; by default 20. Implies --tune."
)
@click.option("--profile", is_flag=True, help="Time each kernel and exchange, and write a trace.")
@click.option(
    "--trace",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Where that trace goes; by default FUNCTION.trace.json. Implies --profile.",
)
@click.option("--check-each", "each", is_flag=True, help="Check every op's result, and name the first that is wrong.")
@json_option
def run(
    source: str,
    target: str | None,
    dims: dict[str, int],
    topologies: list[str | Topology],
    inputs: tuple[str, ...],
    output: Path | None,
    emulate: bool,
    tune: bool,
    tune_seconds: float | None,
    profile: bool,
    trace: Path | None,
    each: bool,
    as_json: bool,
) -> None:
    """Run SOURCE, check it against the evaluator, and time it.

    SOURCE is file.py[:Module.child.function], which is compiled, or a compiled package, as FILE[:child.function].
    """
    if output and output.suffix.lower() not in FORMATS:
        raise click.BadParameter(f"its name must end in one of {', '.join(FORMATS)}", param_hint="--output")
    profiling = ProfilingConfig.Full if profile or trace else ProfilingConfig.Disabled
    options = driver.CompilerOptions(tune=tune, profiling=profiling, checkpoints=each)
    options = attrs.evolve(options, tune=True, tune_seconds=tune_seconds) if tune_seconds else options
    with showing_progress(f"reading {source}"):
        is_packaged = is_package(split_source(source)[0])
        job = (package_job if is_packaged else compile_job)(
            Request(source, target, dims, topologies, inputs, output, emulate, options)
        )
        checked = _check_each(job) if each else None
        progress.report("running")
        results = flatten(job.kernel(*job.args))
        report = _report(job, results, is_packaged)
        profiled = job.kernel.profile(*job.args) if profile or trace else None
    if output:
        write_outputs(output, results)
    if checked:
        report["check_each"] = {"values": checked.count, "departure": _departure_data(checked)}
    if profiled:
        profiled.write_trace(trace := trace or Path(f"{job.name}.trace.json"))
        report |= {"profile": profiled.report(), "trace": str(trace)}
    (print_json if as_json else _print_report)(report)
    if profiled and not as_json:
        click.echo(f"\n{profiled.render()}")
    _fail_if_wrong(report, checked)


def _check_each(job: Job) -> EachChecked:
    if job.reference is None:
        raise PackageError(f"{job.name} has no checkpoints", fix="make the package with `compile --checkpoints`")
    progress.report("checking each value")
    return check_each(job.kernel, job.reference, *job.args)


def _report(job: Job, results: Sequence[Array], is_packaged: bool) -> dict[str, Any]:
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
    error, tolerance = (
        max(map(relative_error, results, flatten(evaluate(job.reference, *job.args)))),
        tolerance_of(function),
    )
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


def _departure_data(checked: EachChecked) -> dict[str, Any] | None:
    if (departure := checked.departure) is None:
        return None
    source, error = departure.checkpoint.source, departure.error if math.isfinite(departure.error) else None
    where = {"source": source.place, "text": source.text, "scope": departure.checkpoint.scope, "index": departure.index}
    return {"op": source.op, **where, "error": error}


def _fail_if_wrong(report: dict[str, Any], checked: EachChecked | None) -> None:
    if checked and checked.departure:
        raise click.ClickException(str(checked.departure))
    if report["matches"] is False:
        error = math.inf if report["error"] is None else report["error"]
        hint = (
            "every op is right by itself, so it comes from fusing them, or from rounding that adds up"
            if checked
            else None
        )
        raise click.ClickException(
            f"the result differs from the evaluator's by {error:.2g}, which is more than {report['tolerance']:g}\n"
            f"  {hint or 'fix: pass --check-each to find the op'}"
        )


def _print_report(report: dict[str, Any]) -> None:
    def listed(items: Sequence[Any]) -> str:
        return ", ".join(map(str, items[:8])) + (f", and {len(items) - 8} more" if len(items) > 8 else "")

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
