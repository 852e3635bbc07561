"""One call of an ATen op as HIR: by its converter, or else by following torch's decomposition of it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch._dispatch.python import enable_python_dispatcher
from torch._subclasses.fake_tensor import FakeTensor, unset_fake_temporarily
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from tilefoundry.frontends.torch.converters import CONVERTERS
from tilefoundry.frontends.torch.converters.registry import as_dtype
from tilefoundry.frontends.torch.errors import CannotConvertError
from tilefoundry.frontends.torch.types import Sizes
from tilefoundry.ir.hir.trace import unwrap
from tilefoundry.ir.hir.traced import Traced, ops
from tilefoundry.utils.errors import ProgramError

# The result's type already says all that these do.
_OF_THE_RESULT = frozenset(("dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking"))
_DEEPEST = 16  # decompositions, one inside another


class Conversion:
    """`values` has the HIR of each of torch's stand-in tensors and numbers, by its identity."""

    def __init__(self, sizes: Sizes, values: Sequence[tuple[Any, Any]]) -> None:
        self._sizes = sizes
        self._values = {id(own): (own, value) for own, value in values}  # it keeps them alive, and so distinct
        self._given = {_storage(own) for own, _ in values if isinstance(own, torch.Tensor)}
        self._depth = 0

    def call(self, op: Any, args: Sequence[Any], keywords: Mapping[str, Any], result: Any) -> Any:
        """The value of `result`, which is torch's stand-in for what the call gives."""
        if not isinstance(op, torch._ops.OpOverload) or op._schema.is_mutable:
            raise CannotConvertError
        name = op._schema.name.removeprefix("aten::").replace("::", ".")
        converter = CONVERTERS.get(f"{name}.{op._overloadname}") or CONVERTERS.get(name)
        if converter is None:
            return self._decomposed(op, args, keywords, result)
        types = self._types(result)
        named = {name: each for name, each in keywords.items() if name not in _OF_THE_RESULT}
        given, named = tree_map(self._value, (list(args), named))
        if converter.takes_layout:
            named["laid_out"] = args[0]
        try:
            if (found := converter.convert(types, *given, **named)) is not NotImplemented:
                return _fitted(found, types)
        except ProgramError as error:
            raise CannotConvertError(error.message) from None
        return self._decomposed(op, args, keywords, result)

    def _decomposed(self, op: Any, args: Sequence[Any], keywords: Mapping[str, Any], result: Any) -> Any:
        decompose = op.decompose if op._can_decompose() else decomposition_table.get(op)
        if decompose is None or self._depth >= _DEEPEST:
            raise CannotConvertError(f"it needs {op}" if self._depth else "")
        types, fake_mode = self._types(result), torch._guards.detect_fake_mode(tree_leaves((args, result)))
        args = [list(each) if isinstance(each, list) else each for each in args]  # FX's lists are immutable
        self._depth += 1
        try:
            with fake_mode, enable_python_dispatcher(), torch.no_grad(), _Recorder(self):
                found = decompose(*args, **keywords)
        except CannotConvertError:
            raise
        except Exception as error:  # torch's decompositions refuse with errors of every kind
            raise CannotConvertError(f"torch cannot decompose it: {str(error).splitlines()[:1]}") from error
        finally:
            self._depth -= 1
        if found is NotImplemented:
            raise CannotConvertError("torch cannot decompose it")
        return _fitted(tree_map(self._value, found), types)

    def record(self, op: Any, args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        """Make one of a decomposition's calls."""
        if op._schema.is_mutable:
            return self._in_place(op, args, keywords)
        result = op(*args, **keywords)
        if any(isinstance(each, torch.Tensor) for each in tree_leaves(result)):
            values = self.call(op, args, keywords, result)
            self._values |= {id(own): (own, value) for own, value in zip(*map(_fields, (result, values)), strict=True)}
        elif torch.Tag.data_dependent_output in op.tags or op._schema.name.endswith("assert_async"):
            raise CannotConvertError("it reads a tensor's value")
        return result

    def _in_place(self, op: Any, args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        """A decomposition may overwrite a tensor of its own, which nothing else is a view of."""
        packet = getattr(torch.ops.aten, op._opname.removesuffix("_"), None) if op._opname.endswith("_") else None
        users = Counter(_storage(own) for own, _ in self._values.values() if isinstance(own, torch.Tensor))
        target, pure = args[0], getattr(packet, op._overloadname, None)
        if pure is None or _storage(target) in self._given or users[_storage(target)] > 1:
            raise CannotConvertError(f"it needs {op}")
        value = self._value(self.record(pure, args, keywords))
        self._values[id(target)] = target, _fitted(value, self._sizes.type(target))
        return target

    def _types(self, result: Any) -> Any:
        return tree_map(lambda each: self._sizes.type(each) if isinstance(each, torch.Tensor) else None, result)

    def _value(self, own: Any) -> Any:
        if id(own) in self._values:
            return self._values[id(own)][1]
        if isinstance(own, torch.SymInt):
            return self._sizes.dim(own)
        is_unknown = isinstance(own, FakeTensor | torch.SymFloat | torch.SymBool)
        if is_unknown and (own := getattr(own, "constant", None)) is None:
            raise CannotConvertError("it computes with a number that is known only at the call")
        if isinstance(own, torch.Tensor):
            with unset_fake_temporarily():
                return Traced(unwrap(own.cpu()))
        return own


class _Recorder(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, conversion: Conversion) -> None:
        super().__init__()
        self._conversion = conversion

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self._conversion.record(op, args, kwargs or {})


def _storage(tensor: Any) -> int:
    return int(tensor.untyped_storage()._cdata)


def _fields(value: Any) -> Sequence[Any]:
    return value if isinstance(value, tuple | list) else [value]


def _fitted(value: Any, wanted: Any) -> Any:
    """Converters may leave it to this to broadcast a result, and to round it."""
    if isinstance(wanted, tuple | list):
        return [_fitted(each, type) for each, type in zip(value, wanted, strict=True)]
    if wanted is None or value is None:
        return None
    if 0 in wanted.shape:
        return ops.zeros(wanted.shape, wanted.dtype)
    value = as_dtype(value, wanted.dtype)
    differ = [(a, b) for a, b in zip(reversed(value.shape), reversed(wanted.shape), strict=False) if a != b]
    # Two spellings of one size are left alone, since to convert between them would take divisions.
    if len(value.shape) != wanted.rank or any(isinstance(a, int) for a, _ in differ):
        return ops.broadcast_to(value, wanted.shape)
    return value
