"""What a `@prim_func` calls: core's functions, each `@intrinsic`, and the instructions under `T.<backend>.tile`."""

from typing import Any as _Any

from tilefoundry.dsl import _namespaces


def __getattr__(name: str) -> _Any:
    return _namespaces.tir_names(backends=False) if name == "__all__" else _namespaces.tir_attribute(name)


def __dir__() -> list[str]:
    return _namespaces.tir_names(backends=True)
