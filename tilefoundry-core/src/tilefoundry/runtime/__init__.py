"""Calling compiled code, and the stores that its weights come from."""

from tilefoundry.package import HostFunction, ProfilingConfig
from tilefoundry.runtime.executable import Clock, ClockKind, DeviceExecutable, Executable, Invocation
from tilefoundry.runtime.index_errors import out_of_range
from tilefoundry.runtime.memory import HostMemory, Memory
from tilefoundry.runtime.module import (
    RuntimeModule,
    bytes_sent,
    checkpoint_values,
    executables_of,
    memory_maps_of,
    package_of,
    phases_of,
    transfers_of,
)
from tilefoundry.runtime.native import foreign_interface, load_library
from tilefoundry.runtime.profile import (
    CycleSample,
    ExchangeActivity,
    ExchangeActivityKind,
    Profile,
    ProfileStep,
    ProfileStepKind,
)
from tilefoundry.runtime.resource import DictResource, SafetensorsResource
from tilefoundry.runtime.transport import Message, Transport
from tilefoundry.runtime.views import DeviceArray, View

__all__ = [
    "Clock",
    "ClockKind",
    "CycleSample",
    "DeviceArray",
    "DeviceExecutable",
    "DictResource",
    "ExchangeActivity",
    "ExchangeActivityKind",
    "Executable",
    "HostFunction",
    "HostMemory",
    "Invocation",
    "Memory",
    "Message",
    "Profile",
    "ProfileStep",
    "ProfileStepKind",
    "ProfilingConfig",
    "RuntimeModule",
    "SafetensorsResource",
    "Transport",
    "View",
    "bytes_sent",
    "checkpoint_values",
    "executables_of",
    "foreign_interface",
    "load_library",
    "memory_maps_of",
    "out_of_range",
    "package_of",
    "phases_of",
    "transfers_of",
]
