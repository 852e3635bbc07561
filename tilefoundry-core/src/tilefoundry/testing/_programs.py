"""Making small programs, and their inputs."""

from __future__ import annotations

import hashlib
import linecache
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from tilefoundry.ir.core.expr import Var
from tilefoundry.ir.hir.function import Function
from tilefoundry.ir.hir.trace import tracing, unwrap
from tilefoundry.ir.hir.traced import Traced
from tilefoundry.ir.types import DType, TensorType
from tilefoundry.ir.types.dim import evaluate_dim
from tilefoundry.utils.arrays import Array

Body: TypeAlias = Callable[..., Any]
Sizes: TypeAlias = Mapping[Any, int]
Spec: TypeAlias = tuple[Any, ...] | Array  # a shape, which is f32; or (shape, dtype); or the argument itself


def typed(spec: Spec) -> TensorType:
    if not isinstance(spec, np.ndarray):
        return TensorType(*spec) if spec and isinstance(spec[-1], str | DType) else TensorType(spec, DType.f32)
    return TensorType(spec.shape, DType.from_numpy(spec.dtype) or DType.from_name(spec.dtype.name))


def program(body: Body, *specs: Spec, weights: Collection[int] = ()) -> Function:
    """A Function of p0, p1, ... from a Python callable. `weights` are the positions of its ConstTensors."""
    params = tuple(Var(typed(spec), f"p{number}", number in weights) for number, spec in enumerate(specs))
    with tracing() as trace:
        return Function("test", params, unwrap(body(*map(Traced, params))), tuple(trace.checks))


def specs_of(function: Any) -> list[Spec]:
    return [(param.type.shape, param.type.dtype) for param in function.params]


def random_array(shape: Any, dtype: DType | str = "f32", seed: int = 0) -> Array:
    random, dtype = np.random.default_rng(seed), DType.from_name(dtype)
    if dtype.is_float:
        return np.asarray(random.standard_normal(shape)).astype(dtype.numpy)
    low, high = map(int, dtype.limits)
    return np.asarray(random.integers(max(low, -9), min(high, 9) + 1, shape)).astype(dtype.numpy)


def inputs_for(specs: Sequence[Spec], sizes: Sizes | None = None) -> list[Array]:
    def make(number: int, type: TensorType) -> Array:
        return random_array([evaluate_dim(dim, sizes or {}) for dim in type.shape], type.dtype, number)

    return [spec if isinstance(spec, np.ndarray) else make(number, typed(spec)) for number, spec in enumerate(specs)]


def imported(text: str, name: str = "script") -> dict[str, Any]:
    """The globals of some source, which `@func` can read although it is in no file."""
    file = f"<{name} {hashlib.sha256(text.encode()).hexdigest()[:12]}>"
    linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file
    names = {"__name__": name}
    exec(compile(text, file, "exec", dont_inherit=True), names)
    return names
