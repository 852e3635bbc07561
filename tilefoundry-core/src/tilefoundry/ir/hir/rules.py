"""The parts that ops' attributes and type rules are made of."""

from __future__ import annotations

import enum
import numbers
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from tilefoundry.ir.hir.traced import ops
from tilefoundry.ir.types.checks import require_equal
from tilefoundry.ir.types.conversion import number_array
from tilefoundry.ir.types.dim import Dim, as_dim
from tilefoundry.ir.types.dtype import DType
from tilefoundry.ir.types.tensor import Shape, TensorType
from tilefoundry.utils.arrays import Array
from tilefoundry.utils.errors import IndexRangeError, ProgramError, suggest

_E = TypeVar("_E", bound=enum.Enum)


def to_kind(kinds: type[_E], value: Any) -> _E:
    try:
        return kinds(value.lower() if isinstance(value, str) else value)
    except ValueError:
        raise ProgramError(f"unknown kind {value!r}", fix=suggest(str(value), (k.value for k in kinds))) from None


def to_int(value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise ProgramError(f"expected an integer, and got {value!r}")
    return int(value)


def to_number(value: Any) -> float:
    if not isinstance(value, numbers.Real):
        raise ProgramError(f"expected a Python number, and got {value!r}")
    return int(value) if isinstance(value, numbers.Integral) else float(value)


def to_flag(value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ProgramError(f"expected True or False, and got {value!r}")
    return bool(value)


def to_dtype(value: Any) -> DType:
    return DType.from_name(value)


def to_dim(value: Any) -> Dim:
    return as_dim(value, "a size")


def _each(value: Any, convert: Callable[[Any], Any]) -> tuple[Any, ...]:
    return tuple(map(convert, value if isinstance(value, tuple | list | range) else (value,)))


def to_ints(value: Any) -> tuple[int, ...]:
    return _each(value, to_int)


def to_dims(value: Any) -> tuple[Dim, ...]:
    return _each(value, to_dim)


def to_optional_dims(value: Any) -> tuple[Dim | None, ...]:
    return _each(value, lambda item: None if item is None else to_dim(item))


def normalize_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ProgramError(f"axis {axis} does not exist in a tensor of rank {rank}")
    return axis % rank


def with_item(items: Sequence[Any], position: int, item: Any) -> tuple[Any, ...]:
    changed = list(items)
    changed[position] = item
    return tuple(changed)


def one_per_axis(x: TensorType, **attributes: Sequence[Any]) -> None:
    for name, entries in attributes.items():
        if len(entries) != x.rank:
            raise ProgramError(f"{name} has {len(entries)} entries, and {x} needs one for each axis")


def same_dtype(*types: TensorType) -> DType:
    for other in types[1:]:
        if other.dtype is not types[0].dtype:
            raise ProgramError(
                f"the operands have the dtypes {types[0].dtype} and {other.dtype}",
                fix=f'convert one, as in tf.cast(x, "{types[0].dtype}")',
            )
    return types[0].dtype


def float_dtype(*types: TensorType) -> DType:
    """The one dtype of the operands, which must be a float."""
    if not same_dtype(*types).is_float:
        raise ProgramError(f"it needs floats, and got {types[0].dtype}", fix='convert with tf.cast(x, "f32")')
    return types[0].dtype


def require_index_dtype(x: TensorType, what: str) -> None:
    if not x.dtype.is_integer:
        raise ProgramError(f"{what} must be integers, not {x.dtype}", fix='convert with tf.cast(x, "i32")')


def indices_in_range(indices: Array, size: int, op_name: str, *, wraps: bool = True) -> Array:
    """For references: the indices as i64. If it `wraps`, a negative one counts from the end."""
    indices = indices.astype(np.int64)
    if (outside := indices[(indices < -size * wraps) | (indices >= size)]).size:
        raise IndexRangeError(f"{op_name}: the index {outside.flat[0]} is out of range for a size of {size}")
    return indices


def require_shape(x: TensorType, shape: Shape, what: str) -> None:
    message = f"{what} has shape {x.shape}, expected {shape}"
    if x.rank != len(shape):
        raise ProgramError(message)
    for actual, expected in zip(x.shape, shape, strict=True):
        require_equal(actual, expected, message)


def broadcast_shapes(*shapes: Shape) -> Shape:
    """NumPy's rule, except that only a size written as 1 stretches."""
    rank = max(map(len, shapes))
    result: list[Dim] = [1] * rank
    for shape in shapes:
        for axis, size in enumerate(shape, rank - len(shape)):
            if result[axis] == 1:
                result[axis] = size
            elif size not in (1, result[axis]):
                message = f"the shapes {' and '.join(map(str, shapes))} do not broadcast"
                result[axis] = require_equal(result[axis], size, message)
    return tuple(result)


def require_broadcast_to(x: TensorType, shape: Shape, what: str) -> None:
    message = f"{what} has shape {x.shape}, which does not broadcast to {shape}"
    if x.rank > len(shape):
        raise ProgramError(message)
    for size, wanted in zip(x.shape, shape[len(shape) - x.rank :], strict=True):
        if size != 1:
            require_equal(size, wanted, message)


def widen(x: Any) -> Any:
    """For expansions: a tensor in the dtype that it is computed in."""
    return narrow(x, x.dtype.compute)


def narrow(x: Any, dtype: DType) -> Any:
    """For expansions: a result in its own dtype, which a kernel need not round to."""
    return x if x.dtype is dtype else ops._convert(x, dtype)


def require_number(value: float, dtype: DType, what: str) -> None:
    if number_array(value, dtype) is None:
        raise ProgramError(f"{what} {value} is no {dtype}")
