"""Loading a function's code. Compiling and opening a package both end here, so the two cannot behave differently."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from tilefoundry.codegen import Linked
from tilefoundry.ir.core.services import Resource
from tilefoundry.package import Build, Checkpoint, Code, Interface, TensorRole
from tilefoundry.plugins import current_manager
from tilefoundry.runtime.binary import Binary, bind_binary
from tilefoundry.runtime.constants import ModuleState
from tilefoundry.runtime.executable import DeviceExecutable, Executable
from tilefoundry.runtime.function import CompiledFunction
from tilefoundry.runtime.procedure import CompiledProcedure
from tilefoundry.runtime.profiling import Setup


def assemble(
    interface: Interface, build: Build, setup: Setup, weights: tuple[Resource, str] | None, shared: ModuleState
) -> CompiledFunction | CompiledProcedure:
    """Of a function that runs on one unit."""
    load = loader(setup)

    def bound(code: Code) -> Binary:
        return bind_binary(code.version, code.entries[0], load(code), weights, shared)

    binaries, source = list(map(bound, build.versions)), source_of(build)
    kernels = tuple(record for code in build.versions for record in code.entries[0].kernels)
    if not interface.is_procedure:
        diagnose = diagnostics(build, setup, weights, shared)
        return CompiledFunction(interface.signature, interface.result, binaries, source, kernels, setup, diagnose)
    read = {
        each.name: weights[0].read(weights[1] + each.name)
        for each in interface.parameters
        if weights and each.role is TensorRole.WEIGHT
    }
    names = [each.name for each in interface.parameters]
    return CompiledProcedure(interface.signature, names, interface.written, read, binaries[0], source, kernels, setup)


def loader(setup: Setup) -> Callable[[Code], Executable | DeviceExecutable]:
    load = current_manager().registry("loader")[type(setup.target)]
    return lambda code: load(Linked(code.binaries), setup.target, setup.emulate)


def source_of(build: Build) -> str:
    return "\n".join(code.source.decode() for code in build.versions)


def diagnostics(
    build: Build, setup: Setup, weights: tuple[Resource, str] | None, shared: ModuleState
) -> Callable[[], list[tuple[Binary, tuple[Checkpoint, ...]]]]:
    """Those of a diagnostic build's versions, which are loaded when they are first wanted."""
    load, codes = loader(setup), [code.diagnostic for code in build.versions if code.diagnostic]
    return cache(
        lambda: [
            (bind_binary(code.version, code.entries[0], load(code), weights, shared), code.checkpoints)
            for code in codes
        ]
    )
