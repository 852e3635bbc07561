"""Shares a launch's blocks among host threads."""

from __future__ import annotations

import os
import threading
from typing import Any

import numpy as np

from tilefoundry_cuda.emulator.native import load_native

_STEPS_ALONE = 100_000  # about a millisecond: a shorter launch is over before other threads could help
_STEPS_BETWEEN_SIGNALS = 500_000
_MOST_THREADS = 8  # each has a block's registers and shadow memory to set up


class Machine:
    """The runtime's state for one host thread."""

    def __init__(self, launch: Any, step_count: int) -> None:
        native = load_native()
        self._runtime = native.runtime
        self.conflicts = np.zeros(step_count, np.uint64)
        self.report = native.ffi.new(
            "tf_report *", {"conflicts": native.ffi.cast("void *", self.conflicts.ctypes.data)}
        )
        if not (state := self._runtime.tf_create(launch, self.report)):
            raise MemoryError
        self._state = native.ffi.gc(state, self._runtime.tf_destroy)
        self._status = self._runtime.TF_PAUSED

    @property
    def paused(self) -> bool:
        return bool(self._status == self._runtime.TF_PAUSED)

    @property
    def failed(self) -> bool:
        return bool(self._status == self._runtime.TF_FAILED)

    def run(self, steps: int) -> None:
        self._status = self._runtime.tf_run(self._state, steps)

    def finish(self) -> None:
        while self.paused:
            self.run(_STEPS_BETWEEN_SIGNALS)


def run_blocks(launch: Any, step_count: int, independent: bool) -> list[Machine]:
    """Blocks that are not `independent` run one after another, so that their atomics have one order."""
    first = Machine(launch, step_count)
    first.run(_STEPS_ALONE)
    spare = min(_host_threads() - 1, launch.stop_block - launch.next_block) if first.paused and independent else 0
    others = [Machine(launch, step_count) for _ in range(spare)]
    threads = [threading.Thread(target=machine.finish, name="tilefoundry-emulator") for machine in others]
    try:
        for thread in threads:
            thread.start()
        first.finish()
        for thread in threads:
            thread.join()
    finally:  # after Ctrl-C, nothing may go on using the caller's arrays
        load_native().runtime.tf_cancel(launch)
        for thread in threads:
            if thread.is_alive():
                thread.join()
    return [first, *others]


def _host_threads() -> int:
    chosen = os.environ.get("TILEFOUNDRY_NUM_THREADS", "")
    if chosen.isdecimal():
        return int(chosen)
    return min(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1, _MOST_THREADS)
