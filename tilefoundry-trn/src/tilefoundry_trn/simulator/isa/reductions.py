"""Instructions that combine the elements of a partition, or the partitions."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tilefoundry_trn.simulator import dtypes, enums
from tilefoundry_trn.simulator.api import api
from tilefoundry_trn.simulator.errors import SimulatorError
from tilefoundry_trn.simulator.isa.accumulators import accumulate
from tilefoundry_trn.simulator.isa.checks import check_not_both_in_psum, check_size
from tilefoundry_trn.simulator.isa.elementwise import ON_VECTOR, scalar_operand
from tilefoundry_trn.simulator.isa.issue import Issue
from tilefoundry_trn.simulator.operators import BITWISE, REDUCING_BITS, REDUCTIONS, apply, name_of, reduce
from tilefoundry_trn.simulator.tensor import NkiTensor
from tilefoundry_trn.simulator.values import integers

_ACROSS_PARTITIONS = ("add", "maximum", *REDUCING_BITS)


def trailing_axes(data: NkiTensor, axis: Any) -> int:
    """The first of the axes that `axis` names, which must be the last free ones."""
    axes = integers(axis if isinstance(axis, tuple | list) else (axis,), "axis")
    first = data.ndim - len(axes)
    if not axes or first < 1 or sorted(a + data.ndim if a < 0 else a for a in axes) != list(range(first, data.ndim)):
        raise SimulatorError(
            f"axis must be a run of trailing free axes of the shape {data.shape}, not {axis}",
            fix="permute the free axes first; across partitions, use a matmul or tensor_partition_reduce",
        )
    return first


@api
def tensor_reduce(
    dst: Any, op: Any, data: Any, axis: Any, negate: bool = False, keepdims: bool = False, name: str | None = None
) -> None:
    operator = name_of(op, "op", REDUCTIONS)
    issue = Issue("tensor_reduce", "vector", operator)
    dst, data = issue.operand(dst, "dst"), issue.operand(data, "data")
    kept = math.prod(data.shape[1 : trailing_axes(data, axis)])
    check_size(dst, "dst", data.shape[0], kept)
    if operator in BITWISE:
        if negate:
            raise SimulatorError(f"negate cannot go with {op!r}", fix="leave it out")
        issue.write_bits(dst, reduce(operator, issue.bits(data, "data").reshape(data.shape[0], kept, -1), 2))
        return
    result = reduce(operator, issue.floats(data, "data").reshape(data.shape[0], kept, -1), 2)
    issue.write_floats(dst, -result if negate else result)


@api
def tensor_partition_reduce(dst: Any, op: Any, data: Any, name: str | None = None) -> None:
    operator = name_of(op, "op", _ACROSS_PARTITIONS)
    issue = Issue("tensor_partition_reduce", "gpsimd", operator)
    dst, data = issue.operand(dst, "dst"), issue.operand(data, "data")
    check_size(dst, "dst", 1, data.layout.free)
    if operator in BITWISE:
        issue.write_bits(dst, reduce(operator, issue.bits(data, "data"), 0))
    else:
        issue.write_floats(dst, reduce(operator, issue.floats(data, "data"), 0))


@api
def tensor_scalar_reduce(
    dst: Any,
    data: Any,
    op0: Any,
    operand0: Any,
    reduce_op: Any,
    reduce_res: Any = None,
    reverse0: bool = False,
    reduce_cmd: Any = enums.reduce_cmd.reset_reduce,
    reduce_init: Any = None,
    name: str | None = None,
) -> None:
    operator = name_of(op0, "op0", (*ON_VECTOR, "abs"))
    reducer = name_of(reduce_op, "reduce_op", ("add", "multiply", "maximum", "minimum"))
    commands = enums.reduce_cmd
    if reduce_cmd is commands.idle:  # The default of some releases, for a reduction that stands alone.
        reduce_cmd = commands.reset_reduce
    enums.check_member(reduce_cmd, "reduce_cmd", commands.reset_reduce, commands.reduce, commands.load_reduce)
    if reverse0:
        raise SimulatorError("NKI does not support reverse0 here", fix="use tensor_scalar and tensor_reduce")
    if (reduce_init is not None) != (reduce_cmd is commands.load_reduce):
        raise SimulatorError("reduce_init and reduce_cmd.load_reduce go together", fix="give both or neither")
    issue = Issue("tensor_scalar_reduce", "vector", operator)
    dst = issue.operand(dst, "dst")
    data = issue.operand(data, "data", like=dst)
    values = apply(operator, issue.floats(data, "data"), scalar_operand(issue, operator, operand0, "operand0", data))
    initial = None if reduce_init is None else issue.per_partition(reduce_init, "reduce_init", data, dtypes.float32)
    issue.write_floats(dst, values)
    accumulate(issue, reduce_cmd, reducer, values, reduce_res, data, initial)


@api
def tensor_tensor_scan(
    dst: Any,
    data0: Any,
    data1: Any,
    initial: Any,
    op0: Any,
    op1: Any,
    reverse0: bool = False,
    reverse1: bool = False,
    name: str | None = None,
) -> None:
    first, second = name_of(op0, "op0", ON_VECTOR), name_of(op1, "op1", ON_VECTOR)
    issue = Issue("tensor_tensor_scan", "vector", first, second)
    dst = issue.operand(dst, "dst")
    data0, data1 = issue.operand(data0, "data0", like=dst), issue.operand(data1, "data1", like=dst)
    check_not_both_in_psum(data0=data0, data1=data1)
    lefts, rights = issue.floats(data0, "data0").T, issue.floats(data1, "data1").T
    state = np.ravel(issue.per_partition(initial, "initial", dst))
    results = np.empty(lefts.shape, np.float32)
    for position, (left, right) in enumerate(zip(lefts, rights, strict=True)):
        results[position] = state = apply(second, apply(first, left, state, reverse0), right, reverse1)
    issue.write_floats(dst, results.T)


@api
def bn_stats(dst: Any, data: Any, name: str | None = None) -> None:
    """The count, the mean and the sum of squared deviations: of the even elements, and then of the odd ones."""
    issue = Issue("bn_stats", "vector")
    dst, data = issue.operand(dst, "dst"), issue.operand(data, "data")
    check_size(dst, "dst", data.shape[0], 6)
    if data.layout.free > (most := issue.machine["vector.max_statistics"]):
        raise SimulatorError(
            f"data has {data.layout.free} elements in each partition, and the limit is {most}",
            fix="take the statistics of each part, and combine them with bn_aggr",
        )
    values, columns = issue.floats(data, "data").astype(np.float64), []
    for half in (values[:, 0::2], values[:, 1::2]):
        mean = half.sum(axis=1) / max(half.shape[1], 1)
        columns += [np.full_like(mean, half.shape[1]), mean, np.square(half - mean[:, None]).sum(axis=1)]
    issue.write_floats(dst, np.stack(columns, axis=1).astype(np.float32))


@api
def bn_aggr(dst: Any, data: Any, name: str | None = None) -> None:
    issue = Issue("bn_aggr", "vector")
    dst, data = issue.operand(dst, "dst"), issue.operand(data, "data")
    check_size(dst, "dst", data.shape[0], 2)
    if data.layout.free % 3:
        raise SimulatorError(
            f"data must hold triples, and has {data.layout.free} elements in each partition",
            fix="fill it with bn_stats",
        )
    values = issue.floats(data, "data").astype(np.float64)
    counts, means, squares = values[:, 0::3], values[:, 1::3], values[:, 2::3]
    total = counts.sum(axis=1, keepdims=True)
    mean = (counts * means).sum(axis=1, keepdims=True) / total
    variance = (squares + counts * np.square(means - mean)).sum(axis=1, keepdims=True) / total
    issue.write_floats(dst, np.hstack([mean, variance]).astype(np.float32))
