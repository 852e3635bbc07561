"""The entry point. Each hook only registers, and imports what it needs, so that finding the backend stays cheap."""

from __future__ import annotations

from pathlib import Path

from tilefoundry.plugins import Backend, Registrar, hookimpl

from .target import DEFAULT_DEVICE, SCHEMAS, FabricTarget

tilefoundry_api_version = 1


@hookimpl
def tilefoundry_register_hardware(registry: Registrar) -> None:
    for schema in SCHEMAS:
        registry.schema(schema)
    for path in sorted(Path(__file__).with_name("hardware").glob("*.toml")):
        registry.document(path)


@hookimpl
def tilefoundry_register_targets(registry: Registrar) -> None:
    registry.backend(Backend(FabricTarget.backend, FabricTarget, DEFAULT_DEVICE))


@hookimpl
def tilefoundry_register_facts(registry: Registrar) -> None:
    from .facts import PROJECTIONS

    for facts_type, project in PROJECTIONS.items():
        registry.facts(FabricTarget, facts_type, project)


@hookimpl
def tilefoundry_register_schedules(registry: Registrar) -> None:
    from .schedule import schedule_tiles

    for level in FabricTarget.levels:
        registry.schedule(FabricTarget, level, schedule_tiles)


@hookimpl
def tilefoundry_register_instructions(registry: Registrar) -> None:
    from .tile import INSTRUCTIONS, SELECTORS, WORKER

    registry.thread_scope(WORKER)
    for instruction in INSTRUCTIONS:
        registry.instruction(instruction)
    for statement_type, select in SELECTORS.items():
        registry.selector(FabricTarget, statement_type, select)


@hookimpl
def tilefoundry_register_kernels(registry: Registrar) -> None:
    from .kernels import MatrixContraction

    registry.kernel_family(FabricTarget, MatrixContraction())


@hookimpl
def tilefoundry_register_emitters(registry: Registrar) -> None:
    from .codegen import EMITTERS, generate, link
    from .emulator import Emulator
    from .router import FabricRouter

    for statement_type, emit in EMITTERS.items():
        registry.emitter(FabricTarget, statement_type, emit)
    registry.generator(FabricTarget, generate)
    registry.linker(FabricTarget, link)
    registry.loader(FabricTarget, Emulator)
    registry.router(FabricTarget, FabricRouter)
