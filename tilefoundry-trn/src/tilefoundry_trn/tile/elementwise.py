"""The instructions that compute each element on its own. Arithmetic is in f32, and is then rounded to `dst`."""

from __future__ import annotations

import numbers
from typing import Any

import attrs

from tilefoundry.ir.tile import DispatchContext, Operand
from tilefoundry.ir.tir.memory import Tile
from tilefoundry.ir.tir.stmts import Stmt
from tilefoundry.ir.types import DType
from tilefoundry_trn.facts import CoreFacts
from tilefoundry_trn.tile.contracts import (
    ACTIVATIONS,
    ARITHMETIC,
    BITWISE,
    DST,
    SHORT_PATTERN_AXES,
    as_stored,
    both_in_psum,
    column_or_number,
    differ_in_dtype,
    free_size,
    instruction,
    misplaced,
    not_columns,
    not_elementwise,
    operator,
    reads,
    unknown,
    unsuited,
)
from tilefoundry_trn.tile.memories import NKI_DTYPES, ON_CHIP, SBUF
from tilefoundry_trn.tile.nodes import IsaCall, isa_call

_RAMP = tuple(Operand(name, "scalar") for name in ("offset", "partition_step", "column_step"))
_REVERSALS = {"reverse0": bool, "reverse1": bool}


def _number(value: Any, op: str) -> Any:
    """An operand of an operator, as NKI wants it."""
    return value if isinstance(value, Tile | None) else int(value) if op in BITWISE else float(value)


def _not_integers(call: Any, *names: str) -> str | None:
    for name in names:
        tile = getattr(call, name)
        if isinstance(tile, Tile) and (tile.dtype.is_float or tile.dtype is not call.dst.dtype):
            return f"a bitwise operator takes integers of the dtype of dst, and {name} is {tile.dtype}"
    return None


TENSOR_COPY = instruction(
    "tensor_copy",
    (DST, *reads("src")),
    lambda call: not_elementwise(call, "src"),
    lambda call, context: isa_call("tensor_copy", call.dst, src=call.src, engine="nisa.engine.vector"),
    "Copies exactly, or casts by way of f32. To an integer it rounds to even and saturates.",
)


def _not_a_reinterpretation(call: Any) -> str | None:
    sizes = call.dst.dtype.bytes, call.src.dtype.bytes
    return not_elementwise(call, "src") or (None if sizes[0] == sizes[1] else "the two dtypes differ in size")


def _reinterpret(call: Any, context: DispatchContext) -> Stmt:
    plain = isa_call("tensor_copy", call.dst, src=call.src, engine="nisa.engine.vector")
    return attrs.evolve(plain, viewed=("src",), view=NKI_DTYPES[call.dst.dtype])


REINTERPRET = instruction(
    "reinterpret", (DST, *reads("src")), _not_a_reinterpretation, _reinterpret, "Copies the bits to another dtype."
)

MEMSET = instruction(
    "memset",
    (DST, column_or_number("value")),
    lambda call: misplaced(call, ON_CHIP, "dst") or unsuited(call.value, call.dst.dtype, "value"),
    lambda call, context: isa_call("memset", call.dst, value=as_stored(call.value, call.dst.dtype)),
    "Fills with a constant.",
)


def _ramp(call: Any) -> dict[str, Any]:
    pattern = ((call.column_step, free_size(call.dst)),)
    return {"pattern": pattern, "offset": call.offset, "channel_multiplier": call.partition_step}


IOTA = instruction(
    "iota",
    (DST, *_RAMP),
    lambda call: misplaced(call, [SBUF], "dst"),
    lambda call, context: isa_call("iota", call.dst, **_ramp(call)),
    "`dst[p, c] = offset + p * partition_step + c * column_step`, in 32-bit integers.",
    offset=0,
    partition_step=0,
    column_step=1,
)


def _select_affinely(call: Any, context: DispatchContext) -> Stmt:
    choices = {"on_true_tile": call.src, "on_false_value": float(call.otherwise), "cmp_op": "nl.greater_equal"}
    return isa_call("affine_select", call.dst, **_ramp(call), **choices)


AFFINE_SELECT = instruction(
    "affine_select",
    (DST, *reads("src"), *_RAMP),
    lambda call: not_elementwise(call, "src", storages=[SBUF], axes=SHORT_PATTERN_AXES),
    _select_affinely,
    "`src` where what `iota` would give is at least 0, and `otherwise` elsewhere.",
    {"otherwise": numbers.Real},
)


def _not_a_predicated_copy(call: Any) -> str | None:
    if problem := not_elementwise(call, "src", "predicate") or both_in_psum(call, "src", "predicate"):
        return problem
    if call.predicate.dtype is not DType.u8:
        return f"predicate must be u8, and is {call.predicate.dtype}"
    return differ_in_dtype(call, "src") if isinstance(call.src, Tile) else unsuited(call.src, call.dst.dtype, "src")


def _copy_predicated(call: Any, context: DispatchContext) -> Stmt:
    src = call.src if isinstance(call.src, Tile) else as_stored(call.src, call.dst.dtype)
    return isa_call("tensor_copy_predicated", call.dst, src=src, predicate=call.predicate)


COPY_PREDICATED = instruction(
    "copy_predicated",
    (Operand("dst", "update"), column_or_number("src"), *reads("predicate")),
    _not_a_predicated_copy,
    _copy_predicated,
    "Copies a tile or a number where `predicate` is not 0.",
)


def not_an_activation(call: Any) -> str | None:
    return (
        not_elementwise(call, "data")
        or unknown(call, "op", ACTIVATIONS)
        or not_columns(call, call.dst, "scale", "bias")
    )


def activation_call(function: str, call: Any, context: DispatchContext, **more: Any) -> IsaCall:
    if isinstance(call.bias, int | float) and not context.target.as_facts(CoreFacts).has_constant_bias:
        context.unsupported("on Trainium1 the bias must be a column, and not a number")
    operands = {"scale": _number(call.scale, ""), "bias": _number(call.bias, "")}
    return isa_call(function, call.dst, op=operator(call.op), data=call.data, **operands, **more)


SCALE_AND_BIAS = column_or_number("scale"), column_or_number("bias")
ACTIVATION = instruction(
    "activation",
    (DST, *reads("data"), *SCALE_AND_BIAS),
    not_an_activation,
    lambda call, context: activation_call("activation", call, context),
    "`op(data * scale + bias)`, on the scalar engine. Some functions are valid only within a range.",
    {"op": str},
    scale=None,
    bias=None,
)

RECIPROCAL = instruction(
    "reciprocal",
    (DST, *reads("data")),
    lambda call: not_elementwise(call, "data"),
    lambda call, context: isa_call("reciprocal", call.dst, data=call.data),
    "`1 / data`, over the whole range.",
)


def _not_on_two_tiles(call: Any) -> str | None:
    storages = [SBUF] if call.op == "power" else ON_CHIP
    return (
        not_elementwise(call, "data1", "data2", storages=storages)
        or both_in_psum(call, "data1", "data2")
        or unknown(call, "op", (*ARITHMETIC, *BITWISE, "power"))
        or (_not_integers(call, "data1", "data2") if call.op in BITWISE else None)
    )


TENSOR_TENSOR = instruction(
    "tensor_tensor",
    (DST, *reads("data1", "data2")),
    _not_on_two_tiles,
    lambda call, _: isa_call("tensor_tensor", call.dst, data1=call.data1, data2=call.data2, op=operator(call.op)),
    "`data1 op data2`. It is exact if all three are i32 in SBUF.",
    {"op": str},
)


def _not_on_a_tile_and_scalars(call: Any) -> str | None:
    if call.op0 == "rsqrt":
        alone = call.operand0 is None and not call.op1
        return not_elementwise(call, "data", storages=[SBUF]) or (None if alone else "rsqrt takes no other operand")
    is_bitwise = call.op0 in BITWISE
    if call.operand0 is None or (call.operand1 is None) != (not call.op1):
        return "op0 needs operand0, and op1 and operand1 go together"
    return (
        not_elementwise(call, "data")
        or unknown(call, "op0", (*ARITHMETIC, *BITWISE, "rsqrt"))
        or unknown(call, "op1", ("", *(BITWISE if is_bitwise else ARITHMETIC)))
        or not_columns(call, call.dst, "operand0", "operand1", dtype=None if is_bitwise else DType.f32)
        or (_not_integers(call, "data", "operand0", "operand1") if is_bitwise else None)
    )


def _two_steps(function: str, call: Any) -> IsaCall:
    first = {"op0": operator(call.op0), "operand0": _number(call.operand0, call.op0), "reverse0": call.reverse0 or None}
    then = {"op1": operator(call.op1), "operand1": _number(call.operand1, call.op1), "reverse1": call.reverse1 or None}
    if call.op0 == "rsqrt":
        first |= {"operand0": 0.0, "engine": "nisa.engine.gpsimd"}
    return isa_call(function, call.dst, data=call.data, **first, **then)


TENSOR_SCALAR = instruction(
    "tensor_scalar",
    (DST, *reads("data"), column_or_number("operand0"), column_or_number("operand1")),
    _not_on_a_tile_and_scalars,
    lambda call, context: _two_steps("tensor_scalar", call),
    "`(data op0 operand0) op1 operand1`, with numbers or columns. A `reverse` swaps its operator's sides.",
    {"op0": str, "op1": str, **_REVERSALS},
    operand0=None,
    operand1=None,
    op1="",
    reverse0=False,
    reverse1=False,
)


def _not_on_a_scalar_and_two_tiles(call: Any) -> str | None:
    return (
        not_elementwise(call, "data", "operand1", axes=SHORT_PATTERN_AXES)
        or both_in_psum(call, "data", "operand1")
        or unknown(call, "op0", ARITHMETIC)
        or unknown(call, "op1", ARITHMETIC)
        or not_columns(call, call.dst, "operand0")
        or ("operand0 must be a column or a number" if call.operand0 is None else None)
    )


SCALAR_TENSOR_TENSOR = instruction(
    "scalar_tensor_tensor",
    (DST, *reads("data"), column_or_number("operand0"), *reads("operand1")),
    _not_on_a_scalar_and_two_tiles,
    lambda call, context: _two_steps("scalar_tensor_tensor", call),
    "As `tensor_scalar`, but `operand1` is a whole tile.",
    {"op0": str, "op1": str, **_REVERSALS},
    reverse0=False,
    reverse1=False,
)
