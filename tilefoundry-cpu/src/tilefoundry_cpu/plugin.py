"""The entry point. Each hook imports what it registers, so that finding the backend stays cheap."""

from __future__ import annotations

from tilefoundry.plugins import Backend, Registrar, hookimpl
from tilefoundry_cpu import launcher, spec
from tilefoundry_cpu.target import HOST, CpuTarget

tilefoundry_api_version = 1
launcher.end_job_on_errors()


@hookimpl
def tilefoundry_register_hardware(registry: Registrar) -> None:
    registry.schema(spec.ARCHITECTURE_SCHEMA)
    registry.schema(spec.DEVICE_SCHEMA)
    registry.schema(spec.SYSTEM_SCHEMA)
    for path in spec.installed_documents():
        registry.document(path)


@hookimpl
def tilefoundry_register_targets(registry: Registrar) -> None:
    registry.backend(Backend(CpuTarget.backend, CpuTarget, default_device=HOST, is_host=True))


@hookimpl
def tilefoundry_register_facts(registry: Registrar) -> None:
    from tilefoundry_cpu.facts import PROJECTIONS

    for facts_type, project in PROJECTIONS.items():
        registry.facts(CpuTarget, facts_type, project)


@hookimpl
def tilefoundry_register_schedules(registry: Registrar) -> None:
    from tilefoundry.schedule.partition import schedule_partition

    for level in CpuTarget.levels:
        registry.schedule(CpuTarget, level, schedule_partition)


@hookimpl
def tilefoundry_register_instructions(registry: Registrar) -> None:
    from tilefoundry_cpu import tile

    registry.thread_scope(tile.THREAD)
    for instruction in tile.INSTRUCTIONS:
        registry.instruction(instruction)
    for statement_type, select in tile.SELECTORS.items():
        registry.selector(CpuTarget, statement_type, select)


@hookimpl
def tilefoundry_register_kernels(registry: Registrar) -> None:
    from tilefoundry_cpu.kernels import FAMILIES

    for family in FAMILIES:
        registry.kernel_family(CpuTarget, family)


@hookimpl
def tilefoundry_register_emitters(registry: Registrar) -> None:
    from tilefoundry_cpu.codegen.generator import generate
    from tilefoundry_cpu.codegen.header import export
    from tilefoundry_cpu.codegen.linker import link
    from tilefoundry_cpu.codegen.tir import EMITTERS
    from tilefoundry_cpu.runtime.loader import load
    from tilefoundry_cpu.runtime.mpi import connect

    for node_type, emit in EMITTERS.items():
        registry.emitter(CpuTarget, node_type, emit)
    registry.generator(CpuTarget, generate)
    registry.linker(CpuTarget, link)
    registry.loader(CpuTarget, load)
    registry.transport(CpuTarget, connect)
    registry.exporter(CpuTarget, export)
