"""The verbs that take a program to running code."""

from tilefoundry.driver.lazy import call_procedure, jit
from tilefoundry.driver.lowered import CompilerOptions, LoweredModule
from tilefoundry.driver.verbs import build, compile, fixed_dims, lower
from tilefoundry.ir.core import services as _services

_services.call_procedure = call_procedure

__all__ = ["CompilerOptions", "LoweredModule", "build", "compile", "fixed_dims", "jit", "lower"]
