"""A launch's arguments, as the bytes of its parameters and the global memory that it may touch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from tilefoundry_cuda.emulator.errors import EmulationError
from tilefoundry_cuda.emulator.program import Program
from tilefoundry_cuda.emulator.tensor_map import TensorMap

Argument = NDArray[Any] | np.generic | TensorMap | None

_POINTER_BYTES = 8
_MOST_AXES = 8  # of a tf_region
_VARIABLE_ALIGNMENT = 1024


@attrs.frozen
class Bound:
    """`names` has a description of each region. `variables` is the launch's own copy of the module's."""

    parameters: bytearray
    regions: NDArray[np.uint64]
    names: list[str]
    variables: NDArray[np.uint8]


def bind(program: Program, args: Sequence[Argument]) -> Bound:
    if len(args) != len(program.parameters):
        raise EmulationError(f"kernel {program.name} takes {len(program.parameters)} arguments, but got {len(args)}")
    parameters, arrays = bytearray(program.spaces.ends["param"]), {}
    for index, (argument, (declaration, offset)) in enumerate(zip(args, program.parameters, strict=True)):
        data = _parameter_bytes(argument, index)
        if len(data) != declaration.size:
            raise EmulationError(
                f"argument {index} of kernel {program.name} is a {type(argument).__name__} of {len(data)} bytes, "
                f"but {declaration.name} has {declaration.size}"
            )
        parameters[offset : offset + len(data)] = data
        if isinstance(argument, np.ndarray):
            arrays[f"argument {index}"] = argument
    variables = _aligned_bytes(program.spaces.ends["global"])
    for variable in program.spaces.variables:
        view = arrays[f"the variable {variable.name}"] = variables[variable.offset :][: len(variable.data)]
        view[:] = np.frombuffer(variable.data, np.uint8)
        view.flags.writeable = variable.writable
    regions = np.array([_region(name, array) for name, array in arrays.items()], np.uint64)
    return Bound(parameters, regions, list(arrays), variables)


def _parameter_bytes(argument: Argument, index: int) -> bytes:
    if argument is None:
        return bytes(_POINTER_BYTES)
    if isinstance(argument, TensorMap):
        return bytes(argument)
    if not isinstance(argument, np.ndarray | np.generic) or argument.dtype.hasobject:
        raise EmulationError(
            f"argument {index} is a {type(argument).__name__}, which has no size or layout that a kernel could use",
            fix="pass a NumPy array of numbers, a NumPy scalar such as np.int32(3), None or a TensorMap",
        )
    return (
        argument.ctypes.data.to_bytes(_POINTER_BYTES, "little")
        if isinstance(argument, np.ndarray)
        else argument.tobytes()
    )


def _aligned_bytes(size: int) -> NDArray[np.uint8]:
    memory = np.empty(size + _VARIABLE_ALIGNMENT, np.uint8)
    return memory[-memory.ctypes.data % _VARIABLE_ALIGNMENT :]


def _region(name: str, array: NDArray[Any]) -> list[int]:
    """A tf_region. Where a view's rows overlap, the gaps between them, if there are any, count as its own."""
    start, span = array.ctypes.data, array.itemsize if array.size else 0
    run, extents, strides = span, list[int](), list[int]()
    axes = [(stride, extent) for stride, extent in zip(array.strides, array.shape, strict=True) if extent > 1]
    for stride, extent in sorted(axes, key=lambda axis: abs(axis[0])) if array.size else ():
        start += min(stride, 0) * (extent - 1)
        stride = abs(stride)
        if stride > span or (stride == span and extents):
            extents.insert(0, extent)
            strides.insert(0, stride)
        elif stride:
            run, extents, strides = span + stride * (extent - 1), [], []
        span += stride * (extent - 1)
    if len(extents) > _MOST_AXES:
        raise EmulationError(f"{name} is a view with more than {_MOST_AXES} strided axes")
    padding = [0] * (_MOST_AXES - len(extents))
    return [start, start + span, array.flags.writeable, run, len(extents), *extents, *padding, *strides, *padding]
