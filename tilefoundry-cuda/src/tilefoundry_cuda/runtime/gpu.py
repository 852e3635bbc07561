"""A linked module that runs on real GPUs: on whichever one holds a call's tensors."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import Any

from tilefoundry.codegen import Linked
from tilefoundry.runtime import Memory
from tilefoundry.utils.errors import ArgumentError, TargetError
from tilefoundry_cuda.runtime.calls import HostCall, LibraryCall
from tilefoundry_cuda.runtime.device import Gpu, current_ordinal, gpu_at
from tilefoundry_cuda.runtime.driver import call, cu, gpu_models, mismatch, why_not_runnable
from tilefoundry_cuda.runtime.executable import CudaExecutable
from tilefoundry_cuda.runtime.libraries import ANY_GPU, library_of
from tilefoundry_cuda.runtime.module import Module


class GpuExecutable(CudaExecutable):
    """`modules` has its code on each GPU that it has run on. Until it first runs, it does not touch the driver."""

    def __init__(self, linked: Linked, capability: int) -> None:
        super().__init__(linked)
        self.modules: dict[int, Module] = {}
        self._capability = capability
        self._lock = threading.Lock()

    def has_device(self) -> bool:
        return why_not_runnable(self._capability) is None

    def open(self, related: Sequence[Any], tensors: Sequence[Any]) -> Memory:
        libraries, leader, ordinal = {}, None, ANY_GPU
        for value in tensors:
            library = library_of(value)
            if library is None or (own := library.locate(value)) is None:
                continue
            if own != ordinal and ANY_GPU not in (own, ordinal):
                raise ArgumentError(
                    f"the tensors of one call are on both GPU {ordinal} and GPU {own}", fix="move them to one GPU"
                )
            libraries[id(value)], ordinal = library, max(ordinal, own)
            if leader is None or library.follows_stream > libraries[id(leader)].follows_stream:
                leader = value
        gpu = gpu_at(ordinal) if ordinal in self.modules else self._choose(ordinal)
        if leader is None:
            return HostCall(gpu, related, tensors)
        return LibraryCall(gpu, related, libraries, leader)

    def _choose(self, ordinal: int) -> Gpu:
        """With no tensor to go by, it is the thread's current GPU if the code runs there, or the first that will do."""
        models = gpu_models()
        if ordinal == ANY_GPU:
            current = current_ordinal()
            candidates = tuple(sorted(models, key=lambda model: model.ordinal != current))
        elif 0 <= ordinal < len(models):
            candidates = (models[ordinal],)
        else:
            raise ArgumentError(f"a tensor is on GPU {ordinal}, and the driver has {len(models)}")
        for model in candidates:
            if model.runs(self._capability):
                return gpu_at(model.ordinal)
        raise TargetError(
            mismatch(self._capability, candidates),
            fix="compile for a target that it runs (`tilefoundry targets` lists them), or with emulate=True",
        )

    def module_on(self, gpu: Gpu) -> Module:
        ordinal = gpu.model.ordinal
        if ordinal not in self.modules:
            with self._lock:
                if ordinal not in self.modules:
                    self.modules[ordinal] = Module(gpu, self.binaries, self.program, self._capability)
        return self.modules[ordinal]

    def synchronize(self) -> None:
        """It waits for every stream, since a graph that holds its kernels may be replayed on any."""
        for module in tuple(self.modules.values()):
            with gpu_at(module.gpu.model.ordinal).current():
                call(cu.cuCtxSynchronize)
            module.gpu.let_go()
            module.failures.report()
