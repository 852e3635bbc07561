from __future__ import annotations

import os
from typing import ClassVar, Self

import attrs

from tilefoundry.target import Device, System, Target
from tilefoundry_cuda.spec import DEFAULT_DEVICE, DEVICE_SCHEMA, SYSTEM_SCHEMA


@attrs.frozen(init=False)
class CudaTarget(Target):
    """An NVIDIA GPU, by its ID or by the path of its document. `CompilerOptions(tf32=True)` sets `tf32`.

    `system` describes the nodes that it is in, and defaults to the installed document for the device.
    """

    backend: ClassVar[str] = "cuda"
    levels: ClassVar[tuple[str, ...]] = ("node", "gpu", "cta", "thread")
    thread_level: ClassVar[str | None] = "thread"
    system_schema: ClassVar[str | None] = SYSTEM_SCHEMA.name
    tf32: bool

    def __init__(
        self,
        device: str | os.PathLike[str] | Device = DEFAULT_DEVICE,
        *,
        tf32: bool = False,
        system: str | os.PathLike[str] | System | None = None,
    ) -> None:
        architecture, document = self.documents_for(device, DEVICE_SCHEMA.name, "an NVIDIA GPU")
        self.__attrs_init__(architecture, document, tf32, system=self.system_for(system, document))

    @classmethod
    def for_device(cls, device: str) -> Self:
        return cls(device)

    @property
    def capability(self) -> int:
        """The compute capability, as in 90 for 9.0."""
        return int(self.architecture["isa.capability"])

    @property
    def preference(self) -> int:
        return self.capability

    def with_tf32(self) -> Self:
        return type(self)(self.device, tf32=True, system=self._system)

    def why_not_runnable(self) -> str | None:
        from tilefoundry_cuda.runtime.driver import why_not_runnable

        return why_not_runnable(self.capability)
