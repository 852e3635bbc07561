"""Loading the code of a function whose units each run a program."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Any

import attrs
import numpy as np

from tilefoundry.ir.core.services import Resource
from tilefoundry.ir.core.windows import read_part
from tilefoundry.ir.types.dim import substitute
from tilefoundry.ir.types.shard import Topology
from tilefoundry.package import Build, CompiledTensor, Interface, TensorRole
from tilefoundry.package.units import Passed, UnitProgram
from tilefoundry.plugins import current_manager
from tilefoundry.runtime.assemble import diagnostics, loader, source_of
from tilefoundry.runtime.binary import bind_binary
from tilefoundry.runtime.constants import ModuleState
from tilefoundry.runtime.distributed.function import DistributedFunction, Runner
from tilefoundry.runtime.distributed.layout import mesh_of
from tilefoundry.runtime.distributed.process import Process
from tilefoundry.runtime.distributed.replay import Replay
from tilefoundry.runtime.distributed.routed import RoutedReplay
from tilefoundry.runtime.distributed.unit import Unit
from tilefoundry.runtime.profiling import Setup
from tilefoundry.runtime.transport import Transport
from tilefoundry.target import Target
from tilefoundry.utils.arrays import Array
from tilefoundry.utils.errors import TargetError


def join(levels: Sequence[Topology], count: int, setup: Setup) -> tuple[Sequence[int], Transport | None]:
    """The units that run in this process, which are none if the backend cannot join them; and the way to the others."""
    if setup.emulate or count == 1:
        return range(count), None
    connect = current_manager().registry("transport").find(type(setup.target))
    transport: Transport | None = connect and connect(tuple(levels))
    return [transport.unit] if transport else [], transport


def assemble_units(
    interface: Interface,
    build: Build,
    setup: Setup,
    weights: tuple[Resource, str] | None,
    shared: ModuleState,
    joined: tuple[Sequence[int], Transport | None],
) -> DistributedFunction:
    (code,), program, (numbers, transport) = build.versions, build.units, joined
    assert program is not None
    executable, count = loader(setup)(code), len(program.stages)
    entries = {unit: code.entries[at * count : (at + 1) * count] for at, unit in enumerate(program.built)}
    parts = weights and (_ShardResource(*weights, program.weight_parts), weights[1])
    units = [
        Unit(program, own, [bind_binary(code.version, each, executable, parts, shared) for each in entries[own]])
        for own in numbers
    ]
    runner = _runner(program, units, transport, setup.target)
    # Weights that are passed are whole on each unit. That need not fit, since `load` may yet give each its shards.
    if isinstance(runner, RoutedReplay) and not any(each.role is TensorRole.WEIGHT for each in interface.passed):
        runner.prepare()
    interface = _own_parts(interface, program, transport.unit) if transport else interface
    return DistributedFunction(
        interface,
        program,
        runner,
        setup,
        executable=executable,
        source=source_of(build),
        kernels=tuple(record for each in entries[transport.unit if transport else 0] for record in each.kernels),
        surround=transport.call if transport else nullcontext,
        diagnostics=diagnostics(build, setup, weights, shared),
    )


def _runner(program: UnitProgram, units: Sequence[Unit], transport: Transport | None, target: Target) -> Runner:
    if not units:
        return _Unreachable(program, target.backend)
    if transport:
        return Process(program, units[0], transport)
    if router_for := current_manager().registry("router").find(type(target)):
        return RoutedReplay(program, units, router_for(target, mesh_of(program).levels))
    return Replay(program, units)


def _own_parts(interface: Interface, program: UnitProgram, unit: int) -> Interface:
    """A process passes and gets its own part of what the signature divides."""

    def own(tensor: CompiledTensor, passed: Passed) -> CompiledTensor:
        placed = program.tensors[passed.tensor]
        shape = tuple(substitute(size, dict(program.fixed)) for size in placed.shape_on(unit))
        return attrs.evolve(tensor, shape=shape) if placed.shards else tensor

    parameters, results = map(own, interface.passed, program.parameters), map(own, interface.results, program.results)
    return attrs.evolve(interface, parameters=tuple(parameters), results=tuple(results))


@attrs.define
class _Unreachable:
    """The runner of a plan for several devices, on a backend that cannot join them."""

    program: UnitProgram
    backend: str
    bytes_sent: int = 0

    def run(self, sizes: Any, in_place: Any, arrays: Any, recorder: Any = None) -> None:
        levels = " x ".join(f"{level.size} {level.name}s" for level in mesh_of(self.program).levels)
        raise TargetError(
            f"the {self.backend} backend cannot run a plan across {levels} of real hardware",
            fix="compile with emulate=True, which runs every unit and every transfer in this process",
        )


class _ShardResource:
    """Parts of the weights in another resource, each under a name of its own. A whole one keeps its name."""

    def __init__(
        self, whole: Resource, prefix: str, parts: Mapping[str, tuple[str, Sequence[tuple[int, int]]]]
    ) -> None:
        self._whole = whole
        self._windows = {
            prefix + name: (prefix + own, tuple(slice(*each) for each in ranges))
            for name, (own, ranges) in parts.items()
        }

    def describe(self, name: str) -> tuple[tuple[int, ...], np.dtype[Any]]:
        if name not in self._windows:
            return self._whole.describe(name)
        own, window = self._windows[name]
        return tuple(each.stop - each.start for each in window), self._whole.describe(own)[1]

    def read(self, name: str) -> Array:
        return read_part(self._whole, *self._windows[name]) if name in self._windows else self._whole.read(name)
