"""Building HIR: the state of the function being built, and the calls that add nodes to it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from tilefoundry.ir.core.expr import Call, Constant, Expr, FunctionCall, Tuple, TupleItem, Var
from tilefoundry.ir.core.op import Op, OpSchema, find_op, is_built_in, op_names
from tilefoundry.ir.hir.forms import stand_ins, vetted_form
from tilefoundry.ir.hir.placing import is_zero, placed, placed_call
from tilefoundry.ir.hir.signature import solve_sizes
from tilefoundry.ir.hir.traced import Traced
from tilefoundry.ir.types import limits
from tilefoundry.ir.types.checks import SizeCheck, collecting_checks, require, require_at_most, require_equal
from tilefoundry.ir.types.conversion import number_array
from tilefoundry.ir.types.dim import DimExpr, DimVar, substitute
from tilefoundry.ir.types.dtype import DType
from tilefoundry.ir.types.limits import Depth
from tilefoundry.ir.types.tensor import TensorType, TupleType, Type, require_same_type
from tilefoundry.utils.arrays import as_array, has_torch_tensor
from tilefoundry.utils.errors import ProgramError, Span, suggest

if TYPE_CHECKING:
    from tilefoundry.ir.hir.function import Converter, Function


_DEEPEST_EXPANSION = 32


@attrs.define
class Trace:
    """`weights` are the parameters that calls to child modules have added; `span` is the statement being run."""

    checks: list[SizeCheck]
    weights: dict[str, Var] = attrs.Factory(dict)
    span: Span | None = None
    converters: dict[str, Converter] = attrs.Factory(dict)
    ops: int = 0
    depth: Depth = limits.SHALLOWEST
    deepest: Depth = limits.SHALLOWEST
    expanding: int = 0
    zeros: set[Expr] = attrs.Factory(set)  # variables that stand for zeros, while layouts are worked out
    combines: bool = False

    def count(self, ops: int, depth: Depth | None = None) -> None:
        """Note some ops, which lie so much deeper than the statement being run."""
        self.ops += ops
        limits.require_size(self.ops)
        if depth:
            self.deepest = self.deepest.joined(self.depth + depth)


_trace: ContextVar[Trace | None] = ContextVar("trace", default=None)


def current_trace() -> Trace | None:
    return _trace.get()


@contextmanager
def tracing() -> Iterator[Trace]:
    with collecting_checks() as checks:
        trace = Trace(checks)
        token = _trace.set(trace)
        try:
            yield trace
        finally:
            _trace.reset(token)


def wrap(expr: Expr) -> Any:
    """An expression as Python sees it: a tensor, or a tuple of them."""
    if isinstance(expr.type, TensorType):
        return Traced(expr)
    if isinstance(expr, Tuple):
        return tuple(map(wrap, expr.args))
    return tuple(wrap(TupleItem(field, (expr,), index, span=expr.span)) for index, field in enumerate(expr.type.fields))


def unwrap(value: Any) -> Expr:
    """The inverse of `wrap`. It also takes arrays, which become constants."""
    if isinstance(value, tuple | list) and value:
        fields = tuple(map(unwrap, value))
        return Tuple(TupleType(tuple(field.type for field in fields)), fields)
    if isinstance(value, Traced):
        return value.expr
    if not is_tensor(value):
        raise ProgramError(f"expected a tensor, and got {value!r}")
    array = np.array(as_array(value, "a constant"), order="C")
    dtype = DType.from_numpy(array.dtype)
    if dtype is None:
        raise ProgramError(f"a constant has the dtype {array.dtype}", fix=f"use one of {', '.join(DType.__members__)}")
    return Constant(TensorType(array.shape, dtype), array)


def is_tensor(value: object) -> bool:
    return isinstance(value, Traced | np.ndarray) or has_torch_tensor((value,))


def as_operand(value: Any, dtype: DType | None) -> Expr:
    """A tensor as it is; a number or a size as a scalar of `dtype`, or else of its own kind."""
    if is_tensor(value):
        return unwrap(value)
    if isinstance(value, DimExpr):
        return unwrap(build("_dim_value", value, dtype or DType.i64))
    number = value.item() if isinstance(value, np.generic) else value
    if not isinstance(number, int | float):
        raise ProgramError(f"expected a tensor or a number, and got {value!r}")
    dtype = dtype or (DType.bool if isinstance(number, bool) else DType.i64 if isinstance(number, int) else DType.f32)
    array = number_array(number, dtype)
    if array is None:
        raise ProgramError(f"the number {number} is no {dtype}", fix="tf.cast the tensor to a dtype that can hold it")
    return unwrap(array)


def build(name: str, /, *args: Any, **keywords: Any) -> Any:
    """Add a call of the op `name`, with arguments as a user writes them."""
    schema = find_op(name)
    if schema is None:
        raise ProgramError(f"there is no op {name!r}", fix=suggest(name, op_names()))
    trace = current_trace()
    if trace is None:
        raise ProgramError(f"tf.{name} was called outside a @func", fix="put it in a @func; a @prim_func has T instead")
    try:
        if schema.is_function:
            return schema.source(*args, **keywords)
        operands, attributes = _bind(schema, list(args), dict(keywords))
        return _call(schema.source(**attributes, **schema.fixed), operands, trace)
    except ProgramError as error:
        if not error.message.startswith(label := f"{name.lstrip('_')}: "):
            error.message = label + error.message
        raise


def _call(op: Op, operands: Sequence[Any], trace: Trace) -> Any:
    tensors = [unwrap(operand) if is_tensor(operand) else None for operand in operands]
    dtypes = [Traced(tensor).dtype if tensor else None for tensor in tensors]
    widest = DType.f32 if any(isinstance(operand, float) for operand in operands) else None
    args = tuple(
        tensor or as_operand(operand, op.number_dtype(position, dtypes) or widest)
        for position, (tensor, operand) in enumerate(zip(tensors, operands, strict=True))
    )
    types = [Traced(arg).type for arg in args]
    for type in types:
        if type.dtype.is_storage_only and not op.moves:
            raise ProgramError(f"{type.dtype} can only be moved and cast", fix='convert with tf.cast(x, "f32")')
    unplaced = [type.unplaced for type in types]
    result = op.infer(*unplaced)
    if not is_built_in(op):
        result = _vetted(op, unplaced, result, trace)
    if hasattr(op, "place") or any(type.is_placed for type in types):
        result = placed(op, types, [is_zero(arg, trace) for arg in args], result, trace)
    trace.count(1)
    return wrap(Call(result, args, op, span=trace.span))


def _vetted(op: Op, types: Sequence[TensorType], result: Any, trace: Trace) -> Type:
    """Hold a user's op to its own type rule, now that a mistake can be shown at the line that calls it."""
    if isinstance(result, tuple | list) and all(isinstance(field, TensorType) for field in result):
        result = TupleType(tuple(result))
    if not isinstance(result, TensorType | TupleType):
        raise ProgramError(f"its type rule gave {result!r}", fix="return a TensorType, or a tuple of them")
    try:
        hash(op)
    except TypeError as error:
        raise ProgramError(f"an attribute is mutable: {error}", fix="pass a tuple, or make it an operand") from None
    if trace.expanding >= _DEEPEST_EXPANSION:
        raise ProgramError("its expansion never ends", fix="return None from expand where the structured form applies")
    trace.expanding += 1
    try:
        expanded = op.expand(*(Traced(Var(type, "operand")) for type in types)) if hasattr(op, "expand") else None
    finally:
        trace.expanding -= 1
    if expanded is not None:
        require_same_type(
            unwrap(expanded).type, result, f"its expansion is {unwrap(expanded).type}, and its type {result}"
        )
    elif not hasattr(op, "structure"):
        raise ProgramError("its expansion returns nothing")
    else:
        vetted_form(op, stand_ins(types), result)
    return result


def _bind(schema: OpSchema, args: list[Any], keywords: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """Split a call's arguments into operands and attributes."""
    known = [parameter.name for parameter in (*schema.operands, *schema.attributes)]
    for name in keywords:
        if name not in known:
            raise ProgramError(f"there is no parameter {name!r}", fix=suggest(name, known))

    def take(parameter: Any) -> Any:
        if args and parameter.name in keywords:
            raise ProgramError(f"{parameter.name} is given twice")
        value = args.pop(0) if args else keywords.get(parameter.name, parameter.default)
        if value is parameter.empty:
            raise ProgramError(f"{parameter.name} is missing", fix=f"the parameters are {', '.join(known)}")
        return value

    operands: list[Any] = []
    for parameter in schema.operands:
        if parameter.kind is not parameter.VAR_POSITIONAL:
            if (value := take(parameter)) is not None or parameter.default is not None:
                operands.append(value)
        elif parameter.name in keywords or (args and isinstance(args[0], tuple | list)):
            value = take(parameter)
            operands.extend(value if isinstance(value, tuple | list) else [value])
        else:
            while args and (is_tensor(args[0]) or not schema.attributes):
                operands.append(args.pop(0))
    attributes = {parameter.name: take(parameter) for parameter in schema.attributes}
    attributes = {name: tuple(value) if isinstance(value, list) else value for name, value in attributes.items()}
    if args:
        raise ProgramError("there are too many arguments", fix=f"the parameters are {', '.join(known)}")
    return operands, attributes


def call_function(
    function: Function, args: Sequence[Any], keywords: Mapping[str, Any], weight_prefix: str | None = None
) -> Any:
    """Add a call of another function. Given `weight_prefix`, weights that are left out become the caller's."""
    trace = current_trace()
    assert trace is not None
    given = function.params
    if weight_prefix is not None and len(args) + len(keywords) < len(given):
        given = tuple(param for param in given if not param.is_weight)
    values = attrs.evolve(function.signature, params=given).arrange(args, keywords, ProgramError)
    operands = {param: Traced(as_operand(value, param.type.dtype)) for param, value in zip(given, values, strict=True)}
    return wrap(call_node(function, operands, weight_prefix or "", trace))


def call_node(function: Function, operands: dict[Var, Traced], weight_prefix: str, trace: Trace) -> FunctionCall:
    """The call, with each parameter that `operands` leaves out as a weight of the caller's."""
    sizes = _match_arguments(function, operands)
    for param in function.params:
        if param not in operands:
            weight = Var(param.type.substituted(sizes), f"{weight_prefix}{param.name}", is_weight=True)
            held = trace.weights.setdefault(weight.name, weight)
            if held.type != weight.type:
                raise ProgramError(
                    f"the weight {weight.name} is used as both {held.type} and {weight.type}",
                    fix="give each child module its own name, with .renamed(...)",
                )
            operands[param] = Traced(held)
            if converter := function.converters.get(param.name):
                trace.converters[weight.name] = attrs.evolve(converter, prefix=weight_prefix + converter.prefix)
    for check in function.signature.checks:
        require(check.substituted(sizes))
    trace.count(function._ops + 1, function._depth + Depth(calls=1))
    args = [operands[param] for param in function.params]
    result = placed_call(function, [arg.type for arg in args], sizes, trace)
    return FunctionCall(result, tuple(arg.expr for arg in args), function, tuple(sizes.items()), span=trace.span)


def _match_arguments(function: Function, operands: Mapping[Var, Traced]) -> dict[DimVar, Any]:
    def mismatch(param: Var) -> str:
        return f"{function.name}: {param.name} is {operands[param].expr.type}, expected {param.type}"

    for param, operand in operands.items():
        if operand.dtype is not param.type.dtype or len(operand.shape) != param.type.rank:
            raise ProgramError(mismatch(param))
    pairs = [(p, pair) for p, operand in operands.items() for pair in zip(p.type.shape, operand.shape, strict=True)]
    sizes = solve_sizes(pair for _, pair in pairs)
    for param, (declared, actual) in pairs:
        require_equal(actual, substitute(declared, sizes), mismatch(param))
    for var, size in sizes.items():
        outside = f"{function.name}: {var} is outside its range [{var.lo}, {var.hi})"
        require_at_most(var.lo, size, outside)
        require_at_most(size, var.hi - 1, outside)
    return sizes
