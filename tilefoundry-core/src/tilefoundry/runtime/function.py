"""The calling rules of a compiled function."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

import attrs
import numpy as np

from tilefoundry.ir.hir.signature import Signature
from tilefoundry.ir.types.dim import DimVar, evaluate_dim
from tilefoundry.ir.types.tensor import TensorType, Type, flatten, nest_like, tensor_leaves
from tilefoundry.package import Checkpoint
from tilefoundry.passes.products import KernelRecord
from tilefoundry.runtime.binary import Binary
from tilefoundry.runtime.memory import DENSE, HostMemory, Memory, usable_copy
from tilefoundry.runtime.plain_tensors import plain_arrays, plain_tensor
from tilefoundry.runtime.profiling import Profiled, Setup
from tilefoundry.runtime.recorder import Recorder, zeros
from tilefoundry.runtime.results import allocator
from tilefoundry.runtime.views import View, check_destination, may_overlap, overlap, start_together
from tilefoundry.utils.arrays import Array
from tilefoundry.utils.errors import ArgumentError

_MOST_FRAMES = 256
Diagnostics: TypeAlias = Callable[[], Sequence[tuple[Binary, tuple[Checkpoint, ...]]]]


@attrs.frozen
class _Frame:
    """All that follows from the arguments' shapes and dtypes, so that a call with the same ones checks nothing."""

    binary: Binary
    sizes: Mapping[DimVar, int]
    results: tuple[tuple[Callable[..., Array], tuple[int, ...], np.dtype[Any]], ...]
    invocations: dict[tuple[int, ...], Any]  # by the results that are updated in place


class CompiledFunction(Profiled):
    """One function of a RuntimeModule. It may be called from several threads at once."""

    def __init__(
        self,
        signature: Signature,
        result: Type,
        binaries: Sequence[Binary],
        source: str,
        kernels: tuple[KernelRecord, ...],
        setup: Setup,
        diagnostics: Diagnostics,
    ) -> None:
        self._setup, self._diagnostics = setup, diagnostics
        self.source = source
        self.kernels = kernels
        self.executables = tuple(binary.executable for binary in binaries)
        self._binaries = binaries
        self._open = binaries[0].open
        self._signature = signature
        self._result = result
        self._is_single = isinstance(result, TensorType)
        self._result_count = len(tensor_leaves(result))

        self._frames: dict[tuple[Any, ...], _Frame] = {}
        self._host_frames = self._frames if self._open is HostMemory else {}  # those that take NumPy arrays as they are

    def __repr__(self) -> str:
        return f"<compiled {self._signature.name}({', '.join(param.name for param in self._signature.params)})>"

    def __call__(self, /, *args: Any, out: Any = None, **named: Any) -> Any:
        key: list[Any] = []
        for arg in args:
            if type(arg) is not np.ndarray or arg.flags.num & DENSE != DENSE:
                break
            key += arg.shape, arg.dtype
        else:
            frame = self._host_frames.get(tuple(key))
            if frame is not None and out is None and not named:
                views = [*args]
                for allocate, shape, dtype in frame.results:
                    views.append(allocate(shape, dtype))
                frame.invocations[()](views)
                return views[-1] if self._is_single else nest_like(self._result, views[len(args) :])
        if out is None and not named and self._host_frames and (arrays := plain_arrays(args)):
            result = self(*arrays)
            if self._is_single:
                return plain_tensor(result)
            return nest_like(self._result, [plain_tensor(each) for each in flatten(result)])
        return self._call(self._signature.arrange(args, named), out)

    def synchronize(self) -> None:
        for executable in self.executables:
            executable.synchronize()

    @contextmanager
    def _rehearse(self, args: list[Any]) -> Iterator[tuple[Mapping[DimVar, int], Callable[[Recorder], None]]]:
        with self._open(args) as memory:
            given = self._signature.arrays(args, memory.view)
            frame = self._frame(given)
            views = [view if memory.can_use(view) else usable_copy(memory, view) for view in given]
            views += [zeros(memory, math.prod(shape), dtype) for _, shape, dtype in frame.results]
            values = {**frame.sizes, **frame.binary.flags(())}
            yield frame.sizes, lambda recorder: recorder.run(frame.binary, values, memory, views)

    def _checkpoints(self, args: Sequence[Any]) -> list[tuple[Checkpoint, Array]]:
        if not (versions := self._diagnostics()):
            raise ArgumentError(
                f"{self._signature.name} has no checkpoints",
                fix="compile it with CompilerOptions(checkpoints=True), or `compile --checkpoints`",
            )
        values = self._signature.arrange(args, {})
        with versions[0][0].open(values) as memory:
            given = self._signature.arrays(values, memory.view)
            sizes = self._signature.bind([(view.shape, view.dtype) for view in given])
            served = ((*version, version[0].version.values(sizes)) for version in versions)
            binary, checkpoints, own = next(each for each in served if each[2] is not None)
            assert own is not None
            arrays = [
                np.empty([evaluate_dim(size, own) for size in each.tensor.shape], each.tensor.dtype.numpy)
                for each in checkpoints
            ]
            views = [view if memory.can_use(view) else usable_copy(memory, view) for view in given]
            results = [each if memory.can_use(each) else memory.temporary(each.shape, each.dtype) for each in arrays]
            memory.run(binary.specialize({**own, **binary.flags(())}), views + results)
            for array, result in zip(arrays, results, strict=True):
                if array is not result:
                    memory.copy(array, result)
        binary.executable.synchronize()
        return list(zip(checkpoints, arrays, strict=True))

    def _call(self, args: list[Any], out: Any) -> Any:
        outs = self._outs(out)
        with self._open(args + outs) as memory:
            given = self._signature.arrays(args, memory.view)
            frame = self._frame(given)
            targets = outs if out is None else self._targets(outs, frame, memory)
            views = [view if memory.can_use(view) else usable_copy(memory, view) for view in given]
            if out is None:
                results = [memory.result(shape, dtype) for _, shape, dtype in frame.results]
                memory.run(frame.invocations[()], views + results)
                delivered = [memory.deliver(result) for result in results]
            else:
                results = _run_into(targets, views, frame, memory)
                delivered = [memory.deliver(r) if own is None else own for own, r in zip(outs, results, strict=True)]
        return delivered[0] if self._is_single else nest_like(self._result, delivered)

    def _frame(self, arrays: Sequence[View]) -> _Frame:
        key = tuple([part for array in arrays for part in (array.shape, array.dtype)])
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

    def _outs(self, out: Any) -> list[Any]:
        count = self._result_count
        outs = [None] * count if out is None else flatten(out)
        if len(outs) != count:
            raise ArgumentError(
                f"{self._signature.name} has {count} result{'s' * (count != 1)}, and out has {len(outs)}",
                fix="pass a tuple with an array, or None, for each result",
            )
        return outs

    def _targets(self, outs: Sequence[Any], frame: _Frame, memory: Memory) -> list[View | None]:
        targets: list[View | None] = []
        for number, (out, (_, shape, dtype)) in enumerate(zip(outs, frame.results, strict=True)):
            if out is None:
                targets.append(None)
                continue
            name = f"{self._signature.name}: " + ("out" if self._is_single else f"out[{number}]")
            view = memory.view(out, name)
            if view.shape != shape or view.dtype != dtype:
                found = f"{name} has shape {view.shape} and dtype {view.dtype}"
                raise ArgumentError(f"{found}, expected {shape} and {dtype}")
            check_destination(view, out, name)
            if any(other is not None and overlap(view, other) for other in targets):
                raise ArgumentError(f"{name} overlaps an earlier array in out")
            targets.append(view)
        return targets


def _run_into(targets: Sequence[View | None], views: list[View], frame: _Frame, memory: Memory) -> list[View]:
    """The kernels write straight into a target if they can use it, and it overlaps nothing but what it updates."""
    results, in_place = [], []
    for number, (target, (_, shape, dtype)) in enumerate(zip(targets, frame.results, strict=True)):
        if target is None:
            results.append(memory.result(shape, dtype))
            continue
        is_direct = memory.can_use(target)
        if is_direct and (overlaps := [position for position, view in enumerate(views) if may_overlap(target, view)]):
            donation = frame.binary.donations.get(number)
            if donation and overlaps == [donation.argument] and start_together(target, views[donation.argument]):
                in_place.append(number)
            else:
                is_direct = False
        results.append(target if is_direct else memory.temporary(shape, dtype))
    key = tuple(in_place)
    if key not in frame.invocations:
        frame.invocations[key] = _invocation(frame, key)
    memory.run(frame.invocations[key], views + results)
    for target, result in zip(targets, results, strict=True):
        if target is not None and target is not result:
            memory.copy(target, result)
    return results


def _invocation(frame: _Frame, in_place: tuple[int, ...]) -> Any:
    return frame.binary.specialize({**frame.sizes, **frame.binary.flags(in_place)})
