"""How a function here becomes one of NKI's."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from types import ModuleType
from typing import Any, ParamSpec, TypeVar

from tilefoundry_trn.simulator.errors import SimulatorError
from tilefoundry_trn.spec import NKI_RELEASE

_P = ParamSpec("_P")
_R = TypeVar("_R")


def api(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Make a function of NKI name itself in its errors, and explain a call that does not fit its signature."""

    @functools.wraps(function)
    def checked(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        try:
            return function(*args, **kwargs)
        except SimulatorError as error:
            error.message = f"{function.__name__}: {error.message}"
            raise
        except TypeError:
            signature = inspect.signature(function)
            try:
                signature.bind(*args, **kwargs)
            except TypeError as mismatch:
                fix = f"in NKI {NKI_RELEASE} it is {function.__name__}({', '.join(signature.parameters)})"
                raise SimulatorError(f"{function.__name__}: {mismatch}", fix=fix) from None
            raise

    return checked


def functions_of(*modules: ModuleType) -> dict[str, Any]:
    """The functions that those modules mark with `api`."""
    return {
        name: value
        for module in modules
        for name, value in vars(module).items()
        if inspect.isfunction(value) and hasattr(value, "__wrapped__") and value.__module__ == module.__name__
    }
