"""The instructions that join elements: along the columns, or across the partitions."""

from __future__ import annotations

from typing import Any

from tilefoundry.ir.tile import DispatchContext, Operand
from tilefoundry.ir.tir.memory import Tile
from tilefoundry.ir.tir.stmts import Stmt
from tilefoundry_trn.tile.contracts import (
    ARITHMETIC,
    DST,
    REDUCTIONS,
    column_or_number,
    free_size,
    instruction,
    misplaced,
    not_columns,
    not_elementwise,
    operator,
    reads,
    unknown,
)
from tilefoundry_trn.tile.elementwise import SCALE_AND_BIAS, activation_call, not_an_activation
from tilefoundry_trn.tile.memories import ON_CHIP, SBUF, compact
from tilefoundry_trn.tile.nodes import isa_call

_TOTAL = Operand("total", "write")


def _not_a_reduction(call: Any) -> str | None:
    return (
        misplaced(call, ON_CHIP, "data")
        or not_columns(call, call.data, "dst", dtype=None)
        or unknown(call, "op", REDUCTIONS)
    )


def _reduce(call: Any, context: DispatchContext) -> Stmt:
    axes = tuple(range(1, len(compact(call.data).shape)))
    settings = {"axis": str(axes) if len(axes) > 1 else 1, "negate": call.negate or None}
    return isa_call("tensor_reduce", call.dst, op=operator(call.op), data=call.data, **settings)


TENSOR_REDUCE = instruction(
    "tensor_reduce",
    (DST, *reads("data")),
    _not_a_reduction,
    _reduce,
    "Joins each partition's elements into a column, in f32.",
    {"op": str, "negate": bool},
    negate=False,
)

ACTIVATION_REDUCE = instruction(
    "activation_reduce",
    (DST, _TOTAL, *reads("data"), *SCALE_AND_BIAS),
    lambda call: not_an_activation(call) or not_columns(call, call.dst, "total", dtype=None),
    lambda call, context: activation_call(
        "activation_reduce", call, context, reduce_op="nl.add", reduce_res=call.total
    ),
    "An `activation` that also sums each partition's results into the column `total`.",
    {"op": str},
    scale=None,
    bias=None,
)


def _not_a_scalar_reduction(call: Any) -> str | None:
    return (
        not_elementwise(call, "data")
        or not_columns(call, call.dst, "operand0", "total")
        or unknown(call, "op0", ARITHMETIC)
        or unknown(call, "reduce_op", REDUCTIONS)
        or ("operand0 must be a column or a number" if call.operand0 is None else None)
    )


def _reduce_with_scalar(call: Any, context: DispatchContext) -> Stmt:
    operand = call.operand0 if isinstance(call.operand0, Tile) else float(call.operand0)
    joining = {"reduce_op": operator(call.reduce_op), "reduce_res": call.total}
    return isa_call(
        "tensor_scalar_reduce", call.dst, data=call.data, op0=operator(call.op0), operand0=operand, **joining
    )


TENSOR_SCALAR_REDUCE = instruction(
    "tensor_scalar_reduce",
    (DST, _TOTAL, *reads("data"), column_or_number("operand0")),
    _not_a_scalar_reduction,
    _reduce_with_scalar,
    "`data op0 operand0`, with each partition's results also joined into the column `total`.",
    {"op0": str, "reduce_op": str},
)


def _not_across_partitions(call: Any) -> str | None:
    if problem := misplaced(call, [SBUF], "dst", "data") or unknown(call, "op", ("add", "maximum")):
        return problem
    fits = (call.dst.shape[0], free_size(call.dst)) == (1, free_size(call.data))
    return None if fits else f"dst must have shape (1, {free_size(call.data)}), and has {call.dst.shape}"


PARTITION_REDUCE = instruction(
    "partition_reduce",
    (DST, *reads("data")),
    _not_across_partitions,
    lambda call, context: isa_call("tensor_partition_reduce", call.dst, op=operator(call.op), data=call.data),
    "Joins each column's elements into one partition.",
    {"op": str},
)


def _not_a_scan(call: Any) -> str | None:
    return (
        not_elementwise(call, "data", "identities", storages=[SBUF], axes=1)
        or not_columns(call, call.dst, "initial")
        or unknown(call, "op", REDUCTIONS)
    )


def _scan(call: Any, context: DispatchContext) -> Stmt:
    # The instruction joins in a second tile too. An operator that ignores it does not exist, so it gets identities.
    operands = {"data0": call.data, "data1": call.identities, "initial": call.initial}
    return isa_call("tensor_tensor_scan", call.dst, **operands, op0=operator(call.op), op1=operator(call.op))


SCAN = instruction(
    "scan",
    (DST, *reads("data", "identities", "initial")),
    _not_a_scan,
    _scan,
    "`dst[p, c] = (data[p, c] op dst[p, c - 1]) op identities[p, c]` in f32, from the column `initial`.",
    {"op": str},
)
