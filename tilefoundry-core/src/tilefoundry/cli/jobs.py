"""What `run` runs: a program that it compiles, or a package that it opens, with its arguments."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import click

from tilefoundry import driver
from tilefoundry.cli.schedule import plans_for
from tilefoundry.cli.source import load_program, split_source
from tilefoundry.cli.tensors import complete_inputs, read_inputs
from tilefoundry.driver.packaged import Unpacker
from tilefoundry.ir.core.module import Module, ModuleFunction, as_module, declared_target
from tilefoundry.ir.core.sizes import fixed_dims
from tilefoundry.ir.hir.function import Function
from tilefoundry.ir.hir.signature import Signature
from tilefoundry.ir.types.dim import DimVar, dim_vars
from tilefoundry.ir.types.shard import Topology
from tilefoundry.ir.types.tensor import tensor_leaves
from tilefoundry.package import PackagedFunction, TensorRole, read_package
from tilefoundry.plugins import current_manager
from tilefoundry.runtime import DictResource
from tilefoundry.runtime.module import start
from tilefoundry.target import Target
from tilefoundry.utils.arrays import Array
from tilefoundry.utils.errors import ArgumentError, ProgramError, suggest


@attrs.frozen
class Request:
    source: str
    target: str | None
    dims: Mapping[str, int]
    topologies: Sequence[str | Topology]
    inputs: Sequence[str]
    output: Path | None
    emulate: bool
    options: driver.CompilerOptions


@attrs.frozen
class Job:
    """`kernel` takes `args`, and so does the evaluator on `reference`, if there is one. `arrays` adds the weights."""

    name: str
    kernel: Any
    target: Target
    emulate: bool
    is_spread: bool  # over units that each run a program
    args: Sequence[Array]
    arrays: Sequence[Array]
    sizes: Mapping[DimVar, int]
    random: Sequence[str]
    reference: Module | None
    seconds: float

    @property
    def is_emulated(self) -> bool:
        return self.emulate and (
            self.is_spread or not current_manager().registry("backend")[self.target.backend].is_host
        )

    @property
    def has_ranks(self) -> bool:
        return self.is_spread and not self.emulate


def compile_job(request: Request) -> Job:
    module = load_program(request.source)
    entry = ModuleFunction(module, module.entry_function())
    if not isinstance(entry.function, Function):
        raise _no_reference(entry.name)
    _check_output(request.output, len(tensor_leaves(entry.function.body.type)))
    signature = entry.call_signature(entry.weight_sizes())
    arrays, sizes, random = _inputs(signature, request.inputs, fixed_dims(module, request.dims))
    sizes, named = entry.weight_sizes() | sizes, dict(zip(signature.params, arrays, strict=True))
    weights = {param.name: array for param, array in named.items() if param.is_weight}
    args = [array for param, array in named.items() if not param.is_weight]
    program = _with_weights(entry.function, weights) if weights else as_module(entry)
    began, target = time.perf_counter(), request.target or declared_target(module)
    plans = plans_for(program, request.topologies, target, sizes)
    fixed = sizes if request.options.tune else None  # tuning spends its time on the sizes at hand
    lowered = driver.lower(program, target=target, plan=plans, dims=fixed, options=request.options)
    kernel = driver.build(lowered, emulate=request.emulate)
    seconds, is_spread = time.perf_counter() - began, any(each.is_distributed for each in plans or ())
    machine = plans[0].target if plans else lowered.target
    return Job(entry.name, kernel, machine, request.emulate, is_spread, args, arrays, sizes, random, program, seconds)


def package_job(request: Request) -> Job:
    if request.options.tune or request.topologies:
        raise click.UsageError("a package is compiled already, so it cannot be tuned or scheduled")
    (file, selector), began = split_source(request.source), time.perf_counter()
    package = read_package(file)
    unpacker = Unpacker(package, Path(file), request.target, request.emulate or None)
    member: Any = unpacker.module
    for name in selector.split(".") if selector else ():
        member = getattr(member, name)
    module = as_module(member)
    entry = ModuleFunction(module, module.entry_function())
    kernel, record = start(module, unpacker), unpacker.record_of(entry)
    seconds = time.perf_counter() - began
    assert record is not None
    if record.interface.is_procedure:
        raise _no_reference(entry.name)
    _check_output(request.output, len(record.interface.results))
    signature, (build, target) = record.interface.signature, unpacker.choose(record)
    known = [var.name for var in dim_vars(size for each in signature.params for size in each.type.shape)]
    for name in request.dims:
        if name not in known:
            raise ArgumentError(f"the package leaves no size {name!r} of {entry.name} open", fix=suggest(name, known))
    args, sizes, random = _inputs(signature, request.inputs, request.dims)
    emulate, is_spread = request.emulate or package.emulated, build.units is not None
    reference = _reference(record, entry)
    return Job(entry.name, kernel, target, emulate, is_spread, args, args, sizes, random, reference, seconds)


def _reference(record: PackagedFunction, entry: ModuleFunction) -> Module | None:
    """A diagnostic build has its program as a script, which names its parameters as Python allows."""
    if record.script is None:
        return None
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "packaged.py").write_text(record.script, encoding="utf-8")
        function = load_program(str(Path(folder, "packaged.py"))).entry_function()
    if (bound := entry.weights()) is None:
        return as_module(function)
    resource, prefix = bound
    pairs = zip(function.params, record.interface.parameters, strict=True)
    weights = {param.name: resource.read(prefix + own.name) for param, own in pairs if own.role is TensorRole.WEIGHT}
    return _with_weights(function, weights)


def _with_weights(function: Function, weights: Mapping[str, Array]) -> Module:
    """They are the weights themselves, so no converter runs."""
    return as_module(attrs.evolve(function, converters={})).load(DictResource(weights))


def _inputs(
    signature: Signature, specs: Sequence[str], dims: Mapping[str, int]
) -> tuple[list[Array], dict[DimVar, int], list[str]]:
    """An array for each parameter, the sizes that they have, and the names of those that are random."""
    given = read_inputs(specs, signature)
    arrays = complete_inputs(signature, given, dims)
    sizes = signature.bind([(array.shape, array.dtype) for array in arrays])
    return arrays, sizes, [param.name for param in signature.params if param.name not in given]


def _no_reference(name: str) -> ProgramError:
    return ProgramError(
        f"{name} is a @prim_func, which has no reference to check against", fix="use `compile`, or call it from Python"
    )


def _check_output(output: Path | None, results: int) -> None:
    if output and output.suffix.lower() == ".npy" and results != 1:
        raise click.BadParameter(
            f"there are {results} results, and a .npy file holds one; use .npz", param_hint="--output"
        )
