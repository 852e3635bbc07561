"""Reductions and running totals along a tile's free axes.

The instructions for them compute in f32. Integers that this would round go through `tensor_tensor` instead, in a
number of steps that grows with the logarithm of their count.
"""

from __future__ import annotations

import math

from tilefoundry.ir.structured import Combiner
from tilefoundry.ir.tir.memory import Tile
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.dim import highest
from tilefoundry_trn import tile as instructions
from tilefoundry_trn.engines import integers
from tilefoundry_trn.engines.evaluation import Evaluation
from tilefoundry_trn.engines.terms import I32, Bounds, Op, Source, Term, function, integer, is_small, range_of, real

OPERATORS = {Combiner.SUM: "add", Combiner.PROD: "multiply", Combiner.MAX: "maximum", Combiner.MIN: "minimum"}
_MOST_FACTORS = 64  # so many twos pass the limits of every dtype, so more would only slow the compiler


def identity(combiner: Combiner, dtype: DType) -> Term:
    low, high = integers.limits(dtype) or (-math.inf, math.inf)
    value = {Combiner.SUM: 0, Combiner.PROD: 1, Combiner.MAX: low, Combiner.MIN: high}[combiner]
    return real(value) if dtype.is_float else integer(int(value))


def _bounds(x: Term, combiner: Combiner, count: int) -> Bounds | None:
    """Of what comes of joining up to `count` elements."""
    if x.bounds is None or combiner in (Combiner.MAX, Combiner.MIN):
        return x.bounds
    if combiner is Combiner.SUM:
        return min(x.bounds[0] * count, 0), max(x.bounds[1] * count, 0)
    reach = max(map(abs, x.bounds)) ** min(count, _MOST_FACTORS)
    return -reach, reach


def reduced(evaluation: Evaluation, x: Term, combiner: Combiner, dtype: DType) -> Term:
    space = evaluation.space
    axes = x.axes if combiner in (Combiner.MAX, Combiner.MIN) else frozenset(space.free)
    if not axes:
        return x
    bounds = _bounds(x, combiner, space.columns(axes))

    def by_instruction(offered: Tile | None) -> Tile:
        column = offered or space.temporary(DType.f32, ())
        summand = function("square", x.args[0]) if _is_square(x) else x
        if combiner is Combiner.SUM and isinstance(summand, Op) and len(summand.args) == 1 and summand.axes == axes:
            # It may be an activation, which sums its results for free.
            evaluation.put(summand, space.temporary(summand.dtype, axes), column)
        else:
            data = space.along(evaluation.tile(x), axes)
            space.core.emit(instructions.TENSOR_REDUCE, space.along(column, ()), data, op=OPERATORS[combiner])
        return column

    def by_halves(offered: Tile | None) -> Tile:
        size, rows = 1 << (space.columns(axes) - 1).bit_length(), space.partition.extent
        halves = space.core.on_chip("halves", DType.i32, size)
        space.core.emit(instructions.MEMSET, halves.tile(rows, size), range_of(identity(combiner, DType.i32))[0])
        evaluation.put(x, space.dense(halves, 0, axes))
        while size := size // 2:
            left, right = halves.tile(rows, size), halves.tile(rows, size, size)
            space.core.emit(instructions.TENSOR_TENSOR, left, left, right, op=OPERATORS[combiner])
        return space.dense(halves, 0, ())

    produce, held_as = (by_instruction, DType.f32) if is_small(bounds) else (by_halves, DType.i32)
    return integers.fitted(Source(produce, frozenset(), held_as, bounds), dtype, combiner.name.lower())


def _is_square(x: Term) -> bool:
    return isinstance(x, Op) and x.name == "multiply" and x.args[0] is x.args[1] and not x.bounds


def running(evaluation: Evaluation, x: Term, carry: Tile, combiner: Combiner, dtype: DType) -> Term:
    """The totals up to each element of the one free axis. They start from the column `carry`, which gets the last."""
    space, core, op = evaluation.space, evaluation.core, OPERATORS[combiner]
    if dtype is DType.i64:
        raise integers.refusal("running total")
    totals, axes = space.temporary(carry.dtype, space.free, "totals"), space.free
    own, count = space.along(totals, axes), axes[0].extent if axes else 1
    if dtype.is_float:
        operands = (space.along(evaluation.in_sbuf(each), axes) for each in (x, identity(combiner, dtype)))
        core.emit(instructions.SCAN, own, *operands, space.along(carry, ()), op=op)
    else:
        evaluation.put(x, totals)
        core.emit(instructions.TENSOR_TENSOR, own.window(1, 0, 1), own.window(1, 0, 1), space.along(carry, ()), op=op)
        earlier = space.along(space.temporary(carry.dtype, axes, "earlier"), axes)
        for distance in (1 << power for power in range((highest(count) - 1).bit_length())):
            with core.builder.when(count - distance - 1):
                before, later = earlier.window(1, 0, count - distance), own.window(1, distance, count - distance)
                core.emit(instructions.TENSOR_COPY, before, own.window(1, 0, count - distance))
                core.emit(instructions.TENSOR_TENSOR, later, later, before, op=op)
    core.emit(instructions.TENSOR_COPY, space.along(carry, ()), own.window(1, count - 1, 1))
    result = Source(lambda _: totals, frozenset(axes), totals.dtype, None if dtype.is_float else I32)
    return integers.fitted(result, dtype, "running total")
