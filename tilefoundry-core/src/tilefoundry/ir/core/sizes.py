"""The sizes that a user fixes with `dims`."""

from __future__ import annotations

import numbers
from collections.abc import Mapping
from typing import Any

from tilefoundry.ir.core.module import Module, ModuleFunction
from tilefoundry.ir.types.dim import DimVar
from tilefoundry.utils.errors import ArgumentError, suggest
from tilefoundry.utils.graph import postorder

_EXAMPLE_SIZE = 128  # large enough to fill a tile, and small enough for the evaluator


def example_size(var: DimVar) -> int:
    """One for a DimVar that the user has left open."""
    return min(max(_EXAMPLE_SIZE, var.lo), var.hi - 1)


def fixed_dims(module: Module, dims: Mapping[Any, int]) -> dict[str, int]:
    """Check `dims` against the module's DimVars, and key it by name."""
    if not isinstance(dims, Mapping):
        raise ArgumentError(f"dims must map DimVars or their names to sizes, not {dims!r}")
    fixed = {key.name if isinstance(key, DimVar) else key: size for key, size in dims.items()}
    modules = postorder([module], lambda each: each.modules) if fixed else []
    variables = {var for each in modules for function in each.functions for var in function.dim_vars}
    for name, size in fixed.items():
        named = [var for var in variables if var.name == name]
        if not named:
            raise ArgumentError(
                f"{module.name} has no DimVar {name!r}", fix=suggest(str(name), {var.name for var in variables})
            )
        for var in named:
            if not isinstance(size, numbers.Integral) or not var.lo <= int(size) < var.hi:
                raise ArgumentError(f"{var} cannot be {size!r}: its range is [{var.lo}, {var.hi})")
    return {name: int(size) for name, size in fixed.items()}


def fixed_sizes(function: ModuleFunction, dims: Mapping[str, int]) -> dict[DimVar, int]:
    """Those of a function's DimVars that `dims`, or its bound weights, fix."""
    sizes = function.weight_sizes()
    for var in function.function.dim_vars:
        if var.name in dims and sizes.setdefault(var, dims[var.name]) != dims[var.name]:
            raise ArgumentError(f"dims fixes {var} at {dims[var.name]}, and the weights at {sizes[var]}")
    return sizes
