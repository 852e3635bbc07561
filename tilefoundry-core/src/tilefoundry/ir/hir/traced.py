"""A tensor inside a `@func`: Python's operators on it add ops."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, NoReturn

from tilefoundry.ir.core.expr import Constant, Expr
from tilefoundry.ir.core.op import find_op
from tilefoundry.ir.types.checks import require_at_most
from tilefoundry.ir.types.dim import Dim, Symbol, as_dim, atoms_of, highest
from tilefoundry.ir.types.dtype import DType
from tilefoundry.ir.types.tensor import Shape, TensorType
from tilefoundry.utils.errors import ProgramError

_LONGEST_BOUND = 8  # ops deep


class _Ops:
    """`ops.exp(x)` is `tf.exp(x)`, for the layers below the DSL."""

    def __getattr__(self, name: str) -> Callable[..., Any]:
        from tilefoundry.ir.hir.trace import build  # it builds Traced values, so it imports this module

        return lambda *args, **keywords: build(name, *args, **keywords)


ops = _Ops()


class _NoSuchAttributeError(ProgramError, AttributeError):
    pass


def _operators(name: str) -> tuple[Callable[[Any, Any], Any], Callable[[Any, Any], Any]]:
    return lambda self, other: getattr(ops, name)(self, other), lambda self, other: getattr(ops, name)(other, self)


class Traced:
    __slots__ = ("expr",)
    __array_ufunc__ = None

    def __init__(self, expr: Expr) -> None:
        self.expr = expr

    def __repr__(self) -> str:
        return f"<{self.expr.type}>"

    @property
    def type(self) -> TensorType:
        assert isinstance(self.expr.type, TensorType)
        return self.expr.type

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    __add__, __radd__ = _operators("add")
    __sub__, __rsub__ = _operators("sub")
    __mul__, __rmul__ = _operators("mul")
    __truediv__, __rtruediv__ = _operators("div")
    __floordiv__, __rfloordiv__ = _operators("floor_div")
    __mod__, __rmod__ = _operators("mod")
    __pow__, __rpow__ = _operators("pow")
    __matmul__, __rmatmul__ = _operators("matmul")
    __and__, __rand__ = _operators("bitwise_and")
    __or__, __ror__ = _operators("bitwise_or")
    __xor__, __rxor__ = _operators("bitwise_xor")
    __lt__, __gt__ = _operators("cmp_lt")
    __le__, __ge__ = _operators("cmp_le")

    def __eq__(self, other: object) -> Any:
        return ops.cmp_eq(self, other)

    def __ne__(self, other: object) -> Any:
        return ops.cmp_ne(self, other)

    def __neg__(self) -> Any:
        return ops.neg(self)

    def __pos__(self) -> Traced:
        return self

    def __abs__(self) -> Any:
        return ops.abs(self)

    def __invert__(self) -> Any:
        return ops.logical_not(self)

    def __bool__(self) -> NoReturn:
        raise ProgramError(
            "a tensor's value is not known while the function is being defined, so it cannot decide a branch",
            fix="compute both sides and choose with tf.where(condition, a, b)",
        )

    def __index__(self) -> NoReturn:
        raise ProgramError(
            "a tensor, such as the index of a `range` loop, cannot be used as a Python number",
            fix="to unroll a loop, run it over a Python list: `for layer in layers`, `for i in list(range(n))`",
        )

    __float__ = __index__

    def __iter__(self) -> NoReturn:
        raise ProgramError("a tensor cannot be iterated over or unpacked", fix="use tf.split, or x[i] in a range loop")

    def __setitem__(self, key: object, value: object) -> NoReturn:
        raise ProgramError("a tensor cannot be changed", fix="write x = tf.insert_slice(x, update, offsets)")

    def __getattr__(self, name: str) -> NoReturn:
        fix = f"write tf.{name}(x, ...)" if find_op(name) else "a tensor has only .shape and .dtype; ops are under tf"
        raise _NoSuchAttributeError(f"a tensor has no attribute {name!r}", fix=fix)

    def __getitem__(self, key: Any) -> Any:
        result, axis = self, 0
        items = subscripts_of(key, len(self.shape))
        if sum(isinstance(item, Traced) and bool(item.shape) for item in items) > 1:
            raise ProgramError("only one subscript may be a tensor with axes", fix="use tf.gather with batch_dims")
        for item in items:
            rank = len(result.shape)
            result = _subscript(result, axis, item)
            axis += len(result.shape) - rank + (item is not None)
        return result


class TileIndex(Traced):
    """The index of a `tile(extent, step)` loop. It is where the window starts; as a subscript, it is the window."""

    __slots__ = ("size", "step")

    def __init__(self, start: Expr, size: Dim, step: Dim) -> None:
        super().__init__(start)
        self.size, self.step = size, step


def subscripts_of(key: Any, rank: int) -> list[Any]:
    """The items of `x[key]`, with a whole slice for each axis that an ellipsis, or the end, stands for."""
    items = key if isinstance(key, tuple) else (key,)
    used = sum(item is not None and item is not Ellipsis for item in items)
    if used > rank or sum(item is Ellipsis for item in items) > 1:
        raise ProgramError(f"there are too many subscripts for a tensor of rank {rank}")
    items = items if any(item is Ellipsis for item in items) else (*items, ...)
    return [part for item in items for part in ([slice(None)] * (rank - used) if item is Ellipsis else [item])]


def _subscript(x: Traced, axis: int, item: Any) -> Any:
    if item is None:
        return ops.reshape(x, (*x.shape[:axis], 1, *x.shape[axis:]))
    if isinstance(item, TileIndex):
        return ops._window(x, item, axis, item.size)
    if isinstance(item, slice) and any(isinstance(bound, Traced) for bound in (item.start, item.stop)):
        return ops._window(x, item.start, axis, _length(item))
    if isinstance(item, slice):
        if item.start is None and item.stop is None and item.step is None:
            return x
        parts = (item.start, item.stop, item.step)
        return ops.slice(x, *([part if other == axis else None for other in range(len(x.shape))] for part in parts))
    if not isinstance(item, Traced):
        item = as_dim(item, "a subscript")
        needed = -item if highest(item) < 0 else item + 1
        require_at_most(needed, x.shape[axis], f"the index {item} needs more elements than axis {axis} has")
    return ops.gather(x, item, axis)


def _length(window: slice) -> Dim:
    """The length of a slice whose bounds are tensors. They must differ by something that is not one."""
    unknown: dict[Expr, Symbol] = {}

    def value(x: Any, depth: int = 0) -> Dim:
        expr = x.expr if isinstance(x, Traced) else x
        if not isinstance(expr, Expr):
            return as_dim(expr, "a slice's bound")
        if isinstance(expr, Constant) and expr.value.size == 1 and expr.type.dtype.is_integer:
            return int(expr.value.item())
        op: Any = getattr(expr, "op", None)
        if getattr(op, "name", None) == "_dim_value":
            return op.dim  # type: ignore[no-any-return]
        if getattr(op, "kind", None) in ("add", "sub", "mul") and depth < _LONGEST_BOUND:
            return getattr(operator, op.kind)(*(value(arg, depth + 1) for arg in expr.children))  # type: ignore[no-any-return]
        # Two reads of one element, as in x[at[0] : at[0] + 4], are the same unknown.
        key: Any = (op, *(value(arg, depth + 1) for arg in expr.children)) if op and depth < _LONGEST_BOUND else expr
        return unknown.setdefault(key, Symbol(f"bound{len(unknown)}", -(2**63), 2**63))

    if window.start is not None and window.stop is not None and window.step in (None, 1):
        length = value(window.stop) - value(window.start)
        if atoms_of(length).isdisjoint(unknown.values()):
            return window.start.size if isinstance(window.start, TileIndex) and length == window.start.step else length
    raise ProgramError(
        "the length of this slice depends on a tensor's value, and a shape cannot",
        fix="write x[i : i + 4], or take it all and mask with tf.where",
    )
