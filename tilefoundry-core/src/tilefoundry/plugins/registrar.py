"""What a hook is handed: the ways to register, each under its exact key."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from pathlib import Path
from typing import Any

import attrs

from tilefoundry.registry import Registry

# Each registry, and the hook that fills it. Ops and intrinsics come from decorators instead.
HOOK_OF: Mapping[str, str | None] = {
    "op": None,
    "intrinsic": None,
    "hardware schema": "hardware",
    "hardware document": "hardware",
    "backend": "targets",
    "target type": "targets",
    "facts projection": "facts",
    "analysis": "analyses",
    "schedule": "schedules",
    "thread scope": "instructions",
    "storage kind": "instructions",
    "instruction": "instructions",
    "dispatch callback": "instructions",
    "instruction selector": "instructions",
    "kernel family": "kernels",
    "library kernel": "kernels",
    "emitter": "emitters",
    "source generator": "emitters",
    "linker": "emitters",
    "loader": "emitters",
    "transport": "emitters",
    "router": "emitters",
    "exporter": "emitters",
}


@attrs.frozen
class Backend:
    """A named kind of machine. `target_type.for_device(id)` makes its Targets."""

    name: str
    target_type: type[Any]
    default_device: str
    is_host: bool = False


@attrs.frozen
class Registrar:
    """Registers on behalf of one plugin. The values are typed by the layers that use them, which lie above this one."""

    _registries: Mapping[str, Registry[Any]]
    owner: str

    def schema(self, schema: Any) -> None:
        """A `HardwareSchema`."""
        self._add("hardware schema", schema.name, schema)

    def document(self, path: Path) -> None:
        """An installed hardware document. The file's stem is its ID."""
        self._add("hardware document", path.stem, path)

    def backend(self, backend: Backend) -> None:
        self._add("backend", backend.name, backend)
        self._add("target type", backend.target_type.__name__, backend.target_type)

    def facts(self, target_type: type, facts_type: type, project: Callable[[Any], Any]) -> None:
        """How to restate a target's documents as one Facts type."""
        self._add("facts projection", (target_type, facts_type), project)

    def analysis(self, target_type: type | None, selector: str, algorithm: Any) -> None:
        """An `Analysis`, for one type of Target, or with None for all of them and for none."""
        self._add("analysis", (target_type, selector), algorithm)

    def schedule(self, target_type: type, level: str, algorithm: Any) -> None:
        """A `(ScheduleRequest) -> SchedulePlan` for one level of the machine."""
        self._add("schedule", (target_type, level), algorithm)

    def thread_scope(self, scope: Any) -> None:
        self._add("thread scope", str(scope), scope)

    def storage_kind(self, kind: Any) -> None:
        self._add("storage kind", kind.name, kind)

    def instruction(self, instruction: Any) -> None:
        """An `Instruction`, along with the callback that dispatches it to its lowerer."""
        self._add("instruction", instruction.name, instruction)
        self.dispatch(instruction.name, instruction.dispatch)

    def dispatch(self, name: str, callback: Callable[[Any, Any], Any]) -> None:
        """A bare `(TensorCall, DispatchContext) -> Stmt` for the calls that have this name."""
        self._add("dispatch callback", name, callback)

    def selector(self, target_type: type, statement_type: type, select: Callable[[Any, Any, Any], Any]) -> None:
        """A `(neutral statement, target, fresh_name) -> Stmt | None` that may put instructions in its place."""
        self._add("instruction selector", (target_type, statement_type), select)

    def kernel_family(self, target_type: type, family: Any) -> None:
        self._add("kernel family", (target_type, family.kind, family.name), family)

    def library_kernel(self, op: str, key: str, kernel_type: type) -> None:
        """A `Kernel` for the library's op of that name. `key` names it among the op's kernels."""
        self._add("library kernel", (op, key), kernel_type)

    def emitter(self, target_type: type, node_type: type, emit: Callable[[Any, Any], None]) -> None:
        """A `(statement, printer)` that writes one kind of TIR statement."""
        self._add("emitter", (target_type, node_type), emit)

    def generator(self, target_type: type, generate: Callable[[Any, Any], Any]) -> None:
        """A `(TirModule, target) -> Linkable`."""
        self._add("source generator", target_type, generate)

    def linker(self, target_type: type, link: Callable[[Any, Any], Any]) -> None:
        """A `(Linkable, target) -> Linked`."""
        self._add("linker", target_type, link)

    def loader(self, target_type: type, load: Callable[[Any, Any, bool], Any]) -> None:
        """A `(Linked, target, emulate) -> Executable`."""
        self._add("loader", target_type, load)

    def transport(self, target_type: type, connect: Callable[[Any], Any]) -> None:
        """A `(levels) -> Transport`, which makes this process one unit of a plan over those Topology values."""
        self._add("transport", target_type, connect)

    def router(self, target_type: type, make: Callable[[Any, Any], Any]) -> None:
        """A `(target, levels) -> Router`, which places the memory and routes the transfers of a replayed plan."""
        self._add("router", target_type, make)

    def exporter(self, target_type: type, export: Callable[[Any], Mapping[str, bytes]]) -> None:
        """A `(CompiledPackage) -> {path: bytes}`, which adds members to the packages that have such a target."""
        self._add("exporter", target_type, export)

    def _add(self, what: str, key: Hashable, value: Any) -> None:
        self._registries[what].add(key, value, self.owner)
