"""The records in which kernels report an index out of range."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tilefoundry.runtime import out_of_range
from tilefoundry.utils.arrays import Array

RECORD_BYTES = 16


class FailureRecords:
    """For each check, two int64 in `memory`: the index, and the extent plus one. They are zero while all is well."""

    def __init__(self, checks: Sequence[str], memory: Array) -> None:
        self._checks = checks
        self.memory = memory[: len(checks) * RECORD_BYTES]
        self.memory[:] = 0
        self._clear = self.memory.tobytes()

    def are_set(self) -> bool:
        return self.memory.tobytes() != self._clear

    def report(self) -> None:
        """Raise the first failure, if there is one, and forget them all."""
        if self.are_set():
            records = self.memory.view(np.int64).reshape(-1, 2).tolist()
            self.memory[:] = 0
            for what, (index, bound) in zip(self._checks, records, strict=True):
                if bound:
                    raise out_of_range(what, index, bound - 1) from None
