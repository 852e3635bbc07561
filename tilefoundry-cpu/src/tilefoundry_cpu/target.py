from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import attrs

from tilefoundry.target import Architecture, Device, System, Target
from tilefoundry.target.hardware import find_document
from tilefoundry.utils.errors import TargetError, suggest
from tilefoundry_cpu import launcher
from tilefoundry_cpu.host import host_device, job_cores, machine, missing_features
from tilefoundry_cpu.spec import DEVICE_SCHEMA, ISAS, SYSTEM_SCHEMA, architecture_id

HOST = "host"
MOST_THREADS = 1024  # the size of the pool's table


@attrs.frozen(init=False)
class CpuTarget(Target):
    """A CPU: this one, or the one that the document at the path `device` describes.

    `isa` defaults to the device's best. `threads` defaults to TILEFOUNDRY_NUM_THREADS, and then to its cores, or in
    an MPI job to this rank's share of them. `system` describes the links between ranks.
    """

    backend: ClassVar[str] = "cpu"
    levels: ClassVar[tuple[str, ...]] = ("node", "rank", "core")
    system_schema: ClassVar[str | None] = SYSTEM_SCHEMA.name
    threads: int

    def __init__(
        self,
        isa: str | None = None,
        threads: int | None = None,
        *,
        device: str | os.PathLike[str] = HOST,
        system: str | os.PathLike[str] | System | None = None,
    ) -> None:
        document = host_device() if device == HOST else find_document(device, Device)
        if document.schema != DEVICE_SCHEMA.name:
            raise TargetError(f"{device} is not a CPU: its schema is {document.schema}")
        if isa is not None and isa not in ISAS:
            raise TargetError(f"there is no ISA {isa!r}", fix=suggest(str(isa), ISAS))
        architecture = find_document(architecture_id(isa) if isa else document.compatible[0], Architecture)
        if device == HOST and architecture.id not in document.compatible:
            # Source for any ISA can be generated here; only running it is refused.
            document = attrs.evolve(document, compatible=(*document.compatible, architecture.id))
        share = max(_shared_cores(document) // launcher.local_ranks(), 1)
        threads = _thread_count(threads, min(share, document["cores"]))
        self.__attrs_init__(architecture, document, threads, system=self.system_for(system, document))

    @classmethod
    def for_device(cls, device: str) -> Self:
        """`device` is `host`, a document's path, or an ISA to use on the host."""
        return cls(device) if device in ISAS else cls(device=device)

    @property
    def isa(self) -> str:
        return self.architecture.id.removeprefix("cpu.")

    @property
    def cores(self) -> int:
        """Those that its threads can keep busy."""
        return min(self.threads, int(self.device["cores"]))

    def why_not_runnable(self) -> str | None:
        missing = missing_features(self.architecture)
        return f"this CPU lacks {', '.join(missing)}" if missing else None

    @property
    def preference(self) -> int:
        return -ISAS.index(self.isa)

    def settings(self) -> dict[str, Any]:
        """The threads are only those that it was planned for."""
        return {"platform": _platform(), "threads": self.threads}

    @classmethod
    def restored(
        cls, architecture: Architecture, device: Device, system: System | None, settings: Mapping[str, Any]
    ) -> Self:
        """This machine, with its own number of threads."""
        if settings["platform"] != _platform():
            raise TargetError(f"it was built for {settings['platform']}, and this is {_platform()}")
        return cls(architecture.id.removeprefix("cpu."), system=system)


def _platform() -> str:
    return f"{sys.platform}-{machine()}"


def node_cores(target: CpuTarget) -> int:
    """The cores that all the ranks on this node keep busy, with as many threads each as this one."""
    return min(target.cores * launcher.local_ranks(), _shared_cores(target.device))


def _shared_cores(device: Device) -> int:
    """The host's document counts only the cores that this process is bound to."""
    return job_cores() if device.id == HOST and launcher.local_ranks() > 1 else int(device["cores"])


def _thread_count(given: int | None, cores: int) -> int:
    variable = os.environ.get("TILEFOUNDRY_NUM_THREADS", "").strip()
    if given is None and not variable:
        return min(cores, MOST_THREADS)
    name, text = ("threads", str(given)) if given is not None else ("TILEFOUNDRY_NUM_THREADS", variable)
    if not text.isdecimal() or not 1 <= int(text) <= MOST_THREADS:
        raise TargetError(f"{name} is {text!r}", fix=f"give a whole number from 1 to {MOST_THREADS}")
    return int(text)
