"""Keeps Python's cycle collector from walking the IR over and over while it grows."""

from __future__ import annotations

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_ALLOCATIONS = 500_000  # between two collections; Python's default is 700, which takes a third of a long lowering
_changing = threading.Lock()


@contextmanager
def collecting_rarely() -> Iterator[None]:
    """Only the first to enter changes the threshold, and puts it back."""
    if not _changing.acquire(blocking=False):
        yield
        return
    before = gc.get_threshold()
    try:
        gc.set_threshold(before[0] and max(before[0], _ALLOCATIONS))
        yield
    finally:
        gc.set_threshold(*before)
        _changing.release()
