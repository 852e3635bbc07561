"""The calling rules of a compiled function."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from tilefoundry.fusion.regions import Donation
from tilefoundry.fusion.versions import Version
from tilefoundry.ir.hir.signature import Signature
from tilefoundry.ir.types.dim import DimVar, evaluate_dim
from tilefoundry.ir.types.tensor import TensorType, Type, flatten, nest_like, tensor_leaves
from tilefoundry.passes.products import KernelRecord
from tilefoundry.runtime.executable import Invocation
from tilefoundry.runtime.results import allocator
from tilefoundry.utils.arrays import Array, as_array, has_torch_tensor, to_torch
from tilefoundry.utils.errors import ArgumentError

_DENSE = 0x101  # NumPy's flags for C-contiguous and aligned
_MOST_FRAMES = 256


@attrs.frozen
class Binary:
    """One version of a function, loaded and tied to its constants."""

    version: Version
    donations: Mapping[int, Donation]
    specialize: Callable[[Mapping[Any, int]], Invocation]
    synchronize: Callable[[], None]


@attrs.frozen
class _Frame:
    """All that follows from the arguments' shapes and dtypes, so that a call with the same ones checks nothing."""

    binary: Binary
    sizes: Mapping[DimVar, int]
    results: tuple[tuple[Callable[..., Array], tuple[int, ...], np.dtype[Any]], ...]
    invocations: dict[tuple[int, ...], Invocation]  # by the results that are updated in place


class CompiledFunction:
    """One function of a RuntimeModule. It may be called from several threads at once."""

    def __init__(
        self,
        signature: Signature,
        result: Type,
        binaries: Sequence[Binary],
        source: str,
        kernels: tuple[KernelRecord, ...],
    ) -> None:
        self.source = source
        self.kernels = kernels
        self._binaries = binaries
        self._signature = signature
        self._result = result
        self._is_single = isinstance(result, TensorType)

        self._frames: dict[tuple[Any, ...], _Frame] = {}

    def __repr__(self) -> str:
        return f"<compiled {self._signature.name}({', '.join(param.name for param in self._signature.params)})>"

    def __call__(self, /, *args: Any, out: Any = None, **named: Any) -> Any:
        key: list[Any] = []
        for arg in args:
            if type(arg) is not np.ndarray or arg.flags.num & _DENSE != _DENSE:
                break
            key += arg.shape, arg.dtype
        else:
            frame = self._frames.get(tuple(key))
            if frame is not None and out is None and not named:
                results = [allocate(shape, dtype) for allocate, shape, dtype in frame.results]
                frame.invocations[()]([*args, *results])
                return results[0] if self._is_single else nest_like(self._result, results)
        return self._call(self._signature.arrange(args, named), out)

    def synchronize(self) -> None:
        for binary in self._binaries:
            binary.synchronize()

    def _call(self, args: list[Any], out: Any) -> Any:
        given = self._signature.arrays(args)
        frame = self._frame(given)
        arrays = [array if array.flags.num & _DENSE == _DENSE else np.array(array, order="C") for array in given]
        outs = self._outs(out, frame)
        targets = [None if each is None else self._target(number, each, frame) for number, each in enumerate(outs)]
        results, in_place = self._destinations(targets, arrays, frame)
        if in_place not in frame.invocations:
            frame.invocations[in_place] = _invocation(frame, in_place)
        frame.invocations[in_place]([*arrays, *results])
        for target, result in zip(targets, results, strict=True):
            if target is not None and target is not result:
                target[...] = result
        wrap = to_torch if has_torch_tensor((*args, *outs)) else lambda result: result
        return nest_like(
            self._result, [wrap(result) if own is None else own for own, result in zip(outs, results, strict=True)]
        )

    def _frame(self, arrays: Sequence[Array]) -> _Frame:
        key = tuple(part for array in arrays for part in (array.shape, array.dtype))
        frame = self._frames.get(key)
        if frame is None:
            sizes = self._signature.bind([(array.shape, array.dtype) for array in arrays])
            results = []
            for leaf in tensor_leaves(self._result):
                shape = tuple(evaluate_dim(dim, sizes) for dim in leaf.shape)
                results.append((allocator(shape, leaf.dtype.numpy), shape, leaf.dtype.numpy))
            if len(self._frames) >= _MOST_FRAMES:
                self._frames.clear()
            served = ((binary, binary.version.values(sizes)) for binary in self._binaries)
            frame = next(_Frame(binary, own, tuple(results), {}) for binary, own in served if own is not None)
            frame.invocations[()] = _invocation(frame, ())
            self._frames[key] = frame
        return frame

    def _outs(self, out: Any, frame: _Frame) -> list[Any]:
        count = len(frame.results)
        outs = [None] * count if out is None else flatten(out)
        if len(outs) != count:
            raise ArgumentError(
                f"{self._signature.name} has {count} result{'s' * (count != 1)}, and out has {len(outs)}",
                fix="pass a tuple with an array, or None, for each result",
            )
        return outs

    def _target(self, number: int, out: Any, frame: _Frame) -> Array:
        name = f"{self._signature.name}: " + ("out" if self._is_single else f"out[{number}]")
        array = as_array(out, name)
        _, shape, dtype = frame.results[number]
        if array.shape != shape or array.dtype != dtype:
            raise ArgumentError(f"{name} has shape {array.shape} and dtype {array.dtype}, expected {shape} and {dtype}")
        if not array.flags.writeable or isinstance(out, np.generic):
            raise ArgumentError(f"{name} is read-only", fix="pass an array that can be written to")
        if array.size and any(stride == 0 and size > 1 for stride, size in zip(array.strides, shape, strict=True)):
            raise ArgumentError(f"{name} is a broadcast view, whose elements share memory", fix="pass a dense array")
        return array

    def _destinations(
        self, targets: Sequence[Array | None], arrays: Sequence[Array], frame: _Frame
    ) -> tuple[list[Array], tuple[int, ...]]:
        """Where the kernels write each result, and which of those places are the argument that the result updates."""
        results, in_place = [], []
        for number, (target, (allocate, shape, dtype)) in enumerate(zip(targets, frame.results, strict=True)):
            if target is not None:
                for other in targets[:number]:
                    if other is not None and np.may_share_memory(target, other) and np.shares_memory(target, other):
                        raise ArgumentError(f"{self._signature.name}: out[{number}] overlaps an earlier array in out")
                overlaps = [position for position, array in enumerate(arrays) if np.may_share_memory(target, array)]
                donation = frame.binary.donations.get(number)
                if target.flags.num & _DENSE != _DENSE:
                    target = None
                elif (
                    donation and overlaps == [donation.argument] and _starts_together(target, arrays[donation.argument])
                ):
                    in_place.append(number)
                elif overlaps:
                    target = None
            results.append(allocate(shape, dtype) if target is None else target)
        return results, tuple(in_place)


def _invocation(frame: _Frame, in_place: tuple[int, ...]) -> Invocation:
    flags = {donation.flag: int(number in in_place) for number, donation in frame.binary.donations.items()}
    return frame.binary.specialize({**frame.sizes, **flags})


def _starts_together(a: Array, b: Array) -> bool:
    return a is b or a.ctypes.data == b.ctypes.data
