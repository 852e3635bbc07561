"""The calling rules of a compiled `@prim_func`."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from tilefoundry.ir.hir.signature import Signature
from tilefoundry.passes.products import KernelRecord
from tilefoundry.runtime.executable import Invocation
from tilefoundry.runtime.function import Binary
from tilefoundry.utils.arrays import Array
from tilefoundry.utils.errors import ArgumentError

_MOST_INVOCATIONS = 256


class CompiledProcedure:
    """It writes into the arguments named in `written`, and returns None. What it only reads, it reads as it was.

    `names` has every parameter in order, and `weights` those that were bound at load.
    """

    def __init__(
        self,
        signature: Signature,
        names: list[str],
        written: Collection[str],
        weights: Mapping[str, Array],
        binary: Binary,
        source: str,
        kernels: tuple[KernelRecord, ...],
    ) -> None:
        self.source, self.kernels, self.synchronize = source, kernels, binary.synchronize
        self._signature, self._names, self._written, self._binary = signature, names, written, binary
        self._weights = {name: np.array(array, order="C") for name, array in weights.items()}
        self._invocations: dict[tuple[Any, ...], Invocation] = {}

    def __repr__(self) -> str:
        return f"<compiled {self._signature.name}({', '.join(param.name for param in self._signature.params)})>"

    def __call__(self, /, *args: Any, **named: Any) -> None:
        signature = self._signature
        values = signature.arrange(args, named)
        given = {param.name: array for param, array in zip(signature.params, signature.arrays(values), strict=True)}
        key = tuple((array.shape, array.dtype) for array in given.values())
        if (invocation := self._invocations.get(key)) is None:
            if len(self._invocations) >= _MOST_INVOCATIONS:
                self._invocations.clear()
            invocation = self._invocations[key] = self._binary.specialize(signature.bind(key))
        targets = {name: given[name] for name in self._written}
        for name, value in zip(given, values, strict=True):
            if name in targets:
                self._check_destination(name, value, targets)
        dense = {name: _dense(array, () if name in targets else targets.values()) for name, array in given.items()}
        invocation([dense[name] if name in dense else self._weights[name] for name in self._names])
        for name, target in targets.items():
            if dense[name] is not target:
                target[...] = dense[name]

    def _check_destination(self, name: str, value: Any, targets: Mapping[str, Array]) -> None:
        array, what = targets[name], f"{self._signature.name} writes to {name}, which"
        if not array.flags.writeable or isinstance(value, np.generic | int | float):
            raise ArgumentError(f"{what} is read-only", fix="pass an array that can be written to")
        if array.size and any(
            stride == 0 and size > 1 for stride, size in zip(array.strides, array.shape, strict=True)
        ):
            raise ArgumentError(f"{what} is a broadcast view, whose elements share memory", fix="pass a dense array")
        for other, held in targets.items():
            if other != name and np.may_share_memory(array, held) and np.shares_memory(array, held):
                raise ArgumentError(f"{what} overlaps {other}, which it writes too", fix="pass separate arrays")


def _dense(array: Array, written: Collection[Array]) -> Array:
    is_usable = array.flags.c_contiguous and array.flags.aligned
    return (
        array
        if is_usable and not any(np.may_share_memory(array, each) for each in written)
        else np.array(array, order="C")
    )
