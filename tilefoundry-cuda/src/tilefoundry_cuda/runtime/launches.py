"""A batch's kernel parameters, laid out once so that a call only has to write in its own addresses."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from typing import Any

import numpy as np

from tilefoundry_cuda.runtime.driver import cu, failure
from tilefoundry_cuda.runtime.program import FAILURES, SCRATCH, Batch, Pointer, TensorMap
from tilefoundry_cuda.runtime.tensor_maps import MAP_WORDS, encoded

_WORD = 8  # bytes; every parameter is a whole number of words


class Launches:
    """`fixed` has the address of each base that never moves, and `moving` each other's place among `queue`'s."""

    def __init__(
        self, batch: Batch, functions: Mapping[str, Any], fixed: Mapping[int, int], moving: Mapping[int, int]
    ) -> None:
        self._fixed, self._moving = fixed, moving
        self._lock = threading.Lock()
        self._addresses: list[int] | None = None
        self._maps: list[tuple[int, int, TensorMap]] = []  # a word, the number of an address, and what goes there
        self._pointers: list[tuple[int, int, int]] = []  # likewise, with an offset
        words: list[int] = []
        starts: list[int] = []
        firsts = []
        for launch in batch.launches:
            firsts.append(len(starts))
            for spec in launch.maps:
                starts.append(len(words))
                words += self._map_words(spec, len(words))
            scratch = Pointer(SCRATCH) if launch.scratch_bytes else 0
            for value in (*launch.pointers, *launch.numbers, scratch, Pointer(FAILURES)):
                starts.append(len(words))
                words.append(self._pointer_word(value, len(words)) if isinstance(value, Pointer) else value)
        self._words = np.array(words, np.int64)
        self._table = self._words.ctypes.data + _WORD * np.array(starts, np.int64)
        self._places, self._sources, self._offsets = np.array(self._pointers, np.int64).reshape(-1, 3).T.copy()
        table = self._table.ctypes.data
        self._launches = [
            (each.kernel, functions[each.kernel], each.ctas, each.threads, each.shared_bytes, table + _WORD * first)
            for each, first in zip(batch.launches, firsts, strict=True)
        ]

    def queue(self, addresses: list[int], stream: Any) -> None:
        """The driver copies the parameters during a launch, so one set serves every stream, thread and graph."""
        launch = cu.cuLaunchKernel
        with self._lock:
            if addresses != self._addresses:
                self._move_to(addresses)
            for name, function, ctas, threads, shared_bytes, parameters in self._launches:
                (status,) = launch(function, ctas, 1, 1, threads, 1, 1, shared_bytes, stream, parameters, 0)
                if status:
                    raise failure(f"cuLaunchKernel of {name}", status)

    def _move_to(self, addresses: list[int]) -> None:
        before, self._addresses = self._addresses, None  # which stays so if a map cannot be encoded
        self._words[self._places] = np.array(addresses, np.int64)[self._sources] + self._offsets
        for place, source, spec in self._maps:
            if before is None or before[source] != addresses[source]:
                self._words[place : place + MAP_WORDS] = encoded(addresses[source], spec)
        self._addresses = addresses

    def _pointer_word(self, pointer: Pointer, place: int) -> int:
        if pointer.base in self._fixed:
            return self._fixed[pointer.base] + pointer.offset
        self._pointers.append((place, self._moving[pointer.base], pointer.offset))
        return 0

    def _map_words(self, spec: TensorMap, place: int) -> list[int]:
        if spec.pointer.base in self._fixed:
            return encoded(self._fixed[spec.pointer.base], spec).tolist()  # type: ignore[no-any-return]
        self._maps.append((place, self._moving[spec.pointer.base], spec))
        return [0] * MAP_WORDS
