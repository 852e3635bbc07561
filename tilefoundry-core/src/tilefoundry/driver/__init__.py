"""The verbs that take a program to running code."""

from tilefoundry.driver.lazy import call_procedure, jit
from tilefoundry.driver.lowered import LoweredModule
from tilefoundry.driver.options import CompilerOptions
from tilefoundry.driver.packaged import load
from tilefoundry.driver.verbs import build, compile, lower, save
from tilefoundry.ir.core import services as _services
from tilefoundry.passes.pass_manager import lower_fused

_services.call_procedure = call_procedure
_services.lower_fused = lower_fused

__all__ = ["CompilerOptions", "LoweredModule", "build", "compile", "jit", "load", "lower", "save"]
