"""Calling compiled code, and the stores that its weights come from."""

from tilefoundry.runtime.executable import Executable, Invocation
from tilefoundry.runtime.module import RuntimeModule
from tilefoundry.runtime.resource import DictResource, SafetensorsResource

__all__ = ["DictResource", "Executable", "Invocation", "RuntimeModule", "SafetensorsResource"]
