"""A call's NumPy arrays as tensors, and its results as arrays."""

from __future__ import annotations

from typing import Any

import attrs
import numpy as np

from tilefoundry_trn.simulator import dtypes
from tilefoundry_trn.simulator.dtypes import Array
from tilefoundry_trn.simulator.enums import MemoryRegion
from tilefoundry_trn.simulator.errors import SimulatorError
from tilefoundry_trn.simulator.language.creation import in_hbm
from tilefoundry_trn.simulator.tensor import NkiTensor


@attrs.frozen(eq=False)
class _Passed:
    """The caller's `array`; its values in C order, which may be a copy; and the tensor over those."""

    array: Array
    packed: Array
    tensor: NkiTensor


class Arguments:
    """Each array is a tensor in HBM, and the same one wherever it is passed."""

    def __init__(self, names: tuple[str, ...], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._arrays: dict[int, _Passed] = {}
        named = dict(enumerate(names))
        self.args = [self._passed(each, named.get(position, str(position))) for position, each in enumerate(args)]
        self.kwargs = {name: self._passed(each, name) for name, each in kwargs.items()}

    def _passed(self, value: Any, name: str) -> Any:
        if isinstance(value, list):
            raise SimulatorError(f"the argument {name} is a list, which a kernel cannot take", fix="pass a tuple")
        if type(value) is tuple:
            return tuple(self._passed(each, name) for each in value)
        if not isinstance(value, np.ndarray):
            if hasattr(value, "__dlpack__"):
                raise SimulatorError(f"the argument {name} is a {type(value).__name__}", fix="pass a NumPy array")
            return value
        if id(value) not in self._arrays:
            packed = _packed(value)
            try:
                self._arrays[id(value)] = _Passed(value, packed, in_hbm(packed, name))
            except SimulatorError as error:
                raise SimulatorError(f"the argument {name}: {error.message}", fix=error.fix) from None
        return self._arrays[id(value)].tensor

    def write_back(self) -> None:
        for each in self._arrays.values():
            if each.tensor.storage.modified and not np.may_share_memory(each.array, each.packed):
                each.array[...] = each.packed

    def returned(self, value: Any) -> Any:
        if isinstance(value, tuple | list):
            results = [self.returned(each) for each in value]
            return results if isinstance(value, list) else tuple(results)
        if isinstance(value, dict):
            return {key: self.returned(each) for key, each in value.items()}
        if not isinstance(value, NkiTensor):
            return value
        for each in self._arrays.values():
            if value is each.tensor:
                return each.array
        try:
            return _output(value)
        except SimulatorError as error:
            site = value.storage.allocation.site
            error.span = site.span if site else None
            raise


def _packed(array: Array) -> Array:
    """In C order and the host's byte order. Even a copy of a read-only array is read-only."""
    packed = np.asarray(array, None if array.dtype.isnative else array.dtype.newbyteorder("="), order="C")
    if not array.flags.writeable:
        packed = packed.view()
        packed.flags.writeable = False
    return packed


def _output(tensor: NkiTensor) -> Array:
    if tensor.buffer is not MemoryRegion.shared_hbm or tensor.indirection:
        raise SimulatorError(
            f"an output must be a tensor in shared_hbm, and the kernel returns {tensor!r}",
            fix="allocate it with buffer=nl.shared_hbm, and fill it with nisa.dma_copy",
        )
    values = tensor.storage.read(tensor.region, "the output")
    return values != 0 if tensor.dtype is dtypes.bool_ else values
