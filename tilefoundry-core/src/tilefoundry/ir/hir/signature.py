"""Matching arguments to parameters. The evaluator and compiled code share it, so they refuse the same calls."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from tilefoundry.ir.core.expr import Var
from tilefoundry.ir.types.checks import SizeCheck
from tilefoundry.ir.types.conversion import number_array
from tilefoundry.ir.types.dim import Dim, DimVar, dim_vars, linear_in, substitute
from tilefoundry.ir.types.dtype import DType
from tilefoundry.utils.arrays import as_array
from tilefoundry.utils.errors import ArgumentError, TileFoundryError, suggest

_MOST_SHOWN = 12  # parameters in a message; a whole model has hundreds


def solve_sizes(pairs: Iterable[tuple[Dim, Dim]]) -> dict[DimVar, Dim]:
    """The DimVars that follow from (declared, actual) sizes. The caller still has to check every pair."""
    sizes: dict[DimVar, Dim] = {}
    pending = sorted(
        (pair for pair in pairs if not isinstance(pair[0], int)), key=lambda p: not isinstance(p[0], DimVar)
    )
    while True:
        known = len(sizes)
        for declared, actual in pending:
            unknown = [var for var in dim_vars([declared]) if var not in sizes]
            if len(unknown) == 1 and (parts := linear_in(declared, unknown[0])):
                stride, rest = (substitute(part, sizes) for part in parts)
                if stride != 0:
                    sizes[unknown[0]] = (actual - rest) // stride
        if len(sizes) == known:
            return sizes


@attrs.frozen
class Signature:
    name: str
    params: tuple[Var, ...]
    checks: tuple[SizeCheck, ...] = ()

    def arrange(
        self, args: Sequence[Any], keywords: Mapping[str, Any], error: type[TileFoundryError] = ArgumentError
    ) -> list[Any]:
        """Positional and keyword arguments, in the order of the parameters."""
        if not keywords and len(args) == len(self.params):
            return list(args)
        names = [param.name for param in self.params]
        for name in keywords:
            if name not in names[len(args) :]:
                fix = "pass it once" if name in names else suggest(name, names)
                raise error(f"{self.name} got an unexpected argument {name!r}", fix=fix)
        given = len(args) + len(keywords)
        if given != len(names):
            shown = ", ".join(names[:_MOST_SHOWN]) + (", ..." if len(names) > _MOST_SHOWN else "")
            only_weights = given == sum(not param.is_weight for param in self.params)
            raise error(
                f"{self.name} takes {len(names)} argument{'s' * (len(names) != 1)} ({shown}), and got {given}",
                fix="pass the weights too, or bind them with .load(resource)" if only_weights else None,
            )
        return [*args, *(keywords[name] for name in names[len(args) :])]

    def arrays(self, args: Sequence[Any], view: Callable[[Any, str], Any] = as_array) -> list[Any]:
        """Arranged arguments as arrays, or as what `view` makes of each. A Python number may stand for a scalar."""
        arrays = []
        for param, arg in zip(self.params, args, strict=True):
            if type(arg) in (int, float, bool):
                arg = number_array(arg, param.type.dtype)
                if arg is None:
                    raise ArgumentError(f"{self.name}: the number given for {param.name} is no {param.type.dtype}")
            arrays.append(view(arg, f"{self.name}: {param.name}"))
        return arrays

    def bind(
        self, actual: Sequence[tuple[tuple[int, ...], np.dtype[Any]]], *, partial: bool = False
    ) -> dict[DimVar, int]:
        """Check each argument's (shape, dtype), and return the sizes of the DimVars."""
        for param, (shape, dtype) in zip(self.params, actual, strict=True):
            if dtype != param.type.dtype.numpy:
                found = DType.from_numpy(dtype) or dtype
                raise ArgumentError(
                    f"{self.name}: {param.name} has dtype {found}, expected {param.type.dtype}",
                    fix=f"convert it to {param.type.dtype.numpy}",
                )
            if len(shape) != param.type.rank:
                raise self._wrong_shape(param, shape, {})
        shapes = [(param, shape) for param, (shape, _) in zip(self.params, actual, strict=True)]
        solved = solve_sizes(pair for param, shape in shapes for pair in zip(param.type.shape, shape, strict=True))
        sizes = {var: size for var, size in solved.items() if isinstance(size, int)}
        for param, shape in shapes:
            self._check_shape(param, shape, sizes, partial)
        for check in self.checks:
            if (concrete := check.substituted(sizes)).verdict() is False:
                where = _describe(dim_vars((check.left, check.right)), sizes)
                raise ArgumentError(f"{self.name}: {concrete.explain()}{where}", span=check.span)
        return sizes

    def _check_shape(self, param: Var, shape: tuple[int, ...], sizes: Mapping[DimVar, int], partial: bool) -> None:
        for var in dim_vars(param.type.shape):
            if var not in sizes and not partial:
                raise ArgumentError(f"{self.name}: the shape {shape} of {param.name} does not determine {var}")
            if var in sizes and not var.lo <= sizes[var] < var.hi:
                raise ArgumentError(
                    f"{self.name}: {param.name} has shape {shape}, so {var} is {sizes[var]}, "
                    f"outside its range [{var.lo}, {var.hi})",
                    fix="pass a size in the range, or widen the DimVar",
                )
        expected = (substitute(dim, sizes) for dim in param.type.shape)
        if any(isinstance(dim, int) and dim != size for dim, size in zip(expected, shape, strict=True)):
            raise self._wrong_shape(param, shape, sizes)

    def _wrong_shape(self, param: Var, shape: tuple[int, ...], sizes: Mapping[DimVar, int]) -> ArgumentError:
        where = _describe(dim_vars(param.type.shape), sizes)
        return ArgumentError(f"{self.name}: {param.name} has shape {shape}, expected {param.type.shape}{where}")


def _describe(variables: Iterable[DimVar], sizes: Mapping[DimVar, int]) -> str:
    known = ", ".join(f"{var} = {sizes[var]}" for var in variables if var in sizes)
    return f" with {known}" if known else ""
