"""The hooks that a plugin module may implement. Each only registers.

A plugin also sets `tilefoundry_api_version` to the `API_VERSION` that it was written for. A hook runs when its
registry is first needed, so import heavy modules inside it.
"""

from __future__ import annotations

import pluggy

from tilefoundry.plugins.registrar import Registrar

API_VERSION = 1
PROJECT = "tilefoundry"

hookimpl = pluggy.HookimplMarker(PROJECT)
_hookspec = pluggy.HookspecMarker(PROJECT)


@_hookspec
def tilefoundry_register_hardware(registry: Registrar) -> None:
    """Call `registry.schema` and `registry.document`."""


@_hookspec
def tilefoundry_register_targets(registry: Registrar) -> None:
    """Call `registry.backend`."""


@_hookspec
def tilefoundry_register_facts(registry: Registrar) -> None:
    """Call `registry.facts`."""


@_hookspec
def tilefoundry_register_analyses(registry: Registrar) -> None:
    """Call `registry.analysis`."""


@_hookspec
def tilefoundry_register_schedules(registry: Registrar) -> None:
    """Call `registry.schedule`."""


@_hookspec
def tilefoundry_register_instructions(registry: Registrar) -> None:
    """Call `registry.thread_scope`, `storage_kind`, `instruction`, `dispatch` and `selector`."""


@_hookspec
def tilefoundry_register_kernels(registry: Registrar) -> None:
    """Call `registry.kernel_family` and `library_kernel`."""


@_hookspec
def tilefoundry_register_emitters(registry: Registrar) -> None:
    """Call `registry.emitter`, `generator`, `linker`, `loader`, `transport`, `router` and `exporter`."""
