"""One call of a kernel, on one core or on two."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tilefoundry_trn.simulator.capacity import check_capacity
from tilefoundry_trn.simulator.core import RUNNING, Core
from tilefoundry_trn.simulator.errors import SimulatorError, locate
from tilefoundry_trn.simulator.machine import Machine
from tilefoundry_trn.simulator.tensor import NkiTensor


class _Message(NamedTuple):
    purpose: str
    content: Any


class Launch:
    """Two cores take turns, each running until it ends or must wait for the other, so a result never varies."""

    def __init__(self, machine: Machine, grid: int | None) -> None:
        self.machine = machine
        self.grid = grid
        self.count = grid or 1
        self._shared: dict[tuple[str, int], NkiTensor] = {}
        self._allocated: list[Counter[str]] = [Counter(), Counter()]
        self._sent: list[list[_Message]] = [[], []]
        self._ended = [False, False]
        self._turns: list[threading.Semaphore] = []

    def run(self, body: Callable[[], Any]) -> tuple[Any, list[Core]]:
        """What the first core returns, and the cores."""
        cores = [Core(self, index) for index in range(self.count)]
        return (_run_on(cores[0], body) if self.count == 1 else self._run_pair(cores, body)), cores

    def _run_pair(self, cores: list[Core], body: Callable[[], Any]) -> Any:
        self._turns = [threading.Semaphore(1), threading.Semaphore(0)]
        results: dict[int, Any] = {}
        failures: list[BaseException] = []

        def take_part(core: Core) -> None:
            try:
                self._turns[core.index].acquire()
                if not failures:
                    results[core.index] = _run_on(core, body)
            except BaseException as failure:
                failures.append(failure)
            finally:
                self._ended[core.index] = True
                self._turns[1 - core.index].release()

        second = threading.Thread(target=take_part, args=(cores[1],), daemon=True)
        second.start()
        take_part(cores[0])
        second.join()
        if failures:
            raise failures[0]
        return results[0]

    def share(self, core: int, tensor: NkiTensor) -> NkiTensor:
        """The one tensor that each core's allocation in shared HBM stands for, matched by name and then by order."""
        self._allocated[core][tensor.name] += 1
        position = self._allocated[core][tensor.name]
        shared = self._shared.setdefault((tensor.name, position), tensor)
        if (shared.shape, shared.dtype) != (tensor.shape, tensor.dtype):
            raise SimulatorError(
                f"this core allocates {tensor!r} where the other allocates {shared!r}",
                fix="allocate the same shared tensors, in the same order, on both cores",
            )
        return shared

    def exchange(self, core: int, purpose: str, message: Any = None) -> Any:
        """Wait until the other core has come to the same point, and swap messages with it."""
        own, other = self._sent[core], self._sent[1 - core]
        own.append(_Message(purpose, message))
        while len(other) < len(own) and self.count == 2 and not self._ended[1 - core]:
            self._turns[1 - core].release()
            self._turns[core].acquire()
        if len(other) < len(own) or other[len(own) - 1].purpose != purpose:
            raise SimulatorError(
                f"no other core comes to this {purpose}, so it would wait for ever",
                fix="launch with kernel[2], and let both cores synchronise in the same order",
            )
        return other[len(own) - 1].content


def _run_on(core: Core, body: Callable[[], Any]) -> Any:
    token = RUNNING.set(core)
    try:
        with np.errstate(all="ignore"):
            result = body()
    except SimulatorError as error:
        locate(error)
        raise
    finally:
        RUNNING.reset(token)
    check_capacity(core.trace, core.machine)
    return result
