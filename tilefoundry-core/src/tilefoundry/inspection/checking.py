"""Finding the first value at which compiled code and the evaluator part."""

from __future__ import annotations

import itertools
from typing import Any

import attrs
import numpy as np

from tilefoundry.analysis.walk import name_of_op
from tilefoundry.evaluator.comparison import TOLERANCES, relative_error
from tilefoundry.evaluator.interpreter import evaluate_watched
from tilefoundry.ir.core.expr import Call, Expr
from tilefoundry.ir.core.module import as_module
from tilefoundry.ir.hir.variants import reachable
from tilefoundry.ir.types.tensor import flatten, nest_like, tensor_leaves
from tilefoundry.ir.visitor import walk_exprs
from tilefoundry.package import Checkpoint
from tilefoundry.runtime import checkpoint_values
from tilefoundry.utils.arrays import Array
from tilefoundry.utils.errors import ArgumentError


@attrs.frozen
class Departure:
    """`error` is relative to the evaluator's value, and the two differ most at `index`."""

    checkpoint: Checkpoint
    error: float
    index: tuple[int, ...]
    found: float
    expected: float

    def __str__(self) -> str:
        tensor, source, scope = self.checkpoint.tensor, self.checkpoint.source, self.checkpoint.scope
        where = f" at {source.place}" * bool(source.place) + f", in {' / '.join(scope)}" * bool(scope)
        lines = [
            f"the first value that departs from the evaluator is that of {source.op}{where}",
            *[f"    {source.text}"] * bool(source.text),
            f"  it is {tensor.type}, with a relative error of {self.error:.2g}; "
            f"at {list(self.index)} it has {self.found:.8g}, and should have {self.expected:.8g}",
        ]
        return "\n".join(lines)


@attrs.frozen
class EachChecked:
    """`count` values were compared, up to the first `departure` if there is one."""

    count: int
    departure: Departure | None


class _Departed(Exception):
    """Stops the evaluator."""


def check_each(compiled: Any, program: Any, /, *args: Any) -> EachChecked:
    """Compare each op's result, from code that was compiled with `checkpoints=True`, with that of `program`.

    Both take `args`. The evaluator goes on from each compiled value, so that rounding does not add up to a departure.
    """
    values: dict[int, list[tuple[Checkpoint, Array]]] = {}
    for each in checkpoint_values(compiled, *args):
        values.setdefault(each[0].step, []).append(each)
    tolerance, steps, checked = tolerance_of(as_module(program).entry_function()), itertools.count(), []
    mismatch = ArgumentError(f"{compiled!r} was not compiled from {program!r}", fix="pass the program that it was")

    def watch(expr: Expr, value: Any) -> Any:
        results = flatten(value)
        for checkpoint, found in values.pop(next(steps), ()):
            op = name_of_op(expr.op) if isinstance(expr, Call) else "loop"
            if op != checkpoint.source.op or np.shape(results[checkpoint.result]) != found.shape:
                raise mismatch
            checked.append(checkpoint)
            expected = np.asarray(results[checkpoint.result])
            if (error := relative_error(found, expected)) > tolerance:
                raise _Departed(_departure(checkpoint, error, found, expected))
            results[checkpoint.result] = found
        return nest_like(expr.type, results)

    try:
        evaluate_watched(program, args, {}, watch)
    except _Departed as departed:
        return EachChecked(len(checked), departed.args[0])
    if values:
        raise mismatch
    return EachChecked(len(checked), None)


def tolerance_of(function: Any) -> float:
    """That of the least precise float in it."""
    nodes = walk_exprs(each.body for each in reachable(function))
    return max(TOLERANCES.get(leaf.dtype, 0) for node in nodes for leaf in tensor_leaves(node.type))


def _departure(checkpoint: Checkpoint, error: float, found: Array, expected: Array) -> Departure:
    a, b = found.astype(np.float64), expected.astype(np.float64)
    is_same = (found == expected) | (np.isnan(a) & np.isnan(b))
    distance = np.where(is_same, -1, np.nan_to_num(abs(a - b), nan=np.inf))
    index = tuple(map(int, np.unravel_index(distance.argmax(), distance.shape)))
    return Departure(checkpoint, error, index, float(a[index]), float(b[index]))
