"""A tensor inside a `@func`: Python's operators on it add ops."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

from tilefoundry.ir.core.expr import Expr
from tilefoundry.ir.core.op import find_op
from tilefoundry.ir.types.checks import require_at_most
from tilefoundry.ir.types.dim import as_dim, highest
from tilefoundry.ir.types.dtype import DType
from tilefoundry.ir.types.tensor import Shape, TensorType
from tilefoundry.utils.errors import ProgramError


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
        items = _expand_ellipsis(key if isinstance(key, tuple) else (key,), len(self.shape))
        if sum(isinstance(item, Traced) and bool(item.shape) for item in items) > 1:
            raise ProgramError("only one subscript may be a tensor with axes", fix="use tf.gather with batch_dims")
        for item in items:
            rank = len(result.shape)
            result = _subscript(result, axis, item)
            axis += len(result.shape) - rank + (item is not None)
        return result


def _expand_ellipsis(items: tuple[Any, ...], rank: int) -> list[Any]:
    used = sum(item is not None and item is not Ellipsis for item in items)
    if used > rank or sum(item is Ellipsis for item in items) > 1:
        raise ProgramError(f"there are too many subscripts for a tensor of rank {rank}")
    return [part for item in items for part in ([slice(None)] * (rank - used) if item is Ellipsis else [item])]


def _subscript(x: Traced, axis: int, item: Any) -> Any:
    if item is None:
        return ops.reshape(x, (*x.shape[:axis], 1, *x.shape[axis:]))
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
