"""The entry point. Each hook imports what it registers, so that finding the backend needs no Neuron SDK."""

from __future__ import annotations

from tilefoundry.plugins import Backend, Registrar, hookimpl
from tilefoundry_trn import spec
from tilefoundry_trn.target import TrnTarget

tilefoundry_api_version = 1


@hookimpl
def tilefoundry_register_hardware(registry: Registrar) -> None:
    registry.schema(spec.ARCHITECTURE_SCHEMA)
    registry.schema(spec.DEVICE_SCHEMA)
    registry.schema(spec.SYSTEM_SCHEMA)
    for path in spec.installed_documents():
        registry.document(path)


@hookimpl
def tilefoundry_register_targets(registry: Registrar) -> None:
    registry.backend(Backend(TrnTarget.backend, TrnTarget, spec.DEFAULT_DEVICE))


@hookimpl
def tilefoundry_register_facts(registry: Registrar) -> None:
    from tilefoundry.schedule.pipeline import PipelineFacts
    from tilefoundry_trn.facts import PROJECTIONS
    from tilefoundry_trn.schedule import pipeline_facts

    registry.facts(TrnTarget, PipelineFacts, pipeline_facts)
    for facts_type, project in PROJECTIONS.items():
        registry.facts(TrnTarget, facts_type, project)


@hookimpl
def tilefoundry_register_schedules(registry: Registrar) -> None:
    from tilefoundry.schedule.partition import schedule_partition
    from tilefoundry.schedule.pipeline import schedule_pipelines

    for level in ("node", "chip", "core"):
        registry.schedule(TrnTarget, level, schedule_partition)
    registry.schedule(TrnTarget, "engine", schedule_pipelines)


@hookimpl
def tilefoundry_register_instructions(registry: Registrar) -> None:
    from tilefoundry_trn.kernels.statements import SELECTORS
    from tilefoundry_trn.tile import INSTRUCTIONS
    from tilefoundry_trn.tile.memories import PSUM, SBUF
    from tilefoundry_trn.tile.nodes import THREAD_SCOPE

    registry.thread_scope(THREAD_SCOPE)
    registry.storage_kind(SBUF)
    registry.storage_kind(PSUM)
    for instruction in INSTRUCTIONS:
        registry.instruction(instruction)
    for statement_type, select in SELECTORS.items():
        registry.selector(TrnTarget, statement_type, select)


@hookimpl
def tilefoundry_register_kernels(registry: Registrar) -> None:
    from tilefoundry_trn.kernels import FAMILIES

    for family in FAMILIES:
        registry.kernel_family(TrnTarget, family)


@hookimpl
def tilefoundry_register_emitters(registry: Registrar) -> None:
    from tilefoundry_trn.codegen.generator import generate
    from tilefoundry_trn.codegen.linker import link
    from tilefoundry_trn.codegen.statements import EMITTERS
    from tilefoundry_trn.runtime.executable import NkiExecutable

    for node_type, emit in EMITTERS.items():
        registry.emitter(TrnTarget, node_type, emit)
    registry.generator(TrnTarget, generate)
    registry.linker(TrnTarget, link)
    registry.loader(TrnTarget, NkiExecutable)
