from __future__ import annotations

from pathlib import Path

import attrs
import click

from tilefoundry import driver
from tilefoundry.cli.console import json_option, print_json, showing_progress
from tilefoundry.cli.jobs import Job, Request, compile_job, package_job
from tilefoundry.cli.run_report import departure_data, fail_if_wrong, print_report, report_of
from tilefoundry.cli.schedule import topology_option
from tilefoundry.cli.source import program_options, split_source
from tilefoundry.cli.tensors import FORMATS, write_outputs
from tilefoundry.inspection.checking import EachChecked, check_each
from tilefoundry.ir.types.shard import Topology
from tilefoundry.ir.types.tensor import flatten
from tilefoundry.package import PackageError, ProfilingConfig
from tilefoundry.package.archive import is_package
from tilefoundry.utils import progress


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
        request = Request(source, target, dims, topologies, inputs, output, emulate, options)
        job = package_job(request) if is_packaged else compile_job(request)
        checked = _check_each(job) if each else None
        progress.report("running")
        results = flatten(job.kernel(*job.args))
        report = report_of(job, results, is_packaged)
        profiled = job.kernel.profile(*job.args) if profile or trace else None
    if output:
        write_outputs(output, results)
    if checked:
        report["check_each"] = {"values": checked.count, "departure": departure_data(checked)}
    if profiled:
        profiled.write_trace(trace := trace or Path(f"{job.name}.trace.json"))
        report |= {"profile": profiled.report(), "trace": str(trace)}
    (print_json if as_json else print_report)(report)
    if profiled and not as_json:
        click.echo(f"\n{profiled.render()}")
    fail_if_wrong(report, checked)


def _check_each(job: Job) -> EachChecked:
    if job.reference is None:
        raise PackageError(f"{job.name} has no checkpoints", fix="make the package with `compile --checkpoints`")
    progress.report("checking each value")
    return check_each(job.kernel, job.reference, *job.args)
