"""Tensors in a `@prim_func`. Subscripts give views, as in NumPy; operators give formulas, which assignments compute."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import attrs

from tilefoundry.ir.hir.traced import subscripts_of
from tilefoundry.ir.structured import Scalar, apply, convert, literal, position
from tilefoundry.ir.structured.kinds import COMPARISONS, kind_named
from tilefoundry.ir.structured.scalar import Input, Position, nodes_of, replaced
from tilefoundry.ir.tir.memory import Ramp, Tile
from tilefoundry.ir.tir.stmts import Let
from tilefoundry.ir.tir.tile_stmts import Copy, Fill, Map
from tilefoundry.ir.types import DType
from tilefoundry.ir.types.conversion import number_array
from tilefoundry.ir.types.dim import Dim, DimExpr, Symbol, as_dim, ceildiv, highest, maximum, minimum
from tilefoundry.ir.types.limits import require_rank
from tilefoundry.ir.types.shard import MeshAxis
from tilefoundry.ir.types.tensor import Shape
from tilefoundry.parser.tir.writer import writer
from tilefoundry.utils.errors import ProgramError


def _operators(kind: str) -> tuple[Callable[[Any, Any], Any], Callable[[Any, Any], Any]]:
    return lambda x, y: applied(kind, x, y), lambda x, y: applied(kind, y, x)


def _undecidable(*_: object) -> NoReturn:
    raise ProgramError("this is known only at run time, so Python cannot decide by it", fix="use an `if` statement")


@attrs.frozen
class Condition:
    """True where `dim >= 0`."""

    dim: Dim
    __bool__ = _undecidable


class Elementwise:
    """A value with a `shape` and a `dtype`."""

    __array_ufunc__ = None
    shape: Shape
    dtype: DType

    __add__, __radd__ = _operators("add")
    __sub__, __rsub__ = _operators("sub")
    __mul__, __rmul__ = _operators("mul")
    __truediv__, __rtruediv__ = _operators("div")
    __floordiv__, __rfloordiv__ = _operators("floor_div")
    __mod__, __rmod__ = _operators("mod")
    __pow__, __rpow__ = _operators("pow")
    __and__, __rand__ = _operators("bitwise_and")
    __or__, __ror__ = _operators("bitwise_or")
    __xor__, __rxor__ = _operators("bitwise_xor")
    __bool__ = __index__ = _undecidable

    def __neg__(self) -> Formula:
        return applied("neg", self)

    def __abs__(self) -> Formula:
        return applied("abs", self)

    def __invert__(self) -> Formula:
        return applied("logical_not", self)

    def __iter__(self) -> NoReturn:
        raise ProgramError("a tensor cannot be iterated over or unpacked", fix="use x[i] in a range loop")

    def __repr__(self) -> str:
        return f'<Tensor[{self.shape}, "{self.dtype}"]>'


class Formula(Elementwise):
    """`make` gives an element from those of `args`, which are tensors, or numbers and sizes with their dtypes."""

    def __init__(self, dtype: DType, make: Callable[..., Scalar], args: Sequence[Any]) -> None:
        self.dtype, self.make, self.args = dtype, make, args
        self.shape = _broadcast([arg.shape for arg in args if isinstance(arg, Elementwise)])


class View(Elementwise):
    """A tile of memory. One that `is_element` came from indexing every axis, and a name takes a copy of it."""

    def __init__(self, tile: Tile, *, is_element: bool = False) -> None:
        self.tile, self.is_element = tile, is_element
        self.shape, self.strides, self.dtype, self.storage = tile.shape, tile.strides, tile.dtype, tile.buffer.storage
        require_rank(len(self.shape))

    def __getitem__(self, key: Any) -> View:
        axes = zip(self.shape, self.strides, strict=True)
        offset, kept = self.tile.offset, []
        for item in subscripts_of(key, len(self.shape)):
            size, stride = (1, 0) if item is None else next(axes)
            start, count, step = (0, 1, 1) if item is None else _subscript(item, size)
            offset += start * stride
            if count is not None:
                kept.append((count, stride * step))
        shape, strides = zip(*kept, strict=True) if kept else ((), ())
        return View(Tile(self.tile.buffer, offset, shape, strides), is_element=not kept)

    def __setitem__(self, key: Any, value: Any) -> None:
        store(self[key].tile, value)


def _subscript(item: Any, size: Dim) -> tuple[Dim, Dim | None, int]:
    """(start, count, step); with no count, the axis is dropped."""
    own = writer()
    if not isinstance(item, slice):
        index = integer(item, "a subscript")
        if index not in own.windows:
            return own.within(index, size, "the index", wraps=True), None, 1
        return own.within(index, size - own.windows[index] + 1, "the window's start"), own.windows[index], 1
    step = 1 if item.step is None else item.step
    if type(step) is not int or step < 1:
        raise ProgramError(f"a slice's step must be a positive integer here, not {step!r}")

    def bound(value: Any, default: Dim) -> Dim:
        dim = default if value is None else integer(value, "a slice's bound")
        if highest(dim) < 0:
            return maximum(dim + size, 0)
        own.within(minimum(dim, size), size + 1, "the slice's bound")
        return dim

    start, stop = bound(item.start, 0), bound(item.stop, size)
    length = minimum(stop - start, size - start)
    return minimum(start, size), ceildiv(length if start == 0 else maximum(length, 0), step), step


def _broadcast(shapes: Sequence[Shape]) -> Shape:
    rank = max(map(len, shapes), default=0)
    result: list[Dim] = [1] * rank
    for shape in shapes:
        for axis, size in enumerate(shape, rank - len(shape)):
            if result[axis] == 1:
                result[axis] = size
            elif size not in (1, result[axis]):
                writer().agree(size, result[axis], f"the shapes {' and '.join(map(str, shapes))} do not broadcast")
    return tuple(result)


def stretched(tile: Tile, shape: Shape) -> Tile:
    """A tile broadcast to `shape`."""
    added, message = len(shape) - len(tile.shape), f"the shape {tile.shape} does not fit {shape}"
    if added < 0:
        raise ProgramError(message)
    for size, wanted in zip(tile.shape, shape[added:], strict=True):
        if size not in (1, wanted):
            writer().agree(size, wanted, message)
    pairs = zip(tile.shape, tile.strides, shape[added:], strict=True)
    strides = (0 if size == 1 and wanted != 1 else stride for size, stride, wanted in pairs)
    return Tile(tile.buffer, tile.offset, shape, (*[0] * added, *strides))


def common_dtype(values: Sequence[Any]) -> DType:
    """What operands are computed in. Narrow floats go with f32, integers widen, and numbers follow the tensors."""
    dtypes = {value.dtype for value in values if isinstance(value, Elementwise)}
    if len(dtypes) > 1 and all(dtype.is_integer for dtype in dtypes):
        return DType.i64 if DType.i64 in dtypes else DType.i32
    if len(dtypes) > 1 and len({dtype.compute for dtype in dtypes}) > 1:
        raise ProgramError(
            f"the operands have the dtypes {' and '.join(sorted(map(str, dtypes)))}", fix="convert one, with T.cast"
        )
    if dtypes:
        return dtypes.pop() if len(dtypes) == 1 else DType.f32
    if all(isinstance(value, bool | Condition) for value in values):
        return DType.bool
    return DType.f32 if any(isinstance(value, float) for value in values) else DType.i64


def typed(value: Any, dtype: DType) -> Any:
    """An operand as a formula's argument, of `dtype`."""
    if isinstance(value, Elementwise):
        if value.dtype is dtype:
            return value
        return Formula(dtype, lambda x: convert(x, dtype, rounds=False), [value])
    if isinstance(value, Condition):
        return convert(apply("cmp_ge", position(value.dim), position(0)), dtype)
    if isinstance(value, DimExpr | MeshAxis):
        return position(integer(value), dtype)
    if not isinstance(value, numbers.Real):
        raise ProgramError(f"expected a tensor or a number, and got {value!r}")
    if number_array(value, dtype) is None:  # type: ignore[arg-type]
        raise ProgramError(f"the number {value} is no {dtype}", fix="T.cast the tensor to a dtype that can hold it")
    return literal(value, dtype)  # type: ignore[arg-type]


def applied(kind: str, *operands: Any) -> Formula:
    dtype = common_dtype(operands)
    if dtype.is_storage_only:
        raise ProgramError(f"{dtype} can only be moved and cast", fix='convert with T.cast(x, "f32")')
    function = kind_named(kind, [dtype] * len(operands))
    result = DType.bool if function in COMPARISONS or function == "isnan" else dtype
    return Formula(result, lambda *args: apply(function, *args), [typed(each, dtype) for each in operands])


def body_of(value: Any, shape: Shape) -> tuple[Scalar, tuple[Tile | Ramp, ...]]:
    """What `typed` gave, as the body and the operands of a statement over `shape`."""
    operands: dict[Tile | Ramp, Input] = {}

    def operand(part: Tile | Ramp) -> Input:
        return operands.setdefault(part, Input(len(operands), part.dtype))

    def element(x: Any) -> Scalar:
        if isinstance(x, Formula):
            return x.make(*map(element, x.args))
        if isinstance(x, View):
            return operand(stretched(x.tile, shape))
        ramps = [node for node in nodes_of(x) if isinstance(node, Position)]
        return replaced(x, {node: operand(Ramp(node.dtype, node.index, shape, (0,) * len(shape))) for node in ramps})

    return element(value), tuple(operands)


def store(dst: Tile, value: Any) -> None:
    """`dst[...] = value`."""
    if isinstance(value, Elementwise) and value.dtype.compute is not dst.dtype.compute:
        widens = value.dtype.is_integer and dst.dtype in (DType.i32, DType.i64) and value.dtype.bytes < dst.dtype.bytes
        if not widens:
            raise ProgramError(
                f"the value is {value.dtype}, and goes into {dst.dtype}", fix=f'write T.cast(x, "{dst.dtype}")'
            )
    body, operands = body_of(typed(value, dst.dtype), dst.shape)
    if isinstance(body, Input) and isinstance(operands[0], Tile):
        writer().emit(Copy(dst, operands[0]))
    else:
        writer().emit(Map(dst, body, operands) if operands else Fill(dst, body))


def in_memory(value: Elementwise) -> Tile:
    if isinstance(value, View):
        return value.tile
    tile = writer().temporary(value.dtype, value.shape)
    store(tile, value)
    return tile


def integer(value: Any, what: str = "an integer", name: str = "value") -> Dim:
    """A Python integer or a size as it is; a unit's coordinate; or what one element holds now."""
    if isinstance(value, MeshAxis):
        return value.coordinate
    if not isinstance(value, Elementwise):
        return as_dim(value, what)
    if value.dtype.is_float or any(size != 1 for size in value.shape):
        raise ProgramError(f"{what} must be one integer, and is {value}")
    tile = in_memory(value)
    symbol = Symbol(writer().fresh_name(name), *map(int, value.dtype.limits))
    writer().emit(Let(symbol, Tile(tile.buffer, tile.offset)))
    return symbol


def condition(value: Any) -> Dim:
    """An expression that is at least 0 where `value` is true."""
    if isinstance(value, Condition):
        return value.dim
    if isinstance(value, Elementwise):
        if any(size != 1 for size in value.shape):
            raise ProgramError(f"a condition must be one element, and is {value}", fix="T.reduce it, or use T.where")
        return integer(value if value.dtype is DType.bool else applied("cmp_ne", value, 0), name="holds") - 1
    if isinstance(value, DimExpr | MeshAxis):
        return maximum(integer(value), -integer(value)) - 1
    return 0 if value else -1


def view_of(value: Any, what: str) -> View:
    if not isinstance(value, View):
        raise ProgramError(f"{what} must be a tensor in memory, not {value!r}", fix="make one with T.alloc_tensor")
    return value
