"""Kernels that are one DSL program, and the wrapper that views tensors in the program's shapes."""

from __future__ import annotations

import abc
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import attrs
import numpy as np

from tilefoundry.ir.core.expr import Var
from tilefoundry.ir.hir.function import Function
from tilefoundry.ir.hir.trace import tracing, unwrap
from tilefoundry.ir.hir.traced import Traced
from tilefoundry.ir.types import DType, TensorType
from tilefoundry.ir.types.dim import DimVar, evaluate_dim
from tilefoundry.library.kernels.kernel_base import Build, Kernel
from tilefoundry.library.tensors import Shape, Spec, Tensor
from tilefoundry.utils.arrays import as_array, to_torch
from tilefoundry.utils.errors import ArgumentError

_MOST_PROGRAMS = 1024  # that stay loaded; the cache on disk outlives them
_ARRAYS = (np.ndarray, np.generic)
_INDEX_BITS = 60  # shared among a program's free sizes, so that no product of them can overflow
_WIDEST_SIZE_BITS = 30  # so that a size, and the sum of two, fits in an i32


class Free(NamedTuple):
    """A size that is read at run time, so that one binary serves all its values. Namesakes must be equal."""

    name: str
    size: int


class Operand(NamedTuple):
    shape: tuple[int | Free, ...]
    dtype: DType


def viewed(spec: Spec | None, *shape: int | Free) -> Operand | None:
    """A tensor as the program sees it: the same elements under another shape. An absent one stays None."""
    return None if spec is None else Operand(shape, spec.dtype)


class Launch:
    """`program(*operands, **settings)` calls `tf` ops, and returns a tensor or a tuple, in which None may stand.

    It is compiled once for all the kernels that give it the same operands and settings, so it may depend on nothing
    else. `results` has the shapes that the caller gets. The last results overwrite the operands at `updates` instead.
    """

    def __init__(
        self,
        program: Callable[..., Any],
        operands: Sequence[Operand | None],
        results: Sequence[Shape],
        updates: Sequence[int] = (),
        /,
        **settings: Any,
    ) -> None:
        self.program, self.operands, self.results = program, operands, results
        self.updates, self.settings = updates, settings


class ProgramKernel(Kernel, abc.ABC):
    """A kernel that is one DSL program. `forward` takes a tensor for each operand, and then perhaps `out`."""

    def __init__(self, call: Any, build: Build) -> None:
        super().__init__(call, build)
        launch = self._launch = self.launch(call)
        dims = _dims(launch.operands, fixed=build.tune or build.target.static_sizes)
        types = [
            each and TensorType([dims.get(size, size) for size in each.shape], each.dtype) for each in launch.operands
        ]
        self._run, returned = _compiled(launch.program, tuple(types), _Settings(launch.settings), build)
        sizes = {dim: free.size for free, dim in dims.items()}
        self._returned = [(at, tuple(evaluate_dim(dim, sizes) for dim in type.shape)) for at, type in returned]
        self._shapes = [
            (position, tuple(size.size if isinstance(size, Free) else size for size in operand.shape))
            for position, operand in enumerate(launch.operands)
            if operand
        ]
        self._on_host = call.device is None

    @abc.abstractmethod
    def launch(self, call: Any) -> Launch:
        """The program for a call, and how it views the tensors."""

    def forward(self, *tensors: Any, **_: Any) -> Any:
        launch, given = self._launch, tensors
        from_torch = self._on_host and not all(each is None or isinstance(each, _ARRAYS) for each in tensors)
        if from_torch:  # the runtime is quickest with arrays
            tensors = tuple(None if each is None else as_array(each, "a tensor") for each in tensors)
        operands = [tensors[position].reshape(shape) for position, shape in self._shapes]
        out = tensors[-1] if len(tensors) > len(launch.operands) else None
        if out is not None:
            self._fill(operands, [out])
            return given[-1]
        if launch.updates:
            results = self._fill(operands, [None] * len(launch.results) + [tensors[at] for at in launch.updates])
        else:
            results = self._run(*operands)
        delivered: list[Any] = [None] * len(launch.results)
        for result, (position, _shape) in zip(results, self._returned, strict=True):
            if position < len(delivered):
                result = result.reshape(launch.results[position])
                delivered[position] = _as_torch(result) if from_torch else result
        return delivered[0] if len(delivered) == 1 else tuple(delivered) or None

    def _fill(self, operands: list[Tensor], destinations: list[Tensor | None]) -> Any:
        """Run, with some of the results going to the caller's tensors."""
        outs, late = [], []
        for number, (position, shape) in enumerate(self._returned):
            out = destinations[position]
            if out is not None and tuple(out.shape) != shape:
                if _is_dense(out):
                    out = out.reshape(shape)
                else:  # reshaping it would make a copy
                    late.append((number, out))
                    out = None
            outs.append(out)
        results = self._run(*operands, out=tuple(outs))
        for number, out in late:
            if isinstance(out, np.ndarray) and not out.flags.writeable:
                raise ArgumentError("a tensor that the op writes is read-only", fix="pass a copy")
            out[...] = results[number].reshape(out.shape)
        return results


def _is_dense(tensor: Tensor) -> bool:
    return bool(tensor.flags.c_contiguous if isinstance(tensor, _ARRAYS) else tensor.is_contiguous())


def _as_torch(array: Tensor) -> Tensor:
    tensor = to_torch(array)
    return tensor if array.size else sys.modules["torch"].empty(array.shape, dtype=tensor.dtype)  # for its strides


def _dims(operands: Sequence[Operand | None], fixed: bool) -> dict[Any, Any]:
    free = {size for operand in operands if operand for size in operand.shape if isinstance(size, Free)}
    limit = 2 ** min(_INDEX_BITS // max(len(free), 1), _WIDEST_SIZE_BITS)
    return {
        each: each.size if fixed or not each.size else DimVar(each.name, 1, max(limit, 2 ** each.size.bit_length()))
        for each in free
    }


@attrs.frozen
class _Settings:
    """They are compared as text, which tells 1 from 1.0 and 0.0 from -0.0."""

    values: Mapping[str, Any] = attrs.field(eq=repr)


@lru_cache(maxsize=_MOST_PROGRAMS)
def _compiled(
    program: Callable[..., Any], types: tuple[TensorType | None, ...], settings: _Settings, build: Build
) -> tuple[Callable[..., Any], tuple[tuple[int, TensorType], ...]]:
    """The program compiled, and the position and type of each result that is not None."""
    names = program.__code__.co_varnames[: program.__code__.co_argcount]
    params = [
        None if type is None else Var(type, names[number] if number < len(names) else f"operand{number}")
        for number, type in enumerate(types)
    ]
    with tracing() as trace:
        returned = program(*(param and Traced(param) for param in params), **settings.values)
        results = returned if isinstance(returned, tuple) else (returned,)
        present = {position: result for position, result in enumerate(results) if result is not None}
        body = unwrap(tuple(present.values()))
        function = Function(program.__name__.lstrip("_"), tuple(filter(None, params)), body, tuple(trace.checks))
    return build.compile(function), tuple((position, result.type) for position, result in present.items())
