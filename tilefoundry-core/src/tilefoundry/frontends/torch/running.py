"""A part of a graph as a function of torch's values."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from tilefoundry.driver import CompilerOptions, lower
from tilefoundry.driver.verbs import build_loaded
from tilefoundry.frontends.torch.nodes import stand_in
from tilefoundry.frontends.torch.part import Program
from tilefoundry.frontends.torch.types import inverse, reordering
from tilefoundry.frontends.torch.weights import Snapshot
from tilefoundry.ir.core.module import as_module
from tilefoundry.runtime import DictResource
from tilefoundry.target import Target
from tilefoundry.utils.arrays import to_torch


class CompiledPart:
    """It is built at its first call, which brings the weights. Modules of one class share a graph, and so a part."""

    def __init__(self, program: Program, target: Target, emulate: bool, options: CompilerOptions) -> None:
        self.__name__ = program.function.name  # FX writes its call with this
        self._module, self._emulate = as_module(program.function), emulate
        self._lower = partial(lower, target=target, options=options)
        self._passed = [(at, each.order) for at, each in enumerate(program.inputs) if not each.param.is_weight]
        self._weights = {each.param.name: at for at, each in enumerate(program.inputs) if each.param.is_weight}
        self._first_size = len(program.inputs)
        orders = (reordering(stand_in(each)) for each in program.outputs)
        self._restoring = [order and inverse(order) for order in orders]
        self._device = stand_in(program.outputs[0]).device
        self._loaded: dict[tuple[int, ...], tuple[Snapshot, Any]] = {}
        self._lowered: Any = None
        self._lock = threading.Lock()

    def __call__(self, *values: Any) -> list[Any]:
        kernel = self._kernel([values[at] for at in self._weights.values()])
        args = [values[at] if order is None else values[at].permute(order) for at, order in self._passed]
        args += [np.empty((size, 0), np.uint8) for size in values[self._first_size :]]
        results = kernel(*args)
        if not isinstance(results[0], torch.Tensor):  # no argument was one
            results = [to_torch(each).to(self._device) for each in results]
        return [each.permute(order) if order else each for each, order in zip(results, self._restoring, strict=True)]

    def _kernel(self, weights: Sequence[Any]) -> Any:
        key = tuple(map(id, weights))
        known = self._loaded.get(key)
        if known is None or not known[0].matches(weights):
            with self._lock:
                self._loaded.pop(key, None)
                snapshot = Snapshot(weights, lambda _, loaded=self._loaded: loaded.pop(key, None))  # type: ignore[misc]
                known = self._loaded[key] = snapshot, self._load(weights)
        return known[1]

    def _load(self, weights: Sequence[Any]) -> Any:
        stored = dict(zip(self._weights, map(torch.Tensor.detach, weights), strict=True))
        if self._lowered is None:
            # Lowering reads no values, and must not keep the first module's weights alive.
            blanks = {name: each.new_zeros((), device="cpu").expand(each.shape) for name, each in stored.items()}
            self._lowered = self._lower(self._module.load(DictResource(blanks)))
        return build_loaded(self._lowered, DictResource(stored), self._emulate)
