"""Random inputs for a workload."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tilefoundry.ir.types.dtype import DType
from tilefoundry.library.manifest.entries import Entry, Workload
from tilefoundry.library.manifest.expressions import VOCABULARY
from tilefoundry.library.tensors import Shape, Spec
from tilefoundry.utils.arrays import Array

_Draw = Callable[[np.random.Generator, Shape], Any]


def _normal(deviation: float) -> _Draw:
    return lambda random, shape: random.standard_normal(shape, np.float32) * deviation


def _uniform(low: float, high: float) -> _Draw:
    return lambda random, shape: random.uniform(low, high, shape)


def _integers(low: int, high: int) -> _Draw:
    return lambda random, shape: random.integers(low, high, shape)


def _distinct(count: int) -> _Draw:
    return lambda random, shape: np.resize(random.permutation(count), shape)


def _ends(total: int) -> _Draw:
    """Where each of some consecutive groups ends."""
    return lambda random, shape: np.append(np.sort(random.integers(0, total + 1, shape[0] - 1)), total)


DISTRIBUTIONS = {each.__name__[1:]: each for each in (_normal, _uniform, _integers, _distinct, _ends)}


def dtypes_of(entry: Entry) -> list[DType]:
    """Those that the op's first input may have."""
    first, combos = entry.inputs[0], entry.dtype_combos
    return [own for own in first.dtypes if not combos or any(combo.get(first.name, own) is own for combo in combos)]


def sample_inputs(entry: Entry, workload: Workload, dtype: DType) -> dict[str, Array]:
    """The first input has `dtype`. So has every other that may, and the rest have the first that they may."""
    dtypes = {entry.inputs[0].name: dtype}
    dtypes |= next((combo for combo in entry.dtype_combos if combo.get(entry.inputs[0].name, dtype) is dtype), {})
    for each in entry.inputs:
        allowed = each.allowed(dtypes)
        dtypes.setdefault(each.name, dtype if dtype in allowed else allowed[0])
    specs = {name: Spec(shape, dtypes[name]) for name, shape in workload.shapes.items()}
    scope = VOCABULARY | entry.bind(entry.checked_params(workload.params), specs).scope | DISTRIBUTIONS
    random, arrays = np.random.default_rng(0), {}
    for each in entry.inputs:
        if spec := specs.get(each.name):
            draw = each.sample(scope) if each.sample else _usual(spec.dtype)
            arrays[each.name] = np.asarray(draw(random, spec.shape)).astype(spec.dtype.numpy)
    return arrays


def _usual(dtype: DType) -> _Draw:
    if dtype.is_float:
        return _normal(1)
    return _integers(max(-5, int(dtype.limits[0])), 6 if dtype.is_integer else 2)
