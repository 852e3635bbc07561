"""Instructions that count positions, or choose elements by a predicate or by position."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tilefoundry_trn.simulator import dtypes, enums
from tilefoundry_trn.simulator.api import api
from tilefoundry_trn.simulator.dtypes import Array, convert, from_float32
from tilefoundry_trn.simulator.errors import IndexOutOfRange, SimulatorError
from tilefoundry_trn.simulator.isa.accumulators import PLAIN_COMMANDS, accumulate
from tilefoundry_trn.simulator.isa.checks import check_dtype, check_not_both_in_psum, check_same_dtype
from tilefoundry_trn.simulator.isa.elementwise import constant_of
from tilefoundry_trn.simulator.isa.issue import Issue
from tilefoundry_trn.simulator.operators import COMPARISONS, OPS, UFUNCS, name_of
from tilefoundry_trn.simulator.tensor import NkiTensor
from tilefoundry_trn.simulator.values import int32, integers, is_constant, is_integer, pattern_of

_LOWEST = float(np.finfo(np.float32).min)
_EXACT_INTEGERS = 1 << 24  # in float32
_UNCHANGED = 255  # in a shuffle's mask
_NARROW_OR_FLOAT32 = (*(each for each in dtypes.USABLE if each.itemsize < 4), dtypes.float32)


def _affine_values(issue: Issue, dst: NkiTensor, pattern: Any, offset: Any, channel_multiplier: Any) -> Array:
    steps, counts = pattern_of(pattern)
    if len(counts) > (most := issue.machine["pattern.max_dims"]) or math.prod(counts) != dst.layout.free:
        raise SimulatorError(
            f"the pattern {pattern} does not describe the {dst.layout.free} elements of each partition of dst",
            fix=f"give up to {most} [step, count] pairs whose counts multiply to that",
        )
    values = int32(offset, "offset") + np.arange(dst.shape[0]) * int32(channel_multiplier, "channel_multiplier")
    for step, count in zip(steps, counts, strict=True):
        values = values[..., None] + np.arange(count) * int32(step, "a step")
    return values.astype(np.int32).reshape(dst.shape)


@api
def iota(dst: Any, pattern: Any, offset: int = 0, channel_multiplier: int = 0, name: str | None = None) -> None:
    issue = Issue("iota", "gpsimd")
    dst = issue.operand(dst, "dst")
    values = _affine_values(issue, dst, pattern, offset, channel_multiplier)
    if dst.dtype is dtypes.uint32:
        issue.write_bits(dst, values)
    else:
        issue.write(dst, convert(values, dtypes.int32, dst.dtype))


@api
def affine_select(
    dst: Any,
    pattern: Any,
    channel_multiplier: int,
    on_true_tile: Any,
    on_false_value: Any,
    cmp_op: Any = OPS["equal"],
    offset: int = 0,
    name: str | None = None,
) -> None:
    compare = UFUNCS[name_of(cmp_op, "cmp_op", COMPARISONS)]
    issue = Issue("affine_select", "gpsimd")
    dst = issue.operand(dst, "dst")
    tile = issue.operand(on_true_tile, "on_true_tile", like=dst)
    otherwise = from_float32(constant_of(on_false_value, "on_false_value", dtypes.float32), dst.dtype)
    holds = compare(_affine_values(issue, dst, pattern, offset, channel_multiplier), 0)
    values = convert(issue.read(tile, "on_true_tile"), tile.dtype, dst.dtype).reshape(dst.shape)
    issue.write(dst, np.where(holds, values, otherwise))


@api
def tensor_copy_predicated(
    dst: Any, src: Any, predicate: Any, reverse_pred: bool = False, name: str | None = None
) -> None:
    issue = Issue("tensor_copy_predicated", "vector")
    dst = issue.operand(dst, "dst")
    predicate = issue.operand(predicate, "predicate", like=dst)
    check_dtype(predicate, "predicate", dtypes.uint8, dtypes.uint16, dtypes.uint32)
    if is_constant(src):
        if is_integer(src) and not dst.dtype.is_integer:
            raise SimulatorError(f"src cannot be {src!r} for a tile of {dst.dtype}", fix="give a float")
        chosen = (issue.read(predicate, "predicate") != 0).reshape(dst.shape) != bool(reverse_pred)
        issue.write(dst, constant_of(src, "src", dst.dtype), chosen)
        return
    src = issue.operand(src, "src", like=dst)
    check_same_dtype(dst=dst, src=src)
    check_not_both_in_psum(src=src, predicate=predicate)
    if reverse_pred:
        raise SimulatorError("reverse_pred goes only with a constant src", fix="compute the opposite predicate")
    chosen = (issue.read(predicate, "predicate") != 0).reshape(dst.shape)
    issue.write(dst, issue.read(src, "src").reshape(dst.shape)[chosen], chosen)


@api
def select_reduce(
    dst: Any,
    predicate: Any,
    on_true: Any,
    on_false: Any,
    reduce_res: Any = None,
    reduce_cmd: Any = enums.reduce_cmd.idle,
    reduce_op: Any = OPS["maximum"],
    reverse_pred: bool = False,
    name: str | None = None,
) -> None:
    name_of(reduce_op, "reduce_op", ("maximum",))
    enums.check_member(reduce_cmd, "reduce_cmd", *PLAIN_COMMANDS)
    issue = Issue("select_reduce", "vector")
    dst = issue.operand(dst, "dst")
    predicate, on_true = issue.operand(predicate, "predicate", like=dst), issue.operand(on_true, "on_true", like=dst)
    check_not_both_in_psum(predicate=predicate, on_true=on_true)
    check_dtype(predicate, "predicate", dtypes.int8, dtypes.uint8, dtypes.int16, dtypes.uint16)
    check_dtype(on_true, "on_true", *_NARROW_OR_FLOAT32)
    if isinstance(reduce_res, NkiTensor):
        check_dtype(reduce_res, "reduce_res", *dtypes.FLOATS)
    chosen = (issue.floats(predicate, "predicate") != 0) != bool(reverse_pred)
    values = np.where(chosen, issue.floats(on_true, "on_true"), issue.per_partition(on_false, "on_false", dst))
    issue.write_floats(dst, values)
    accumulate(issue, reduce_cmd, "maximum", values, reduce_res, dst)


@api
def range_select(
    dst: Any,
    on_true_tile: Any,
    comp_op0: Any,
    comp_op1: Any,
    bound0: Any,
    bound1: Any,
    reduce_cmd: Any = enums.reduce_cmd.reset_reduce,
    reduce_res: Any = None,
    reduce_op: Any = OPS["maximum"],
    range_start: int = 0,
    on_false_value: Any = _LOWEST,
    name: str | None = None,
) -> None:
    name_of(reduce_op, "reduce_op", ("maximum",))
    enums.check_member(reduce_cmd, "reduce_cmd", *PLAIN_COMMANDS)
    issue = Issue("range_select", "vector")
    issue.require_v3("it")
    dst = issue.operand(dst, "dst")
    tile = issue.operand(on_true_tile, "on_true_tile", like=dst)
    check_dtype(tile, "on_true_tile", *dtypes.FLOATS)
    if constant_of(on_false_value, "on_false_value", dtypes.float32) != _LOWEST:
        raise SimulatorError(f"on_false_value must be the lowest float32, not {on_false_value}", fix="leave it out")
    if abs(int32(range_start, "range_start")) + dst.layout.free > _EXACT_INTEGERS:
        raise SimulatorError("the positions are compared in float32, and pass 2**24", fix="lower range_start")
    values = issue.floats(tile, "on_true_tile")
    positions = (range_start + np.arange(dst.layout.free)).astype(np.float32)
    comparisons = tuple(each for each in COMPARISONS if each != "not_equal")
    for number, (op, bound) in enumerate(((comp_op0, bound0), (comp_op1, bound1))):
        compare, role = UFUNCS[name_of(op, f"comp_op{number}", comparisons)], f"bound{number}"
        limits = issue.per_partition(issue.column(bound, role, dst), role, dst, dtypes.float32)
        values = np.where(compare(positions, limits), values, np.float32(_LOWEST))
    issue.write_floats(dst, values)
    accumulate(issue, reduce_cmd, "maximum", values, reduce_res, dst)


@api
def nc_stream_shuffle(dst: Any, src: Any, shuffle_mask: Any, name: str | None = None) -> None:
    issue = Issue("nc_stream_shuffle", "vector")
    dst, src = issue.operand(dst, "dst"), issue.operand(src, "src")
    check_same_dtype(dst=dst, src=src)
    quadrant, mask = issue.machine["quadrant_partitions"], integers(shuffle_mask, "shuffle_mask")
    if len(mask) != quadrant or not all(0 <= each < quadrant or each == _UNCHANGED for each in mask):
        raise SimulatorError(
            f"shuffle_mask must list {quadrant} partitions of a quadrant",
            fix=f"write {_UNCHANGED} to leave one as it is",
        )
    if dst.layout.free != src.layout.free:
        raise SimulatorError(
            f"dst and src must have as many elements in each partition, and are {dst.shape} and {src.shape}",
            fix="slice them to match",
        )
    for role, tile in (("dst", dst), ("src", src)):
        issue.check_start(tile, role, max(dst.shape[0], src.shape[0]))
    targets = [row for row in range(dst.shape[0]) if mask[row % quadrant] != _UNCHANGED]
    sources = [row - row % quadrant + mask[row % quadrant] for row in targets]
    if max(sources, default=0) >= src.shape[0]:
        raise SimulatorError(
            f"shuffle_mask reads partition {max(sources)}, and src has {src.shape[0]}",
            fix="shuffle a quadrant at a time",
        )
    issue.write(dst, issue.read(src, "src", sources).reshape(-1, *dst.shape[1:]), targets)


@api
def nc_n_gather(dst: Any, data: Any, indices: Any, name: str | None = None) -> None:
    issue = Issue("nc_n_gather", "gpsimd")
    dst, data = issue.operand(dst, "dst"), issue.operand(data, "data")
    indices = issue.operand(indices, "indices", like=dst)
    check_same_dtype(dst=dst, data=data)
    check_dtype(indices, "indices", dtypes.uint32)
    if data.shape[0] != dst.shape[0]:
        raise SimulatorError(f"data must have {dst.shape[0]} partitions, not {data.shape[0]}", fix="slice it")
    positions = issue.bits(indices, "indices")
    if positions.max() >= data.layout.free:
        raise IndexOutOfRange(
            f"the index {positions.max()} is out of range for {data.layout.free} elements", fix="clamp the indices"
        )
    where = (np.arange(dst.shape[0])[:, None], *np.unravel_index(positions, data.shape[1:]))
    issue.write(dst, issue.read(data, "data", where))
