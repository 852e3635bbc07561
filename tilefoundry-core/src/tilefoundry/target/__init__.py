"""Machines. Each installed backend's Target class is an attribute of this module."""

from typing import Any

from tilefoundry.ir.core import services as _services
from tilefoundry.plugins import current_manager
from tilefoundry.target.hardware import Architecture, Device, System
from tilefoundry.target.target import Target, describe_backends, resolve_target
from tilefoundry.utils.errors import TargetError

_services.resolve_target = resolve_target

__all__ = ["Architecture", "Device", "System", "Target", "TargetError", "resolve_target"]


def __getattr__(name: str) -> Any:
    if not name.endswith("Target"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    found = current_manager().registry("target type").find(name)
    if found is None:
        raise _MissingTargetError(f"no installed backend provides {name}", fix=describe_backends())
    return found


class _MissingTargetError(TargetError, ImportError):
    pass
